// What the npm package holds, and how it finds its binary.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import * as esm from "nearcast";
import * as nodeRedis from "nearcast/node-redis";
import { memoryBus, newFolder } from "./support/buses.mjs";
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
    [esm.Redis.prototype, declared("index.d.ts", "declare class", "declare namespace")],
    [
      nodeRedis.createClient().multi(),
      declared("node-redis.d.ts", "interface Commands", "type PubSubListener"),
    ],
    [
      nodeRedis.createClient(),
      declared("node-redis.d.ts", "interface RedisClientType", "function createClient"),
    ],
  ]) {
    assert.ok(names.length > 10);
    assert.deepEqual(
      names.filter((name) => !(name in client)),
      [],
    );
  }
});

test("the loader explains a missing binary, and finds one in a platform's package", async (t) => {
  const modules = join(newFolder(), "node_modules");
  for (const part of ["package.json", "bindings-node/lib"]) {
    cpSync(join(ROOT, part), join(modules, "nearcast", part), { recursive: true });
  }
  const source = `new (require(${JSON.stringify(join(modules, "nearcast"))}))().ping().then(console.log)`;
  const without = node(t, memoryBus(), "--eval", source);
  assert.equal(await without.ended(), "1");
  assert.match(without.stderr, new RegExp(`no binary for ${PLATFORM}.*nearcast-${PLATFORM}.*npm run build`));

  const file = `nearcast.${PLATFORM}.node`;
  mkdirSync(join(modules, `nearcast-${PLATFORM}`));
  cpSync(join(ROOT, "bindings-node", file), join(modules, `nearcast-${PLATFORM}`, file));
  assert.equal(await node(t, memoryBus(), "--eval", source).output(), "PONG\n");
});
