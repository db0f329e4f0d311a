import type { BusMethods, BusOptions, Bytes, Emitter, FollowOptions, TlsOptions } from "./types/common.js";
import type { Script, ScriptMethods } from "./types/node-redis-scripts.js";
import type { StreamCommands } from "./types/node-redis-streams.js";

export type { Backlog, FollowOptions, Job, JobOptions, Jobs } from "./types/common.js";
export type { CommandParser } from "./types/node-redis-scripts.js";
export type { ServiceRequest } from "./types/services.js";
export type RedisArgument = string | Buffer;
type OneOrMore = Bytes | Bytes[];

// These, and the type parameters below, are here only so that node-redis's annotations compile.
export type RedisModules = Record<string, any>;
export type RedisFunctions = Record<string, any>;
export type RedisScripts = Record<string, any>;

export interface RedisClientOptions<
  _Modules = any,
  _Functions = any,
  Scripts = any,
  _Resp = any,
  _TypeMapping = any,
> extends BusOptions {
  /** Each is from `defineScript`, and becomes a method. */
  scripts?: Scripts;
  /** A host, a port or a path means a server. */
  socket?: TlsOptions & {
    host?: string | undefined;
    port?: number | undefined;
    path?: string | undefined;
    tls?: boolean | undefined;
    connectTimeout?: number | undefined;
    /** Milliseconds until the next attempt at a first connection; `false` or an Error gives up. */
    reconnectStrategy?: false | number | ((retries: number, cause: Error) => false | Error | number);
    [other: string]: any;
  };
  /** Refused by an address that has no server, as are `password` and TLS. */
  username?: string | undefined;
  password?: string | undefined;
  /** The name that a server's `CLIENT LIST` shows. */
  name?: string | undefined;
  /** The database of key commands. Channels ignore it. */
  database?: number | undefined;
  keyPrefix?: Bytes | undefined;
  /** Another name for `heartbeat`. */
  pingInterval?: number | undefined;
  commandOptions?: CommandOptions & { timeout?: number };
  /** node-redis's options that tune its sockets and queues are accepted and have no effect. */
  [other: string]: any;
}

export interface CommandOptions {
  /** If it has fired when the command is called, the command rejects with `AbortError` and does not run. */
  abortSignal?: AbortSignal | undefined;
  /** `{ [RESP_TYPES.BLOB_STRING]: Buffer }` gives Buffers. Other mappings are refused. */
  typeMapping?: Record<number, unknown> | undefined;
  [other: string]: any;
}

export interface SetOptions {
  expiration?: { type: "EX" | "PX" | "EXAT" | "PXAT"; value: number } | { type: "KEEPTTL" } | "KEEPTTL";
  condition?: "NX" | "XX" | "IFEQ" | "IFNE" | "IFDEQ" | "IFDNE";
  /** What a condition that starts with `IF` compares with. */
  matchValue?: Bytes;
  EX?: number;
  PX?: number;
  EXAT?: number;
  PXAT?: number;
  KEEPTTL?: boolean;
  NX?: boolean;
  XX?: boolean;
  GET?: boolean;
}

type ExpiryMode = "NX" | "XX" | "GT" | "LT";

type ScanOptions = { MATCH?: string; COUNT?: number; TYPE?: Bytes };
type Lifetime =
  | { type: "EX" | "PX" | "EXAT" | "PXAT"; value: number | Date }
  | { type: "PERSIST" }
  | { EX?: number; PX?: number; EXAT?: number | Date; PXAT?: number | Date; PERSIST?: true };

interface Commands extends StreamCommands {
  /** Publishes to a channel. Resolves to the number of deliveries. */
  publish(channel: Bytes, message: Bytes): Promise<number>;
  /** Publishes to a shard channel. Resolves to the number of deliveries. */
  sPublish(channel: Bytes, message: Bytes): Promise<number>;
  /** The channels that have a subscriber anywhere on the bus. */
  pubSubChannels(pattern?: Bytes): Promise<string[]>;
  /** How many subscribe to each channel. Patterns do not count. */
  pubSubNumSub(channels?: OneOrMore): Promise<Record<string, number>>;
  /** How many different patterns have a subscriber. */
  pubSubNumPat(): Promise<number>;
  pubSubShardChannels(pattern?: Bytes): Promise<string[]>;
  pubSubShardNumSub(channels?: OneOrMore): Promise<Record<string, number>>;
  /** Resolves to `PONG`, or to the message, once earlier messages have been delivered. */
  ping(message?: Bytes): Promise<string>;
  echo(message: Bytes): Promise<string>;

