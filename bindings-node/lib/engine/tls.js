// Turns Node's TLS options, and the roots that Node trusts, into the addon's settings.
"use strict";

const { readFileSync } = require("node:fs");

/** These affect security and the Redis back end cannot honour them, so they are refused. */
const UNSUPPORTED_TLS = [
  "checkServerIdentity",
  "ciphers",
  "crl",
  "ecdhCurve",
  "maxVersion",
  "minVersion",
  "passphrase",
  "pfx",
  "pskCallback",
  "secureContext",
  "secureOptions",
  "secureProtocol",
  "sigalgs",
];

/** @type {string | undefined} */
let roots;

/**
 * @param {Record<string, any> | undefined} tls
 * @returns {import("./native.js").TlsSettings | undefined}
 */
function tlsOf(tls) {
  if (!tls) return undefined;
  if (typeof tls === "string") throw new TypeError("nearcast does not support TLS profiles; give 'tls.ca'");
  const unsupported = UNSUPPORTED_TLS.find((name) => tls[name]);
  if (unsupported) throw new TypeError(`nearcast does not support the option '${unsupported}'`);
  /** @param {unknown} given One or more strings or Buffers. */
  const pem = (given) => (given ? [given].flat().join("\n") : undefined);
  return {
    ca: pem(tls.ca),
    cert: pem(tls.cert),
    key: pem(tls.key),
    insecure: tls.rejectUnauthorized === false,
    serverName: tls.servername ? String(tls.servername) : undefined,
  };
}

/** What Node's own sockets trust: the roots that it comes with, and those of `NODE_EXTRA_CA_CERTS`. */
function nodeRoots() {
  // Loading it takes a while, and most programs never need it.
  const tls = /** @type {any} */ (require("node:tls"));
  roots ??= (tls.getCACertificates?.("default") ?? [...tls.rootCertificates, extraRoots()]).join("\n");
  return roots;
}

function extraRoots() {
  const file = process.env.NODE_EXTRA_CA_CERTS;
  try {
    return file ? readFileSync(file, "utf8") : "";
  } catch {
    // Node has warned of it already.
    return "";
  }
}

module.exports = { nodeRoots, tlsOf };
