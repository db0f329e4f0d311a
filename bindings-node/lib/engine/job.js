// One attempt at a job.
"use strict";

const { Tasks } = require("./task.js");

/** @import { NativeError, NativeJob } from "./native.js" */

/** They belong to no client, since a job can be settled after its client has been closed. */
const settling = new Tasks();

/** @param {any[]} words An id, and then names and values in turn. */
function fieldsOf(words) {
  /** @type {Record<string, unknown>} */
  let fields = {};
  for (let at = 1; at < words.length; at += 2) {
    const name = `${words[at]}`;
    // Assigning this name would set the prototype.
    if (name === "__proto__") fields = { ...fields, [name]: words[at + 1] };
    else fields[name] = words[at + 1];
  }
  return fields;
}

class Job {
  #native;
  #convert;

  /**
   * @param {NativeJob} native
   * @param {(error: NativeError) => Error} convert
   */
  constructor(native, convert) {
    const words = native.words();
    const attempt = words.pop();
    this.id = words[0];
    this.fields = fieldsOf(words);
    this.attempt = attempt;
    this.#native = native;
    this.#convert = convert;
  }

  async ack() {
    await this.#settle(true);
  }

  /** @param {unknown} [delay] */
  async retry(delay) {
    if (delay !== undefined && delay !== null && !(typeof delay === "number" && delay >= 0)) {
      throw new TypeError("a job's delay must be a number of milliseconds, zero or more");
    }
    await this.#settle(false, delay ?? undefined);
  }

  /** @param {(job: Job) => unknown} handler */
  async run(handler) {
    let isDone = false;
    try {
      const result = await handler(this);
      isDone = true;
      return result;
    } finally {
      const settled = this.#settle(isDone);
      if (settled) await settled;
    }
  }

  /**
   * @param {boolean} isDone
   * @param {number} [delay]
   */
  #settle(isDone, delay) {
    const task = this.#native.settle(isDone, delay);
    return task && settling.run(task, { convert: this.#convert });
  }
}

exports.Job = Job;
