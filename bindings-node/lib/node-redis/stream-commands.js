// The stream commands, as node-redis writes their arguments and shapes their replies.
"use strict";

const { listOf, named, toObject, toWord } = require("./words.js");

/** @import { CommandTable, Prefix } from "./words.js" */

/** @param {any[] | null} entry */
function toMessage(entry) {
  if (!entry) return null;
  const [id, fields, millisElapsedFromDelivery, deliveriesCounter] = entry;
  const claimed = entry.length > 2 && { millisElapsedFromDelivery, deliveriesCounter };
  return { id, message: fields && toObject(fields), ...claimed };
}

/** @param {any[] | null} entries */
const toMessages = (entries) => entries?.map(toMessage) ?? null;
/** @param {[string, any[]][] | null} streams */
const toStreams = (streams) =>
  streams?.map(([name, entries]) => ({ name, messages: toMessages(entries) })) ?? null;
/** @param {any[][]} records */
const toObjects = (records) => records.map(toObject);

/** @type {(prefix: Prefix, key: unknown, ...rest: unknown[]) => unknown[]} */
const keyAnd = (prefix, key, ...rest) => [prefix(key), ...rest.flat().map(toWord)];

/** @param {string[]} flags */
function adding(...flags) {
  /** @type {CommandTable[string][1]} */
  return (prefix, key, id, message, { TRIM: trim, policy, IDMP, IDMPAUTO } = {}) => [
    prefix(key),
    ...flags,
    ...listOf(policy),
    ...(IDMPAUTO ? ["IDMPAUTO", IDMPAUTO.pid] : IDMP ? ["IDMP", IDMP.pid, IDMP.iid] : []),
    ...(trim ? [trim.strategy ?? "MAXLEN", ...listOf(trim.strategyModifier), String(trim.threshold)] : []),
    ...named({ LIMIT: trim?.limit }, "LIMIT"),
    ...listOf(trim?.policy),
    id,
    ...Object.entries(message).flat(),
  ];
}

/** @type {CommandTable[string][1]} */
function reading(prefix, streams, options) {
  const all = [streams].flat();
  const keys = all.map(({ key }) => prefix(key));
  return [
    ...named(options, "COUNT", "MAXCOUNT", "MAXSIZE", "BLOCK", "CLAIM", "NOACK"),
    "STREAMS",
    ...keys,
    ...all.map(({ id }) => id),
  ];
}

/** @type {CommandTable[string][1]} */
const claiming = (prefix, key, group, consumer, idle, ids, options) =>
  keyAnd(
    prefix,
    key,
    group,
    consumer,
    idle,
    ids,
    named(options, "IDLE", "TIME", "RETRYCOUNT", "FORCE", "LASTID"),
  );

/** @type {CommandTable[string][1]} */
const sweeping = (prefix, key, group, consumer, idle, start, options) =>
  keyAnd(prefix, key, group, consumer, idle, start, named({ COUNT: options?.COUNT || undefined }, "COUNT"));

/** @type {CommandTable[string][1]} */
const ranging = (prefix, key, from, to, options) => keyAnd(prefix, key, from, to, named(options, "COUNT"));

/** @type {(ids: unknown, policy: unknown) => unknown[]} */
const listing = (ids, policy) => [...listOf(policy), "IDS", [ids].flat().length, ...[ids].flat()];

