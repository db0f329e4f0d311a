module.exports = require("nearcast");
