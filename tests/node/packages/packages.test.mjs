// Packages that import `ioredis` or `redis` by name, in a project that follows the recipe in docs/frameworks.md.

import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { localBus } from "../support/buses.mjs";
import { node, ROOT, until } from "../support/programs.mjs";

const here = (path) => new URL(path, import.meta.url);
// It stands in for an installed nearcast, which npm would build again.
if (!existsSync(here("node_modules/nearcast"))) symlinkSync(ROOT, here("node_modules/nearcast"), "junction");

const start = (t, url, name, ...args) => node(t, url, `tests/node/packages/${name}.mjs`, ...args);

test("this project is set up as the manual says", () => {
  const manual = readFileSync(`${ROOT}/docs/frameworks.md`, "utf8");
  const { dependencies, overrides } = JSON.parse(readFileSync(here("package.json")));
  assert.deepEqual(JSON.parse(/```json\n([^`]*)/.exec(manual)[1]), { dependencies, overrides });
  for (const name of Object.keys(overrides)) {
    for (const file of [`aliases/${name}/package.json`, `aliases/${name}/index.js`]) {
      assert.ok(manual.includes(`echo '${readFileSync(here(file), "utf8").trim()}' > ${file}`), file);
    }
  }
});

test("ShareDB passes an operation to another process", async (t) => {
  const url = localBus();
  const reader = start(t, url, "sharedb", "read");
  await reader.line(/subscribed/);
  await start(t, url, "sharedb", "write").output();
  assert.match(await reader.output(), /"title":"héllo"/);
});

test("Hocuspocus syncs an edit to another process, and saves it under its lock", async (t) => {
  const url = localBus();
  const reader = start(t, url, "hocuspocus");
  await reader.line(/open/);
  const writer = start(t, url, "hocuspocus", "héllo");
  await reader.line(/text héllo/);
  await until(() => /saved héllo/.test(reader.stdout + writer.stdout));
  assert.equal(reader.stderr + writer.stderr, "");
});

test("resumable-stream and bentocache tell which kind of client they have", async (t) => {
  assert.equal(await start(t, localBus(), "by-kind").output(), "one two\n42\n");
});
