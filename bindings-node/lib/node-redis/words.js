// What the tables of commands build their arguments and replies with.
"use strict";

/** @typedef {(key: unknown) => unknown} Prefix */
/** @typedef {(reply: any) => unknown} Shape */
/**
 * By method: the command's words, the arguments that follow them, and the reply's shape.
 * @typedef {Record<string, [string, (prefix: Prefix, ...args: any[]) => unknown[], Shape?]>} CommandTable
 */

/** @param {any[]} pairs */
const toObject = (pairs) =>
  Object.fromEntries(pairs.flatMap((name, at) => (at % 2 ? [] : [[name, pairs[at + 1]]])));

/** @param {unknown} given One, an array or none. */
const listOf = (given) => (given ? [given].flat() : []);

/** @param {unknown} value */
const toWord = (value) => (typeof value === "number" || value instanceof Date ? String(+value) : value);

/**
 * Each of these options that is set, by its name, with its value unless that is a boolean.
 * @param {Record<string, unknown> | undefined} options
 * @param {string[]} names
 */
function named(options, ...names) {
  return names.flatMap((name) => {
    const value = options?.[name] ?? false;
    return value === false ? [] : value === true ? [name] : [name, toWord(value)];
  });
}

module.exports = { listOf, named, toObject, toWord };
