// Services and watchers, as both client styles convert and wait for them. Core's tests have the rules.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { connect, connectNodeRedis, EMBEDDED, memoryBus, startRedis } from "./support/buses.mjs";

const BUSES = [...EMBEDDED, ["redis://", async (t) => (await startRedis(t)).url]];
const STYLES = { ioredis: connect, "node-redis": (t, url) => connectNodeRedis(t, { url }) };
const take = async (iterator) => (await iterator.next()).value;

for (const [kind, newBus] of BUSES) {
  for (const [style, open] of Object.entries(STYLES)) {
    test(`${style} calls, responds and watches on ${kind}`, async (t) => {
      const url = await newBus(t);
      const client = await open(t, url);
      await assert.rejects(client.request("job", "x"), { code: "ERR_NEARCAST_NO_RESPONDER" });
      await assert.rejects(client.waitForResponders("job", 1, 0), { code: "ERR_NEARCAST_TIMEOUT" });
      const requests = await client.requests("job");
      assert.equal(await client.waitForResponders("job"), 1);

      const numbers = Array.from({ length: 300 }, (_, number) => `é${number}`);
      const replies = Promise.all(numbers.map((data) => client.request("job", data)));
      const taken = await Promise.all(numbers.map(() => take(requests)));
      for (const request of taken.reverse()) request.reply(request.data);
      assert.deepEqual(await replies, numbers);
      await assert.rejects(taken[0].reply("again"), /answered already/);

      const failed = assert.rejects(client.request("job", "x"), {
        code: "ERR_NEARCAST_RESPONDER",
        message: "no",
      });
      await (await take(requests)).fail(new Error("no"));
      await failed;

      const controller = new AbortController();
      const aborted = client.request("job", "x", { signal: controller.signal });
      const late = await take(requests);
      controller.abort(new Error("enough"));
      await assert.rejects(aborted, /enough/);
      await late.reply("late");
      await assert.rejects(client.request("job", "x", { timeout: 10 }), { code: "ERR_NEARCAST_TIMEOUT" });
      await requests.return();

      const binary = await client.requestsBuffer("bytes");
      await client.dispatch("bytes", new Uint8Array([255]));
      const reply = client.requestBuffer("bytes", Buffer.from([0, 254]));
      for await (const request of binary) {
        await request.reply(request.data);
        if (request.data.length === 2) break;
        assert.deepEqual(request.data, Buffer.from([255]));
      }
      assert.deepEqual(await reply, Buffer.from([0, 254]));
      await assert.rejects(client.dispatch("bytes", "x"), { code: "ERR_NEARCAST_NO_RESPONDER" });

      const [ann, watcher] = [connect(t, url), client.watchChannels("online:*")];
      await ann.subscribe("online:ann");
      assert.deepEqual(await take(watcher), ["online:ann", 1]);
      ann.disconnect();
      assert.deepEqual(await take(watcher), ["online:ann", 0]);
    });
  }
}

test("a signal or closing the client closes a responder that no loop is reading", async (t) => {
  const [url, controller] = [memoryBus(), new AbortController()];
  const [caller, closing] = [connect(t, url), connect(t, url)];
  const [aborted, closed] = [caller.requests("job", { signal: controller.signal }), closing.requests("job")];
  await closing.dispatch("job", "x");
  controller.abort(new Error("enough"));
  closing.disconnect();
  assert.deepEqual(await caller.pubsub("SHARDCHANNELS"), []);
  await assert.rejects(aborted.next(), /enough/);
  assert.equal((await closed.next()).done, true);
});

test("a request that was taken can be answered after its client has closed", async (t) => {
  const url = memoryBus();
  const [caller, closing] = [connect(t, url), connect(t, url)];
  const requests = closing.requests("job");
  const reply = caller.request("job", "x");
  const request = await take(requests);
  await closing.quit();
  await request.reply("done");
  assert.equal(await reply, "done");
});

test("bad arguments are named, and a malformed request is a warning", async (t) => {
  const client = connect(t, memoryBus());
  await assert.rejects(client.request("job", { a: 1 }), /data must be a string or bytes, not object/);
  await assert.rejects(client.request("job", "x", { timout: 1 }), /no option 'timout'/);
  await assert.rejects(client.request("job", "x", { timeout: "1" }), /milliseconds/);
  await assert.rejects(client.request("job", "x", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.throws(() => client.requests(""), /cannot be empty/);

  const [requests, warning] = [client.requests("job"), once(process, "warning")];
  await client.spublish((await client.pubsub("SHARDCHANNELS"))[0], "no envelope");
  await client.dispatch("job", "good");
  assert.equal((await take(requests)).data, "good");
  assert.match((await warning)[0].message, /skipped a malformed message/);
});
