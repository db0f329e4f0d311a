"use strict";

const { addon } = require("./engine/addon.js");
const { ReplyError } = require("./ioredis/errors.js");
const { Redis } = require("./ioredis/redis.js");

module.exports = Object.assign(Redis, { default: Redis, Redis, ReplyError, version: addon.VERSION });
