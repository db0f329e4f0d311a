import { test } from "node:test";
import * as ours from "nearcast/node-redis";
import * as real from "redis";
import { CHANNELS, coarse, compare, KEYS, PATTERNS, PAYLOADS, sorted } from "./support/differential.mjs";

const SET_OPTIONS = [
  undefined,
  { EX: 5000 },
  { NX: true, GET: true },
  { KEEPTTL: true },
  { expiration: { type: "PX", value: 8_000_000 }, condition: "XX" },
  { expiration: { type: "EX", value: 0 } },
];
const AS_BUFFERS = { typeMapping: { [real.RESP_TYPES.BLOB_STRING]: Buffer } };

/** A change that needs no command is not ordered with the stream, so a ping comes first. */
const change = (act) => async (c, d, user) => {
  await c.ping();
  return [await act(c, d, user), c.isPubSubActive];
};

const style = (options) => ({
  async join({ createClient }, url) {
    const client = createClient({ url, ...options });
    const events = [];
    for (const name of ["connect", "ready", "end"]) client.on(name, () => events.push(name));
    const listener = (name, pattern) => (message, channel) =>
      events.push({ name, pattern, channel, message });
    const listeners = [listener("first"), listener("second")];
    const forPattern = Object.fromEntries(PATTERNS.map((pattern) => [pattern, listener("pattern", pattern)]));
    await client.connect();
    return { client, events, listeners, forPattern };
  },
  reset: (c) => c.flushDb(),
  async leave(c) {
    await Promise.all([c.unsubscribe(), c.pUnsubscribe(), c.sUnsubscribe()]);
    await c.close();
  },
  changes: [
    (c, d, { listeners }) => c.subscribe(d.pick(CHANNELS), d.pick(listeners)),
    (c, d, { listeners }) => c.SUBSCRIBE(d.some(CHANNELS, 1), d.pick(listeners), d.pick([true, false])),
    (c, d, { listeners }) => c.sSubscribe(d.pick(CHANNELS), d.pick(listeners), d.pick([true, false])),
    (c, d, { forPattern }) => c.pSubscribe(...d.pick(Object.entries(forPattern)), d.pick([true, false])),
    (c, d, { forPattern }) => c.pUnsubscribe(...d.pick(Object.entries(forPattern)), d.pick([true, false])),
    (c, d, { listeners }) => c.unsubscribe(d.pick(CHANNELS), d.pick(listeners), d.pick([true, false])),
    (c, d) => c.unsubscribe(d.pick([undefined, ...CHANNELS])),
    (c, d) => c.pUnsubscribe(d.pick([undefined, ...PATTERNS])),
    (c, d) => c.sUnsubscribe(d.pick([undefined, ...CHANNELS])),
  ].map(change),
  commands: [
    (c, d) => c.publish(d.pick(CHANNELS), d.pick(PAYLOADS)),
    (c, d) => c.PUBLISH(Buffer.from(d.pick(CHANNELS)), d.pick(PAYLOADS)),
    (c, d) => c.sPublish(d.pick(CHANNELS), d.pick(PAYLOADS)),
    (c, d) => c.sendCommand(["PUBLISH", d.pick(CHANNELS), d.pick(PAYLOADS)]),
    (c, d) => c.publish(d.pick(CHANNELS), d.pick([7, null, undefined, {}])),
    (c, d) =>
      c[d.pick(["pubSubChannels", "pubSubShardChannels"])](d.pick([undefined, ...PATTERNS])).then(sorted),
    (c, d) => c[d.pick(["pubSubNumSub", "PUBSUB_SHARDNUMSUB"])](d.some(CHANNELS)),
    (c) => c.pubSubNumPat(),
    (c, d) => c.ping(d.pick([undefined, "hello"])),
    (c, d) => c.sendCommand(["ECHO", d.pick(PAYLOADS)], AS_BUFFERS),
    (c, d) => c.sendCommand(["nosuch", ...d.some(CHANNELS, 1)]),
    (c, d) => c.multi().set("k", d.pick(PAYLOADS)).incr("k").pubSubNumSub("a").get("k").exec(),
    (c, d) => c.multi().publish(d.pick(CHANNELS), "p").addCommand(["GET", "k"]).execAsPipeline(),
    (c, d) => c.set(d.pick(KEYS), d.pick([...PAYLOADS, 12]), d.pick(SET_OPTIONS)),
    (c, d) =>
      c
        .multi()
        .set("k", "aborted")
        .addCommand(d.pick([["nosuch", "x"], ["GET"]]))
        .exec(),
    (c, d) => c.setEx(d.pick(KEYS), 9000, d.pick(PAYLOADS)),
    (c, d) => c[d.pick(["get", "incr", "decr", "persist", "del", "exists"])](d.pick(KEYS)),
    (c, d) => c[d.pick(["del", "exists"])](d.some(KEYS)),
    (c, d) => c[d.pick(["incrBy", "decrBy"])](d.pick(KEYS), d.pick([3, -8, 1.5])),
    (c, d) =>
      c[d.pick(["expire", "pExpire"])](d.pick(KEYS), d.pick([-1, 3_000_000]), d.pick([undefined, "NX"])),
    (c, d) => c.ttl(d.pick(KEYS)).then(coarse(1000)),
    (c, d) => c.pTTL(d.pick(KEYS)).then(coarse(1_000_000)),
    (c) => c.keys("*").then(sorted),
    (c) => c.configSet({ "notify-keyspace-events": "" }),
    (c) => c.configGet("notify-keyspace-events").then((config) => ({ ...config })),
  ],
});

test("agrees with node-redis", (t) => compare(t, style({}), real, ours));

test("agrees with node-redis under keyPrefix and database", (t) =>
  compare(t, style({ keyPrefix: "app:", database: 2 }), real, ours));
