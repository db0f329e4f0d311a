// Sentinels, restricted users and certificates, beside what ioredis does with the same options.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import RealRedis from "ioredis";
import Redis, { ReplyError } from "nearcast";
import { createClient } from "nearcast/node-redis";
import {
  connect,
  connectNodeRedis,
  freePort,
  newFolder,
  next,
  record,
  startRedis,
  startSentinel,
} from "./support/buses.mjs";
import { Program } from "./support/programs.mjs";

const HOST = "127.0.0.1";

/** A certificate as `openssl req -x509` makes it, and a server's settings for it. */
function certificate(name) {
  const [file, key] = ["cert.pem", "key.pem"].map((name) => join(newFolder(), name));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=${name}`;
  execFileSync("openssl", [...request.split(" "), "-out", file, "-keyout", key], { stdio: "pipe" });
  const files = ["--tls-cert-file", file, "--tls-key-file", key, "--tls-ca-cert-file", file];
  const settings = (port) => ["--port", 0, "--tls-port", port, "--tls-auth-clients", "no", ...files];
  return { file, ca: readFileSync(file), settings };
}

/** Checks that ioredis and ours both reach a server with these options. */
async function bothPing(t, options) {
  for (const Client of [RealRedis, Redis]) {
    const client = new Client({ ...options, retryStrategy: null, sentinelRetryStrategy: null });
    t.after(() => client.disconnect());
    assert.equal(await client.ping(), "PONG");
    await client.quit();
  }
}

test("sentinels and name reach the primary, with each one's password and TLS", async (t) => {
  const { ca, settings } = certificate(`IP:${HOST}`);
  const primary = await startRedis(t, (port) => [...settings(port), "--requirepass", "hunter2"]);
  const guarded = (port) => [...settings(port), "--tls-replication", "yes", "--requirepass", "hunter3"];
  const sentinels = [await freePort(), await startSentinel(t, primary.port, "a/b", guarded)].map((port) => ({
    host: HOST,
    port,
  }));
  const options = {
    sentinels,
    name: "a/b",
    password: "hunter2",
    sentinelPassword: "hunter3",
    tls: { ca },
    sentinelTLS: { ca },
    enableTLSForSentinelMode: true,
  };
  await bothPing(t, options);

  const sub = connect(t, options);
  await sub.subscribe("c");
  const hosts = sentinels.map(({ port }) => `${HOST}:${port}`);
  assert.equal(sub.address, `redis+sentinel://${hosts}/a%2Fb`);
  const url = `rediss+sentinel://:hunter2@${hosts}/a%2Fb?sentinel_password=hunter3`;
  assert.equal(await (await connectNodeRedis(t, { url, socket: { ca } })).publish("c", "m"), 1);
});

test("a client's address shows no password, and needs no connection", (t) => {
  const url = "redis://app:hunter2@127.0.0.1:1/2?password=hunter3";
  for (const client of [new Redis(url, { lazyConnect: true }), createClient({ url })]) {
    assert.equal(client.address, "redis://127.0.0.1:1/2");
  }
  assert.equal(connect(t, " Memory://Name ").address, "memory://name");
});

test("a user with only +@pubsub becomes ready, and hears why it was locked out", async (t) => {
  const { url } = await startRedis(t, ["--user", "app", "on", ">old", "&*", "+@pubsub"]);
  const [admin, user] = [connect(t, url), { username: "app", password: "old" }];
  const redis = connect(t, url, { ...user, connectionName: "named", db: 1 }).on("gap", () => {});
  await once(redis, "ready");
  const client = (await connectNodeRedis(t, { url, ...user, name: "named" })).on("gap", () => {});
  const heard = record(redis, "message");
  await Promise.all([redis.subscribe("c"), client.subscribe("c", (text) => heard.push(["c", text]))]);
  assert.equal(await client.publish("c", "before"), 2);

  const errors = Promise.all([next(redis, "error"), next(client, "error")]);
  await admin.call("ACL", "SETUSER", "app", "<old");
  await admin.call("CLIENT", "KILL", "USER", "app");
  const [first, second] = await errors;
  assert.ok(first instanceof ReplyError);
  for (const error of [first, second]) assert.match(error.message, /^WRONGPASS/);
  await admin.call("ACL", "SETUSER", "app", ">old");
  await admin.waitForSubscribers("c", 2);
  await admin.publish("c", "after");
  await Promise.all([redis.quit(), client.close()]);
  assert.deepEqual(
    heard.map(([, text]) => text),
    ["before", "before", "after", "after"],
  );
});

test("a server with no PING and no password becomes ready for a client that has one", async (t) => {
  const { url } = await startRedis(t, ["--rename-command", "PING", ""]);
  await once(connect(t, url, { password: "needless" }), "ready");
  assert.equal((await connectNodeRedis(t, { url, password: "needless" })).isReady, true);
});

test("tls.servername and NODE_EXTRA_CA_CERTS are honoured", async (t) => {
  const { file, ca, settings } = certificate("DNS:cache.invalid");
  const { port } = await startRedis(t, settings);
  await bothPing(t, { host: HOST, port, tls: { ca, servername: "cache.invalid" } });
  await assert.rejects(
    connect(t, port, HOST, { tls: { ca } })
      .on("error", () => {})
      .ping(),
    /tls\.servername/,
  );

  const source = `new (require("nearcast"))().on("error", () => {}).ping().then(console.log, (error) => console.log(error.message))`;
  const NEARCAST_URL = `rediss://${HOST}:${port}?ssl_server_name=cache.invalid`;
  const ping = (env) =>
    new Program(t, process.execPath, ["--eval", source], { NEARCAST_URL, ...env }).output();
  assert.equal(await ping({ NODE_EXTRA_CA_CERTS: file }), "PONG\n");
  assert.match(await ping({}), /self-signed: to trust it/);
});

test("TLS carries replies and messages of any length", async (t) => {
  const { ca, settings } = certificate(`IP:${HOST}`);
  const { port } = await startRedis(t, settings);
  // No heartbeat comes to the rescue of a reply that is stuck.
  const options = { host: HOST, port, tls: { ca }, heartbeat: 3_600_000, commandTimeout: 60_000 };
  const sub = connect(t, options);
  await sub.subscribe("c");
  for (let length = 1; length < 2 ** 20 * 1.04; length += Math.floor(length / 24) + 1) {
    const data = Buffer.alloc(Math.min(length, 2 ** 20), length % 256);
    // The buffers of a new connection are the smallest.
    const client = new Redis({ ...options, connectionName: `n${length}` });
    assert.ok(data.equals(await client.callBuffer("ECHO", data)), `${length}`);
    const [[, message]] = await Promise.all([once(sub, "messageBuffer"), client.publish("c", data)]);
    assert.ok(data.equals(message), `${length}`);
    client.disconnect();
  }
});
