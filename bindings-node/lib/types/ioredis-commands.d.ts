// The commands that a client and a pipeline both have.

import type { Bytes } from "./common.js";

export type Callback<Reply = any> = (error?: Error | null, reply?: Reply) => void;
export type Name = Bytes;
export type Value = Bytes | number;

/** A pipeline's methods return the pipeline, and a client's a promise. */
type Result<Chain, Reply> = [Chain] extends [never] ? Promise<Reply> : Chain;

export type Entry<Text = string> = [id: Text, fields: Text[]];
type Names = (Name | Name[])[];
type Amount = number | string;
type Expiry = [] | ["KEEPTTL"] | [unit: "EX" | "PX" | "EXAT" | "PXAT", amount: Amount];
type Comparison = [] | [test: "IFEQ" | "IFNE" | "IFDEQ" | "IFDNE", value: Value];
type Status<Text, Word = "OK"> = Text extends string ? Word : Text;
/** Arguments of any number, and then a callback. */
type ThenCallback<Args extends unknown[], Reply> = [...Args, callback: Callback<Reply> | undefined];

/**
 * `Text` is what a string in a reply becomes. These are methods so that a subclass can override them.
 * Where ioredis says `unknown` a reply is `any`, so that both its casts and its mocks compile.
 */
interface CommandsOf<Chain, Text> {
  /** Publishes to a channel. Resolves to the number of deliveries. */
  publish(channel: Name, message: Value, callback?: Callback<number>): Result<Chain, number>;
  /** Publishes to a shard channel. Resolves to the number of deliveries. */
  spublish(channel: Name, message: Value, callback?: Callback<any>): Result<Chain, any>;
  /** Subscribes to channels, for `message` events. Resolves to how many channels and patterns are held. */
  subscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  subscribe(...args: Names): Result<Chain, any>;
  /** Subscribes to glob patterns, for `pmessage` events. Resolves as `subscribe` does. */
  psubscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  psubscribe(...args: Names): Result<Chain, any>;
  /** Subscribes to shard channels, for `smessage` events. Resolves to how many of them are held. */
  ssubscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  ssubscribe(...args: Names): Result<Chain, any>;
  /** Leaves these channels, or all. Messages published before the call are delivered before it resolves. */
  unsubscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  unsubscribe(...args: Names): Result<Chain, any>;
  /** Leaves these patterns, or all. */
  punsubscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  punsubscribe(...args: Names): Result<Chain, any>;
  /** Leaves these shard channels, or all. */
  sunsubscribe(...args: ThenCallback<Names, any>): Result<Chain, any>;
  sunsubscribe(...args: Names): Result<Chain, any>;
  /** Asks about the whole bus: `CHANNELS`, `NUMSUB`, `NUMPAT`, `SHARDCHANNELS` or `SHARDNUMSUB`. */
  pubsub(query: string, ...args: ThenCallback<Names, any>): Result<Chain, any>;
  pubsub(query: string, ...args: Names): Result<Chain, any>;
  /** Resolves to `PONG`, or to the message, once earlier messages have been delivered. */
  ping(callback?: Callback<Status<Text, "PONG">>): Result<Chain, Status<Text, "PONG">>;
  ping(message: Value, callback?: Callback<Text>): Result<Chain, Text>;
  echo(message: Value, callback?: Callback<Text>): Result<Chain, Text>;
  /** Finishes what was sent, delivers what was received, and closes. */
  quit(callback?: Callback<Status<Text>>): Result<Chain, Status<Text>>;
  /** Runs any command by name. On a server, commands that nearcast does not model pass through. */
  call(command: string, ...args: ThenCallback<(Value | Value[])[], unknown>): Result<Chain, unknown>;
  call(command: string, ...args: (Value | Value[])[]): Result<Chain, unknown>;

