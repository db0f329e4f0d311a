// The commands that have methods: how node-redis writes each one's arguments and shapes its reply.
"use strict";

const { isBytes, viewAsBytes, withPrefix } = require("../engine/common.js");
const { defineMissing } = require("../engine/missing.js");
const { CAPITALS, STREAM_COMMANDS } = require("./stream-commands.js");
const { listOf, named, toObject } = require("./words.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { CommandTable, Prefix, Shape } from "./words.js" */
/** @typedef {{ command: Bytes[], shape: Shape, sha?: string }} Call `sha` is that of a defined script. */

/** @type {Shape} */
const asIs = (reply) => reply;

/** @param {any} options */
function expirationOf(options) {
  const { expiration } = options;
  if (expiration === "KEEPTTL" || expiration?.type === "KEEPTTL") return ["KEEPTTL"];
  if (expiration) return expiration.value === undefined ? [] : [expiration.type, String(expiration.value)];
  const unit = ["EX", "PX", "EXAT", "PXAT"].find((unit) => options[unit] !== undefined);
  return unit ? [unit, String(options[unit])] : listOf(options.KEEPTTL && "KEEPTTL");
}

/** @param {any} options */
function setOptionsOf(options) {
  const condition = options.condition ?? ["NX", "XX"].find((condition) => options[condition]);
  const match = options.matchValue === undefined ? [] : [options.matchValue];
  return [...expirationOf(options), ...listOf(condition), ...match, ...listOf(options.GET && "GET")];
}

/** @param {any} options */
function lifetimeOf(options) {
  const type = options.type ?? ["EX", "PX", "EXAT", "PXAT"].find((unit) => unit in options) ?? "PERSIST";
  const time = options.value ?? options[type];
  return type === "PERSIST" ? [type] : [type, type === "EXAT" ? inSeconds(time) : String(+time)];
}

/** @param {any} time A number of seconds, or a Date. */
const inSeconds = (time) => String(typeof time === "number" ? time : Math.floor(time / 1000));

/** @type {CommandTable[string][1]} */
const keysAndValues = (prefix, pairs) =>
  (Array.isArray(pairs) ? pairs : Object.entries(pairs))
    .flat()
    .map((word, at) => (at % 2 ? word : prefix(word)));

/** @type {CommandTable[string][1]} */
const evaluating = (prefix, script, { keys = [], arguments: rest = [] } = {}) => [
  script,
  String([keys].flat().length),
  ...[keys].flat().map(prefix),
  ...rest,
];

/** @type {CommandTable} */
const COMMANDS = {
  ...STREAM_COMMANDS,
  append: ["APPEND", (prefix, key, value) => [prefix(key), value]],
  configGet: ["CONFIG GET", (_, names) => [names].flat(), toObject],
  configSet: [
    "CONFIG SET",
    (_, name, value) => (isBytes(viewAsBytes(name)) ? [name, value] : Object.entries(name).flat()),
  ],
  copy: [
    "COPY",
    (prefix, from, to, options) => [prefix(from), prefix(to), ...named(options, "DB", "REPLACE")],
  ],
  dbSize: ["DBSIZE", () => []],
  decr: ["DECR", (prefix, key) => [prefix(key)]],
  decrBy: ["DECRBY", (prefix, key, amount) => [prefix(key), String(amount)]],
  del: ["DEL", (prefix, keys) => [keys].flat().map(prefix)],
  delEx: [
    "DELEX",
    (prefix, key, options) => [prefix(key), ...(options ? [options.condition, options.matchValue] : [])],
  ],
  echo: ["ECHO", (_, message) => [message]],
  eval: ["EVAL", evaluating],
  evalRo: ["EVAL_RO", evaluating],
  evalSha: ["EVALSHA", evaluating],
  evalShaRo: ["EVALSHA_RO", evaluating],
  exists: ["EXISTS", (prefix, keys) => [keys].flat().map(prefix)],
  expire: ["EXPIRE", (prefix, key, seconds, mode) => [prefix(key), String(seconds), ...listOf(mode)]],
  expireAt: ["EXPIREAT", (prefix, key, time, mode) => [prefix(key), inSeconds(time), ...listOf(mode)]],
  expireTime: ["EXPIRETIME", (prefix, key) => [prefix(key)]],
  flushAll: ["FLUSHALL", (_, mode) => listOf(mode)],
  flushDb: ["FLUSHDB", (_, mode) => listOf(mode)],
  get: ["GET", (prefix, key) => [prefix(key)]],
  getDel: ["GETDEL", (prefix, key) => [prefix(key)]],
  getEx: ["GETEX", (prefix, key, options) => [prefix(key), ...lifetimeOf(options)]],
  getRange: ["GETRANGE", (prefix, key, start, end) => [prefix(key), String(start), String(end)]],
  getSet: ["GETSET", (prefix, key, value) => [prefix(key), value]],
  incr: ["INCR", (prefix, key) => [prefix(key)]],
  incrBy: ["INCRBY", (prefix, key, amount) => [prefix(key), String(amount)]],
  incrByFloat: ["INCRBYFLOAT", (prefix, key, amount) => [prefix(key), String(amount)]],
  keys: ["KEYS", (_, pattern) => [pattern]],
  mGet: ["MGET", (prefix, keys) => [keys].flat().map(prefix)],
  mSet: ["MSET", keysAndValues],
  mSetNX: ["MSETNX", keysAndValues],
  persist: ["PERSIST", (prefix, key) => [prefix(key)]],
  pExpire: ["PEXPIRE", (prefix, key, ms, mode) => [prefix(key), String(ms), ...listOf(mode)]],
  pExpireAt: ["PEXPIREAT", (prefix, key, time, mode) => [prefix(key), String(+time), ...listOf(mode)]],
  pExpireTime: ["PEXPIRETIME", (prefix, key) => [prefix(key)]],
  ping: ["PING", (_, message) => (message === undefined ? [] : [message])],
  pSetEx: ["PSETEX", (prefix, key, ms, value) => [prefix(key), String(ms), value]],
  pTTL: ["PTTL", (prefix, key) => [prefix(key)]],
  publish: ["PUBLISH", (_, channel, message) => [channel, message]],
  pubSubChannels: ["PUBSUB CHANNELS", (_, pattern) => listOf(pattern)],
  pubSubNumPat: ["PUBSUB NUMPAT", () => []],
  pubSubNumSub: ["PUBSUB NUMSUB", (_, channels) => listOf(channels), toObject],
  pubSubShardChannels: ["PUBSUB SHARDCHANNELS", (_, pattern) => listOf(pattern)],
  pubSubShardNumSub: ["PUBSUB SHARDNUMSUB", (_, channels) => listOf(channels), toObject],
  rename: ["RENAME", (prefix, from, to) => [prefix(from), prefix(to)]],
  renameNX: ["RENAMENX", (prefix, from, to) => [prefix(from), prefix(to)]],
  scan: [
    "SCAN",
    (_, cursor, options) => [
      cursor,
      ...named({ ...options, COUNT: options?.COUNT || false }, "MATCH", "COUNT", "TYPE"),
    ],
    ([cursor, keys]) => ({ cursor, keys }),
  ],
  scriptExists: ["SCRIPT EXISTS", (_, shas) => [shas].flat()],
  scriptFlush: ["SCRIPT FLUSH", (_, mode) => listOf(mode)],
  scriptKill: ["SCRIPT KILL", () => []],
  scriptLoad: ["SCRIPT LOAD", (_, script) => [script]],
  set: [
    "SET",
    (prefix, key, value, options) => [
      prefix(key),
      typeof value === "number" ? String(value) : value,
      ...setOptionsOf(options ?? {}),
    ],
  ],
  setEx: ["SETEX", (prefix, key, seconds, value) => [prefix(key), String(seconds), value]],
  setNX: ["SETNX", (prefix, key, value) => [prefix(key), value]],
  setRange: ["SETRANGE", (prefix, key, offset, value) => [prefix(key), String(offset), value]],
  sPublish: ["SPUBLISH", (_, channel, message) => [channel, message]],
  strLen: ["STRLEN", (prefix, key) => [prefix(key)]],
  time: ["TIME", () => []],
  touch: ["TOUCH", (prefix, keys) => [keys].flat().map(prefix)],
  ttl: ["TTL", (prefix, key) => [prefix(key)]],
  type: ["TYPE", (prefix, key) => [prefix(key)]],
  unlink: ["UNLINK", (prefix, keys) => [keys].flat().map(prefix)],
};

const LACKING = {
  passThrough: "sendCommand",
  /** @param {string} command */
  spell: (command) => [command.replaceAll(/[_-]/g, ""), command.toUpperCase()],
  commands: `
    client_No-Evict client_No-Touch cluster_Count-Failure-Reports cluster_Set-Config-Epoch
    config_ResetAStat config_ResetStat lolwut memory_Malloc-Stats restore-Asking`,
  methods: `
    createPool extendPubSubChannelListeners extendPubSubListeners getPubSubListeners hScanIterator
    hScanNoValuesIterator hScanValuesIterator legacy MONITOR monitor Multi reAuthenticate reset
    resetIfDirty SELECT select setDirtyWatch sScanIterator UNWATCH unwatch WATCH watch zScanIterator`,
  modules: ["bf", "cf", "cms", "ft", "json", "tDigest", "topK", "ts"],
};

/** @type {(keyPrefix?: Bytes) => Prefix} */
const prefixer = (keyPrefix) => (key) =>
  keyPrefix && isBytes(viewAsBytes(key)) ? withPrefix(keyPrefix, viewAsBytes(key)) : key;

/**
 * Gives a class each command under both its names, such as `configGet` and `CONFIG_GET`.
 * @param {Record<string, any>} prototype
 * @param {(target: any, build: (keyPrefix?: Bytes) => Call) => unknown} run
 */
function defineCommands(prototype, run) {
  for (const [method, [words, argumentsOf, shape = asIs]] of Object.entries(COMMANDS)) {
    prototype[method] ??= function (/** @type {unknown[]} */ ...args) {
      return run(this, (keyPrefix) => {
        return {
          command: checked([...words.split(" "), ...argumentsOf(prefixer(keyPrefix), ...args)]),
          shape,
        };
      });
    };
    prototype[Reflect.get(CAPITALS, method) ?? words.replace(" ", "_")] = prototype[method];
  }
  defineMissing(prototype, LACKING);
}

/**
 * @param {unknown[]} given
 * @returns {Bytes[]}
 */
function checked(given) {
  const command = given.map(viewAsBytes);
  const at = command.findIndex((part) => !isBytes(part));
  if (at < 0) return command;
  throw new TypeError(
    `"arguments[${at}]" must be of type "string | Buffer", got ${typeof command[at]} instead.`,
  );
}

module.exports = { asIs, checked, defineCommands, prefixer };
