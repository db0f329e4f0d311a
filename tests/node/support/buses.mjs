// Buses and servers of a test's own.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Redis from "nearcast";
import { createClient } from "nearcast/node-redis";
import { Program } from "./programs.mjs";

const root = mkdtempSync(join(tmpdir(), "nearcast-"));
// Removed by another process once this one is gone: a live member makes its bus's files again.
const removal = `process.stdin.resume().on("end", () => fs.rmSync(${JSON.stringify(root)}, { recursive: true }))`;
const remover = spawn(process.execPath, ["--eval", removal], { stdio: ["pipe", "ignore", "ignore"] });
remover.unref();
remover.stdin.unref?.();

export const SERVER = process.env.NEARCAST_TEST_SERVER ?? "redis-server";
export const newFolder = () => mkdtempSync(join(root, "t"));
export const memoryBus = () => `memory://${randomUUID()}`;
export const localBus = () => `local://${newFolder()}`;
export const EMBEDDED = Object.entries({ "memory://": memoryBus, "local://": localBus });

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts `redis-server` for the length of test `t`. `settings` may be a function of the port. */
export async function startRedis(t, settings = [], port = undefined) {
  port ??= await freePort();
  const own = typeof settings === "function" ? settings(port) : settings;
  const args = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", newFolder(), ...own];
  const server = new Program(t, SERVER, args);
  await server.line(/ready to accept connections/i);
  return { port, url: `redis://127.0.0.1:${port}`, stop: () => server.stop() };
}

/** Starts a Sentinel that knows the server on `primaryPort` as `name`, and gives its port. */
export async function startSentinel(t, primaryPort, name, settings = []) {
  const [port, file] = [await freePort(), join(newFolder(), "sentinel.conf")];
  writeFileSync(file, `sentinel monitor ${name} 127.0.0.1 ${primaryPort} 2\n`);
  const own = typeof settings === "function" ? settings(port) : settings;
  await new Program(t, SERVER, [file, "--sentinel", "--port", port, "--bind", "127.0.0.1", ...own]).line(
    /\+monitor/,
  );
  return port;
}

/** An ioredis-style client that is closed after test `t`. */
export function connect(t, ...args) {
  const client = new Redis(...args);
  t.after(() => client.disconnect());
  return client;
}

/** A connected node-redis-style client that is closed after test `t`. */
export function connectNodeRedis(t, options) {
  const client = createClient(options);
  t.after(() => client.destroy());
  return client.connect();
}

/** An array that gets the arguments of each `event`. */
export function record(emitter, event) {
  const heard = [];
  emitter.on(event, (...args) => heard.push(args));
  return heard;
}

/** Like `events.once`, but an `error` event does not end the wait. */
export const next = (emitter, event) => new Promise((resolve) => emitter.once(event, resolve));
