// Turns node-redis's options into the addon's settings.
"use strict";

const { addon } = require("../engine/addon.js");
const { refuse, settingsOf } = require("../engine/settings.js");

const UNSUPPORTED = ["clientSideCache", "credentialsProvider", "functions"];

/** @param {Record<string, any>} options */
function settingsFor(options) {
  if (typeof options !== "object") throw new TypeError("createClient takes options, such as { url }");
  refuse(options, UNSUPPORTED);
  refuse(options.commandOptions ?? {}, ["typeMapping"]);
  const { socket = {}, url } = options;
  const urlUsesTls = Boolean(url) && addon.usesTls(String(url));
  if (socket.tls === false && urlUsesTls)
    throw new TypeError("socket.tls is false, but the URL asks for TLS");
  return settingsOf({
    ...options,
    host: socket.host,
    port: socket.port,
    path: socket.path,
    // With the address in NEARCAST_URL, a certificate is the only sign that TLS is meant.
    tls:
      socket.tls || urlUsesTls || (socket.tls !== false && (socket.ca || socket.cert)) ? socket : undefined,
    connectTimeout: socket.connectTimeout || undefined,
    commandTimeout: options.commandOptions?.timeout,
    connectionName: options.name,
    db: options.database,
    heartbeat: options.heartbeat ?? options.pingInterval,
  });
}

module.exports = { settingsFor };
