// Child processes that end with their test, and waits that catch a hang.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const DEADLINE_MS = 60_000;

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

/** Polls until `check` gives something truthy, and returns that. */
export async function until(check, describe = () => String(check)) {
  const deadline = Date.now() + DEADLINE_MS;
  for (;;) {
    const found = await check();
    if (found) return found;
    assert.ok(Date.now() < deadline, `timed out waiting for ${describe()}`);
    await sleep(5);
  }
}

export class Program {
  stdout = "";
  stderr = "";
  #ending;
  #closed;

  constructor(t, command, args, env = {}) {
    this.child = spawn(command, args.map(String), { cwd: ROOT, env: { ...process.env, ...env } });
    for (const stream of ["stdout", "stderr"]) {
      this.child[stream].setEncoding("utf8").on("data", (text) => {
        this[stream] += text;
      });
    }
    this.#closed = once(this.child, "close").then(
      ([code, signal]) => (this.#ending = signal ?? code.toString()),
      (error) => (this.#ending = error.message),
    );
    t.after(() => this.stop());
  }

  /** Waits for output that matches, and returns the match. */
  line(pattern) {
    const describe = () => `${pattern} in: ${this.stdout}${this.stderr}`;
    return until(() => {
      const match = this.stdout.match(pattern);
      assert.ok(match || !this.#ending, `ended (${this.#ending}) without ${describe()}`);
      return match;
    }, describe);
  }

  /** Waits for the program to end by itself, and returns its status or signal as text. */
  ended() {
    return until(
      () => this.#ending,
      () => `the end of: ${this.stdout}${this.stderr}`,
    );
  }

  /** Waits for a quiet, successful exit, and returns the output. */
  async output() {
    assert.deepEqual({ ending: await this.ended(), stderr: this.stderr }, { ending: "0", stderr: "" });
    return this.stdout;
  }

  async stop() {
    this.child.kill("SIGKILL");
    await this.#closed;
  }
}

/** Runs Node in the repository's root, with `url` as its default bus. */
export function node(t, url, ...args) {
  return new Program(t, process.execPath, args, { NEARCAST_URL: url });
}

/** Runs `main(Redis, ...args)` in a new process. It cannot see the variables around it. */
export function script(t, url, main, ...args) {
  const source = `(${main})(require("nearcast"), ...${JSON.stringify(args)})`;
  return node(t, url, "--expose-gc", "--eval", source);
}
