// TypeScript that compiles with a stock client compiles with ours.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Redis from "nearcast";
import { createClient } from "nearcast/node-redis";
import { createClient as createStockClient } from "redis";
import { newFolder } from "./support/buses.mjs";
import { Program, ROOT } from "./support/programs.mjs";

const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** A function for each of ioredis's overloads of our methods, which passes its arguments on. */
function ioredisCalls() {
  const declarations = read("node_modules/ioredis/built/utils/RedisCommander.d.ts");
  const overloads = declarations.matchAll(/^ {4}(\w+)\(([^;]*)\): Result<([^;]*), Context>;/gm);
  const calls = Array.from(overloads)
    .filter(([, name]) => Object.hasOwn(Redis.prototype, name) && name !== "multi")
    .flatMap(([, name, parameters, reply]) => [
      `((...args) => redis.${name}(...args)) satisfies (${parameters}) => Promise<${reply}>;`,
      `((...args) => batch.${name}(...args)) satisfies (${parameters}) => typeof batch;`,
    ]);
  assert.ok(calls.length > 300);
  return `import type { Resp2, Resp3, Resp3Map, RespShape } from "ioredis/built/utils/RedisCommander.js";
    type Context = { type: "default" };
    ${calls.join("\n")}`;
}

/** The same for node-redis, whose methods have one signature each. */
function nodeRedisCalls() {
  const shared = (ours, theirs) =>
    Object.getOwnPropertyNames(Object.getPrototypeOf(ours)).filter(
      (name) =>
        typeof theirs[name] === "function" &&
        typeof ours[name] === "function" &&
        !/^(constructor|connect|duplicate|with|asap|multi|exec)/i.test(name),
    );
  const [ours, theirs] = [createClient(), createStockClient()];
  const calls = [
    ...shared(ours, theirs)
      .filter((name) => name !== "sendCommand")
      .map((name) => `((...args) => client.${name}(...args)) satisfies Like<Stock["${name}"]>;`),
    ...shared(ours.multi(), theirs.multi()).map(
      (name) => `(...args: Parameters<typeof stockMulti.${name}>) => batch.${name}(...args).exec();`,
    ),
  ];
  assert.ok(calls.length > 100);
  return `import type { RedisClientType as Stock } from "@redis/client";
    type Like<Method extends (...args: any) => any> = (...args: Parameters<Method>) => ReturnType<Method>;
    declare const stock: Stock;
    const stockMulti = stock.multi();
    ${calls.join("\n")}`;
}

async function compile(t, source) {
  const folder = newFolder();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/nearcast"));
  for (const name of ["ioredis", "redis", "@redis", "@types"]) {
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  }
  writeFileSync(join(folder, "program.ts"), source);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: "preserve",
    types: ["node"],
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const tsc = new Program(t, process.execPath, ["node_modules/typescript/bin/tsc", "--project", folder]);
  assert.equal(await tsc.ended(), "0", tsc.stdout + tsc.stderr);
}

for (const [stock, ours, file, calls] of [
  ["ioredis", "nearcast", "ioredis.ts", ioredisCalls],
  ["redis", "nearcast/node-redis", "node-redis.ts", nodeRedisCalls],
]) {
  for (const module of [stock, ours]) {
    test(`a program for ${stock} compiles with ${module}`, (t) => {
      const program = read(`tests/node/stock-types/${file}`).replace(`from "${stock}"`, `from "${module}"`);
      return compile(t, program + calls());
    });
  }
}
