// One worker on a queue of jobs that take no time: jobs.js LIBRARY ADDRESS. Prints the rate.
"use strict";

const assert = require("node:assert/strict");

const [library, address] = process.argv.slice(2);
const Redis = require(library === "nearcast" ? library : "ioredis");
const client = new Redis(address.replace("unix://", ""), { maxRetriesPerRequest: null });
const total = address.startsWith("local") ? 50_000 : 5_000;
const body = "x".repeat(64);

// Each of these adds the jobs, and returns what works them off.

async function withAStream() {
  await client.xgroup("CREATE", "bench", "workers", "$", "MKSTREAM");
  await Promise.all(
    Array.from({ length: total }, () => client.xadd("bench", "*", "kind", "order", "body", body)),
  );
  return library === "nearcast" ? withJobs : withAPlainLoop;
}

async function withJobs() {
  let done = 0;
  for await (const job of client.jobs("bench")) {
    await job.run(() => assert.equal(job.fields.body, body));
    if (++done === total) break;
  }
}

async function withAPlainLoop() {
  for (let done = 0; done < total; done++) {
    const [[, [[id, fields]]]] = await client.xreadgroup(
      "GROUP",
      "workers",
      "me",
      "COUNT",
      1,
      "BLOCK",
      0,
      "STREAMS",
      "bench",
      ">",
    );
    assert.equal(fields[3], body);
    await client.xack("bench", "workers", id);
  }
}

async function withBullMQ() {
  const { Queue, Worker } = require("bullmq");
  const queue = new Queue("bench", { connection: client });
  await queue.addBulk(Array(total).fill({ name: "order", data: { body }, opts: { removeOnComplete: true } }));
  const worker = new Worker("bench", async (job) => assert.equal(job.data.body, body), {
    connection: client,
    autorun: false,
  });
  await worker.waitUntilReady();
  return () =>
    new Promise((resolve, reject) => {
      let done = 0;
      worker
        .on("completed", () => ++done === total && resolve())
        .run()
        .catch(reject);
    });
}

async function main() {
  const work = await (library === "BullMQ" ? withBullMQ() : withAStream());
  const start = performance.now();
  await work();
  console.log((total * 1000) / (performance.now() - start));
  await client.flushdb();
  process.exit();
}

main();
