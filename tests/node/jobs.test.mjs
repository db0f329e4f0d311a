// Settling, cancelling and closing: `jobs`, and loops that share a follower.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, connectNodeRedis, EMBEDDED, localBus, memoryBus, startRedis } from "./support/buses.mjs";
import { script } from "./support/programs.mjs";

/** With this lease, a job that comes again has been given back. */
const claimAfter = 3_600_000;

const add = (client, ...numbers) => Promise.all(numbers.map((n) => client.xadd("q", n, "n", n)));
const pending = async (client) => (await client.xpending("q", "workers", "-", "+", 100)).map(([id]) => id);
const take = async (jobs) => (await jobs.next()).value;

for (const [kind, newBus] of [...EMBEDDED, ["redis://", async (t) => (await startRedis(t)).url]]) {
  test(`run acknowledges a job, or has it tried again and rejects, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t), { keyPrefix: "app:" });
    await add(client, 1, 2);
    const seen = [];
    for await (const job of client.jobs("q", { claimAfter, maxAttempts: 2 })) {
      seen.push(`${job.id} ${job.attempt}`);
      if (job.fields.n === "2") assert.equal(await job.run(async ({ id }) => id), "2-0");
      else
        await assert.rejects(
          job.run(() => assert.fail("no good")),
          /no good/,
        );
      if (seen.length === 3) break;
    }
    assert.deepEqual(seen.sort(), ["1-0 1", "1-0 2", "2-0 1"]);
    assert.deepEqual([await client.xlen("q"), await client.xlen("q:dead")], [0, 1]);
  });

  test(`jobs are settled after a signal, a close and their client's end, on ${kind}`, async (t) => {
    const url = await newBus(t);
    const [client, other] = [connect(t, url), await connectNodeRedis(t, { url })];
    await add(client, 1, 2);
    const [stopping, running] = [new AbortController(), []];
    for await (const job of other.jobs("q", { claimAfter, signal: stopping.signal })) {
      if (running.push(job) === 2) setTimeout(() => stopping.abort(), 20);
    }
    await other.close();
    assert.deepEqual([running[0].fields, await pending(client)], [{ n: "1" }, ["1-0", "2-0"]]);
    await Promise.all([running[0].ack(), running[0].retry(0), running[1].retry(0)]);

    const jobs = client.jobsBuffer("q", { claimAfter });
    const again = await take(jobs);
    assert.deepEqual({ ...again }, { id: Buffer.from("2-0"), fields: { n: Buffer.from("2") }, attempt: 2 });
    const waiting = jobs.next();
    await sleep(20);
    await jobs.close();
    await again.ack();
    assert.deepEqual([(await waiting).done, await client.xlen("q")], [true, 0]);
  });

  test(`a signal that fires during a job takes no other, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t));
    await add(client, 1, 2);
    const stopping = new AbortController();
    for await (const job of client.jobs("q", { signal: stopping.signal }))
      await job.run(() => stopping.abort());
    assert.deepEqual([await pending(client), await client.xlen("q")], [[], 1]);
  });

  test(`a loop that starts again after an exception goes on with the rest, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t));
    await add(client, 1, 2);
    const [jobs, entries] = [
      client.jobs("q", { claimAfter, keep: true }),
      client.follow("q", { after: "0", group: "followers", claimAfter }),
    ];
    const seen = [];
    const fail = (id) => assert.fail(`${seen.push(id)} failed`);
    for (let round = 0; round < 2; round++) {
      await assert.rejects(async () => {
        for await (const job of jobs) await job.retry(claimAfter).then(() => fail(job.id));
      }, /failed/);
      await assert.rejects(async () => {
        for await (const [id] of entries) fail(id);
      }, /failed/);
    }
    assert.deepEqual(seen, ["1-0", "1-0", "2-0", "1-0"]);
    await jobs.close();
    for await (const job of jobs) assert.fail(`${job.id} came after the close`);
  });

  test(`loops that share a follower each hold their own entry, on ${kind}`, async (t) => {
    const client = connect(t, await newBus(t));
    await add(client, 1, 2, 3);
    const follower = client.follow("q", { after: "0", group: "workers", claimAfter });
    const loops = [1, 2, 3].map(() => follower[Symbol.asyncIterator]());
    const ids = (await Promise.all(loops.map(take))).map(([id]) => id);
    assert.deepEqual(await pending(client), ["1-0", "2-0", "3-0"]);
    await loops[0].return();
    assert.equal((await take(loops[1]))[0], ids[0]);
    assert.deepEqual(await pending(client), [ids[0], ids[2]].sort());
    await Promise.all(loops.map((loop) => loop.return()));
  });
}

test("bad options and delays are refused", async (t) => {
  const client = connect(t, memoryBus());
  for (const options of [{ after: "0" }, { max_attempts: 1 }, { maxAttempts: 1.5 }, { keep: "no" }]) {
    assert.throws(() => client.jobs("q", options), TypeError);
  }
  assert.throws(() => client.jobs("q", "group"), /an object of options/);
  assert.throws(() => client.jobs("q", { signal: new AbortController() }), /must be an AbortSignal/);
  for (const options of [{ maxAttempts: 0 }, { claimAfter: 10 }]) {
    assert.throws(() => client.jobs("q", options), { code: "ERR_NEARCAST_ARGUMENT" });
  }
  await add(client, 1);
  for await (const job of client.jobs("q")) {
    await assert.rejects(job.retry("soon"), TypeError);
    await job.ack();
    break;
  }
  assert.equal(await client.xlen("q"), 0);
});

test("any name is a field, and a warning names the queue that lost jobs", async (t) => {
  const client = connect(t, memoryBus());
  await add(client, 1);
  await client.xadd("q", 2, "a", 1, "__proto__", 2, "b", 3);
  await client.xtrim("q", "MAXLEN", 1);
  const warning = once(process, "warning");
  for await (const job of client.jobs("q")) {
    assert.equal(await job.run(() => JSON.stringify(job.fields)), '{"a":"1","__proto__":"2","b":"3"}');
    break;
  }
  assert.match((await warning)[0].message, /^1 job.* the queue "q"/);
});

test("a job that blocks the event loop keeps its lease, and one that is collected comes again", async (t) => {
  const url = localBus();
  const client = connect(t, url);
  await add(client, 1);
  const worker = script(t, url, async (Redis) => {
    const jobs = new Redis().jobs("q", { claimAfter: 1500 });
    await (async () => {
      await jobs.next();
      require("node:fs").writeSync(1, "started\n");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2200);
      await new Redis().set("finished", 1);
    })();
    setInterval(gc, 20);
  });
  await worker.line(/started/);
  for await (const job of client.jobs("q")) {
    assert.deepEqual([job.attempt, await client.get("finished")], [2, "1"]);
    await job.ack();
    break;
  }
});
