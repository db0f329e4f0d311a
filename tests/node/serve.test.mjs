// The listener and the command line, as the npm package offers them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import RealRedis from "ioredis";
import { serve, version } from "nearcast";
import { connect, localBus, memoryBus, newFolder } from "./support/buses.mjs";
import { node, script } from "./support/programs.mjs";

const CLI = "bindings-node/lib/cli.js";

function stock(t, ...args) {
  const client = new RealRedis(...args).on("error", () => {});
  t.after(() => client.disconnect());
  return client;
}

test("stock ioredis joins a served bus, until the listener is closed", async (t) => {
  const url = memoryBus();
  const server = serve({ url, port: 0 });
  t.after(() => server.close());
  assert.equal(server.address, `redis://127.0.0.1:${server.port}`);
  assert.throws(() => serve({ url, port: server.port }), { code: "ERR_NEARCAST_IO" });
  const [theirs, ours] = [stock(t, server.address), connect(t, url)];
  await Promise.all([theirs.subscribe("to theirs"), ours.subscribe("to ours")]);
  const heard = Promise.all([once(theirs, "message"), once(ours, "message")]);
  assert.deepEqual([await ours.publish("to theirs", "a"), await theirs.publish("to ours", "b")], [1, 1]);
  assert.deepEqual(await heard, [
    ["to theirs", "a"],
    ["to ours", "b"],
  ]);
  server.close();
  assert.equal(await ours.publish("to theirs", "a"), 0);
});

test("a listener takes a Unix socket and a password, and refuses what it does not know", async (t) => {
  const path = join(newFolder(), "socket");
  const server = serve({ url: memoryBus(), path, password: "secret" });
  t.after(() => server.close());
  assert.equal(server.port, null);
  assert.equal(await stock(t, path, { password: "secret" }).ping(), "PONG");
  await assert.rejects(stock(t, path).ping(), /NOAUTH/);
  assert.throws(() => serve({ url: memoryBus(), host: "127.0.0.1" }), /'host'/);
  assert.throws(() => serve({ url: memoryBus(), port: -1 }), /'port'/);
  assert.throws(() => serve(0), /options/);
});

test("a listener keeps its process alive unless it is unreferenced", async (t) => {
  const program = script(t, localBus(), (Redis) => {
    const { port } = Redis.serve({ port: 0 });
    setImmediate(() => {
      gc();
      setImmediate(() => console.log(port));
    });
  });
  const [, port] = await program.line(/(\d+)\n/);
  assert.equal(await stock(t, Number(port), "127.0.0.1").ping(), "PONG");
  await script(t, localBus(), (Redis) => Redis.serve({ port: 0 }).unref()).output();
});

test("the nearcast command publishes, subscribes and stops at Ctrl-C", async (t) => {
  const url = localBus();
  assert.equal(await node(t, url, CLI, "--version").output(), `nearcast ${version}\n`);
  assert.equal(await node(t, url, CLI, "nosuch").ended(), "2");
  const subscriber = node(t, url, CLI, "subscribe", "c");
  await connect(t, url).waitForSubscribers("c", 1, 60_000);
  const publisher = node(t, url, CLI, "publish", "c");
  publisher.child.stdin.end("héllo\n");
  assert.equal(await publisher.ended(), "0");
  await subscriber.line(/héllo/);
  subscriber.child.kill("SIGINT");
  assert.equal(await subscriber.ended(), "SIGINT");
});
