// Seeded scripts of stream and key commands, on the stock clients with a real Redis and on ours.

import assert from "node:assert/strict";
import { test } from "node:test";
import RealRedis from "ioredis";
import Redis from "nearcast";
import * as ours from "nearcast/node-redis";
import * as real from "redis";
import { EMBEDDED, startRedis } from "./support/buses.mjs";
import { Dice } from "./support/differential.mjs";

/** What depends on a clock, on Redis's own data structure, or on a Redis newer than 7.4. */
const UNCOMPARED = /^(idle$|inactive$|millisecondsSince|radix-|idmp-|pids-|iids-)/;

function comparable(value) {
  if (value instanceof Error) return value.message;
  if (Array.isArray(value))
    return value
      .filter((item, at) => !UNCOMPARED.test(item) && !UNCOMPARED.test(value[at - 1]))
      .map(comparable);
  if (typeof value !== "object" || value === null || Buffer.isBuffer(value)) return value;
  const kept = Object.entries(value).filter(([name]) => !UNCOMPARED.test(name));
  return Object.fromEntries(kept.map(([name, item]) => [name, comparable(item)]));
}

const sortedKeys = async (batches) => {
  const keys = [];
  for await (const batch of batches) keys.push(...batch);
  return keys.sort();
};

// Each takes a client, and a random key, group, member, old id, new id and count.
const IOREDIS = [
  ...Array(5).fill((c, { key, next }) => c.xadd(key, next, "a", 1.5, "é", Buffer.from("\r\n"))),
  (c, { key, next }) => c.xadd([key, "NOMKSTREAM", "MAXLEN", 30, next, "a", ""]),
  (c, { key, id, count }) => c.xrange(key, id, "+", "COUNT", count),
  (c, { key, id }) => c.xrevrangeBuffer(key, "+", id),
  (c, { key, id, count }) => c.xread("COUNT", count, "BLOCK", 1, "STREAMS", key, "other", id, 0),
  (c, { key, group, member, count }) =>
    c.xreadgroup("GROUP", group, member, "COUNT", count, "STREAMS", key, ">"),
  (c, { key, group, member }) => c.xreadgroupBuffer("GROUP", group, member, "STREAMS", key, 0),
  (c, { key, group }) => c.xgroup("CREATE", key, group, 0, "MKSTREAM"),
  (c, { key, group, id }) => c.pipeline().xack(key, group, id).xdel(key, id).xlen(key).exec(),
  (c, { key, group }) => c.multi().xpending(key, group).xtrim(key, "MAXLEN", 20).exec(),
  (c, { key, group, member, id }) => c.xclaim(key, group, member, 0, id, "FORCE"),
  (c, { key, group, member, count }) => c.xautoclaim(key, group, member, 0, 0, "COUNT", count),
  (c, { key, group }) => Promise.all([c.xinfo("GROUPS", key), c.xinfo("CONSUMERS", key, group)]),
  (c, { key, next }) => c.xsetid(key, next),
  (c, { key }) => c.xinfo("STREAM", key),
  (c, { id }) =>
    Promise.all([c.mset({ text: id }), c.mset(new Map([["m", 1]])), c.mset("n", 2), c.mget("m", "n")]),
  (c, { key }) => Promise.all([c.type(key), c.setnx("text", 1), c.getex("text", "EX", 9999), c.getdel("m")]),
  (c) => Promise.all([c.psetex("n", 999_999, 3), c.unlink("text", "n"), c.dbsize()]),
  (c, { count }) => sortedKeys(c.scanStream({ match: "*s*", type: "stream", count })),
];

