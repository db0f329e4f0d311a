// node-redis's error classes, which its users tell apart with `instanceof`.
"use strict";

class ErrorReply extends Error {}

class SimpleError extends ErrorReply {}

class MultiErrorReply extends ErrorReply {
  /**
   * @param {unknown[]} replies
   * @param {number[]} errorIndexes
   */
  constructor(replies, errorIndexes) {
    super(`${errorIndexes.length} commands failed, see .replies and .errorIndexes for more information`);
    this.replies = replies;
    this.errorIndexes = errorIndexes;
  }

  *errors() {
    for (const index of this.errorIndexes) yield this.replies[index];
  }
}

class AbortError extends Error {
  constructor() {
    super("The command was aborted");
  }
}

class ClientClosedError extends Error {
  constructor() {
    super("The client is closed");
  }
}

class DisconnectsClientError extends Error {
  constructor() {
    super("Disconnects client");
  }
}

module.exports = {
  AbortError,
  ClientClosedError,
  DisconnectsClientError,
  ErrorReply,
  MultiErrorReply,
  SimpleError,
};
