// Both client styles on a real Redis.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import RealRedis from "ioredis";
import { ReplyError } from "nearcast";
import { createClient, ErrorReply } from "nearcast/node-redis";
import {
  connect,
  connectNodeRedis,
  freePort,
  newFolder,
  next,
  record,
  startRedis,
} from "./support/buses.mjs";
import { script, until } from "./support/programs.mjs";

const HOST = "127.0.0.1";

test("stock ioredis and ours hear each other through a server", async (t) => {
  const { url } = await startRedis(t);
  const [theirs, ours] = [new RealRedis(url).on("error", () => {}), connect(t, url)];
  t.after(() => theirs.disconnect());
  await Promise.all([theirs.psubscribe("theirs:*"), ours.subscribe("ours")]);
  const heard = Promise.all([once(theirs, "pmessage"), once(ours, "messageBuffer")]);
  assert.equal(await ours.publish("theirs:1", "héllo"), 1);
  assert.equal(await theirs.publish("ours", Buffer.of(0, 255)), 1);
  assert.deepEqual(await heard, [
    ["theirs:*", "theirs:1", "héllo"],
    [Buffer.from("ours"), Buffer.of(0, 255)],
  ]);
  assert.equal(await ours.call("HSET", "hash", "field", "passed through"), 1);
  assert.equal(await theirs.hget("hash", "field"), "passed through");
});

test("disconnect(true) outlasts a server that is down, and reports its gap once it is subscribed", async (t) => {
  const { url, port, stop } = await startRedis(t);
  const sub = connect(t, url, { retryStrategy: () => 20 }).on("error", () => {});
  await sub.subscribe("c");
  await stop();
  const publish = () => connect(t, url).publish("c", "m");
  sub.disconnect(true);
  const gaps = record(sub, "gap");
  await next(sub, "reconnecting");
  assert.deepEqual(gaps, []);
  const counted = next(sub, "gap").then(publish);
  await startRedis(t, [], port);
  assert.equal(await counted, 1);
});

test("a host, a port or a path means a server", async (t) => {
  const path = join(newFolder(), "redis é.sock");
  const { port, url } = await startRedis(t, ["--unixsocket", path]);
  await connect(t, url, { connectionName: "named" }).subscribe("c");
  for (const args of [
    [port],
    [`${port}`],
    [port, HOST],
    [`${HOST}:${port}`],
    [{ host: HOST, port }],
    [path],
  ]) {
    assert.equal(await connect(t, ...args).publish("c", "m"), 1, inspect(args));
  }
  for (const socket of [{ port }, { path }]) {
    assert.equal(await (await connectNodeRedis(t, { socket })).publish("c", "m"), 1);
  }
  assert.match(await connect(t, url).call("CLIENT", "LIST"), /name=named/);
});

test("publishes that are not awaited arrive in order, and the script exits by itself", async (t) => {
  const { url } = await startRedis(t);
  const sub = connect(t, url);
  const heard = record(sub, "message");
  await sub.subscribe("c");
  await script(t, url, (Redis) => {
    const pub = new Redis();
    for (let number = 0; number < 20_000; number++) pub.publish("c", number);
  }).output();
  await sub.ping();
  assert.deepEqual(
    heard.map(([, message]) => Number(message)),
    [...Array(20_000).keys()],
  );
});

test("under traffic, a subscription resolves ahead of its first message and after its last", async (t) => {
  const { url } = await startRedis(t);
  script(t, url, async (Redis) => {
    for (const pub = new Redis(); ; ) await Promise.all([1, 2, 3].map(() => pub.publish("c", "m")));
  });
  const sub = connect(t, url);
  let [isSubscribed, strays] = [false, 0];
  sub.on("message", () => {
    if (!isSubscribed) strays++;
  });
  for (let round = 0; round < 50; round++) {
    await sub.subscribe("other", "c");
    isSubscribed = true;
    await once(sub, "message");
    await sub.unsubscribe();
    isSubscribed = false;
  }
  assert.equal(strays, 0);
});

test("a subscribe that is refused for having no names also comes after earlier messages", async (t) => {
  const { url } = await startRedis(t);
  const [pub, sub] = [connect(t, url), connect(t, url)];
  let heard = 0;
  await sub.on("messageBuffer", () => heard++).subscribe("c");
  for (let sent = 1; sent <= 20; sent++) {
    await pub.publish("c", Buffer.alloc(4_000_000));
    await assert.rejects(sub.subscribe(), { name: "ReplyError", message: /arguments for 'subscribe'/ });
    assert.equal(heard, sent);
  }
});

