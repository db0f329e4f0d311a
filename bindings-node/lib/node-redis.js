"use strict";

const { refusal } = require("./engine/missing.js");
const { RedisClient } = require("./node-redis/client.js");
const { RedisCluster } = require("./node-redis/cluster.js");
const { RESP_TYPES } = require("./node-redis/command-options.js");
const errors = require("./node-redis/errors.js");
const { defineScript } = require("./node-redis/scripts.js");

// One assignment for each name, which is how Node finds the named exports for `import`.
exports.createClient = (options = {}) => new RedisClient(options);
exports.createClientPool = refusal(
  "createClientPool()",
  "Use createClient(), on which no command holds up another",
);
exports.createCluster = (options = {}) => new RedisCluster(options);
exports.createSentinel = refusal("createSentinel()", "Use createClient() with a redis+sentinel:// URL");
exports.defineScript = defineScript;
exports.RESP_TYPES = RESP_TYPES;
exports.AbortError = errors.AbortError;
exports.ClientClosedError = errors.ClientClosedError;
exports.DisconnectsClientError = errors.DisconnectsClientError;
exports.ErrorReply = errors.ErrorReply;
exports.MultiErrorReply = errors.MultiErrorReply;
exports.SimpleError = errors.SimpleError;
