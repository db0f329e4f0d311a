// What ioredis and node-redis do, ours does or refuses by name.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import RealRedis from "ioredis";
import Redis from "nearcast";
import * as ours from "nearcast/node-redis";
import * as real from "redis";
import { connect, connectNodeRedis, freePort, memoryBus, next, startRedis } from "./support/buses.mjs";

const require = createRequire(import.meta.url);

/** The members that a class's declaration shows its users. */
function isDeclared(...files) {
  const text = files.map((file) => readFileSync(require.resolve(file), "utf8")).join("");
  const members = text.matchAll(/^ {4}(?:readonly |get )?(?:\["?)?([\w-]+)["\]]*\??[(<:]/gm);
  const names = new Set([...members].map(([, name]) => name));
  return (name) => names.has(name);
}

function namesOf(value) {
  if (value === Object.prototype || value === null) return [];
  return [...Object.getOwnPropertyNames(value), ...namesOf(Object.getPrototypeOf(value))];
}

/** These can be reached, but are the state and the steps of the originals' own connections and queues. */
const INTERNAL = `
  addedBuiltinSet clientSideCache commandQueue fillResult handleReconnection promise recoverFromFatalError
  redis reject resolve scriptsSet silentEmit socketEpoch`.split(/\s+/);

function assertCovers(theirs, mine, isPublic) {
  const names = namesOf(theirs).filter(
    (name) => !name.startsWith("_") && !INTERNAL.includes(name) && isPublic(name),
  );
  assert.ok(names.length > 500);
  assert.deepEqual(
    names.filter((name) => !(name in mine)),
    [],
  );
}

test("each public name of ioredis is present or refused", async (t) => {
  const options = { port: await freePort(), host: "127.0.0.1", lazyConnect: true };
  const [theirs, mine] = [new RealRedis(options), connect(t, memoryBus())];
  const commands = new Set(theirs.getBuiltinCommands().flatMap((name) => [name, `${name}Buffer`]));
  const built = (...names) => isDeclared(...names.map((name) => `ioredis/built/${name}.d.ts`));
  const [onClient, onPipeline] = [built("Redis", "utils/Commander"), built("Pipeline", "utils/Commander")];
  assertCovers(theirs, mine, (name) => commands.has(name) || onClient(name));
  for (const make of ["pipeline", "multi"]) {
    assertCovers(theirs[make](), mine[make](), (name) => commands.has(name) || onPipeline(name));
  }
  for (const name of ["hgetallBuffer", "fcall_ro", "zscanStream", "watch"]) {
    assert.throws(() => mine[name](), new RegExp(`nearcast has no ${name}\\(\\)\\. `));
  }
});

test("each public name of node-redis is present or refused", async (t) => {
  const theirs = real.createClient({ socket: { port: await freePort(), host: "127.0.0.1" } });
  const mine = await connectNodeRedis(t, { url: memoryBus() });
  assertCovers(theirs, mine, () => true);
  assertCovers(theirs.multi(), mine.multi(), () => true);
  for (const name of ["HGETALL", "zRangeWithScores", "ZRANGE_WITHSCORES", "legacy"]) {
    assert.throws(() => mine[name](), new RegExp(`nearcast has no ${name}\\(\\)\\. `));
  }
  assert.throws(() => mine.json.get("a"), /nearcast has no json/);
  assert.throws(() => ours.createSentinel({}), /nearcast has no createSentinel/);
});

// Each is the bytes 1 to 8, and most lie within a larger buffer.
const BINARIES = `{
  const filled = (Kind, ...bytes) => { const array = new Uint8Array(new Kind(bytes.length)); array.set(bytes); return array.buffer; };
  const bytes = [1, 2, 3, 4, 5, 6, 7, 8], padding = bytes.map(() => 0);
  const padded = filled(ArrayBuffer, ...padding, ...bytes, ...padding);
  const kinds = [Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint32Array, Float32Array, Float64Array, BigInt64Array];
  const shared = filled(SharedArrayBuffer, ...bytes);
  [filled(ArrayBuffer, ...bytes), shared, new Int32Array(shared), new DataView(padded, 8, 8),
    ...kinds.map((Kind) => new Kind(padded, 8, 8 / Kind.BYTES_PER_ELEMENT))];
}`;
// biome-ignore lint/security/noGlobalEval: the same values are made in this realm and in another
const binaries = [...eval(BINARIES), ...runInNewContext(BINARIES)];
const TEXT = "\x01\x02\x03\x04\x05\x06\x07\x08";

test("ioredis style: any binary value goes as its bytes", async (t) => {
  for (const value of binaries) {
    const client = connect(t, memoryBus(), { keyPrefix: "p" });
    await client.subscribe(value);
    assert.equal(await client.waitForSubscribers(value, 1, 0), 1);
    const message = new Promise((resolve) => client.once("message", (...heard) => resolve(heard)));
    assert.equal(await client.publish(value, value), 1);
    assert.deepEqual(await message, [TEXT, TEXT]);
    await client.multi().mset({ a: value }).set(value, value).exec();
    assert.deepEqual(await client.mget("a", TEXT), [TEXT, TEXT]);
    await client.pipeline().del(value).xadd(value, "1-0", value, value).exec();
    const follower = client.follow(value, { after: "0", group: value, consumer: value });
    assert.deepEqual((await follower.next()).value, ["1-0", [TEXT, TEXT]]);
    assert.equal((await client.xinfo("consumers", TEXT, TEXT))[0][1], TEXT);
    await follower.return();
  }
});

test("node-redis style: any binary value goes as its bytes", async (t) => {
  for (const value of binaries) {
    const client = await connectNodeRedis(t, { url: memoryBus(), keyPrefix: value });
    const heard = [];
    await client.subscribe(value, (...message) => heard.push(message));
    assert.equal(await client.waitForSubscribers(value, 1, 0), 1);
    assert.equal(await client.publish(value, value), 1);
    await client.multi().mSet({ a: value }).set(value, value).exec();
    assert.deepEqual(await client.sendCommand(["MGET", `${TEXT}a`, TEXT + TEXT, value]), [TEXT, TEXT, null]);
    assert.deepEqual(heard, [[TEXT, TEXT]]);
    await client.multi().del(value).xAdd(value, "1-0", { a: value }).execAsPipeline();
    const follower = client.follow(value, { after: "0" });
    assert.deepEqual((await follower.next()).value, ["1-0", { a: TEXT }]);
    await follower.return();
  }
});

/** Runs `check` with the real library on a server, and with ours there and on an embedded bus. */
function onBoth(title, [theirs, mine], check) {
  test(title, async (t) => {
    const { url } = await startRedis(t);
    await t.test("the original", (t) => check(t, theirs, url));
    await t.test("redis://", (t) => check(t, mine, `${url}/1`));
    await t.test("memory://", (t) => check(t, mine, memoryBus()));
  });
}

async function open(t, library, options) {
  const client = await library.createClient(options).connect();
  t.after(() => client.destroy());
  return client;
}

onBoth("a command whose abortSignal has fired does not run", [real, ours], async (t, library, url) => {
  const [client, abortSignal] = [await open(t, library, { url }), AbortSignal.abort()];
  const isAbort = (error) =>
    error.message === "The command was aborted" && error instanceof library.AbortError;
  await assert.rejects(client.sendCommand(["SET", "a", "1"], { abortSignal }), isAbort);
  const configured = await open(t, library, { url, commandOptions: { abortSignal: undefined } });
  for (const aborted of [
    client.withAbortSignal(abortSignal),
    configured.withCommandOptions({ abortSignal }),
  ]) {
    await assert.rejects(aborted.set("a", "1"), isAbort);
    await assert.rejects(aborted.asap().publish("a", "1"), isAbort);
    await assert.rejects(aborted.sPublish("a", "1"), isAbort);
    await assert.rejects(aborted.multi().set("a", "1").exec(), isAbort);
    await assert.rejects(aborted.multi().set("a", "1").execAsPipeline(), isAbort);
  }
  const controller = new AbortController();
  const later = await open(t, library, { url, commandOptions: { abortSignal: controller.signal } });
  assert.equal(await later.get("a"), null);
  controller.abort();
  await assert.rejects(later.get("a"), isAbort);
});

onBoth("typeMapping makes Buffers of blob strings alone", [real, ours], async (t, library, url) => {
  const [client, typeMapping] = [
    await open(t, library, { url }),
    { [library.RESP_TYPES.BLOB_STRING]: Buffer },
  ];
  const bytes = Buffer.from([255]);
  assert.equal(await client.sendCommand(["SET", "a", bytes], { typeMapping }), "OK");
  const mapped = client.withTypeMapping(typeMapping);
  assert.deepEqual([await mapped.get("a"), await client.get("a")], [bytes, "\ufffd"]);
  for (const exec of ["exec", "execAsPipeline"]) {
    assert.deepEqual(await mapped.multi().set("a", bytes).mGet(["a"])[exec](), ["OK", [bytes]]);
  }
  await client.xAdd("s", "1-0", { a: bytes });
  const [{ id, message }] = await mapped.xRange("s", "-", "+");
  assert.deepEqual([id, { ...message }], [Buffer.from("1-0"), { a: bytes }]);
});

test("command options that cannot be honoured are refused", async (t) => {
  const client = await connectNodeRedis(t, { url: memoryBus() });
  const typeMapping = { [real.RESP_TYPES.NUMBER]: String };
  await assert.rejects(client.sendCommand(["INCR", "a"], { typeMapping }), /typeMapping/);
  await assert.rejects(client.sendCommand(["INCR", "a"], { rejectInFlight: true }), /rejectInFlight/);
  assert.equal(await client.get("a"), null);
});

function start(t, Client, ...args) {
  const client = new Client(...args);
  t.after(() => client.disconnect());
  return client;
}

onBoth("an aborted multi calls its callbacks", [RealRedis, Redis], async (t, Client, url) => {
  const heard = [];
  const note = (error, reply) => heard.push(error?.message ?? reply);
  const multi = start(t, Client, url).multi().set("a", 1, note).get(note).incr("b", note);
  await assert.rejects(multi.exec(), /EXECABORT/);
  await new Promise(setImmediate);
  assert.deepEqual(heard, ["QUEUED", "ERR wrong number of arguments for 'get' command", "QUEUED"]);
});

onBoth("mode tells of a subscriber on protocol 2", [RealRedis, Redis], async (t, Client, url) => {
  for (const [protocol, whileSubscribed] of [
    [undefined, "normal"],
    [2, "subscriber"],
  ]) {
    const client = start(t, Client, url, { protocol });
    const modes = [client.mode];
    await client.subscribe("a");
    modes.push(client.mode);
    await client.unsubscribe();
    assert.deepEqual([...modes, client.mode], ["normal", whileSubscribed, "normal"]);
  }
});

for (const [name, Client] of Object.entries({ ioredis: RealRedis, nearcast: Redis })) {
  test(`${name}: disconnect() between two attempts emits close once`, async (t) => {
    const client = start(t, Client, await freePort(), "127.0.0.1", { retryStrategy: () => 60_000 });
    const heard = [];
    for (const event of ["close", "reconnecting", "end"]) client.on(event, () => heard.push(event));
    client.on("error", () => {});
    await next(client, "reconnecting");
    client.disconnect();
    await next(client, "end");
    assert.deepEqual(heard, ["close", "reconnecting", "end"]);
  });
}

test("a connection that Windows refuses has Node's code", () => {
  const { toClientError } = require("../../bindings-node/lib/engine/common.js");
  const error = { code: "ERR_NEARCAST_CONNECTION", message: "refused (os error 10061)" };
  assert.equal(toClientError(error, Error).code, "ECONNREFUSED");
});