  configGet(parameters: OneOrMore): Promise<Record<string, string>>;
  /** Sets a parameter such as `notify-keyspace-events`. */
  configSet(...args: [parameter: Bytes, value: Bytes] | [parameters: Record<string, Bytes>]): Promise<string>;
  get(key: Bytes): Promise<string | null>;
  set(key: Bytes, value: Bytes | number, options?: SetOptions): Promise<string | null>;
  setEx(key: Bytes, seconds: number, value: Bytes): Promise<"OK">;
  del(keys: OneOrMore): Promise<number>;
  exists(keys: OneOrMore): Promise<number>;
  incr(key: Bytes): Promise<number>;
  decr(key: Bytes): Promise<number>;
  incrBy(key: Bytes, amount: number): Promise<number>;
  decrBy(key: Bytes, amount: number): Promise<number>;
  expire(key: Bytes, seconds: number, mode?: ExpiryMode): Promise<number>;
  pExpire(key: Bytes, milliseconds: number, mode?: ExpiryMode): Promise<number>;
  /** Seconds left; -1 if the key does not expire, -2 if there is none. */
  ttl(key: Bytes): Promise<number>;
  /** As `ttl`, in milliseconds. */
  pTTL(key: Bytes): Promise<number>;
  persist(key: Bytes): Promise<number>;
  keys(pattern: Bytes): Promise<string[]>;
  flushDb(mode?: "ASYNC" | "SYNC"): Promise<string>;
  flushAll(mode?: "ASYNC" | "SYNC"): Promise<string>;
  dbSize(): Promise<number>;
  mGet(keys: Bytes[]): Promise<(string | null)[]>;
  mSet(pairs: Record<string, Bytes> | [Bytes, Bytes][] | Bytes[]): Promise<"OK">;
  setNX(key: Bytes, value: Bytes): Promise<number>;
  pSetEx(key: Bytes, milliseconds: number, value: Bytes): Promise<"OK">;
  getDel(key: Bytes): Promise<string | null>;
  getEx(key: Bytes, options: Lifetime): Promise<string | null>;
  unlink(keys: OneOrMore): Promise<number>;
  type(key: Bytes): Promise<string>;
  scan(cursor: Bytes, options?: ScanOptions): Promise<{ cursor: string; keys: string[] }>;
  getSet(key: Bytes, value: Bytes): Promise<string | null>;
  append(key: Bytes, value: Bytes): Promise<number>;
  strLen(key: Bytes): Promise<number>;
  getRange(key: Bytes, start: number, end: number): Promise<string>;
  setRange(key: Bytes, offset: number, value: Bytes): Promise<number>;
  incrByFloat(key: Bytes, amount: number): Promise<string>;
  /** Resolves to 1 or 0, as in node-redis, whose own type says "OK". */
  mSetNX(pairs: Record<string, Bytes> | [Bytes, Bytes][] | Bytes[]): Promise<any>;
  delEx(
    key: Bytes,
    options?: { condition: "IFEQ" | "IFNE" | "IFDEQ" | "IFDNE"; matchValue: Bytes },
  ): Promise<0 | 1>;
  rename(key: Bytes, newKey: Bytes): Promise<"OK">;
  renameNX(key: Bytes, newKey: Bytes): Promise<number>;
  copy(source: Bytes, destination: Bytes, options?: { DB?: number; REPLACE?: boolean }): Promise<number>;
  touch(keys: OneOrMore): Promise<number>;
  expireAt(key: Bytes, seconds: number | Date, mode?: ExpiryMode): Promise<number>;
  pExpireAt(key: Bytes, milliseconds: number | Date, mode?: ExpiryMode): Promise<number>;
  expireTime(key: Bytes): Promise<number>;
  pExpireTime(key: Bytes): Promise<number>;
  time(): Promise<[seconds: `${number}`, microseconds: `${number}`]>;

  /** Runs a Lua script as one transaction. */
  eval(script: Bytes, options?: EvalOptions): Promise<any>;
  evalRo(script: Bytes, options?: EvalOptions): Promise<any>;
  evalSha(sha: Bytes, options?: EvalOptions): Promise<any>;
  evalShaRo(sha: Bytes, options?: EvalOptions): Promise<any>;
  scriptLoad(script: Bytes): Promise<string>;
  scriptExists(shas: OneOrMore): Promise<number[]>;
  scriptFlush(mode?: "ASYNC" | "SYNC"): Promise<"OK">;
  scriptKill(): Promise<"OK">;
}

type EvalOptions = { keys?: Bytes[]; arguments?: Bytes[] };

/** Adds each method's other name, such as `CONFIG_GET` for `configGet`. */
type WithCapitals<Methods> = Methods & { [Name in keyof Methods as Capitals<Name>]: Methods[Name] };
type Capitals<Name> = Name extends `${Family}${infer Rest}`
  ? Name extends `${infer Start}${Rest}`
    ? Uppercase<`${Start}_${Rest}`>
    : never
  : Name extends `${infer Start}${Variant}`
    ? Name extends `${Start}${infer Rest}`
      ? Uppercase<`${Start}_${Rest}`>
      : never
    : Name extends "xPendingRange"
      ? "XPENDING_RANGE"
      : Uppercase<Name & string>;
type Family = "config" | "pubSub" | "script" | "xGroup" | "xInfo";
type Variant = "NoMkStream" | "JustId" | "Ro";

/** The result is also a `Self`, so that `multi = multi.get(key)` compiles. */
type QueuedCommands<Replies extends unknown[]> = {
  [Name in keyof Commands]: <Self>(
    this: Self,
    ...args: Parameters<Commands[Name]>
  ) => RedisMulti<[...Replies, Awaited<ReturnType<Commands[Name]>>]> & Self;
};

