"use strict";

const { isErrorReply } = require("../engine/values.js");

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
  if (!isErrorReply(error)) return error;
  const reply = new ReplyError(error.message);
  if (command) {
    const name = String(command[0]);
    const mayHoldPassword = /^(acl|auth|config|hello|migrate)$/i.test(name);
    reply.command = { name, args: mayHoldPassword ? [] : command.slice(1) };
  }
  return reply;
}

function closedError() {
  return new Error("Connection is closed.");
}

module.exports = { closedError, convert, ReplyError };
