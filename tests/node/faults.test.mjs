// What goes wrong in native addons and in clients that share an event loop.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { connect, EMBEDDED, localBus, memoryBus, record } from "./support/buses.mjs";
import { node, ROOT, script, until } from "./support/programs.mjs";

test("a listener that throws in the middle of a batch costs no message", async (t) => {
  const program = script(t, localBus(), async (Redis) => {
    const heard = { ioredis: [], nodeRedis: [], beside: [], thrown: 0 };
    process
      .on("uncaughtException", () => heard.thrown++)
      .on("exit", () => console.log(JSON.stringify(heard)));
    const hear = (list, message) => {
      list.push(Number(message));
      if (message % 10 === 3) throw new Error("from a listener");
    };
    const redis = new Redis().on("message", (_, message) => hear(heard.ioredis, message));
    const client = await require("nearcast/node-redis").createClient().connect();
    await redis.subscribe("c");
    await client.subscribe("c", (message) => hear(heard.nodeRedis, message));
    await client.subscribe("c", (message) => heard.beside.push(Number(message)));
    for (let number = 0; number < 1000; number++) redis.publish("c", number);
    await Promise.all([redis.quit(), client.close()]);
  });
  const all = [...Array(1000).keys()];
  assert.deepEqual(JSON.parse(await program.output()), {
    ioredis: all,
    nodeRedis: all,
    beside: all,
    thrown: 200,
  });
});

test("a listener's exception that no one catches ends the process", async (t) => {
  const program = script(t, memoryBus(), async (Redis) => {
    const redis = new Redis().on("message", () => JSON.parse("from a listener"));
    await redis.subscribe("c");
    redis.publish("c", "m");
  });
  assert.equal(await program.ended(), "1");
  assert.match(program.stderr, /SyntaxError.*from a lis/);
});

for (const [kind, newBus] of EMBEDDED) {
  for (const [size, isAwaited, isOneClient] of [
    [1000, true, false],
    [1000, false, false],
    [16_384, false, true],
    [1_000_000, true, true],
    [1_000_000, false, false],
  ]) {
    const manner = `${isAwaited ? "awaited" : "not awaited"}, ${isOneClient ? "one client" : "two clients"}`;
    test(`${kind} one loop sends itself 100 MB in ${size} B messages, ${manner}`, async (t) => {
      const sub = connect(t, newBus());
      const pub = isOneClient ? sub : connect(t, sub.options);
      const gaps = record(sub, "gap");
      const count = Math.ceil(100e6 / size);
      let inOrder = 0;
      sub.on("messageBuffer", (_, data) => {
        if (data.length === size && data.readUInt32LE(size - 4) === inOrder) inOrder++;
      });
      await sub.subscribe("c");
      const data = Buffer.alloc(size);
      const counts = [];
      for (let number = 0; number < count; number++) {
        data.writeUInt32LE(number, size - 4);
        counts.push(isAwaited ? await pub.publish("c", data) : pub.publish("c", data));
      }
      assert.deepEqual(new Set(await Promise.all(counts)), new Set([1]));
      await sub.ping();
      assert.deepEqual({ inOrder, gaps }, { inOrder: count, gaps: [] });
    });
  }
}

test("timers run while a loop awaits publishes", async (t) => {
  const pub = connect(t, memoryBus());
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  t.after(() => clearInterval(timer));
  for (let sent = 0; ticks < 20; sent++) {
    assert.ok(sent < 50e6, "the event loop never turned");
    await pub.publish("c", "m");
  }
});

test("a timer that is due runs within a batch of a backlog, and sooner if listeners are slow", async (t) => {
  for (const [listenerMs, count, most] of [
    [0, 200_000, 100_000],
    [3, 200, 16],
  ]) {
    const redis = connect(t, memoryBus());
    await redis.subscribe("c");
    let [heard, heardAtTick, longestRun] = [0, 0, 0];
    const tick = () => {
      longestRun = Math.max(longestRun, heard - heardAtTick);
      heardAtTick = heard;
    };
    const timer = setInterval(tick, 1);
    t.after(() => clearInterval(timer));
    const never = new Int32Array(new SharedArrayBuffer(4));
    redis.on("message", () => {
      heard++;
      if (listenerMs) Atomics.wait(never, 0, 0, listenerMs);
    });
    for (let sent = 0; sent < count; sent++) redis.publish("c", "m");
    await redis.ping();
    tick();
    assert.equal(heard, count);
    assert.ok(longestRun <= most, `${longestRun} messages came between two ticks`);
  }
});

