import type { Readable } from "node:stream";
import * as common from "./types/common.js";
import type * as commands from "./types/ioredis-commands.js";

// biome-ignore lint/correctness/noUnusedVariables: it is merged into the class
interface Redis extends commands.Commands, Redis.RedisCommander<{ type: "default" }>, common.BusMethods {}

/**
 * A client in ioredis's style. One object may both publish and subscribe.
 *
 * It keeps the process alive only while it is subscribed or has work pending.
 *
 * @example
 * const sub = new Redis(), pub = sub.duplicate();
 * await sub.subscribe("prices");
 * sub.on("message", (channel, message) => console.log(message));
 * await pub.publish("prices", "42");
 */
declare class Redis extends common.Emitter<Redis.Events> {
  /** Joins `$NEARCAST_URL`, else `local://`, unless the options name a URL, a host, a port or a path. */
  constructor(options?: Redis.RedisOptions);
  /** @param address A URL such as `memory://` or `redis://host`, or a server's port, host or socket path. */
  constructor(address: string | number | URL | undefined, options?: Redis.RedisOptions);
  constructor(port: number, host: string, options?: Redis.RedisOptions);

  static createClient(address?: string | Redis.RedisOptions, options?: Redis.RedisOptions): Redis;

  readonly options: Redis.RedisOptions;
  status: Redis.RedisStatus;
  isCluster: boolean;
  /** `subscriber` while a client with `protocol: 2` is subscribed. It can still run any command. */
  readonly mode: "normal" | "subscriber" | "monitor";

  /** Connects a client that is lazy or has ended. */
  connect(callback?: Redis.Callback<void>): Promise<void>;
  /** Closes at once, and rejects the commands that have no reply yet. `quit()` waits for them. */
  disconnect(reconnect?: boolean): void;
  /** @deprecated Use `disconnect()`. */
  end(): void;
  /** A new client with the same options and no subscriptions. */
  duplicate(override?: Redis.RedisOptions): Redis;
  /** Makes a Lua script a method of this client and its pipelines. Declare its type in `RedisCommander`. */
  defineCommand(name: string, definition: Redis.ScriptDefinition): void;
  /** Collects commands to send together. */
  pipeline(commands?: unknown[][]): Redis.Pipeline;
  /** Collects a transaction. */
  multi(commands?: unknown[][] | { pipeline: true }): Redis.Pipeline;
  /** A stream's entries: first those after `after`, then each as it comes. Closing the client ends the loop. */
  follow(key: commands.Name, options?: Redis.FollowOptions): AsyncIterableIterator<commands.Entry>;
  followBuffer(
    key: commands.Name,
    options?: Redis.FollowOptions,
  ): AsyncIterableIterator<commands.Entry<Buffer>>;
  /** A readable stream of arrays of keys. */
  scanStream(options?: Redis.ScanStreamOptions): Readable & { close(): void };
  scanBufferStream(options?: Redis.ScanStreamOptions): Readable & { close(): void };
  /** Undoes `unref()`. */
  ref(): this;
  /** Lets the process exit while this client is subscribed. */
  unref(): this;
}

declare namespace Redis {
  export { Redis, Redis as default };

  export type Backlog = common.Backlog;
  export type Callback<Reply = any> = commands.Callback<Reply>;
  export type FollowOptions = common.FollowOptions;
  export type Job<Text = string> = common.Job<Text>;
  export type JobOptions = common.JobOptions;
  export type Jobs<Text = string> = common.Jobs<Text>;
  export type ScanStreamOptions = { match?: string; type?: string; count?: number };
  export type RedisKey = string | Buffer;
  export type RedisValue = string | Buffer | number;
  export type CommonRedisOptions = RedisOptions;
  export interface Pipeline
    extends commands.Commands<Pipeline>,
      commands.Batch,
      RedisCommander<{ type: "pipeline" }> {}
  export type ChainableCommander = Pipeline;
  export type ScriptDefinition = { lua: string; numberOfKeys?: number; readOnly?: boolean };
  /** Add the methods of `defineCommand` to it, as with ioredis. */
  // biome-ignore lint/suspicious/noEmptyInterface: users merge their methods into it
  export interface RedisCommander<Context> {}
  export type Result<Reply, Context> = Context extends { type: "pipeline" } ? Pipeline : Promise<Reply>;
  export type ServiceRequest<Data = string> = import("./types/services.js").ServiceRequest<Data>;
  export type ServeOptions = common.ServeOptions;
  export type Server = common.Server;
  export type RedisStatus = "wait" | "connecting" | "connect" | "ready" | "close" | "reconnecting" | "end";

