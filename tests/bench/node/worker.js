// One side of a benchmark: worker.js LIBRARY ROLE ADDRESS CHANNEL SIZE SECONDS SENDERS.
// Every language's worker takes the same arguments and speaks the same lines; see ../workers.py.
"use strict";

const { once } = require("node:events");
const { links } = require("./links.js");

const [library, role, address, channel] = process.argv.slice(2);
const [size, seconds, senders] = process.argv.slice(6).map(Number);
const now = () => Number(process.hrtime.bigint()) / 1e9;
const asSent = (link, text) => (link.isText ? text : Buffer.from(text));

async function send(link) {
  const payload = asSent(link, "x".repeat(size));
  const block = Math.max(1, Math.min(1000, Math.floor(2 ** 20 / size)));
  const start = now();
  let sent = 0;
  for (; now() - start < seconds; sent += block) await link.sendBlock(payload, block);
  await link.sendBlock(asSent(link, "."), 1);
  return { sent, start };
}

function receive(link, finish) {
  let received = 0;
  let ends = 0;
  link.onMessage = (data) => {
    if (data.length > 1) received++;
    else if (++ends === senders) finish({ received, end: now() });
  };
}

function ping(link, finish) {
  const payload = asSent(link, "x".repeat(size));
  const trips = [];
  let sentAt = performance.now();
  const end = sentAt + seconds * 1000;
  link.onMessage = () => {
    const at = performance.now();
    trips.push((at - sentAt) * 1000);
    sentAt = at;
    link.send(at < end ? payload : asSent(link, "."));
    if (at >= end) {
      trips.sort((a, b) => a - b);
      finish({ p50: trips[Math.floor(trips.length * 0.5)], p99: trips[Math.floor(trips.length * 0.99)] });
    }
  };
  link.send(payload);
}

function echo(link, finish) {
  link.onMessage = (data) => (data.length > 1 ? link.send(data) : finish({}));
}

async function main() {
  const back = `${channel}-back`;
  const [play, outgoing, incoming] = {
    send: [(link, finish) => send(link).then(finish), channel, null],
    receive: [receive, null, channel],
    ping: [ping, channel, back],
    echo: [echo, back, channel],
  }[role];
  const link = await links[library](address, outgoing, incoming, size);
  const report = (result) => console.log(JSON.stringify(result));
  const onlyReacts = role === "receive" || role === "echo";
  if (onlyReacts) play(link, report);
  console.log("ready");
  process.stdin.on("end", () => process.exit());
  await once(process.stdin, "data");
  await link.connect?.();
  link.listen?.();
  if (!onlyReacts) play(link, report);
}

main();
