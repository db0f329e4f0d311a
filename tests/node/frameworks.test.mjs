// Libraries written for ioredis and node-redis, unchanged, with our clients handed in.

import assert from "node:assert/strict";
import { test } from "node:test";
import { RedisPubSub } from "graphql-redis-subscriptions";
import Redis from "nearcast";
import { io } from "socket.io-client";
import { localBus, next } from "./support/buses.mjs";
import { node, script } from "./support/programs.mjs";

for (const style of ["ioredis", "node-redis"]) {
  for (const kind of ["classic", "sharded"]) {
    test(`Socket.IO's ${kind} adapter spans two processes with the ${style} style`, async (t) => {
      const url = localBus();
      const servers = [1, 2].map(() => node(t, url, "tests/node/programs/socket-io-server.mjs", style, kind));
      const enter = async (server) => {
        const [, port] = await server.line(/port (\d+)\n/);
        const socket = io(`ws://127.0.0.1:${port}`, { transports: ["websocket"], reconnection: false });
        t.after(() => socket.close());
        await next(socket, "connect");
        return socket;
      };
      const [first, second] = await Promise.all(servers.map(enter));

      first.emit("say", null, "to everyone");
      assert.equal(await next(second, "said"), "to everyone");

      await first.emitWithAck("join", "room");
      second.emit("say", "another room", "unheard");
      second.emit("say", "room", Buffer.of(0, 255));
      assert.deepEqual(await next(first, "said"), Buffer.of(0, 255));

      assert.deepEqual(await first.emitWithAck("census"), [first.id, second.id].sort());

      for (const socket of [first, second]) socket.emit("close");
      await Promise.all(servers.map((server) => server.output()));
    });
  }
}

test("graphql-redis-subscriptions hears another process, by name and by pattern", async (t) => {
  const url = localBus();
  const watcher = new Redis(url);
  const pubsub = new RedisPubSub({ publisher: watcher, subscriber: new Redis(url) });
  t.after(() => pubsub.getSubscriber().disconnect());
  const posts = pubsub.asyncIterator("post.added");
  const post = posts.next();
  const byPattern = [];
  const patternId = await pubsub.subscribe("post.*", (post) => byPattern.push(post), { pattern: true });

  const author = script(t, url, async (Redis) => {
    const { RedisPubSub } = require("graphql-redis-subscriptions");
    const pubsub = new RedisPubSub({ publisher: new Redis(), subscriber: new Redis() });
    await pubsub.publish("post.added", { title: "héllo" });
    await pubsub.close();
  });
  await author.output();
  assert.deepEqual(await post, { value: { title: "héllo" }, done: false });
  await pubsub.getSubscriber().ping();
  assert.deepEqual(byPattern, [{ title: "héllo" }]);

  await posts.return();
  pubsub.unsubscribe(patternId);
  assert.equal(await watcher.publish("post.added", "{}"), 0);
  assert.deepEqual(await pubsub.close(), ["OK", "OK"]);
});
