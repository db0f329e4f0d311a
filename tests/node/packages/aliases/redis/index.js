module.exports = require("nearcast/node-redis");
