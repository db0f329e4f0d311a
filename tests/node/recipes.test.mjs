// Runs the JavaScript samples of docs/recipes.md.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { localBus, newFolder } from "./support/buses.mjs";
import { node, Program, ROOT } from "./support/programs.mjs";

const page = readFileSync(join(ROOT, "docs/recipes.md"), "utf8");
const [setUp, nest] = Array.from(page.matchAll(/```js\n(.*?)```/gs), ([, source]) => source);

test("under Jest, each test gets a bus of its own", async (t) => {
  const rootDir = newFolder();
  writeFileSync(join(rootDir, "set-up.js"), setUp);
  const spec = `const Redis = require(${JSON.stringify(ROOT)});
    test.each([1, 2])("counts from zero", async () => expect(await new Redis().incr("n")).toBe(1));`;
  writeFileSync(join(rootDir, "app.test.js"), spec);
  const config = {
    rootDir,
    setupFilesAfterEnv: ["<rootDir>/set-up.js"],
    transform: {},
    cacheDirectory: newFolder(),
  };
  const args = ["node_modules/jest/bin/jest.js", "--config", JSON.stringify(config)];
  const jest = new Program(t, process.execPath, args, { NEARCAST_URL: localBus(), NO_COLOR: 1 });
  assert.equal(await jest.ended(), "0", jest.stderr);
  assert.match(jest.stderr, /Tests: +2 passed/);
});

const SERVICE = `
  import { Controller, Module } from "@nestjs/common";
  import { NestFactory } from "@nestjs/core";
  import { MessagePattern } from "@nestjs/microservices";
  class Sums { add([one, other]) { return one + other; } }
  class App {}
  MessagePattern("add")(Sums.prototype, "add", Object.getOwnPropertyDescriptor(Sums.prototype, "add"));
  Controller()(Sums);
  Module({ controllers: [Sums] })(App);
  await (await NestFactory.createMicroservice(App, { strategy: new NearcastServer({}), logger: false })).listen();
  console.log("listening");`;
const CALLER = `
  import { ClientProxyFactory } from "@nestjs/microservices";
  import { firstValueFrom } from "rxjs";
  const client = ClientProxyFactory.create({ customClass: NearcastClient, options: {} });
  console.log(await firstValueFrom(client.send("add", [2, 3])));
  await client.close();`;

test("a NestJS microservice answers a client in another process", async (t) => {
  const url = localBus();
  const run = (source) => node(t, url, "--input-type=module", "--eval", nest + source);
  await run(SERVICE).line(/listening/);
  assert.match(await run(CALLER).output(), /^5\n/m);
});
