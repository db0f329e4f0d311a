// Checks the options that both client styles have, and turns them into the addon's settings.
"use strict";

const { addon } = require("./addon.js");
const { callAddon } = require("./realm.js");
const { nodeRoots, tlsOf } = require("./tls.js");

/** @import { Settings } from "./native.js" */
/** @typedef {Record<string, any>} Options */

const SENTINEL_PORT = 26379;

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
 * @param {Options} options
 * @param {string} name
 * @returns {boolean | undefined}
 */
function flag(options, name) {
  if (typeof (options[name] ?? true) === "boolean") return options[name] ?? undefined;
  throw new TypeError(`the option '${name}' must be true or false`);
}

/**
 * A host, a port or a path means a server. With none of them and no URL, the address is blank.
 * @param {Options} options
 */
function addressOf(options) {
  const { url, host, path, sentinels } = options;
  if (sentinels) return sentinelAddressOf(options);
  if (url) return String(url);
  const port = wholeNumber(options, "port", 65535);
  try {
    return addon.serverAddress(host ? String(host) : undefined, port, path ? String(path) : undefined);
  } catch (error) {
    throw new TypeError(/** @type {Error} */ (error).message);
  }
}

/**
 * @param {Options} options
 * @returns {string}
 */
function sentinelAddressOf(options) {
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
  const hosts = sentinels.map(
    ({ host, port }) => addressOf({ host, port: port || SENTINEL_PORT }).split("//")[1],
  );
  return `redis+sentinel://${hosts.join(",")}/${encodeURIComponent(name)}`;
}

/** @param {unknown} given */
const text = (given) => (given ? String(given) : undefined);

/**
 * @param {Options} options Under ioredis's names.
 * @returns {Settings}
 */
function settingsOf(options) {
  const address = addressOf(options);
  const { keepLatest, username, password, tls, connectionName } = options;
  if (!Number.isSafeInteger(keepLatest ?? 1) || (keepLatest ?? 1) < 1) {
    throw new TypeError("the option 'keepLatest' must be a whole number of at least 1");
  }
  return {
    address,
    db: wholeNumber(options, "db", 2 ** 31 - 1),
    mailboxLimit: wholeNumber(options, "mailboxLimit"),
    memoryLimit: wholeNumber(options, "memoryLimit"),
    pacing: flag(options, "pacing"),
    durable: flag(options, "durable"),
    keepLatest: keepLatest ?? undefined,
    username: text(username),
    password: text(password),
    tls: tlsOf(tls),
    sentinelUsername: text(options.sentinelUsername),
    sentinelPassword: text(options.sentinelPassword),
    sentinelTls: tlsOf(options.sentinelTLS),
    clientName: text(connectionName),
    connectTimeout: wholeNumber(options, "connectTimeout") || undefined,
    commandTimeout: wholeNumber(options, "commandTimeout") || undefined,
    heartbeat: wholeNumber(options, "heartbeat") || undefined,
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

module.exports = { describeAddress, refuse, settingsOf, wholeNumber, withDefaultAddress };