  export interface SentinelAddress {
    host: string;
    port: number;
    family?: number;
  }

  export interface RedisOptions extends common.BusOptions {
    host?: string | undefined;
    port?: number | undefined;
    /** A server's Unix socket. */
    path?: string | undefined;
    /** Refused by an address that has no server, as are `password` and `tls`. */
    username?: string | undefined;
    password?: string | undefined;
    tls?: common.TlsOptions | undefined;
    /** With `name`, these take the place of a host and a port. The default port is 26379. */
    sentinels?: Partial<SentinelAddress>[] | undefined;
    /** What the Sentinels call the primary. */
    name?: string | undefined;
    sentinelUsername?: string | undefined;
    sentinelPassword?: string | undefined;
    sentinelTLS?: common.TlsOptions | undefined;
    /** With `sentinels`, `tls` needs this. */
    enableTLSForSentinelMode?: boolean | undefined;
    /** The database of key commands. Channels ignore it. */
    db?: number | undefined;
    /** Put before keys and, as in ioredis, before shard channels. */
    keyPrefix?: string | undefined;
    /** Each is passed to `defineCommand`. */
    scripts?: Record<string, ScriptDefinition> | undefined;
    connectionName?: string | undefined;
    connectTimeout?: number | undefined;
    commandTimeout?: number | undefined;
    /** Waits for `connect()` or the first command. */
    lazyConnect?: boolean | undefined;
    /** Milliseconds until the next attempt at a first connection; anything else ends the client. */
    retryStrategy?: ((attempt: number) => any) | null | undefined;
    /** This and ioredis's other options that tune its sockets and queues are accepted and have no effect. */
    reconnectOnError?: ((error: Error) => boolean | 1 | 2) | null | undefined;
    [other: string]: any;
  }

  export interface Events {
    message: [channel: string, message: string];
    messageBuffer: [channel: Buffer, message: Buffer];
    pmessage: [pattern: string, channel: string, message: string];
    pmessageBuffer: [pattern: string, channel: Buffer, message: Buffer];
    smessage: [channel: string, message: string];
    smessageBuffer: [channel: Buffer, message: Buffer];
    /**
     * Messages were lost at this point; `null` if the number is unknown.
     * With no listener, it is a process warning.
     */
    gap: [lost: number | null];
    error: [error: Error];
    connecting: [];
    connect: [];
    ready: [];
    close: [];
    reconnecting: [delay: number];
    end: [];
  }

  /** An error reply to a command. Other errors have a `code` that starts with `ERR_NEARCAST_`. */
  export class ReplyError extends Error {
    command?: { name: string; args: (string | Uint8Array)[] };
  }

  export type ClusterNode = string | number | { host?: string | undefined; port?: number | undefined };
  export type ClusterOptions = RedisOptions & { redisOptions?: RedisOptions | undefined };

  /** The same client, made from ioredis's arguments for a cluster. `new Redis()` detects one too. */
  export class Cluster extends Redis {
    constructor(nodes: ClusterNode[], options?: ClusterOptions);
    duplicate(nodes?: ClusterNode[] | RedisOptions, options?: ClusterOptions): Cluster;
    /** Only this client, whose `keys`, `scan` and `flushdb` cover every shard. */
    nodes(role?: "all" | "master" | "slave"): Redis[];
  }

  /** Lets any Redis client join a bus. It is listening when this returns. */
  export function serve(options?: ServeOptions): Server;

  export const version: string;
}

export = Redis;
