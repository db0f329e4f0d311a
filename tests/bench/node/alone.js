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

({ "start-up": startUp, buffers })[work]();
