"use strict";

const { toClientError } = require("../engine/common.js");

/** @import { Bytes, NativeError } from "../engine/native.js" */

/** An error reply to a command. */
class ReplyError extends Error {
  /** @type {{ name: string, args: Bytes[] } | undefined} */
  command;

  /** @override */
  get name() {
    return "ReplyError";
  }
}

/**
 * @param {NativeError} error
 * @param {Bytes[]} [command]
 */
function convert(error, command) {
  const reply = toClientError(error, ReplyError);
  if (command && reply instanceof ReplyError) {
    const name = String(command[0]);
    const mayHoldPassword = /^(acl|auth|config|hello|migrate)$/i.test(name);
    reply.command = { name, args: mayHoldPassword ? [] : command.slice(1) };
  }
  return reply;
}

/**
 * Fails a transaction as ioredis does when one of its commands was not queued.
 * @param {Error} cause
 * @returns {never}
 */
function abort(cause) {
  if (!(cause instanceof ReplyError) || /^(NOAUTH|WRONGPASS)/.test(cause.message)) throw cause;
  const error = new ReplyError("EXECABORT Transaction discarded because of previous errors.");
  throw Object.assign(error, { command: { name: "exec", args: [] }, previousErrors: [cause] });
}

/**
 * Which commands of a failed transaction have `cause` for their reply. Redis names the one that it refuses.
 * @param {Error} cause
 * @param {string[]} names
 */
function refusedBy(cause, names) {
  const quoted = /'([^'|]+)/.exec(cause.message)?.[1].toLowerCase();
  const isNamed = names.map((name) => name.toLowerCase() === quoted);
  return isNamed.includes(true) ? isNamed : names.map(() => true);
}

function closedError() {
  return new Error("Connection is closed.");
}

module.exports = { abort, closedError, convert, refusedBy, ReplyError };
