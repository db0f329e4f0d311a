import type { EventEmitter } from "node:events";
import type { BusMethods, BusOptions, Listening, TlsOptions } from "./types/common.js";

export type { Backlog } from "./types/common.js";
export type RedisArgument = string | Uint8Array;
type OneOrMore = RedisArgument | RedisArgument[];

export interface RedisClientOptions extends BusOptions {
  /** A host, a port or a path means a server. */
  socket?: TlsOptions & {
    host?: string | undefined;
    port?: number | undefined;
    path?: string | undefined;
    tls?: boolean | undefined;
    connectTimeout?: number | undefined;
    /** Milliseconds until the next attempt at a first connection; `false` or an Error gives up. */
    reconnectStrategy?: false | number | ((retries: number, cause: Error) => false | Error | number);
    [other: string]: unknown;
  };
  /** Refused by an address that has no server, as are `password` and TLS. */
  username?: string | undefined;
  password?: string | undefined;
  /** The name that a server's `CLIENT LIST` shows. */
  name?: string | undefined;
  /** The database of key commands. Channels ignore it. */
  database?: number | undefined;
  keyPrefix?: RedisArgument | undefined;
  /** Another name for `heartbeat`. */
  pingInterval?: number | undefined;
  commandOptions?: { timeout?: number };
  /** node-redis's options that tune its sockets and queues are accepted and have no effect. */
  [other: string]: unknown;
}

export interface SetOptions {
  expiration?: { type: "EX" | "PX" | "EXAT" | "PXAT"; value: number } | { type: "KEEPTTL" } | "KEEPTTL";
  condition?: "NX" | "XX";
  EX?: number;
  PX?: number;
  EXAT?: number;
  PXAT?: number;
  KEEPTTL?: boolean;
  NX?: boolean;
  XX?: boolean;
  GET?: boolean;
}

/** A transaction's methods return the transaction, and a client's a promise. */
type Result<Chain, Reply> = [Chain] extends [never] ? Promise<Reply> : Chain;
type ExpiryMode = "NX" | "XX" | "GT" | "LT";

interface Commands<Chain = never> {
  /** Publishes to a channel. Resolves to the number of deliveries. */
  publish(channel: RedisArgument, message: RedisArgument): Result<Chain, number>;
  /** Publishes to a shard channel. Resolves to the number of deliveries. */
  sPublish(channel: RedisArgument, message: RedisArgument): Result<Chain, number>;
  /** The channels that have a subscriber anywhere on the bus. */
  pubSubChannels(pattern?: RedisArgument): Result<Chain, string[]>;
  /** How many subscribe to each channel. Patterns do not count. */
  pubSubNumSub(channels?: OneOrMore): Result<Chain, Record<string, number>>;
  /** How many different patterns have a subscriber. */
  pubSubNumPat(): Result<Chain, number>;
  pubSubShardChannels(pattern?: RedisArgument): Result<Chain, string[]>;
  pubSubShardNumSub(channels?: OneOrMore): Result<Chain, Record<string, number>>;
  /** Resolves to `PONG`, or to the message, once earlier messages have been delivered. */
  ping(message?: RedisArgument): Result<Chain, string>;
  echo(message: RedisArgument): Result<Chain, string>;

  configGet(parameters: OneOrMore): Result<Chain, Record<string, string>>;
  /** Sets a parameter such as `notify-keyspace-events`. */
  configSet(parameter: RedisArgument, value: RedisArgument): Result<Chain, string>;
  configSet(parameters: Record<string, RedisArgument>): Result<Chain, string>;
  get(key: RedisArgument): Result<Chain, string | null>;
  set(key: RedisArgument, value: RedisArgument | number, options?: SetOptions): Result<Chain, string | null>;
  setEx(key: RedisArgument, seconds: number, value: RedisArgument): Result<Chain, string>;
  del(keys: OneOrMore): Result<Chain, number>;
  exists(keys: OneOrMore): Result<Chain, number>;
  incr(key: RedisArgument): Result<Chain, number>;
  decr(key: RedisArgument): Result<Chain, number>;
  incrBy(key: RedisArgument, amount: number): Result<Chain, number>;
  decrBy(key: RedisArgument, amount: number): Result<Chain, number>;
  expire(key: RedisArgument, seconds: number, mode?: ExpiryMode): Result<Chain, number>;
  pExpire(key: RedisArgument, milliseconds: number, mode?: ExpiryMode): Result<Chain, number>;
  /** Seconds left; -1 if the key does not expire, -2 if there is none. */
  ttl(key: RedisArgument): Result<Chain, number>;
  /** As `ttl`, in milliseconds. */
  pTTL(key: RedisArgument): Result<Chain, number>;
  persist(key: RedisArgument): Result<Chain, number>;
  keys(pattern: RedisArgument): Result<Chain, string[]>;
  flushDb(mode?: "ASYNC" | "SYNC"): Result<Chain, string>;
}

