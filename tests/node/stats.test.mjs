// `stats()`, and the methods that nearcast lacks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, connectNodeRedis, EMBEDDED, memoryBus, startRedis } from "./support/buses.mjs";

for (const [kind, newBus] of [...EMBEDDED, ["redis://", async (t) => (await startRedis(t)).url]]) {
  test(`stats() shows channels and streams in both styles, on ${kind}`, async (t) => {
    const url = await newBus(t);
    const clients = [connect(t, url), await connectNodeRedis(t, { url })];
    await clients[0].subscribe("é\n");
    await clients[0].xadd("s", "*", "a", "b");
    for (const client of clients) {
      const { address, channels, streams } = await client.stats();
      assert.deepEqual([address, channels[0].name, channels[0].subscribers], [client.address, "é\n", 1]);
      assert.deepEqual(streams, [{ name: "s", length: 1, groups: [] }]);
    }
  });
}

test("a missing method says what to do, and its command still passes through a pipeline", async (t) => {
  const { url } = await startRedis(t);
  const [client, other] = [connect(t, url), await connectNodeRedis(t, { url: memoryBus() })];
  assert.throws(() => client.hset("h", "a", 1), /nearcast has no hset\(\)\. .* call\(\)/);
  assert.throws(() => other.multi().lPush("l", "a"), /nearcast has no lPush\(\)\. .* sendCommand\(\)/);
  assert.deepEqual(await client.pipeline([["hset", "h", "a", 1]]).exec(), [[null, 1]]);
});
