// Settings in addresses, and options that are misspelt.
import assert from "node:assert/strict";
import { test } from "node:test";
import Redis from "nearcast";
import { createClient } from "nearcast/node-redis";
import { memoryBus } from "./support/buses.mjs";

test("a misspelt nearcast option is refused by name", (t) => {
  for (const [given, meant] of [
    ["keep_latest", "keepLatest"],
    ["keeplatest", "keepLatest"],
    ["keepLast", "keepLatest"],
    ["mailbox_limit", "mailboxLimit"],
    ["mailboxLimt", "mailboxLimit"],
    ["MemoryLimit", "memoryLimit"],
    ["durabel", "durable"],
    ["paceing", "pacing"],
    ["heartBeat", "heartbeat"],
  ]) {
    const refusal = { name: "TypeError", message: `nearcast has no option '${given}'; write '${meant}'` };
    assert.throws(() => new Redis({ url: memoryBus(), [given]: 1 }), refusal);
    assert.throws(() => createClient({ url: memoryBus(), [given]: 1 }), refusal);
  }
  const redis = new Redis(memoryBus());
  t.after(() => redis.disconnect());
  assert.throws(() => redis.follow("s", { group: "g", claim_after: 1 }), /no option 'claim_after'/);
});

test("the options that a framework mixes in are passed over", async (t) => {
  const redis = new Redis({
    url: memoryBus(),
    caching: true,
    keepAlive: 1,
    retryAttempts: 2,
    wildcards: true,
  });
  t.after(() => redis.disconnect());
  assert.equal(await redis.ping(), "PONG");
});

test("settings stand in an address and in NEARCAST_URL, and sizes have units", async (t) => {
  const environment = process.env;
  t.after(() => {
    process.env = environment;
  });
  process.env = { ...environment };
  process.env.NEARCAST_URL = `${memoryBus()}?Mailbox_Limit=1 KB&pacing=off\r\n`;
  for (const [options, kept] of [
    [{}, 3],
    [{ url: memoryBus(), mailboxLimit: "1kb", pacing: false }, 3],
    [{ url: `${memoryBus()}?keep_latest=4`, keepLatest: 1 }, 4],
  ]) {
    const [redis, client] = [new Redis(options), await createClient(options).connect()];
    t.after(() => [redis.disconnect(), client.destroy()]);
    await Promise.all([redis.subscribe("c"), client.subscribe("c", () => {})]);
    for (let count = 0; count < 10; count++) redis.publish("c", Buffer.alloc(400));
    assert.deepEqual([redis.backlog().messages, client.backlog().messages], [kept, kept]);
  }
});
