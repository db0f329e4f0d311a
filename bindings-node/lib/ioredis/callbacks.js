"use strict";

const { throwLater } = require("../engine/link.js");

/**
 * Also passes a promise's outcome to a Node-style callback, if there is one.
 * @template T
 * @param {Promise<T>} promise
 * @param {import("./commands.js").Callback | undefined} callback
 */
function withCallback(promise, callback) {
  if (callback) promise.then((reply) => callback(null, reply), callback).catch(throwLater);
  return promise;
}

module.exports = { withCallback };
