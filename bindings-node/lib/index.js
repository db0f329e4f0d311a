"use strict";

const { addon } = require("./engine/addon.js");
const { refusal } = require("./engine/missing.js");
const { ReplyError } = require("./ioredis/errors.js");
const { Redis } = require("./ioredis/redis.js");
const { serve } = require("./serve.js");

const Cluster = refusal("Cluster", "Use new Redis(url), which detects a cluster");

module.exports = Object.assign(Redis, {
  default: Redis,
  Cluster,
  Redis,
  ReplyError,
  serve,
  version: addon.VERSION,
});
