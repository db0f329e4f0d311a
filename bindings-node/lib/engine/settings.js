// Gives ioredis's options the names under which core reads them.
"use strict";

const { addon } = require("./addon.js");
const { callAddon } = require("./realm.js");
const { nodeRoots, tlsOf } = require("./tls.js");

/** @import { Settings } from "./native.js" */
/** @typedef {Record<string, any>} Options */

const OWN_OPTIONS = ["durable", "heartbeat", "keepLatest", "mailboxLimit", "memoryLimit", "pacing"];

/** @param {unknown} given */
const text = (given) => (given ? String(given) : undefined);

/**
 * @param {Options} options
 * @param {string[]} names Options that would be unsafe or wrong to ignore.
 */
function refuse(options, names) {
  const name = names.find((name) => options[name]);
  if (name) throw new TypeError(`nearcast does not support the option '${name}'`);
}

/**
 * @param {Options} options
 * @param {string} name
 * @returns {number | undefined}
 */
function wholeNumber(options, name, most = Number.MAX_SAFE_INTEGER) {
  const given = options[name] ?? undefined;
  if (given === undefined) return undefined;
  const number = typeof given === "string" && given.trim() ? Number(given) : given;
  if (Number.isInteger(number) && number >= 0 && number <= most) return number;
  throw new TypeError(`the option '${name}' must be a whole number from 0 to ${most}`);
}

/**
 * A host, a port or a path means a server. With none of them and no URL, the address is blank.
 * @param {Options} options
 */
function addressOf(options) {
  const { url, host, path, sentinels, name } = options;
  if (sentinels) checkSentinels(options);
  else if (url) return String(url);
  try {
    if (!sentinels) return addon.serverAddress(text(host), wholeNumber(options, "port", 65535), text(path));
    /** @param {Options} one */
    const place = (one) => ({ host: text(one.host), port: wholeNumber(one, "port", 65535) || undefined });
    return addon.sentinelAddress(sentinels.map(place), String(name));
  } catch (error) {
    throw new TypeError(/** @type {Error} */ (error).message);
  }
}

/**
 * One address for some nodes of a cluster. The first gives its scheme, its password and its query.
 * @param {Options[]} nodes
 */
function addressOfNodes(nodes) {
  if (nodes.length === 0) throw new TypeError("a cluster needs at least one node");
  const addresses = nodes.map(addressOf);
  const HOSTS = /(?<=^\w+:\/\/(?:.*@)?)[^@/?]+(?=[/?]|$)/;
  return addresses[0].replace(HOSTS, () => addresses.map((address) => HOSTS.exec(address)?.[0]).join());
}

/** @param {Options} options */
function checkSentinels(options) {
  const { url, sentinels, name, role, tls, enableTLSForSentinelMode } = options;
  refuse(options, ["natMap"]);
  if ((role ?? "master") !== "master") refuse(options, ["role"]);
  if (!Array.isArray(sentinels) || sentinels.length === 0) {
    throw new TypeError("the option 'sentinels' must list at least one { host, port }");
  }
  if (!name) throw new TypeError("the option 'sentinels' needs 'name', which the Sentinels call the primary");
  if (url) throw new TypeError("give either a URL or 'sentinels'");
  // ioredis would send the password in the clear.
  if (tls && !enableTLSForSentinelMode)
    throw new TypeError("with 'sentinels', 'tls' needs 'enableTLSForSentinelMode'");
}

/**
 * @param {Options} options Under ioredis's names.
 * @returns {Settings}
 */
function settingsOf(options) {
  // Other unknown names are passed over, as in ioredis and node-redis: frameworks mix in their own.
  const [given, meant] = addon.findMisspelt(Object.keys(options), OWN_OPTIONS) ?? [];
  if (given) throw new TypeError(`nearcast has no option '${given}'; write '${meant}'`);
  /** @param {string} name */
  const seconds = (name) => (wholeNumber(options, name) ?? 0) / 1000 || undefined;
  /** @type {Settings["values"]} */
  const values = {};
  for (const [name, value] of Object.entries({
    db: options.db,
    durable: options.durable,
    keepLatest: options.keepLatest,
    mailboxLimit: options.mailboxLimit,
    memoryLimit: options.memoryLimit,
    pacing: options.pacing,
    username: text(options.username),
    password: text(options.password),
    sentinelUsername: text(options.sentinelUsername),
    sentinelPassword: text(options.sentinelPassword),
    clientName: text(options.connectionName),
    socketConnectTimeout: seconds("connectTimeout"),
    socketTimeout: seconds("commandTimeout"),
    healthCheckInterval: seconds("heartbeat"),
  })) {
    if (value === undefined || value === null) continue;
    const inCore = name.replace(/[A-Z]/g, "_$&").toLowerCase();
    const isPlain = ["boolean", "number", "string"].includes(typeof value);
    const expected = addon.checkSetting(inCore, isPlain ? value : undefined);
    if (expected) throw new TypeError(`the option '${name}' must be ${expected}`);
    values[inCore] = value;
  }
  return {
    address: addressOf(options),
    values,
    tls: tlsOf(options.tls),
    sentinelTls: tlsOf(options.sentinelTLS),
  };
}

/**
 * Fills in a blank address, and the roots that it may need. Core would take the address from the process's
 * environment, but a worker thread and a Jest test each have a `process.env` of their own.
 * @param {Settings} settings
 * @returns {Settings}
 */
function withDefaultAddress(settings) {
  const address = settings.address.trim() || String(process.env.NEARCAST_URL ?? "").trim() || "local://";
  const hasTls = settings.tls || settings.sentinelTls || addon.usesTls(address);
  return { ...settings, address, extraRoots: hasTls ? nodeRoots() : undefined };
}

/**
 * The address that these settings name now, without any password.
 * @param {Settings} settings
 */
function describeAddress(settings) {
  return callAddon(() => addon.describeAddress(withDefaultAddress(settings).address));
}

module.exports = { addressOfNodes, describeAddress, refuse, settingsOf, wholeNumber, withDefaultAddress };
