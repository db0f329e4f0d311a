// The commands that a client and a pipeline both have.

export type Callback<Reply> = (error?: Error | null, reply?: Reply) => void;
export type Name = string | Uint8Array;
export type Value = string | Uint8Array | number;

/** A pipeline's methods return the pipeline, and a client's a promise. */
type Result<Chain, Reply> = [Chain] extends [never] ? Promise<Reply> : Chain;

interface Command<Chain, Args extends unknown[], Reply> {
  (...args: Args): Result<Chain, Reply>;
  (...args: [...Args, callback: Callback<Reply>]): Result<Chain, Reply>;
}

type Names = (Name | Name[])[];
type Amount = number | string;

/** `Text` is what a string in a reply becomes. */
interface CommandsOf<Chain, Text> {
  /** Publishes to a channel. Resolves to the number of deliveries. */
  publish: Command<Chain, [channel: Name, message: Value], number>;
  /** Publishes to a shard channel. Resolves to the number of deliveries. */
  spublish: Command<Chain, [channel: Name, message: Value], number>;
  /** Subscribes to channels, for `message` events. Resolves to how many channels and patterns are held. */
  subscribe: Command<Chain, Names, number>;
  /** Subscribes to glob patterns, for `pmessage` events. Resolves as `subscribe` does. */
  psubscribe: Command<Chain, Names, number>;
  /** Subscribes to shard channels, for `smessage` events. Resolves to how many of them are held. */
  ssubscribe: Command<Chain, Names, number>;
  /** Leaves these channels, or all. Messages published before the call are delivered before it resolves. */
  unsubscribe: Command<Chain, Names, number>;
  /** Leaves these patterns, or all. */
  punsubscribe: Command<Chain, Names, number>;
  /** Leaves these shard channels, or all. */
  sunsubscribe: Command<Chain, Names, number>;
  /** Asks about the whole bus: `CHANNELS`, `NUMSUB`, `NUMPAT`, `SHARDCHANNELS` or `SHARDNUMSUB`. */
  pubsub: Command<Chain, [query: string, ...names: Names], any>;
  /** Resolves to `PONG`, or to the message, once earlier messages have been delivered. */
  ping: Command<Chain, [], Text> & Command<Chain, [message: Value], Text>;
  echo: Command<Chain, [message: Value], Text>;
  /** Finishes what was sent, delivers what was received, and closes. */
  quit: Command<Chain, [], Text>;
  /** Runs any command by name. On a server, commands that nearcast does not model pass through. */
  call: Command<Chain, [command: string, ...args: (Value | Value[])[]], unknown>;

  /** `GET` or `SET`, as for `notify-keyspace-events`. */
  config: Command<Chain, [action: string, ...args: Value[]], any>;
  get: Command<Chain, [key: Name], Text | null>;
  /** Takes `EX seconds`, `PX milliseconds`, `NX`, `XX`, `GET` and `KEEPTTL`. */
  set: Command<Chain, [key: Name, value: Value, ...options: Value[]], Text | null>;
  setex: Command<Chain, [key: Name, seconds: Amount, value: Value], Text>;
  del: Command<Chain, Names, number>;
  exists: Command<Chain, Names, number>;
  incr: Command<Chain, [key: Name], number>;
  decr: Command<Chain, [key: Name], number>;
  incrby: Command<Chain, [key: Name, amount: Amount], number>;
  decrby: Command<Chain, [key: Name, amount: Amount], number>;
  expire: Command<Chain, [key: Name, seconds: Amount, ...conditions: string[]], number>;
  pexpire: Command<Chain, [key: Name, milliseconds: Amount, ...conditions: string[]], number>;
  /** Seconds left; -1 if the key does not expire, -2 if there is none. */
  ttl: Command<Chain, [key: Name], number>;
  /** As `ttl`, in milliseconds. */
  pttl: Command<Chain, [key: Name], number>;
  persist: Command<Chain, [key: Name], number>;
  keys: Command<Chain, [pattern: Name], Text[]>;
  flushdb: Command<Chain, string[], Text>;
}

type BufferTwins<Chain> = {
  [Method in keyof CommandsOf<Chain, Buffer> as `${Method}Buffer`]: CommandsOf<Chain, Buffer>[Method];
};

export interface Commands<Chain = never> extends CommandsOf<Chain, string>, BufferTwins<Chain> {
  /** Another name for `call`. */
  send_command: CommandsOf<Chain, string>["call"];
}

/** Commands that are collected, then sent by `exec()`. */
export interface Pipeline extends Commands<Pipeline> {
  readonly length: number;
  /** Resolves to an `[error, reply]` pair for each command. */
  exec(
    callback?: Callback<[error: Error | null, reply: unknown][]>,
  ): Promise<[error: Error | null, reply: unknown][]>;
}
