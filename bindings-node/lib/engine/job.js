// One attempt at a job.
"use strict";

const { Tasks } = require("./task.js");

/** @import { NativeError, NativeJob } from "./native.js" */

/** They belong to no client, since a job can be settled after its client has been closed. */
const settling = new Tasks();

/** @param {any[]} words Names and values in turn. */
function fieldsOf(words) {
  const pairs = [];
  for (let at = 0; at < words.length; at += 2) pairs.push([words[at], words[at + 1]]);
  return Object.fromEntries(pairs);
}

class Job {
  #native;
  #convert;

  /**
   * @param {NativeJob} native
   * @param {(error: NativeError) => Error} convert
   */
  constructor(native, convert) {
    const [id, ...words] = native.words();
    this.id = id;
    this.fields = fieldsOf(words);
    this.attempt = native.attempt();
    this.#native = native;
    this.#convert = convert;
  }

  async ack() {
    await this.#settle(true);
  }

  /** @param {unknown} [delay] */
  async retry(delay) {
    if (delay !== undefined && delay !== null && !(typeof delay === "number" && delay >= 0)) {
      throw new TypeError("a job's delay must be a number of milliseconds");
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
      await this.#settle(isDone);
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