/** Commands that are collected, then sent together. */
export interface RedisMulti extends Commands<RedisMulti> {
  addCommand(command: RedisArgument[]): RedisMulti;
  /** Runs them as a transaction. With no server, another client's command may come between them. */
  exec(asPipeline?: boolean): Promise<unknown[]>;
  execAsPipeline(): Promise<unknown[]>;
}

export type PubSubListener<Buffers extends boolean = false> = (
  message: Buffers extends true ? Buffer : string,
  channel: Buffers extends true ? Buffer : string,
) => unknown;

type Subscribe = <Buffers extends boolean = false>(
  names: OneOrMore,
  listener: PubSubListener<Buffers>,
  bufferMode?: Buffers,
) => Promise<void>;

type Unsubscribe = <Buffers extends boolean = false>(
  names?: OneOrMore,
  listener?: PubSubListener<Buffers>,
  bufferMode?: Buffers,
) => Promise<void>;

export interface Events {
  /** Messages were lost at this point; `null` if no one knows how many. Unheard, it is a process warning. */
  gap: [lost: number | null];
  error: [error: Error];
  connect: [];
  ready: [];
  reconnecting: [];
  end: [];
}

/** A client in node-redis's style. It keeps the process alive only while subscribed or with work pending. */
export interface RedisClientType extends EventEmitter, Commands, BusMethods {
  readonly options: RedisClientOptions;
  readonly isOpen: boolean;
  readonly isReady: boolean;
  readonly isPubSubActive: boolean;

  connect(): Promise<this>;
  /** Finishes what was sent, delivers what was received, and closes. */
  close(): Promise<void>;
  /** Closes at once, and rejects the commands that have no reply yet. */
  destroy(): void;
  /** @deprecated Use `close()`. */
  quit(): Promise<string>;
  /** @deprecated Use `destroy()`. */
  disconnect(): Promise<void>;
  /** A new client, not yet connected, with the same options. */
  duplicate(overrides?: RedisClientOptions): RedisClientType;
  /** Undoes `unref()`. */
  ref(): void;
  /** Lets the process exit while this client is subscribed. */
  unref(): void;

  /** Calls `listener` for each message, once however often it is added. `bufferMode` gives it Buffers. */
  subscribe: Subscribe;
  /** As `subscribe`, for glob patterns. */
  pSubscribe: Subscribe;
  /** As `subscribe`, for shard channels. */
  sSubscribe: Subscribe;
  /** Removes a listener, or all of a channel's, or everything. The last to go ends the subscription. */
  unsubscribe: Unsubscribe;
  pUnsubscribe: Unsubscribe;
  sUnsubscribe: Unsubscribe;

  /**
   * Runs any command. On a server, commands that nearcast does not model pass through.
   * `{ typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } }` gives Buffers.
   */
  sendCommand<Reply = unknown>(
    command: RedisArgument[],
    options?: { typeMapping?: Record<number, unknown> },
  ): Promise<Reply>;
  multi(): RedisMulti;

  on: Listening<Events>;
  once: Listening<Events>;
}

/** Makes a client for `$NEARCAST_URL`, else `local://`, unless the options name a URL or a socket. */
export function createClient(options?: RedisClientOptions): RedisClientType;

export const RESP_TYPES: { readonly BLOB_STRING: 36 };

/** An error reply to a command. Errors of the bus have a `code` that starts with `ERR_NEARCAST_`. */
export class ErrorReply extends Error {}
export class SimpleError extends ErrorReply {}
/** Some of a transaction's commands failed. */
export class MultiErrorReply extends ErrorReply {
  replies: unknown[];
  errorIndexes: number[];
  errors(): Generator<ErrorReply>;
}
export class ClientClosedError extends Error {}
export class DisconnectsClientError extends Error {}
