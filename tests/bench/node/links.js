// Each Node library, driven the way its users would, in its fastest set-up that loses nothing.
// A link has `send` and `sendBlock`, and calls whatever is set as its `onMessage`.
"use strict";

/** Unawaited publishes are sent a block at a time, which lets a client pipeline them. */
function sender(publish, isAwaited) {
  return {
    send: publish,
    async sendBlock(payload, messages) {
      let last;
      if (isAwaited) for (let sent = 0; sent < messages; sent++) await publish(payload);
      else for (let sent = 0; sent < messages; sent++) last = publish(payload);
      await last;
    },
  };
}

/** nearcast and ioredis run this same code. */
async function ioredisApi(module, { isText, isAwaited }, address, outgoing, incoming) {
  const Redis = require(module);
  const open = () => new Redis(address.replace("unix://", ""), { enableAutoPipelining: !isAwaited });
  const publisher = open();
  await publisher.ping();
  const link = { isText, ...sender((payload) => publisher.publish(outgoing, payload), isAwaited) };
  if (incoming) {
    const subscriber = open();
    subscriber.on(isText ? "message" : "messageBuffer", (_channel, data) => link.onMessage(data));
    await subscriber.subscribe(incoming);
  }
  return link;
}

async function nodeRedisApi(module, address, outgoing, incoming) {
  const path = address.startsWith("unix://") && address.replace("unix://", "");
  const publisher = await require(module)
    .createClient(path ? { socket: { path } } : { url: address })
    .connect();
  const link = { isText: true, ...sender((payload) => publisher.publish(outgoing, payload), false) };
  if (incoming) {
    const subscriber = await publisher.duplicate().connect();
    await subscriber.subscribe(incoming, (data) => link.onMessage(data));
  }
  return link;
}

async function zeromq(folder, outgoing, incoming, size) {
  const zmq = require("zeromq");
  const queue = Math.max(16, Math.min(100_000, Math.floor(2 ** 24 / size)));
  const link = {};
  if (outgoing) {
    const publisher = new zmq.XPublisher({ noDrop: true, sendHighWaterMark: queue, linger: 0 });
    await publisher.bind(`ipc://${folder}/${outgoing}`);
    // With `noDrop` a full queue refuses the message, although the socket polls as writable.
    const retry = (payload) => (error) =>
      error.code === "EAGAIN" ? publish(payload) : Promise.reject(error);
    const publish = (payload) => publisher.send(payload).catch(retry(payload));
    Object.assign(link, sender(publish, true), { connect: () => publisher.receive() });
  }
  if (incoming) {
    const subscriber = new zmq.Subscriber({ receiveHighWaterMark: queue, linger: 0 });
    subscriber.subscribe();
    subscriber.connect(`ipc://${folder}/${incoming}`);
    link.listen = async () => {
      for await (const [data] of subscriber) link.onMessage(data);
    };
  }
  return link;
}

async function nats(address, outgoing, incoming) {
  const connection = await require("nats").connect({ servers: address });
  const send = (payload) => connection.publish(outgoing, payload);
  const link = {
    send,
    sendBlock(payload, messages) {
      for (let sent = 0; sent < messages; sent++) send(payload);
      return connection.flush();
    },
  };
  if (incoming)
    connection.subscribe(incoming, { callback: (_error, message) => link.onMessage(message.data) });
  await connection.flush();
  return link;
}

const links = {
  zeromq,
  NATS: nats,
  "nearcast node-redis": nodeRedisApi.bind(null, "nearcast/node-redis"),
  "node-redis": nodeRedisApi.bind(null, "redis"),
};
for (const module of ["nearcast", "ioredis"]) {
  links[module] = ioredisApi.bind(null, module, { isText: true });
  links[`${module} awaited`] = ioredisApi.bind(null, module, { isText: true, isAwaited: true });
  links[`${module} Buffer`] = ioredisApi.bind(null, module, { isText: false });
}

module.exports = { links };
