"use strict";

const { addon } = require("./engine/addon.js");
const { ReplyError } = require("./ioredis/errors.js");
const { Redis } = require("./ioredis/redis.js");
const { serve } = require("./serve.js");

module.exports = Object.assign(Redis, { default: Redis, Redis, ReplyError, serve, version: addon.VERSION });
