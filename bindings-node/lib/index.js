// @ts-nocheck: TypeScript allows no assignments to an exported class. Its types are in index.d.ts.
"use strict";

const { addon } = require("./engine/addon.js");
const { Cluster } = require("./ioredis/cluster.js");
const { ReplyError } = require("./ioredis/errors.js");
const { Redis } = require("./ioredis/redis.js");
const { serve } = require("./serve.js");

// One assignment for each name, which is how Node finds them for `import` when an alias passes this module on.
module.exports = Redis;
module.exports.default = Redis;
module.exports.Cluster = Cluster;
module.exports.Redis = Redis;
module.exports.ReplyError = ReplyError;
module.exports.serve = serve;
module.exports.version = addon.VERSION;
