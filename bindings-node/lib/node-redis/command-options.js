// The options that node-redis takes for a single command.
"use strict";

const { refuse } = require("../engine/settings.js");
const { AbortError } = require("./errors.js");

/** @typedef {{ abortSignal?: AbortSignal, typeMapping?: Record<string, unknown> }} CommandOptions */

const RESP_TYPES = Object.freeze({ BLOB_STRING: 36 });

/**
 * Throws if the options forbid the command or cannot be honoured. Else it says whether they ask for Buffers.
 * @param {CommandOptions | undefined} options
 */
function checkCommandOptions(options) {
  if (!options) return false;
  if (options.abortSignal?.aborted) throw new AbortError();
  refuse(options, ["rejectInFlight"]);
  const { [RESP_TYPES.BLOB_STRING]: blob = String, ...others } = options.typeMapping ?? {};
  if ((blob !== String && blob !== Buffer) || Object.values(others).some(Boolean)) {
    throw new TypeError("nearcast supports no typeMapping but that of BLOB_STRING to Buffer");
  }
  return blob === Buffer;
}

module.exports = { checkCommandOptions, RESP_TYPES };
