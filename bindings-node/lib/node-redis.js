"use strict";

const { RESP_TYPES, RedisClient } = require("./node-redis/client.js");
const errors = require("./node-redis/errors.js");

// One assignment for each name, which is how Node finds the named exports for `import`.
exports.createClient = (options = {}) => new RedisClient(options);
exports.RESP_TYPES = RESP_TYPES;
exports.ClientClosedError = errors.ClientClosedError;
exports.DisconnectsClientError = errors.DisconnectsClientError;
exports.ErrorReply = errors.ErrorReply;
exports.MultiErrorReply = errors.MultiErrorReply;
exports.SimpleError = errors.SimpleError;