test("timers run while another process floods a subscriber", async (t) => {
  const url = localBus();
  const sub = connect(t, url);
  await sub.subscribe("c");
  script(t, url, async (Redis) => {
    for (const pub = new Redis(); ; ) await pub.publish("c", "m");
  });
  let heard = 0;
  sub.on("message", () => heard++).on("gap", () => {});
  for (let tick = 0; tick < 20; tick++) {
    const before = heard;
    await until(() => heard > before);
  }
});

for (const [kind, newBus] of EMBEDDED) {
  test(`${kind} workers are terminated under traffic`, async (t) => {
    const url = newBus();
    const watcher = connect(t, url, { pacing: false }).on("gap", () => {});
    await watcher.subscribe("from");
    const source = `
      const { parentPort, workerData } = require("node:worker_threads");
      const redis = new (require(workerData.root))(workerData.url).on("gap", () => {});
      redis.on("message", (_, message) => redis.publish("from", message));
      redis.subscribe("to").then(async () => {
        redis.waitForSubscribers("never");
        parentPort.postMessage("subscribed");
        for (;;) await redis.publish("to", "m".repeat(500));
      });`;
    for (let round = 0; round < 5; round++) {
      const workers = [1, 2].map(() => new Worker(source, { eval: true, workerData: { root: ROOT, url } }));
      await Promise.all(workers.map((worker) => once(worker, "message")));
      await once(watcher, "message");
      await sleep(round * 3);
      await Promise.all(workers.map((worker) => worker.terminate()));
      assert.deepEqual(await watcher.pubsub("NUMSUB", "to"), ["to", 0]);
      await watcher.ping();
    }
  });
}

test("the addon outlives the only worker that loaded it", async (t) => {
  const inWorker = `const redis = new (require("nearcast"))();
    redis.subscribe("c").then(() => process.exit(7));`;
  const main = `const { Worker } = require("node:worker_threads");
    const start = (left) => new Worker(${JSON.stringify(inWorker)}, { eval: true }).on("exit", (code) => {
      console.log(code);
      if (left) setTimeout(start, left === 1 ? 2200 : 0, left - 1);
    });
    start(2);`;
  // The pause is long enough for core's helper thread to wake up in the addon's code.
  assert.equal(await node(t, localBus(), "--eval", main).output(), "7\n7\n7\n");
});

test("Buffers are owned by JavaScript, and keeping one keeps little else", async (t) => {
  const redis = connect(t, localBus());
  const heard = record(redis, "messageBuffer");
  await redis.subscribe("c");
  const sizes = [...Array(500).fill(64), 0, 5000, 16_384, 16_384, 65_536, 65_537, 3_000_000];
  const sent = sizes.map((size, number) => Buffer.alloc(size, number));
  for (const data of sent) redis.publish("c", data);
  await redis.ping();
  const kept = heard.map(([, data]) => data);
  for (const data of sent) redis.publish("c", Buffer.alloc(data.length, "overwritten"));
  await redis.quit();
  assert.deepEqual(kept, sent);
  for (const data of kept) assert.ok(data.buffer.byteLength <= Math.max(data.length, Buffer.poolSize));
  // Node refuses to move memory that an addon owns.
  for (const data of kept.slice(-3)) {
    structuredClone(data, { transfer: [data.buffer] });
    assert.equal(data.length, 0);
  }
});

test("keeping one string of each batch keeps little else", async (t) => {
  const program = script(t, memoryBus(), async (Redis) => {
    const redis = new Redis();
    const kept = [];
    let heard = 0;
    redis.on("message", (_, message) => heard++ % 256 === 0 && kept.push(message));
    await redis.subscribe("c");
    gc();
    const before = process.memoryUsage().heapUsed;
    for (let sent = 0; sent < 100 * 256; sent++) await redis.publish("c", "m".repeat(1000));
    await redis.quit();
    gc();
    console.log((process.memoryUsage().heapUsed - before) / kept.length);
  });
  assert.ok(Number(await program.output()) < 20_000);
});

test("a script that only publishes delivers everything and exits by itself", async (t) => {
  const url = localBus();
  const sub = connect(t, url);
  let heard = 0;
  sub.on("messageBuffer", () => heard++);
  await sub.subscribe("c");
  const program = script(t, url, (Redis) => {
    const pub = new Redis();
    for (let sent = 0; sent < 60; sent++) pub.publish("c", Buffer.alloc(1_000_000));
  });
  await program.output();
  await sub.ping();
  assert.equal(heard, 60);
});
