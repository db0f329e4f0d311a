// What the npm package holds, and how it finds its binary.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import * as esm from "nearcast";
import * as nodeRedis from "nearcast/node-redis";
import { freePort, memoryBus, newFolder } from "./support/buses.mjs";
import { node, ROOT, script } from "./support/programs.mjs";

const require = createRequire(import.meta.url);
const PLATFORM = `${process.platform}-${process.arch}`;

test("CommonJS and ESM give the same objects", () => {
  const Redis = require("nearcast");
  assert.equal(Redis.name, "Redis");
  assert.deepEqual({ ...esm }, { ...Redis });
  assert.ok([Redis.default, Redis.Redis].every((alias) => alias === Redis));
  assert.deepEqual({ ...nodeRedis }, { ...require("nearcast/node-redis"), default: nodeRedis.default });
});

test("the package works when it is loaded again, as under Jest", async (t) => {
  const program = script(t, memoryBus(), async (First) => {
    for (const file of Object.keys(require.cache)) delete require.cache[file];
    const clients = [new First(), new (require("nearcast"))()];
    for (const client of clients) await client.on("message", console.log).subscribe("c");
    await clients[1].publish("c", "m");
    for (const client of clients) await client.quit();
  });
  assert.equal(await program.output(), "c m\nc m\n");
});

test("a copy of the package that is no longer used gives back its descriptors, and one in use goes on", async (t) => {
  const program = script(t, memoryBus(), async () => {
    const load = () => {
      for (const file of Object.keys(require.cache)) if (file.endsWith(".js")) delete require.cache[file];
      return require("node:module").createRequire(`${process.cwd()}/`)("nearcast");
    };
    const descriptors = () => require("node:fs").readdirSync("/dev/fd").length;
    const pub = new (load())();
    const { address } = load().serve({ port: 0 }).unref();
    await new (load())().on("message", console.log).unref().subscribe("c");
    const before = descriptors();
    for (let copy = 0; copy < 20; copy++) await new (load())().ping();
    for (const file of Object.keys(require.cache)) delete require.cache[file];
    do await new Promise((resolve) => setTimeout(resolve, 5, gc()));
    while (descriptors() > before);
    console.log(await pub.publish("c", "direct"), await new pub.constructor(address).publish("c", "served"));
    await pub.ping();
  });
  assert.deepEqual((await program.output()).split("\n").sort(), ["", "1 1", "c direct", "c served"]);
});

test("fake timers that were there when the package was loaded stop none of its own", async (t) => {
  const source = `require("node:test").mock.timers.enable();
    const redis = new (require("nearcast"))();
    require("node:fs").stat(".", () => redis.disconnect());
    (async () => { for (;;) await redis.publish("c", "m"); })().catch(() => {});
    redis.duplicate().waitForSubscribers("c", 1, 30).catch((error) => console.log(error.code));`;
  assert.equal(
    await node(t, memoryBus(), "--no-warnings", "--eval", source).output(),
    "ERR_NEARCAST_TIMEOUT\n",
  );
});

test("the package works where the globals are a browser's, as under jsdom", async (t) => {
  const main = async (Redis, port) => {
    const [NodeURL, { setTimeout }] = [URL, globalThis];
    Object.assign(globalThis, { URL: class {}, setTimeout: (...args) => Number(setTimeout(...args)) });
    await new Redis("memory://named").unref().subscribe("c");
    console.log(await new Redis(new NodeURL("memory://named")).publish("c", "m"));
    const retryStrategy = (attempt) => (attempt < 2 ? 1 : null);
    new Redis(port, "127.0.0.1", { retryStrategy }).on("error", (error) => console.log(error.code));
  };
  const output = await script(t, memoryBus(), main, await freePort()).output();
  assert.equal(output, "1\nECONNREFUSED\nECONNREFUSED\n");
});

test("the package has core's version, no dependencies and no install scripts", () => {
  const manifest = require("nearcast/package.json");
  assert.equal(manifest.version, esm.version);
  assert.equal(manifest.dependencies, undefined);
  assert.deepEqual(
    Object.keys(manifest.scripts).filter((name) => name.endsWith("install")),
    [],
  );
});

test("every method that the types declare exists", () => {
  const declared = (file, from, to) => {
    const text = readFileSync(join(ROOT, "bindings-node/lib", file), "utf8");
    const members = text.slice(text.indexOf(from), text.indexOf(to)).matchAll(/^ {2}(\w+)[(<:]/gm);
    return Array.from(members, ([, name]) => name);
  };
  for (const [client, names] of [
    [
      esm.Redis.prototype,
      declared("types/ioredis-commands.d.ts", "interface CommandsOf", "type BufferTwins"),
    ],
    [new esm.Redis({ lazyConnect: true }), declared("index.d.ts", "declare class", "declare namespace")],
    [
      nodeRedis.createClient().multi(),
      declared("node-redis.d.ts", "interface Commands", "type PubSubListener"),
    ],
    [nodeRedis.createClient(), declared("node-redis.d.ts", "interface Methods", "function createClient")],
  ]) {
    assert.ok(names.length > 10);
    assert.deepEqual(
      names.filter((name) => !(name in client)),
      [],
    );
  }
});

test("the loader explains a missing binary, and finds the one in its package", async (t) => {
  const modules = join(newFolder(), "node_modules");
  for (const part of ["package.json", "bindings-node/lib"]) {
    cpSync(join(ROOT, part), join(modules, "nearcast", part), { recursive: true });
  }
  const source = `new (require(${JSON.stringify(join(modules, "nearcast"))}))().ping().then(console.log)`;
  const without = node(t, memoryBus(), "--eval", source);
  assert.equal(await without.ended(), "1");
  assert.match(
    without.stderr,
    new RegExp(`no binary for ${PLATFORM}.*nearcast.${PLATFORM}.node.*npm run build`),
  );

  const file = `nearcast.${PLATFORM}.node`;
  cpSync(join(ROOT, "bindings-node", file), join(modules, "nearcast/bindings-node", file));
  assert.equal(await node(t, memoryBus(), "--eval", source).output(), "PONG\n");
});
