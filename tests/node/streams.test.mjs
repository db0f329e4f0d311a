// Blocking reads, `follow`, and Socket.IO's adapter for streams.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "nearcast";
import { io } from "socket.io-client";
import {
  connect,
  connectNodeRedis,
  EMBEDDED,
  localBus,
  memoryBus,
  next,
  startRedis,
} from "./support/buses.mjs";
import { node, script, until } from "./support/programs.mjs";

const add = (client, ...numbers) =>
  Promise.all(numbers.map((number) => client.xadd("s", number, "n", number)));

async function take(entries, count) {
  const numbers = [];
  while (numbers.length < count) numbers.push(Number((await entries.next()).value[1][1]));
  return numbers;
}

for (const [kind, newBus] of [...EMBEDDED, ["redis://", async (t) => (await startRedis(t)).url]]) {
  test(`a blocked read comes after earlier commands and holds up no later one, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t));
    client.xgroup("CREATE", "s", "g", "$", "MKSTREAM");
    const read = client.xreadgroup("GROUP", "g", "me", "BLOCK", 0, "STREAMS", "s", ">");
    assert.equal(await client.xread("BLOCK", 20, "STREAMS", "s", "$"), null);
    assert.deepEqual([await client.publish("c", "m"), await add(client, 1)], [0, ["1-0"]]);
    assert.deepEqual(await read, [["s", [["1-0", ["n", "1"]]]]]);
    for (const delay of [0, 20]) {
      const other = client.duplicate();
      other.incr("n").catch(() => {});
      const rejected = assert.rejects(other.xread("BLOCK", 0, "STREAMS", "s", "$"), /Connection is closed/);
      if (delay) await sleep(delay);
      other.disconnect();
      await rejected;
    }
  });

  test(`a follower gives history, live entries and gaps, on ${kind}`, async (t) => {
    const url = await newBus(t);
    const client = connect(t, url);
    await add(client, 1, 2);
    const gaps = [];
    const [all, live] = [
      client.follow("s", { after: "0" }),
      client.follow("s", { onGap: (lost) => gaps.push(lost) }),
    ];
    const rest = take(all, 4);
    await add(client, 3, 4);
    assert.deepEqual(await rest, [1, 2, 3, 4]);
    await client.xtrim("s", "MAXLEN", 1);
    assert.deepEqual([await take(live, 1), gaps], [[4], [1]]);
    const other = await connectNodeRedis(t, { url });
    assert.deepEqual((await other.follow("s", { after: "+" }).next()).value, ["4-0", { n: "4" }]);
    assert.deepEqual((await client.followBuffer("s", { after: "+" }).next()).value[0], Buffer.from("4-0"));
    const warning = once(process, "warning");
    await client.follow("s", { after: 0 }).next();
    assert.match((await warning)[0].message, /lost 3 messages; pass onGap/);
  });

  test(`a group's entry is acknowledged when the next is asked for, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t), { keyPrefix: "app:" });
    await add(client, 1, 2, 3);
    for await (const [id] of client.follow("s", { after: "0", group: "g" })) if (id === "2-0") break;
    const stopping = new AbortController();
    const seen = [];
    await assert.rejects(async () => {
      for await (const [id] of client.follow("s", { group: "g", signal: stopping.signal })) {
        if (seen.push(id) === 2) stopping.abort();
      }
    }, /AbortError/);
    assert.deepEqual([seen.sort(), (await client.xpending("s", "g"))[0]], [["2-0", "3-0"], 0]);
  });

  test(`a signal, return() or closing ends a follower's wait, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t));
    await assert.rejects(client.follow("s", { signal: AbortSignal.timeout(20) }).next(), {
      name: "TimeoutError",
    });
    const followers = [client.follow("s", { group: "g" }), client.follow("s")];
    const waits = followers.map((follower) => follower.next());
    await sleep(20);
    await followers[0].return();
    assert.deepEqual(await client.xinfo("CONSUMERS", "s", "g"), []);
    await client.quit();
    assert.deepEqual(
      (await Promise.all(waits)).map(({ done }) => done),
      [true, true],
    );
  });
}

test("an option from after Redis 8.4 is refused with no server, rather than ignored", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus() });
  await client.xGroupCreate("s", "g", "0", { MKSTREAM: true });
  await assert.rejects(client.xReadGroup("g", "me", { key: "s", id: ">" }, { MAXSIZE: 1 }), /syntax error/);
  await assert.rejects(client.xAdd("s", "*", { a: "b" }, { IDMPAUTO: { pid: "me" } }), /ERR/);
});

test("bad options are refused by the call, and a wrong type by the first read", async (t) => {
  const client = connect(t, memoryBus());
  assert.throws(() => client.follow("s", { after: "soon" }), { code: "ERR_NEARCAST_ARGUMENT" });
  assert.throws(() => client.follow("s", { group: "g", claimAfter: "1" }), TypeError);
  await client.set("s", "text");
  await assert.rejects(client.follow("s").next(), { name: "ReplyError", message: /^WRONGTYPE/ });
  assert.throws(() => new Redis(memoryBus(), { durable: true }), /cannot make memory:.* durable/);
});

test("a long history lets timers fire, and a follower keeps its process alive only while it waits", async (t) => {
  const url = localBus();
  const client = connect(t, url);
  const reader = script(t, url, async (Redis) => {
    const redis = new Redis();
    let hasFired = false;
    setTimeout(() => (hasFired = true), 1);
    for await (const [, fields] of redis.follow("s", { after: "0" })) {
      if (fields[1] === "last") break;
      if (!hasFired) redis.xadd("s", "*", "n", "more");
      else await redis.set("fired", 1);
    }
    console.log("ended");
  });
  await add(client, 1);
  await until(async () => (await client.xadd("s", "*", "n", "more")) && client.get("fired"));
  await client.xadd("s", "*", "n", "last");
  assert.equal((await reader.output()).trim(), "ended");
});

for (const style of ["ioredis", "node-redis"]) {
  test(`Socket.IO's streams adapter recovers missed events on another process, with ${style}`, async (t) => {
    const url = localBus();
    const servers = [1, 2].map(() =>
      node(t, url, "tests/node/programs/socket-io-server.mjs", style, "streams"),
    );
    const ports = await Promise.all(servers.map(async (server) => (await server.line(/port (\d+)\n/))[1]));
    const [speaker, listener] = [1, 0].map((at) =>
      io(`ws://127.0.0.1:${ports[at]}`, { transports: ["websocket"], reconnection: false, forceNew: true }),
    );
    t.after(() => [speaker.close(), listener.close()]);
    await Promise.all([next(speaker, "connect"), next(listener, "connect")]);
    const heard = [];
    listener.on("said", (text) => heard.push(text));
    speaker.emit("say", null, "before");
    await until(() => heard.length === 1);

    const bus = connect(t, url);
    listener.io.engine.close();
    await until(async () => (await bus.keys("sio:session:*")).length);
    const length = await bus.xlen("socket.io");
    for (const text of ["missed", "missed too"]) speaker.emit("say", null, text);
    await until(async () => (await bus.xlen("socket.io")) >= length + 2);
    listener.io.uri = `ws://127.0.0.1:${ports[1]}`;
    await next(listener.connect(), "connect");
    assert.ok(listener.recovered);
    await until(() => heard.length === 3);
    assert.deepEqual(heard, ["before", "missed", "missed too"]);
  });
}

for (const [kind, newBus] of EMBEDDED) {
  test(`auto-pipelined commands keep their order, and lists keep their text, on ${kind}`, async (t) => {
    const client = new Redis(await newBus(t), { enableAutoPipelining: true });
    t.after(() => client.disconnect());
    const values = ['"\\\n\0', "é😀", "", "x".repeat(300_000), Buffer.from([255, 65])];
    const replies = await Promise.all(
      values.flatMap((value) => [client.set("k", value), client.mget("k", "none"), client.incr("n")]),
    );
    assert.deepEqual(
      replies,
      values.flatMap((value, index) => ["OK", [value.toString(), null], index + 1]),
    );
  });
}