  /** `GET` or `SET`, as for `notify-keyspace-events`. */
  config(action: string, ...args: ThenCallback<Value[], any>): Result<Chain, any>;
  config(action: string, ...args: Value[]): Result<Chain, any>;
  get(key: Name, callback?: Callback<Text | null>): Result<Chain, Text | null>;
  /** Takes `EX seconds`, `PX milliseconds`, `NX`, `XX`, `GET` and `KEEPTTL`. */
  set(
    key: Name,
    value: Value,
    ...args: [...Expiry, ...Comparison, callback?: Callback<Status<Text>>]
  ): Result<Chain, Status<Text>>;
  set(
    key: Name,
    value: Value,
    ...args: [...Expiry, condition: "NX" | "XX", callback?: Callback<Status<Text> | null>]
  ): Result<Chain, Status<Text> | null>;
  set(key: Name, value: Value, ...args: ThenCallback<Value[], Text | null>): Result<Chain, Text | null>;
  set(key: Name, value: Value, ...args: Value[]): Result<Chain, Text | null>;
  setex(
    key: Name,
    seconds: Amount,
    value: Value,
    callback?: Callback<Status<Text>>,
  ): Result<Chain, Status<Text>>;
  del(...args: ThenCallback<Names, number>): Result<Chain, number>;
  del(...args: Names): Result<Chain, number>;
  exists(...args: ThenCallback<Names, number>): Result<Chain, number>;
  exists(...args: Names): Result<Chain, number>;
  incr(key: Name, callback?: Callback<number>): Result<Chain, number>;
  decr(key: Name, callback?: Callback<number>): Result<Chain, number>;
  incrby(key: Name, amount: Amount, callback?: Callback<number>): Result<Chain, number>;
  decrby(key: Name, amount: Amount, callback?: Callback<number>): Result<Chain, number>;
  expire(key: Name, seconds: Amount, ...args: ThenCallback<string[], number>): Result<Chain, number>;
  expire(key: Name, seconds: Amount, ...args: string[]): Result<Chain, number>;
  pexpire(key: Name, milliseconds: Amount, ...args: ThenCallback<string[], number>): Result<Chain, number>;
  pexpire(key: Name, milliseconds: Amount, ...args: string[]): Result<Chain, number>;
  /** Seconds left; -1 if the key does not expire, -2 if there is none. */
  ttl(key: Name, callback?: Callback<number>): Result<Chain, number>;
  /** As `ttl`, in milliseconds. */
  pttl(key: Name, callback?: Callback<number>): Result<Chain, number>;
  persist(key: Name, callback?: Callback<number>): Result<Chain, number>;
  keys(pattern: Name, callback?: Callback<Text[]>): Result<Chain, Text[]>;
  flushdb(...args: ThenCallback<string[], Status<Text>>): Result<Chain, Status<Text>>;
  flushdb(...args: string[]): Result<Chain, Status<Text>>;
  flushall(...args: ThenCallback<string[], Status<Text>>): Result<Chain, Status<Text>>;
  flushall(...args: string[]): Result<Chain, Status<Text>>;
  dbsize(callback?: Callback<number>): Result<Chain, number>;
  mget(...args: ThenCallback<Names, (Text | null)[]>): Result<Chain, (Text | null)[]>;
  mget(...args: Names): Result<Chain, (Text | null)[]>;
  mset(pairs: object, callback?: Callback<Status<Text>>): Result<Chain, Status<Text>>;
  mset(...args: ThenCallback<Value[], Status<Text>>): Result<Chain, Status<Text>>;
  mset(...args: Value[]): Result<Chain, Status<Text>>;
  setnx(key: Name, value: Value, callback?: Callback<number>): Result<Chain, number>;
  psetex(
    key: Name,
    milliseconds: Amount,
    value: Value,
    callback?: Callback<Status<Text>>,
  ): Result<Chain, Status<Text>>;
  getdel(key: Name, callback?: Callback<Text | null>): Result<Chain, Text | null>;
  getex(key: Name, ...args: ThenCallback<Value[], Text | null>): Result<Chain, Text | null>;
  getex(key: Name, ...args: Value[]): Result<Chain, Text | null>;
  unlink(...args: ThenCallback<Names, number>): Result<Chain, number>;
  unlink(...args: Names): Result<Chain, number>;
  type(key: Name, callback?: Callback<Text>): Result<Chain, Text>;
  scan(
    cursor: Amount,
    ...args: ThenCallback<Value[], [cursor: Text, keys: Text[]]>
  ): Result<Chain, [cursor: Text, keys: Text[]]>;
  scan(cursor: Amount, ...args: Value[]): Result<Chain, [cursor: Text, keys: Text[]]>;
  getset(key: Name, value: Value, callback?: Callback<Text | null>): Result<Chain, Text | null>;
  append(key: Name, value: Value, callback?: Callback<number>): Result<Chain, number>;
  strlen(key: Name, callback?: Callback<number>): Result<Chain, number>;
  getrange(key: Name, start: Amount, end: Amount, callback?: Callback<Text>): Result<Chain, Text>;
  setrange(key: Name, offset: Amount, value: Value, callback?: Callback<number>): Result<Chain, number>;
  incrbyfloat(key: Name, amount: Amount, callback?: Callback<Text>): Result<Chain, Text>;
  msetnx(pairs: object, callback?: Callback): Result<Chain, any>;
  msetnx(...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  msetnx(...args: (Value | Value[])[]): Result<Chain, number>;
  delex(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  delex(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  rename(key: Name, newKey: Name, callback?: Callback<Status<Text>>): Result<Chain, Status<Text>>;
  renamenx(key: Name, newKey: Name, callback?: Callback<number>): Result<Chain, number>;
  copy(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  copy(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  touch(...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  touch(...args: (Value | Value[])[]): Result<Chain, number>;
  expireat(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  expireat(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  pexpireat(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  pexpireat(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  expiretime(key: Name, callback?: Callback<number>): Result<Chain, number>;
  pexpiretime(key: Name, callback?: Callback<number>): Result<Chain, number>;
  time(callback?: Callback<any[]>): Result<Chain, any[]>;

  /** Runs a Lua script. It takes the number of keys, then the keys, then the other arguments. */
  eval(script: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  eval(script: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  eval_ro(script: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  eval_ro(script: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  evalsha(sha: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  evalsha(sha: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  evalsha_ro(sha: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  evalsha_ro(sha: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  /** `LOAD`, `EXISTS` or `FLUSH`. */
  script(action: string, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  script(action: string, ...args: (Value | Value[])[]): Result<Chain, any>;

  /** Takes `NOMKSTREAM`, `MAXLEN` or `MINID`, then an id or `*`, then names and values. */
  xadd(...args: ThenCallback<(Value | Value[])[], Text | null>): Result<Chain, Text | null>;
  xadd(...args: (Value | Value[])[]): Result<Chain, Text | null>;
  xlen(key: Name, callback?: Callback<number>): Result<Chain, number>;
  xrange(key: Name, ...args: ThenCallback<(Value | Value[])[], Entry<Text>[]>): Result<Chain, Entry<Text>[]>;
  xrange(key: Name, ...args: (Value | Value[])[]): Result<Chain, Entry<Text>[]>;
  xrevrange(
    key: Name,
    ...args: ThenCallback<(Value | Value[])[], Entry<Text>[]>
  ): Result<Chain, Entry<Text>[]>;
  xrevrange(key: Name, ...args: (Value | Value[])[]): Result<Chain, Entry<Text>[]>;
  /** `BLOCK` holds up no other command of this client. */
  xread(
    ...args: ThenCallback<(Value | Value[])[], [key: Text, entries: Entry<Text>[]][] | null>
  ): Result<Chain, [key: Text, entries: Entry<Text>[]][] | null>;
  xread(...args: (Value | Value[])[]): Result<Chain, [key: Text, entries: Entry<Text>[]][] | null>;
  xreadgroup(...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xreadgroup(...args: (Value | Value[])[]): Result<Chain, any>;
  xack(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  xack(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  xdel(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  xdel(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  xdelex(key: Name, ...args: ThenCallback<(Value | Value[])[], number[]>): Result<Chain, number[]>;
  xdelex(key: Name, ...args: (Value | Value[])[]): Result<Chain, number[]>;
  xackdel(key: Name, ...args: ThenCallback<(Value | Value[])[], number[]>): Result<Chain, number[]>;
  xackdel(key: Name, ...args: (Value | Value[])[]): Result<Chain, number[]>;
  xtrim(key: Name, ...args: ThenCallback<(Value | Value[])[], number>): Result<Chain, number>;
  xtrim(key: Name, ...args: (Value | Value[])[]): Result<Chain, number>;
  xpending(key: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xpending(key: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  xclaim(key: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xclaim(key: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  xautoclaim(key: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xautoclaim(key: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  xsetid(key: Name, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xsetid(key: Name, ...args: (Value | Value[])[]): Result<Chain, any>;
  xgroup(action: string, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xgroup(action: string, ...args: (Value | Value[])[]): Result<Chain, any>;
  xinfo(action: string, ...args: ThenCallback<(Value | Value[])[], any>): Result<Chain, any>;
  xinfo(action: string, ...args: (Value | Value[])[]): Result<Chain, any>;
}

type BufferTwins<Chain> = {
  [Method in keyof CommandsOf<Chain, Buffer> as `${Method}Buffer`]: CommandsOf<Chain, Buffer>[Method];
};

export interface Commands<Chain = never> extends CommandsOf<Chain, string>, BufferTwins<Chain> {
  /** Another name for `call`. */
  send_command: CommandsOf<Chain, string>["call"];
}

/** Commands that are collected, then sent by `exec()`. */
export interface Batch {
  readonly length: number;
  /** Resolves to an `[error, reply]` pair for each command. */
  exec(
    callback?: Callback<[error: Error | null, reply: unknown][]>,
  ): Promise<[error: Error | null, reply: unknown][]>;
}
