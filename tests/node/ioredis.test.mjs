// The ioredis-style client, where the differential test cannot reach.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import Redis from "nearcast";
import { connect, EMBEDDED, localBus, memoryBus, newFolder, record } from "./support/buses.mjs";
import { script, until } from "./support/programs.mjs";

const CLOSED = { message: "Connection is closed." };

function recordStatuses(redis) {
  const statuses = [];
  for (const name of ["wait", "connecting", "connect", "ready", "close", "end"]) {
    redis.on(name, () => statuses.push(name));
  }
  return statuses;
}

for (const [kind, newBus] of EMBEDDED) {
  test(`${kind} a listener added after awaiting subscribe misses nothing`, async (t) => {
    const sub = connect(t, newBus());
    const subscribed = sub.subscribe("a", "b");
    assert.equal(await connect(t, sub.options).publish("a", "first"), 1);
    await subscribed;
    const heard = record(sub, "message");
    await sub.quit();
    assert.deepEqual(heard, [["a", "first"]]);
  });

  test(`${kind} a full mailbox reports its exact loss in place, and the backlog says so before`, async (t) => {
    const redis = connect(t, newBus(), { mailboxLimit: 10_000, pacing: false });
    const events = [];
    redis.on("message", (_, message) => events.push(message.trim())).on("gap", (lost) => events.push(lost));
    await redis.subscribe("c");
    for (let number = 0; number < 100; number++) redis.publish("c", String(number).padEnd(1000));
    const { messages, bytes } = redis.backlog();
    await redis.ping();
    await redis.publish("c", "after");
    await redis.ping();
    assert.ok(messages > 0 && messages < 100);
    assert.equal(bytes, messages * 1000);
    assert.deepEqual(events, [
      ...Array.from({ length: messages }, (_, n) => String(n)),
      100 - messages,
      "after",
    ]);
    assert.deepEqual(redis.backlog(), { messages: 0, bytes: 0 });
  });

  test(`${kind} waitForSubscribers resolves to the count, times out, and holds nothing up`, async (t) => {
    const redis = connect(t, newBus());
    const waiting = redis.waitForSubscribers("c", 2, 60_000);
    await assert.rejects(redis.waitForSubscribers("c", 1, 20), {
      code: "ERR_NEARCAST_TIMEOUT",
      message: /0 of 1/,
    });
    await Promise.all([redis.subscribe("c"), connect(t, redis.options).subscribe("c")]);
    assert.equal(await waiting, 2);
    assert.equal(await redis.waitForSubscribers(Buffer.from("c")), 2);
    await assert.rejects(redis.waitForSubscribers("c", -1), /count/);
    await assert.rejects(redis.waitForSubscribers("c", 1, "soon"), /timeout/);
    const abandoned = redis.waitForSubscribers("never");
    redis.disconnect();
    await assert.rejects(abandoned, CLOSED);
  });

  test(`${kind} an expired key is announced`, async (t) => {
    const redis = connect(t, newBus());
    await redis.config("SET", "notify-keyspace-events", "Ex");
    await redis.subscribe("__keyevent@0__:expired");
    const expired = once(redis, "message");
    await redis.set("job:1", "x", "PX", 20);
    assert.deepEqual(await expired, ["__keyevent@0__:expired", "job:1"]);
  });
}

test("a gap that no one listens for is a process warning", async (t) => {
  const program = script(t, memoryBus(), async (Redis) => {
    const redis = new Redis({ mailboxLimit: 1, pacing: false });
    await redis.subscribe("c");
    for (const message of "abc") redis.publish("c", message);
    await redis.quit();
  });
  assert.equal(await program.ended(), "0");
  // Node prints the code before the text, and Bun after it.
  assert.match(program.stderr, /NearcastWarning: a subscriber lost 2 messages/);
  assert.match(program.stderr, /NEARCAST_GAP/);
});

test("memoryLimit bounds a bus's mailboxes together", async (t) => {
  const redis = connect(t, memoryBus(), { memoryLimit: 100_000, pacing: false });
  const gap = once(redis, "gap");
  await redis.subscribe("c");
  for (let sent = 0; sent < 1000; sent++) redis.publish("c", Buffer.alloc(1000));
  assert.ok((await gap)[0] >= 800);
});