test("after a restart the subscriptions are back, with one gap", async (t) => {
  const { port, url, stop } = await startRedis(t);
  const [redis, client] = [connect(t, url), await connectNodeRedis(t, { url })];
  const events = { redis: [], client: [] };
  redis.on("gap", (lost) => events.redis.push(lost)).on("message", (_, text) => events.redis.push(text));
  client.on("gap", (lost) => events.client.push(lost));
  await Promise.all([redis.subscribe("c"), client.subscribe("c", (text) => events.client.push(text))]);
  await stop();
  await startRedis(t, [], port);
  await until(async () => (await redis.pubsub("NUMSUB", "c"))[1] > 0);
  await Promise.all([redis.ping(), client.ping()]);
  await redis.publish("c", "after");
  await Promise.all([redis.quit(), client.close()]);
  assert.deepEqual(events, { redis: [null, "after"], client: [null, "after"] });
});

test("with no server a command fails at once, and the client connects when one comes", async (t) => {
  const port = await freePort();
  const refused = { code: "ECONNREFUSED", message: /needs no server/ };
  const redis = connect(t, port, HOST, { retryStrategy: () => 10 });
  const errors = record(redis, "error");
  await assert.rejects(redis.publish("c", "m"), refused);
  await assert.rejects(redis.subscribe("c"), refused);
  await until(() => errors.length > 1);
  assert.equal(errors[0][0].code, refused.code);

  const quitter = connect(t, port, HOST, { retryStrategy: null }).on("error", () => {});
  await next(quitter, "end");
  await assert.rejects(connectNodeRedis(t, { socket: { host: HOST, port } }), refused);
  const client = createClient({ socket: { host: HOST, port, reconnectStrategy: 10 } }).on("error", () => {});
  t.after(() => client.destroy());
  const connected = Promise.all([next(redis, "ready"), client.connect()]);
  await next(client, "reconnecting");

  await startRedis(t, [], port);
  await connected;
  assert.equal(await redis.subscribe("c"), 1);
  assert.equal(await client.publish("c", "m"), 1);
});

test("passwords and ACL users are honoured, and a refusal is the mirrored client's error", async (t) => {
  const user = ["--user", "reader", "on", ">hunter2", "&open", "+@all"];
  const { url } = await startRedis(t, ["--requirepass", "hunter2", ...user]);
  assert.equal(await connect(t, url, { password: "hunter2" }).ping(), "PONG");

  const wrong = connect(t, url, { password: "hunter3", retryStrategy: null });
  const error = await next(wrong, "error");
  assert.ok(error instanceof ReplyError);
  assert.match(error.message, /^WRONGPASS/);
  await assert.rejects(
    connectNodeRedis(t, { url }),
    (e) => e instanceof ErrorReply && /^NOAUTH/.test(e.message),
  );

  const reader = await connectNodeRedis(t, { url, username: "reader", password: "hunter2" });
  await assert.rejects(reader.subscribe("shut", assert.fail), /NOPERM/);
  await reader.subscribe("open", () => {});
  assert.deepEqual(await reader.pubSubChannels(), ["open"]);

  const byUrl = connect(t, url.replace("//", "//:hunter2@"));
  assert.equal(await byUrl.ping(), "PONG");
  for (const shown of [error, wrong, reader, byUrl]) {
    assert.doesNotMatch(inspect(shown, { depth: 5 }), /hunter/);
  }
});

test("TLS verifies the server, and takes a CA and a client certificate", async (t) => {
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(newFolder(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test";
  const extensions = [`subjectAltName=IP:${HOST}`, "basicConstraints=CA:FALSE"].flatMap((text) => [
    "-addext",
    text,
  ]);
  execFileSync("openssl", [...request.split(" "), ...extensions, "-out", cert, "-keyout", key], {
    stdio: "pipe",
  });
  const files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert];
  const { port } = await startRedis(t, (port) => ["--port", 0, "--tls-port", port, ...files]);
  const identity = { cert: readFileSync(cert), key: readFileSync(key) };
  const ping = (tls) =>
    connect(t, port, HOST, { tls })
      .on("error", () => {})
      .ping();

  assert.equal(await ping({ ...identity, ca: [identity.cert] }), "PONG");
  assert.equal(await ping({ ...identity, rejectUnauthorized: false }), "PONG");
  await assert.rejects(ping(identity), /certificate/i);
  await assert.rejects(ping({ ca: identity.cert }));
  const socket = { ...identity, ca: identity.cert };
  assert.equal(await (await connectNodeRedis(t, { url: `rediss://${HOST}:${port}`, socket })).ping(), "PONG");
});