/** Commands that are collected, then sent together. */
export interface RedisMulti<Replies extends unknown[] = []> extends WithCapitals<QueuedCommands<Replies>> {
  addCommand(command: readonly Bytes[], transformReply?: (reply: any) => unknown): this;
  sendCommand(command: readonly Bytes[]): this;
  /** Runs them as a transaction. */
  exec<Mode = "generic">(asPipeline?: boolean): Promise<Mode extends "typed" ? Replies : any[]>;
  EXEC: RedisMulti<Replies>["exec"];
  execTyped(asPipeline?: boolean): Promise<Replies>;
  execAsPipeline<Mode = "generic">(): Promise<Mode extends "typed" ? Replies : any[]>;
  execAsPipelineTyped(): Promise<Replies>;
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
  error: [error: any];
  connect: [];
  ready: [];
  reconnecting: [];
  end: [];
}

interface Methods {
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

  multi(): RedisMulti;
  /** @deprecated Use `close()`. */
  quit(): Promise<string>;
}

/** A client in node-redis's style. It keeps the process alive only while subscribed or with work pending. */
export interface RedisClientType<
  _Modules = any,
  _Functions = any,
  _Scripts = any,
  _Resp = any,
  _TypeMapping = any,
> extends Emitter<Events>,
    WithCapitals<Commands & Methods>,
    BusMethods {
  readonly options: RedisClientOptions;
  readonly isOpen: boolean;
  readonly isReady: boolean;
  readonly isPubSubActive: boolean;

  /** A stream's entries: first those after `after`, then each as it comes. Closing the client ends the loop. */
  follow(
    key: Bytes,
    options?: FollowOptions,
  ): AsyncIterableIterator<[id: string, fields: Record<string, string>]>;
  scanIterator(options?: ScanOptions & { cursor?: Bytes }): AsyncGenerator<string[], void, unknown>;

  connect(): Promise<this>;
  /** Finishes what was sent, delivers what was received, and closes. */
  close(): Promise<void>;
  /** Closes at once, and rejects the commands that have no reply yet. */
  destroy(): void;
  /** @deprecated Use `destroy()`. */
  disconnect(): Promise<void>;
  /** A new client, not yet connected, with the same options. */
  duplicate(overrides?: RedisClientOptions): RedisClientType;
  /** Undoes `unref()`. */
  ref(): void;
  /** Lets the process exit while this client is subscribed. */
  unref(): void;

  /** Runs any command. On a server, commands that nearcast does not model pass through. */
  sendCommand<Reply = any>(command: readonly Bytes[], options?: CommandOptions): Promise<Reply>;
  /** The same client, with these options for each command. */
  withCommandOptions(options: CommandOptions): this;
  withAbortSignal(abortSignal: AbortSignal): this;
  /** The types of its replies still say `string` where they are Buffers. */
  withTypeMapping(typeMapping: Record<number, unknown>): this;
  asap(): this;
}

/** Makes a client for `$NEARCAST_URL`, else `local://`, unless the options name a URL or a socket. */
export function createClient<
  _Modules = any,
  _Functions = any,
  Scripts = unknown,
  _Resp = any,
  _TypeMapping = any,
>(options?: RedisClientOptions<any, any, Scripts>): RedisClientType & ScriptMethods<Scripts>;

export interface RedisClusterOptions<Scripts = any> extends RedisClientOptions<any, any, Scripts> {
  rootNodes: RedisClientOptions[];
  defaults?: RedisClientOptions;
}

export interface RedisClusterType extends Omit<RedisClientType, "sendCommand"> {
  sendCommand<Reply = any>(
    firstKey: Bytes | undefined,
    isReadonly: boolean | undefined,
    command: readonly Bytes[],
    options?: CommandOptions,
  ): Promise<Reply>;
}

/** The same client, made from node-redis's options for a cluster. `createClient` detects one too. */
export function createCluster<Scripts = unknown>(
  options: RedisClusterOptions<Scripts>,
): RedisClusterType & ScriptMethods<Scripts>;

export function defineScript<Definition extends Script>(script: Definition): Definition & { SHA1: string };

/** These are here for code that imports them. Each throws an error that says what to use. */
export function createClientPool(...args: any[]): never;
export function createSentinel(...args: any[]): never;

export const RESP_TYPES: { readonly BLOB_STRING: 36 };

/** An error reply to a command. Errors of the bus have a `code` that starts with `ERR_NEARCAST_`. */
export class ErrorReply extends Error {}
export class SimpleError extends ErrorReply {}
/** Some of a transaction's commands failed. */
export class MultiErrorReply extends ErrorReply {
  constructor(replies: unknown[], errorIndexes: number[]);
  replies: any[];
  errorIndexes: number[];
  errors(): Generator<ErrorReply>;
}
export class AbortError extends Error {}
export class ClientClosedError extends Error {}
export class DisconnectsClientError extends Error {}