test("text and bytes of every size arrive as they were sent", async (t) => {
  const redis = connect(t, memoryBus());
  const [texts, buffers] = [record(redis, "pmessage"), record(redis, "pmessageBuffer")];
  await redis.psubscribe("*");
  const sizes = [0, 1, 12, 13, 4095, 4097, 8193, 32_768, 65_535, 65_536, 65_537];
  for (let size = 131_062; size < 131_075; size++) sizes.push(size);
  const sent = sizes.flatMap((size) =>
    ["", "é", "🙂"].map((tail) => [`c${"h".repeat(size % 65_000)}${tail}`, "m".repeat(size) + tail]),
  );
  for (const [channel, message] of sent) redis.publish(channel, message);
  await redis.ping();
  assert.deepEqual(
    texts,
    sent.map((pair) => ["*", ...pair]),
  );
  assert.deepEqual(
    buffers,
    sent.map((pair) => ["*", ...pair.map((text) => Buffer.from(text))]),
  );
});

test("a Uint8Array is sent as its bytes at the time of the call", async (t) => {
  const redis = connect(t, memoryBus());
  const heard = record(redis, "message");
  await redis.subscribe("a", new Uint8Array([98]), "");
  const name = Buffer.from("a");
  redis.publish(name, new Uint8Array([0, 104, 105, 0]).subarray(1, 3));
  name[0]++;
  redis.publish(name, runInNewContext("new Uint8Array([111, 107])"));
  redis.publish("", new Uint8Array(0));
  await redis.ping();
  assert.deepEqual(heard, [
    ["a", "hi"],
    ["b", "ok"],
    ["", ""],
  ]);
});

test("replies settle in the order of the calls", async (t) => {
  const redis = connect(t, localBus());
  const settled = [];
  const calls = Array.from({ length: 5000 }, (_, number) => {
    const call = number % 997 === 500 ? redis.subscribe(`c${number}`) : redis.publish(`c${number % 2}`, "m");
    return call.then(() => settled.push(number));
  });
  await Promise.all(calls);
  assert.deepEqual(settled, [...calls.keys()]);
});

test("what is over a limit is refused, and the client carries on", async (t) => {
  const redis = connect(t, memoryBus());
  const tooLarge = (message) => ({ code: "ERR_NEARCAST_TOO_LARGE", message });
  await assert.rejects(redis.publish("c", Buffer.alloc(2 ** 25 + 1)), tooLarge(/payload.*32 MiB/));
  await assert.rejects(redis.publish("c".repeat(65_537), "m"), tooLarge(/channel.*64 KiB/));
  await assert.rejects(redis.psubscribe("ok", "*".repeat(16_385)), tooLarge(/pattern.*16 KiB/));
  await assert.rejects(redis.call("LPUSH", "list"), { name: "ReplyError", message: /'LPUSH'/ });
  assert.equal(await redis.subscribe("c"), 1);
  assert.equal(await redis.publish("c", Buffer.alloc(2 ** 25)), 1);
  assert.equal((await once(redis, "messageBuffer"))[1].length, 2 ** 25);
});

test("an address or option that cannot be honoured is refused by name", () => {
  const file = join(newFolder(), "file");
  writeFileSync(file, "");
  for (const [args, expected] of [
    [["kafka://host"], { code: "ERR_NEARCAST_ADDRESS", message: /kafka/ }],
    [
      [`local://${file}/bus`],
      { code: "ERR_NEARCAST_IO", message: new RegExp(file.replaceAll("\\", "\\\\")) },
    ],
    [["memory://", { password: "secret" }], { code: "ERR_NEARCAST_ARGUMENT", message: /password/ }],
    [["memory://", { tls: {} }], /TLS/],
    [["memory://", { mailboxLimit: 0 }], /limit/],
    [["memory://", { mailboxLimit: "big" }], /mailboxLimit/],
    [["memory://", { db: -1 }], /'db'/],
    [["memory://", { pacing: "no" }], /pacing/],
    [[{ port: 70_000 }], /'port'/],
    [[{ host: "user@127.0.0.1" }], /'host'/],
    [[{ sentinels: [{ port: 1 }] }], /needs 'name'/],
    [[{ sentinels: [], name: "n" }], /at least one/],
    [[{ sentinels: [{ port: 1 }], name: "n", role: "slave" }], /'role'/],
    [[{ sentinels: [{ port: 1 }], name: "n", natMap: {} }], /'natMap'/],
    [[{ sentinels: [{ port: 1 }], name: "n", tls: {} }], /enableTLSForSentinelMode/],
    [["memory://", { sentinels: [{ port: 1 }], name: "n" }], /either/],
    [[{ port: 1, tls: { checkServerIdentity() {} } }], /checkServerIdentity/],
    [[{ port: 1, tls: { servername: "no name" } }], /server name/],
    [[true], /boolean/],
  ]) {
    assert.throws(() => new Redis(...args), expected);
  }
});