const NODE_REDIS = [
  ...Array(5).fill((c, { key, next }) => c.xAdd(key, next, { a: "1", é: Buffer.from("\r\n") })),
  (c, { key, next }) =>
    c.XADD_NOMKSTREAM(key, next, { a: "" }, { TRIM: { strategy: "MAXLEN", threshold: 30 } }),
  (c, { key, id, count }) => c.xRange(key, id, "+", { COUNT: count }),
  (c, { key, id }) => c.xRevRange(key, "+", id),
  (c, { key, id, count }) =>
    c.xRead(
      [
        { key, id },
        { key: "other", id: "0" },
      ],
      { COUNT: count, BLOCK: 1 },
    ),
  (c, { key, group, member, count }) =>
    c.xReadGroup(group, member, { key, id: ">" }, { COUNT: count, NOACK: count > 5 }),
  (c, { key, group, member }) => c.XREADGROUP(group, member, { key, id: "0" }),
  (c, { key, group }) => c.xGroupCreate(key, group, "0", { MKSTREAM: true, ENTRIESREAD: 0 }),
  (c, { key, group, id }) => c.multi().xAck(key, group, [id]).xDel(key, id).xLen(key).execAsPipeline(),
  (c, { key, group }) =>
    c.multi().xPending(key, group).xTrim(key, "MAXLEN", 20, { strategyModifier: "=" }).exec(),
  (c, { key, group, member, count }) =>
    c.xPendingRange(key, group, "-", "+", count, { IDLE: 0, consumer: member }),
  (c, { key, group, member, id }) =>
    c.xClaim(key, group, member, 0, [id], { FORCE: true, TIME: new Date(1) }),
  (c, { key, group, member, id }) => c.xClaimJustId(key, group, member, 0, id, { RETRYCOUNT: 3 }),
  (c, { key, group, member, count }) => c.xAutoClaim(key, group, member, 0, "0", { COUNT: count }),
  (c, { key, group, member }) => c.XAUTOCLAIM_JUSTID(key, group, member, 0, "0"),
  (c, { key, group }) => Promise.all([c.xInfoGroups(key), c.XINFO_CONSUMERS(key, group), c.xInfoStream(key)]),
  (c, { key, group, member, id }) =>
    Promise.all([
      c.xGroupSetId(key, group, id),
      c.xGroupDelConsumer(key, group, member),
      c.xGroupCreateConsumer(key, group, "new"),
    ]),
  (c, { key, next }) =>
    Promise.all([c.xGroupDestroy(key, "streams"), c.xSetId(key, next, { ENTRIESADDED: 9999 })]),
  (c, { id }) =>
    Promise.all([c.mSet({ text: id }), c.mSet([["m", "1"]]), c.mSet(["n", "2"]), c.mGet(["m", "n"])]),
  (c, { key }) =>
    Promise.all([
      c.type(key),
      c.setNX("text", "1"),
      c.getEx("text", { type: "EX", value: 9999 }),
      c.getDel("m"),
    ]),
  (c) =>
    Promise.all([
      c.pSetEx("n", 999_999, "3"),
      c.getEx("n", { PERSIST: true }),
      c.pTTL("n"),
      c.unlink(["text"]),
      c.dbSize(),
    ]),
  (c, { count }) => sortedKeys(c.scanIterator({ MATCH: "*s*", TYPE: "stream", COUNT: count })),
];

async function play(client, commands, seed) {
  const dice = new Dice(seed);
  const outcomes = [];
  for (let clock = 1; clock < 700; clock++) {
    const [key, group, member] = [
      ["s", "s", "s", "ts", "text"],
      ["g", "g", "streams"],
      ["ann", "é"],
    ].map((all) => dice.pick(all));
    const [id, next] = [`${Math.max(1, clock - dice.below(30))}-0`, `${clock}-0`];
    const act = dice.pick(commands);
    const outcome = await act(client, { key, group, member, id, next, count: dice.pick([1, 2, 50]) }).catch(
      (error) => error,
    );
    outcomes.push([String(act), comparable(outcome)]);
  }
  return outcomes;
}

const STYLES = [
  ["ioredis", IOREDIS, [RealRedis, Redis].map((Client) => async (url, options) => new Client(url, options))],
  [
    "node-redis",
    NODE_REDIS,
    [real, ours].map((library) => (url, options) => library.createClient({ url, ...options }).connect()),
  ],
];

for (const [style, commands, [connectReal, connectOurs]] of STYLES) {
  for (const [seed, options] of [
    [1, {}],
    [2, { keyPrefix: "app:" }],
  ]) {
    test(`streams answer as ${style} does, with ${JSON.stringify(options)}`, async (t) => {
      const run = async (connect, url) => {
        const client = await connect(url, options);
        return play(client, commands, seed).finally(() => client.disconnect());
      };
      const expected = await run(connectReal, (await startRedis(t)).url);
      assert.ok(expected.filter(([, outcome]) => typeof outcome === "object" && outcome).length > 200);
      for (const url of [...EMBEDDED.map(([, newBus]) => newBus()), (await startRedis(t)).url]) {
        for (const [step, outcome] of (await run(connectOurs, url)).entries())
          assert.deepEqual([url, step, outcome], [url, step, expected[step]]);
      }
    });
  }
}
