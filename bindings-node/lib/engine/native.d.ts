// The native addon's exports. See the Rust source for what each does.

export type Bytes = string | Uint8Array;
export type NativeError = Error & { code: string };

export interface TlsSettings {
  ca?: string;
  cert?: string;
  key?: string;
  insecure: boolean;
  serverName?: string;
}

export interface Settings {
  address: string;
  /** Under core's names. */
  values: Record<string, boolean | number | string>;
  tls?: TlsSettings;
  sentinelTls?: TlsSettings;
  extraRoots?: string;
}

export interface Reactor {
  setReferences(keepsCallback: boolean, keepsLoopAlive: boolean): void;
  resume(): void;
}

export type Publish = (data: Bytes, channel?: Bytes, sharded?: boolean) => number | NativeError | undefined;

export interface FollowSettings {
  after?: string;
  group?: Bytes;
  consumer?: Bytes;
  claimAfter?: number;
  maxAttempts?: number;
  keep?: boolean;
  hasJobs: boolean;
  binary: boolean;
}

export interface NativeTask {
  advance(reactor: Reactor, token: number): number;
  end(): unknown;
}

export interface NativeJob {
  words(): [id: Bytes, ...fields: Bytes[], attempt: number];
  settle(isDone: boolean, delayMs?: number): NativeTask | null;
}

export interface NativeFollower {
  anotherLoop(): NativeFollower;
  takeEntry(): Bytes[] | number | null | false;
  takeJob(): NativeJob | number | null | false;
  giveBack(): void;
  wait(): NativeTask;
  close(): NativeTask;
}

export interface NativeRequest {
  takeData(): string | Buffer;
  answer(data: Bytes, isFailure: boolean): NativeTask | null;
}

export interface NativeReceiver {
  take(): NativeRequest | [Bytes, number] | string | null;
  begin(): NativeTask;
  wait(): NativeTask;
  close(): NativeTask;
}

export interface NativeServices {
  request(service: Bytes, data: Bytes, timeoutMs: number, binary: boolean): NativeTask;
  dispatch(service: Bytes, data: Bytes): NativeTask;
  waitForResponders(service: Bytes, count: number, timeoutMs: number): NativeTask;
  requests(service: Bytes, binary: boolean): NativeReceiver;
  watchChannels(pattern: Bytes, binary: boolean): NativeReceiver;
  close(): void;
}

export interface NativeConnection {
  publisher(): Publish;
  send(command: Bytes[], binary: boolean, starts: boolean): NativeTask | null;
  start(): void;
  gather(): void;
  follower(key: Bytes, settings: FollowSettings): NativeFollower;
  transact(commands: Bytes[][], binary: boolean): void;
  waitForSubscribers(channel: Bytes, count: number, timeoutMs: number): NativeTask;
  read(index: Uint32Array, bytes: Buffer, events: number): unknown[] | null;
  stats(): NativeTask;
  wake(): void;
  isSubscribed(): boolean;
  resubscriptions(): Buffer[][];
  hasLink(): boolean;
  backlog(): { messages: number; bytes: number };
  close(): void;
}

export interface Listener {
  readonly address: string;
  readonly port: number | null;
  close(): void;
}

export interface Addon {
  VERSION: string;
  Reactor: new (onDue: (token: number | NativeError | null) => void, hasLibuv: boolean) => Reactor;
  Listener: {
    start(
      settings: Settings,
      endpoint: { bind?: string; port?: number; path?: string; password?: string },
    ): Listener;
  };
  serverAddress(host?: string, port?: number, path?: string): string;
  sentinelAddress(sentinels: { host?: string; port?: number }[], name: string): string;
  checkSetting(name: string, value?: boolean | number | string): string | null;
  findMisspelt(given: string[], known: string[]): [string, string] | null;
  describeAddress(address: string): string;
  usesTls(address: string): boolean;
  isTimeSliceOver(): boolean;
  runCommand(args: string[]): number;
  NativeServices: new (connection: NativeConnection) => NativeServices;
  NativeConnection: { open(reactor: Reactor, token: number, settings: Settings): NativeConnection };
}
