#!/usr/bin/env node
"use strict";

const { addon } = require("./engine/addon.js");

process.exitCode = addon.runCommand(process.argv.slice(2));
