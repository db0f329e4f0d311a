// Work in one process: alone.js LIBRARY WORK ADDRESS SECONDS. Prints the figure.
"use strict";

const [library, work, address, seconds] = process.argv.slice(2);

/** Microseconds to import, connect and publish. */
async function startUp() {
  const start = performance.now();
  const Redis = require(library);
  const client = new Redis(address.replace("unix://", ""));
  await client.publish("bench", "x".repeat(64));
  console.log((performance.now() - start) * 1000);
  client.disconnect();
}

/** Buffers of 16 KiB made and filled in a second, which no reader that gives each message its own can beat. */
async function buffers() {
  const source = Buffer.alloc(16 << 10, "x");
  const start = performance.now();
  let made = 0;
  for (; performance.now() - start < seconds * 1000; made += 64) {
    for (let count = 0; count < 64; count++) source.copy(Buffer.allocUnsafe(source.length));
    await new Promise(setImmediate);
  }
  console.log((made * 1000) / (performance.now() - start));
}

/** Commands or entries a second. Each call of `run` makes `count` of them. */
async function stored(count, run) {
  const Redis = require(library);
  const client = new Redis(address.replace("unix://", ""), { enableAutoPipelining: true });
  await Promise.all(keys.map((key) => client.set(key, value)));
  for (let added = 0; added < 1000; added++) await add(client);
  const start = performance.now();
  let done = 0;
  for (; performance.now() - start < seconds * 1000; done += count) await run(client);
  console.log((done * 1000) / (performance.now() - start));
  await client.flushdb();
  client.disconnect();
}

const value = "x".repeat(64);
const keys = Array.from({ length: 100 }, (_, number) => `user:${number}`);
const add = (client) => client.xadd("bench", "MAXLEN", "~", 10_000, "*", "kind", "order", "body", value);

({
  "start-up": startUp,
  buffers,
  "100 XADDs at once": () => stored(100, (client) => Promise.all(keys.map(() => add(client)))),
  "100 GETs at once": () => stored(100, (client) => Promise.all(keys.map((key) => client.get(key)))),
  "XRANGE of 1,000": () => stored(1000, (client) => client.xrange("bench", "-", "+")),
})[work]();
