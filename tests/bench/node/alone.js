// Times import, connect and first publish, in microseconds: alone.js LIBRARY start-up ADDRESS.
"use strict";

const [library, , address] = process.argv.slice(2);
const start = performance.now();
const Redis = require(library);
const client = new Redis(address.replace("unix://", ""));
client.publish("bench", "x".repeat(64)).then(() => {
  console.log((performance.now() - start) * 1000);
  client.disconnect();
});
