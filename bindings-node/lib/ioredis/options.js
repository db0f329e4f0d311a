// Reads the constructor's arguments in each of the forms that ioredis takes.
"use strict";

const { refuse } = require("../engine/settings.js");

const UNSUPPORTED = ["Connector", "monitor", "stringNumbers"];

/**
 * @param {unknown[]} args Any of a URL, a port, a host, a socket's path and an options object.
 * @returns {Record<string, any>}
 */
function optionsOf(args) {
  // As in ioredis, the first argument to set an option wins, and inherited options count.
  /** @type {Record<string, any>} */
  const options = {};
  for (const given of args.filter((arg) => arg !== undefined && arg !== null).map(parse)) {
    for (const name in given) {
      if (options[name] === undefined && given[name] !== undefined) options[name] = given[name];
    }
  }
  refuse(options, UNSUPPORTED);
  if (options.replyMapping === "resp3") refuse(options, ["replyMapping"]);
  return options;
}

/**
 * @param {unknown} arg
 * @returns {Record<string, any>}
 */
function parse(arg) {
  if (typeof arg === "number") return { port: arg };
  // A URL is recognized by its `href`, as jsdom has a URL class of its own.
  if (typeof arg === "object" && arg) return "href" in arg ? { url: arg.href } : arg;
  if (typeof arg !== "string") throw new TypeError(`expected an address or options, got a ${typeof arg}`);
  const text = arg.trim();
  if (/^\d+$/.test(text)) return { port: Number(text) };
  if (text.startsWith("//")) return { url: `redis:${text}` };
  if (text.startsWith("/")) return { path: text };
  if (/^[\w.-]+$|^[\da-f]*:[\da-f]*:[\da-f:.]*$/i.test(text)) return { host: text };
  return text ? { url: text } : {};
}

module.exports = { optionsOf };
