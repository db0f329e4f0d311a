// One side of a request benchmark, with a worker's arguments. ../services.py describes the roles.
"use strict";

const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");

const [library, words, address, name, size, seconds] = process.argv.slice(2);
const role = words.split(":")[0];
const [, number, responders] = words.split(":").map(Number);
const payload = "x".repeat(size);

/** Each `respond` resolves once it is reachable, and each `connect` to a function that makes a request. */
const libraries = {
  nearcast: {
    async respond() {
      const requests = await new (require("nearcast"))(address).requests(name);
      (async () => {
        for await (const request of requests) request.reply(request.data);
      })();
    },
    async connect() {
      const redis = new (require("nearcast"))(address);
      return () => redis.request(name, payload);
    },
  },
  zeromq: {
    async respond() {
      const router = new (require("zeromq").Router)();
      await router.bind(`ipc://${address}/${name}-${number}`);
      (async () => {
        for await (const frames of router) await router.send(frames);
      })();
    },
    async connect() {
      // With no timeout a send finishes at once, so that many may be made together.
      const [dealer, waiting] = [new (require("zeromq").Dealer)({ sendTimeout: 0 }), new Map()];
      for (let index = 0; index < responders; index++) dealer.connect(`ipc://${address}/${name}-${index}`);
      (async () => {
        for await (const [reply] of dealer) {
          const key = reply.latin1Slice(0, 9);
          waiting.get(key)(reply.subarray(9));
          waiting.delete(key);
        }
      })();
      let last = 1e8;
      return () =>
        new Promise((resolve) => {
          waiting.set(`${++last}`, resolve);
          dealer.send(last + payload);
        });
    },
  },
  NATS: {
    async respond() {
      const link = await require("nats").connect({ servers: address });
      link.subscribe(name, { queue: "responders", callback: (_, message) => message.respond(message.data) });
      await link.flush();
    },
    async connect() {
      const link = await require("nats").connect({ servers: address, noAsyncTraces: true });
      const bytes = Buffer.from(payload);
      return async () => (await link.request(name, bytes, { timeout: 30_000 })).data;
    },
  },
};

async function call(request) {
  let delays = [];
  const repeat = async (end, pause) => {
    for (let now = performance.now(); now < end; ) {
      if (pause) await sleep(pause);
      const before = pause ? performance.now() : now;
      if ((await request()).length !== payload.length) throw new Error("a wrong reply");
      now = performance.now();
      delays.push((now - before) * 1000);
    }
  };
  await repeat(performance.now() + 300);
  delays = [];
  const end = performance.now() + seconds * 1000;
  if (role === "call") {
    await Promise.all(Array.from({ length: number }, () => repeat(end)));
    return { value: delays.length / seconds };
  }
  await repeat(end, 1000 / number);
  delays.sort((a, b) => a - b);
  return { value: delays[delays.length >> 1], p99: delays[Math.floor(delays.length * 0.99)] };
}

async function main() {
  if (role === "respond") await libraries[library].respond();
  console.log("ready");
  process.stdin.on("end", () => process.exit());
  await once(process.stdin, "data");
  console.log(JSON.stringify(role === "respond" ? {} : await call(await libraries[library].connect())));
}

main();
