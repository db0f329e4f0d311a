// Subscribers that want only the newest messages of each channel.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import Redis from "nearcast";
import { createClient } from "nearcast/node-redis";
import { connect, connectNodeRedis, EMBEDDED, memoryBus, record, startRedis } from "./support/buses.mjs";
import { ROOT, until } from "./support/programs.mjs";

const BUSES = [...EMBEDDED, ["redis://", async (t) => (await startRedis(t)).url]];

/** Each subscribes a duplicate, so that the option has to be carried over. */
const STYLES = {
  async ioredis(t, options, channels, listener) {
    const client = connect(t, options).duplicate();
    t.after(() => client.disconnect());
    await client.on("message", (_channel, message) => listener(message)).subscribe(channels);
    return client;
  },
  async "node-redis"(t, options, channels, listener) {
    const client = await (await connectNodeRedis(t, options)).duplicate().connect();
    t.after(() => client.destroy());
    await client.subscribe(channels, listener);
    return client;
  },
};

/** Gives a call that publishes `channel, message, ...` while this loop stands still, as in a slow listener. */
async function blockingPublisher(t, url) {
  const publishAll = (client, words) => {
    while (words.length > 0) client.publish(words.shift(), words.shift());
    return client.ping();
  };
  if (url.startsWith("memory:")) {
    const client = connect(t, url);
    await client.ping();
    return (...words) => publishAll(client, words);
  }
  const source = (words) =>
    `(${publishAll})(new (require("nearcast"))(${JSON.stringify(url)}), ${JSON.stringify(words)})`;
  return (...words) => execFileSync(process.execPath, ["--eval", source(words)], { cwd: ROOT });
}

for (const [bus, newBus] of BUSES) {
  for (const [style, subscribe] of Object.entries(STYLES)) {
    test(`a slow listener gets the newest of each channel: ${style} on ${bus}`, async (t) => {
      const url = await newBus(t);
      const publish = await blockingPublisher(t, url);
      const heard = [];
      const client = await subscribe(t, { url, keepLatest: 1 }, ["quiet", "frames"], (message) => {
        heard.push(message);
        if (message === "only") publish("frames", "newer", "frames", "newest");
      });
      const gaps = record(client, "gap");
      publish("quiet", "only", "frames", "older", "frames", "old");
      await until(() => heard.includes("newest"));
      assert.deepEqual({ heard, gaps }, { heard: ["only", "newest"], gaps: [] });
    });
  }
}

test("a bad keepLatest is refused", () => {
  const refusal = { name: "TypeError", message: /'keepLatest' must be a whole number of at least 1/ };
  for (const keepLatest of [0, -1, 1.5, "1", true, false, Number.NaN, Number.POSITIVE_INFINITY]) {
    assert.throws(() => new Redis({ url: memoryBus(), keepLatest }), refusal);
    assert.throws(() => createClient({ url: memoryBus(), keepLatest }), refusal);
  }
});
