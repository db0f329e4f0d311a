import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import WebSocket from "ws";
import { localBus, startRedis } from "./support/buses.mjs";
import { node, ROOT } from "./support/programs.mjs";

test("the publisher reaches the subscriber, whichever starts first", async (t) => {
  const url = localBus();
  const early = node(t, url, "examples/node/publisher.mjs");
  const subscriber = node(t, url, "examples/node/subscriber.mjs");
  assert.equal(await early.output(), "Delivered to 1\n");
  assert.equal(
    await node(t, url, "examples/node/publisher.mjs", "é@example.com").output(),
    "Delivered to 1\n",
  );
  await subscriber.line(/user@example.com signed up for pro\né@example.com signed up for pro\n/);
});

test("the manual's samples run", async (t) => {
  const samples = readFileSync(join(ROOT, "docs/node.md"), "utf8").matchAll(/```js\n(.*?)```/gs);
  const run = ([, source]) => node(t, localBus(), "--input-type=module", "--eval", `${source}process.exit()`);
  const outputs = await Promise.all(Array.from(samples, (sample) => run(sample).output()));
  assert.match(outputs.join(""), /^prices 42\nprices 42\nredis-cli -u redis:\/\/127.0.0.1:\d+\n$/);
});

async function startChat(t, url) {
  const [, host] = await node(t, url, "examples/node/chat.mjs", 0).line(/http:\/\/(\S+)\n/);
  return host;
}

async function enter(t, host) {
  const socket = new WebSocket(`ws://${host}`).on("error", () => {});
  t.after(() => socket.terminate());
  const hear = async () => JSON.parse((await once(socket, "message"))[0]);
  return { socket, hear, worker: (await hear()).worker };
}

async function assertHears(listener, speaker) {
  assert.notEqual(listener.worker, speaker.worker);
  const heard = Promise.all([listener.hear(), speaker.hear()]);
  speaker.socket.send("héllo");
  assert.deepEqual(await heard, Array(2).fill({ worker: speaker.worker, text: "héllo" }));
}

test("a client of one chat worker hears a client of another", async (t) => {
  const host = await startChat(t, localBus());
  assert.match(await (await fetch(`http://${host}`)).text(), /new WebSocket/);
  const [first, second] = [await enter(t, host), await enter(t, host)];
  await assertHears(first, second);
  await assertHears(second, first);
});

test("two groups of chat workers are joined by Redis alone", async (t) => {
  const { url } = await startRedis(t);
  const hosts = await Promise.all([startChat(t, url), startChat(t, url)]);
  const [first, second] = await Promise.all(hosts.map((host) => enter(t, host)));
  await assertHears(first, second);
  await assertHears(second, first);
});