/** @type {CommandTable} */
const STREAM_COMMANDS = {
  xAck: ["XACK", keyAnd],
  xAckDel: ["XACKDEL", (prefix, key, group, ids, policy) => keyAnd(prefix, key, group, listing(ids, policy))],
  xAdd: ["XADD", adding()],
  xAddNoMkStream: ["XADD", adding("NOMKSTREAM")],
  xAutoClaim: [
    "XAUTOCLAIM",
    sweeping,
    ([nextId, entries, deletedMessages]) => ({ nextId, messages: toMessages(entries), deletedMessages }),
  ],
  xAutoClaimJustId: [
    "XAUTOCLAIM",
    (...args) => [...sweeping(...args), "JUSTID"],
    ([nextId, messages, deletedMessages]) => ({ nextId, messages, deletedMessages }),
  ],
  xClaim: ["XCLAIM", claiming, toMessages],
  xClaimJustId: ["XCLAIM", (...args) => [...claiming(...args), "JUSTID"]],
  xDel: ["XDEL", keyAnd],
  xDelEx: ["XDELEX", (prefix, key, ids, policy) => keyAnd(prefix, key, listing(ids, policy))],
  xGroupCreate: [
    "XGROUP CREATE",
    (prefix, key, group, id, options) =>
      keyAnd(prefix, key, group, id, named(options, "MKSTREAM", "ENTRIESREAD")),
  ],
  xGroupCreateConsumer: ["XGROUP CREATECONSUMER", keyAnd],
  xGroupDelConsumer: ["XGROUP DELCONSUMER", keyAnd],
  xGroupDestroy: ["XGROUP DESTROY", keyAnd],
  xGroupSetId: [
    "XGROUP SETID",
    (prefix, key, group, id, options) => keyAnd(prefix, key, group, id, named(options, "ENTRIESREAD")),
  ],
  xInfoConsumers: ["XINFO CONSUMERS", keyAnd, toObjects],
  xInfoGroups: ["XINFO GROUPS", keyAnd, toObjects],
  xInfoStream: [
    "XINFO STREAM",
    keyAnd,
    (reply) => {
      const stream = toObject(reply);
      for (const end of ["first-entry", "last-entry"]) stream[end] = toMessage(stream[end]);
      return stream;
    },
  ],
  xLen: ["XLEN", keyAnd],
  xPending: [
    "XPENDING",
    keyAnd,
    (/** @type {[number, string, string, string[][] | null]} */ [pending, firstId, lastId, counts]) => {
      const consumers = counts?.map(([name, count]) => ({ name, deliveriesCounter: Number(count) })) ?? null;
      return { pending, firstId, lastId, consumers };
    },
  ],
  xPendingRange: [
    "XPENDING",
    (prefix, key, group, start, end, count, options) =>
      keyAnd(prefix, key, group, named(options, "IDLE"), start, end, count, options?.consumer ?? []),
    (/** @type {any[][]} */ entries) =>
      entries.map(([id, consumer, millisecondsSinceLastDelivery, deliveriesCounter]) => ({
        id,
        consumer,
        millisecondsSinceLastDelivery,
        deliveriesCounter,
      })),
  ],
  xRange: ["XRANGE", ranging, toMessages],
  xRead: ["XREAD", reading, toStreams],
  xReadGroup: [
    "XREADGROUP",
    (prefix, group, consumer, ...rest) => ["GROUP", group, consumer, ...reading(prefix, ...rest)],
    toStreams,
  ],
  xRevRange: ["XREVRANGE", ranging, toMessages],
  xSetId: [
    "XSETID",
    (prefix, key, id, options) => keyAnd(prefix, key, id, named(options, "ENTRIESADDED", "MAXDELETEDID")),
  ],
  xTrim: [
    "XTRIM",
    (prefix, key, strategy, threshold, options) => {
      const limit = options?.strategyModifier === "~" ? named(options, "LIMIT") : [];
      return keyAnd(
        prefix,
        key,
        strategy,
        listOf(options?.strategyModifier),
        threshold,
        limit,
        listOf(options?.policy),
      );
    },
  ],
};

/** The other names of the methods that share their command with another. */
const CAPITALS = {
  xAddNoMkStream: "XADD_NOMKSTREAM",
  xAutoClaimJustId: "XAUTOCLAIM_JUSTID",
  xClaimJustId: "XCLAIM_JUSTID",
  xPendingRange: "XPENDING_RANGE",
};

module.exports = { CAPITALS, STREAM_COMMANDS };
