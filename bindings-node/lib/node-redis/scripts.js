// `defineScript`, and the option `scripts` that makes methods of them.
"use strict";

const { shaOf } = require("../engine/script.js");
const { asIs, checked, prefixer } = require("./commands.js");
const { toWord } = require("./words.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { Call } from "./commands.js" */

/** @param {{ SCRIPT: string }} script */
const defineScript = (script) => ({ ...script, SHA1: shaOf(script.SCRIPT) });

/** What a script's `parseCommand` adds its arguments to. */
class Parser {
  /** @type {unknown} It is passed on to `transformReply`. */
  preserve;

  /**
   * @param {unknown[]} start
   * @param {(key: unknown) => unknown} prefix
   */
  constructor(start, prefix) {
    this.redisArgs = start;
    this.prefix = prefix;
  }

  push = (/** @type {unknown[]} */ ...words) => void this.redisArgs.push(...words);
  pushVariadic = (/** @type {unknown} */ words) => this.push(...[words].flat());
  pushVariadicNumber = (/** @type {unknown} */ numbers) => this.pushVariadic([numbers].flat().map(toWord));
  pushKey = (/** @type {unknown} */ key) => this.push(this.prefix(key));
  pushKeys = (/** @type {unknown} */ keys) => this.pushVariadic([keys].flat().map(this.prefix));

  /** @param {unknown} words */
  pushVariadicWithLength(words) {
    this.push(String([words].flat().length), ...[words].flat());
  }

  /** @param {unknown} keys */
  pushKeysLength(keys) {
    this.pushVariadicWithLength([keys].flat().map(this.prefix));
  }
}

/**
 * Gives a client or a transaction a method for each script.
 * @param {Record<string, any>} target
 * @param {Record<string, any> | undefined} scripts
 * @param {(target: any, build: (keyPrefix?: Bytes) => Call) => unknown} run
 */
function addScripts(target, scripts, run) {
  for (const [name, script] of Object.entries(scripts ?? {})) {
    const { SCRIPT, SHA1, NUMBER_OF_KEYS, IS_READ_ONLY, transformReply } = script;
    const start = [IS_READ_ONLY ? "EVAL_RO" : "EVAL", SCRIPT, ...[NUMBER_OF_KEYS ?? []].flat().map(String)];
    const transform = transformReply?.[2] ?? transformReply ?? asIs;
    target[name] = function (/** @type {unknown[]} */ ...args) {
      return run(this, (keyPrefix) => {
        const parser = new Parser([...start], prefixer(keyPrefix));
        script.parseCommand(parser, ...args);
        return {
          command: checked(parser.redisArgs),
          shape: (reply) => transform(reply, parser.preserve),
          sha: SHA1,
        };
      });
    };
  }
}

module.exports = { addScripts, defineScript };
