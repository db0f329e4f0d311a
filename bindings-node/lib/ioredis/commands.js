// The commands that have methods, and ioredis's rules for their arguments.
"use strict";

const { isBytes, throwLater, viewAsBytes, withPrefix } = require("../engine/common.js");
const { defineMissing } = require("../engine/missing.js");

/** @import { Bytes } from "../engine/native.js" */

/** @typedef {(position: number, args: Bytes[]) => boolean} IsKey */

/** @type {IsKey} */
function isReadStream(position, args) {
  // A group or a consumer may be called "streams".
  const from = /^group$/i.test(String(args[0])) ? 3 : 0;
  const first = args.findIndex((word, at) => at >= from && /^streams$/i.test(String(word))) + 1;
  return first > 0 && position >= first && position < (first + args.length) / 2;
}

/** @type {[string, IsKey][]} Commands, and which of their arguments are keys, which get `keyPrefix`. */
const COMMANDS = [
  ["config dbsize echo flushall flushdb keys ping pubsub quit scan script time", () => false],
  ["psubscribe publish punsubscribe subscribe unsubscribe", () => false],
  ["del exists mget rename renamenx ssubscribe sunsubscribe touch unlink", () => true],
  ["decr decrby expire get getdel getex incr incrby persist pexpire psetex pttl", (at) => at === 0],
  ["set setex setnx spublish ttl type", (at) => at === 0],
  ["append delex expireat expiretime getrange getset incrbyfloat", (at) => at === 0],
  ["pexpireat pexpiretime setrange strlen xackdel xdelex", (at) => at === 0],
  ["copy", (at) => at < 2],
  ["eval eval_ro evalsha evalsha_ro", (at, args) => at >= 2 && at < 2 + Number(args[1])],
  ["xack xadd xautoclaim xclaim xdel xlen xpending xrange xrevrange xsetid xtrim", (at) => at === 0],
  ["xgroup xinfo", (at) => at === 1],
  ["xread xreadgroup", isReadStream],
  ["mset msetnx", (at) => at % 2 === 0],
];
const IS_KEY = new Map(COMMANDS.flatMap(([names, isKey]) => names.split(" ").map((name) => [name, isKey])));

const LACKING = {
  passThrough: "call",
  /** @param {string} command */
  spell(command) {
    const name = command.replace(/_(?!ro$).*/, "").toLowerCase();
    return [name, `${name}Buffer`];
  },
  commands: `
    bitfield_ro debug discard exec failover fcall_ro georadius_ro
    georadiusbymember_ro hmset lolwut monitor multi pfdebug pfselftest psync readwrite replconf reset
    restore-asking save sentinel shutdown slaveof slowlog sort_ro substr sync trimslots unwatch
    vismember waitaof watch xidmprecord zrevrange zrevrangebylex zrevrangebyscore`,
  methods: `
    addBatch addBuiltinCommand createBuiltinCommand getBuiltinCommands hscanBufferStream
    hscanStream sendCommand sscanBufferStream sscanStream zscanBufferStream zscanStream`,
};

/** @typedef {(error: Error | null, reply?: any) => void} Callback */
/**
 * @typedef {object} Call
 * @property {string} name
 * @property {unknown[]} args
 * @property {boolean} binary
 * @property {Callback | undefined} callback
 * @property {{ send(command: Bytes[], send: (command: Bytes[]) => Promise<any>): Promise<any> }} [script]
 */

/**
 * Gives a class a method for each command, a `Buffer` twin of each, and `call`.
 * @param {Record<string, any>} prototype
 * @param {(target: any, call: Call) => unknown} run
 */
function defineCommands(prototype, run) {
  /**
   * @param {string} method
   * @param {string | undefined} command
   * @param {boolean} binary
   */
  const define = (method, command, binary) => {
    prototype[method] ??= function (/** @type {any[]} */ ...args) {
      const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
      return run(this, { name: command ?? String(args.shift()), args, binary, callback });
    };
  };
  for (const command of [...IS_KEY.keys(), undefined]) {
    define(command ?? "call", command, false);
    define(`${command ?? "call"}Buffer`, command, true);
  }
  define("send_command", undefined, false);
  defineMissing(prototype, LACKING);
}

/**
 * @param {unknown} given
 * @returns {Bytes}
 */
function toBytes(given) {
  if (typeof given === "string") return given;
  const value = viewAsBytes(given);
  if (isBytes(value)) return value;
  // Without BigInt, 1e21 would be sent with its exponent.
  return String(Number.isInteger(value) && !Number.isSafeInteger(value) ? BigInt(value) : (value ?? ""));
}

/**
 * @param {Pick<Call, "name" | "args">} call
 * @param {string | undefined} keyPrefix
 * @returns {Bytes[]}
 */
function commandOf({ name, args }, keyPrefix) {
  const isMapping = args.length === 1 && Object(args[0]) === args[0] && /^mset(nx)?$/i.test(name);
  const given = isMapping ? pairsOf(args[0]) : args;
  const parts = (given.some(Array.isArray) ? given.flat() : given).map(toBytes);
  if (!keyPrefix) return [name, ...parts];
  const isKey = IS_KEY.get(name.toLowerCase());
  if (!isKey) throw new Error(`nearcast cannot apply keyPrefix to the command '${name}'`);
  return [name, ...parts.map((part, at) => (isKey(at, parts) ? withPrefix(keyPrefix, part) : part))];
}

/** @param {any} mapping An object, a Map, or a list of names and values. */
const pairsOf = (mapping) => (Symbol.iterator in mapping ? [...mapping] : Object.entries(mapping));

/**
 * Also passes a promise's outcome to a Node-style callback, if there is one.
 * @template T
 * @param {Promise<T>} promise
 * @param {Callback | undefined} callback
 */
function withCallback(promise, callback) {
  if (callback) promise.then((reply) => callback(null, reply), callback).catch(throwLater);
  return promise;
}

module.exports = { commandOf, defineCommands, toBytes, withCallback };
