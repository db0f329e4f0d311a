// The node-redis-style client, where the differential test cannot reach.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { ClientClosedError, createClient, DisconnectsClientError, ErrorReply } from "nearcast/node-redis";
import { connectNodeRedis, memoryBus } from "./support/buses.mjs";

test("a client works only between connect() and close()", async () => {
  const client = createClient({ url: memoryBus() });
  await assert.rejects(client.publish("c", "m"), ClientClosedError);
  await assert.rejects(client.close(), ClientClosedError);
  assert.equal(await client.connect(), client);
  assert.deepEqual([client.isOpen, client.isReady], [true, true]);
  await assert.rejects(client.connect(), /already opened/);
  await assert.rejects(client.sendCommand(["XADD"]), ErrorReply);
  const heard = [];
  await client.subscribe("c", (message) => heard.push(message));
  client.publish("c", "before close");
  await client.close();
  assert.deepEqual([heard, client.isOpen, client.isReady], [["before close"], false, false]);
  await assert.rejects(client.subscribe("c", assert.fail), ClientClosedError);

  await client.connect();
  assert.equal(await client.publish("c", "after connect"), 1);
  await client.ping();
  assert.deepEqual(heard, ["before close", "after connect"]);
  const pending = client.ping();
  client.destroy();
  await assert.rejects(pending, DisconnectsClientError);
});

test("leaving and joining again with no wait gives each listener its own messages", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus() });
  const heard = [];
  for (const name of ["first", "second", "third"]) {
    client.subscribe("c", (message) => heard.push([name, message]));
    client.publish("c", name);
    client.unsubscribe("c");
    client.publish("c", "unheard");
  }
  await client.close();
  assert.deepEqual(
    heard,
    ["first", "second", "third"].map((name) => [name, name]),
  );
});

test("channels that are not UTF-8 are told apart", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus() });
  const heard = [];
  for (const byte of [254, 255]) {
    await client.subscribe(Buffer.of(byte), (_, channel) => heard.push([byte, channel]), true);
  }
  await client.publish(Buffer.of(255), "m");
  await client.unsubscribe(Buffer.of(255));
  assert.deepEqual(heard, [[255, Buffer.of(255)]]);
  assert.equal(await client.publish(Buffer.of(254), "m"), 1);
});

test("a subscription that is refused leaves no listener behind", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus() });
  await assert.rejects(client.subscribe(["c", "c".repeat(65_537)], assert.fail), /64 KiB/);
  await assert.rejects(client.subscribe("c"), /listener/);
  await assert.rejects(client.subscribe(5, assert.fail), TypeError);
  const heard = [];
  await client.subscribe("c", (message) => heard.push(message));
  await client.publish("c", "m");
  await client.ping();
  assert.deepEqual(heard, ["m"]);
});

test("gaps, the backlog and waitForSubscribers work as in the other style", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus(), mailboxLimit: 1, pacing: false });
  const waiting = client.waitForSubscribers("c", 1, 60_000);
  await client.subscribe("c", () => {});
  assert.equal(await waiting, 1);
  for (const message of "abc") client.publish("c", message);
  assert.deepEqual(client.backlog(), { messages: 1, bytes: 1 });
  assert.deepEqual(await once(client, "gap"), [2]);
});

test("an option that cannot be honoured is refused by name", async () => {
  assert.throws(() => createClient("memory://"), /options/);
  assert.throws(() => createClient({ credentialsProvider: {} }), /credentialsProvider/);
  assert.throws(() => createClient({ url: "rediss://127.0.0.1:1", socket: { tls: false } }), /TLS/);
  assert.throws(() => createClient({ url: "rediss://127.0.0.1:1", socket: { pfx: "x" } }), /pfx/);
  await assert.rejects(createClient({ url: "memory://", password: "secret" }).connect(), /password/);
  await assert.rejects(createClient({ url: "memory://", socket: { tls: true } }).connect(), /TLS/);
});
