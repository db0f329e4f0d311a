// ioredis's `Cluster`. The ordinary client already routes commands in a cluster, so this only reads its arguments.
"use strict";

const { addressOfNodes, refuse } = require("../engine/settings.js");
const { optionsOf } = require("./options.js");
const { Redis } = require("./redis.js");

class Cluster extends Redis {
  /** @override */
  isCluster = true;

  /**
   * @param {unknown[]} nodes Each is a port, a URL or a `{ host, port }`.
   * @param {Record<string, any>} options
   */
  constructor(nodes, options = {}) {
    refuse(options, ["natMap"]);
    const url = addressOfNodes([nodes].flat().map((node) => optionsOf([node])));
    const { redisOptions, clusterRetryStrategy } = options;
    super({ ...redisOptions, ...options, retryStrategy: clusterRetryStrategy, url, startupNodes: nodes });
  }

  /**
   * @override
   * @param {any} nodes
   * @param {Record<string, any>} options
   */
  duplicate(nodes = [], options = {}) {
    return new Cluster(nodes.length > 0 ? nodes : this.options.startupNodes, { ...this.options, ...options });
  }

  /** Code asks each node for its keys or to flush them. This client does that for the whole cluster. */
  nodes(role = "all") {
    return role === "slave" ? [] : [this];
  }
}

module.exports = { Cluster };
