// Runs a Lua script by its SHA-1, for both client styles.
"use strict";

/** @import { Bytes } from "./native.js" */

/** @param {Bytes} source */
const shaOf = (source) => require("node:crypto").createHash("sha1").update(source).digest("hex");

/**
 * Sends an `EVAL` or an `EVAL_RO` with the SHA-1 in the place of its source, and whole only if that is unknown.
 * @template Reply
 * @param {Bytes[]} command
 * @param {string} sha
 * @param {(command: Bytes[]) => Promise<Reply>} send
 */
function sendBySha(command, sha, send) {
  const name = /_ro$/i.test(String(command[0])) ? "evalsha_ro" : "evalsha";
  return send([name, sha, ...command.slice(2)]).catch((error) => {
    if (!error?.message?.startsWith("NOSCRIPT")) throw error;
    return send(command);
  });
}

module.exports = { sendBySha, shaOf };