test("with no address a client joins NEARCAST_URL, as do its duplicates", async (t) => {
  const url = localBus();
  const sub = connect(t, url);
  await sub.subscribe("c");
  const program = script(t, url, async (Redis) => {
    const clients = [
      new Redis(),
      new Redis(undefined, { db: 1 }).duplicate(),
      new Redis({ host: undefined }),
    ];
    console.log(...(await Promise.all(clients.map((redis) => redis.publish("c", "m")))));
  });
  assert.equal(await program.output(), "1 1 1\n");
});

test("a lazy client connects on request or at its first command, and again after it has ended", async (t) => {
  const redis = connect(t, memoryBus(), { lazyConnect: true });
  const statuses = recordStatuses(redis);
  assert.equal(redis.status, "wait");
  await redis.connect();
  assert.equal(redis.status, "ready");
  await assert.rejects(redis.connect(), /already connecting/);
  await redis.subscribe("c");
  redis.disconnect();
  await assert.rejects(redis.publish("c", "m"), CLOSED);
  assert.equal(await connect(t, redis.options).publish("c", "m"), 0);
  await redis.connect();
  assert.equal(await redis.publish("c", "m"), 1);
  const cycle = ["connecting", "connect", "ready"];
  assert.deepEqual(statuses, ["wait", ...cycle, "close", "end", ...cycle]);
});

test("disconnect(true) takes the subscriptions up again", async (t) => {
  const redis = connect(t, memoryBus());
  await Promise.all([redis.subscribe("c"), redis.psubscribe("*")]);
  const gap = once(redis, "gap");
  redis.disconnect(true);
  await once(redis, "ready");
  assert.equal(await redis.publish("c", "m"), 2);
  assert.deepEqual(await gap, [null]);
});

test("disconnect() rejects what is pending, and a listener that calls it hears no more", async (t) => {
  const redis = connect(t, memoryBus());
  const statuses = recordStatuses(redis);
  const heard = record(redis, "message");
  redis.on("message", () => redis.disconnect());
  await redis.subscribe("c");
  for (const message of "abc") redis.publish("c", message);
  await assert.rejects(redis.ping(), CLOSED);
  await until(() => statuses.includes("end"));
  assert.deepEqual(heard, [["c", "a"]]);
});

test("quit() straight after the constructor still sends what came before", async (t) => {
  const sub = connect(t, memoryBus());
  await sub.subscribe("c");
  const heard = once(sub, "message");
  const pub = sub.duplicate();
  const calls = [pub.publish("c", "m"), pub.quit(), pub.publish("c", "late").catch((error) => error.message)];
  assert.deepEqual(await Promise.all(calls), [1, "OK", CLOSED.message]);
  assert.deepEqual(await heard, ["c", "m"]);
  assert.equal(pub.status, "end");
});

test("thousands of subscribers share one loop", async (t) => {
  const url = localBus();
  const subscribers = Array.from({ length: 2000 }, () => connect(t, url));
  await Promise.all(subscribers.map((sub) => sub.subscribe("c")));
  const heard = subscribers.map((sub) => once(sub, "message"));
  assert.equal(await subscribers[0].publish("c", "m"), 2000);
  assert.deepEqual(await Promise.all(heard), Array(2000).fill(["c", "m"]));
});
