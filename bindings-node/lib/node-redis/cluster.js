// `createCluster`. The ordinary client already routes commands in a cluster, so this only reads its arguments.
"use strict";

const { addressOfNodes, refuse } = require("../engine/settings.js");
const { RedisClient } = require("./client.js");

class RedisCluster extends RedisClient {
  /** @param {Record<string, any>} options */
  constructor(options) {
    refuse(options, ["nodeAddressMap"]);
    /** @param {Record<string, any>} node */
    const placeOf = ({ url, socket }) => ({ url, host: socket?.host, port: socket?.port });
    const nodes = options.rootNodes ?? [];
    super({ ...nodes[0], ...options.defaults, ...options, url: addressOfNodes(nodes.map(placeOf)) });
  }

  /**
   * @override
   * @param {Record<string, any>} [overrides]
   */
  duplicate(overrides) {
    return new RedisCluster({ ...this.options, ...overrides });
  }

  /**
   * node-redis's cluster takes the first key and a flag before the command, to choose a node.
   * @override
   * @param {any[]} args
   */
  sendCommand(...args) {
    const [command, options] = Array.isArray(args[0]) ? args : args.slice(2);
    return super.sendCommand(command, options);
  }
}

module.exports = { RedisCluster };
