// What both client styles have.

import { EventEmitter } from "node:events";
import type { ServiceMethods } from "./services.js";

/** A string goes as UTF-8, and any typed array, DataView or buffer as its bytes. */
export type Bytes = string | ArrayBufferView | ArrayBufferLike;

/** Settings that only nearcast has. */
export interface BusOptions {
  /**
   * `memory://name`, `local://name`, `local:///abs/dir`, or a server's URL.
   * With no URL, host, port or path: `$NEARCAST_URL`, else `local://`.
   */
  url?: string | undefined;
  /** Unread bytes that this client holds before messages are dropped and a `gap` is reported: 128 MiB. */
  mailboxLimit?: number | string | undefined;
  /** Unread bytes that all of this process's subscribers on the bus hold together: 1 GiB. */
  memoryLimit?: number | string | undefined;
  /** Whether publishers slow down for a reader that has fallen behind. On by default. */
  pacing?: boolean | undefined;
  /** Keeps only this many of the newest unread messages of each channel. What they replace is no `gap`. */
  keepLatest?: number | undefined;
  /** Has writes to keys be on disk before they resolve. It needs `local:///a/folder` on a disk. */
  durable?: boolean | undefined;
  /** How often, in milliseconds, a quiet link to a server is checked. */
  heartbeat?: number | undefined;
}

/**
 * `ca`, `cert`, `key` (PEM, not encrypted), `servername` and `rejectUnauthorized` are honoured.
 * Others that bear on security are refused.
 */
export type TlsOptions = import("node:tls").ConnectionOptions;

/** What has been published to a client and not yet delivered to its listeners. */
export interface Backlog {
  messages: number;
  /** The size of their payloads. */
  bytes: number;
}

export interface FollowOptions {
  /** An id, `0` for every entry, or `+` for the last entry on. By default, entries added after the call. */
  after?: string | null | undefined;
  /** Each entry goes to one member of this group, and is acknowledged when the loop asks for the next. */
  group?: Bytes | undefined;
  /** This member's name, which by default is unique. */
  consumer?: Bytes | undefined;
  /** How many milliseconds after this member dies or freezes its entry goes to another: 10,000. */
  claimAfter?: number | undefined;
  /** Entries were trimmed before they were read; `null` if their number is unknown. By default it warns. */
  onGap?: ((lost: number | null) => unknown) | undefined;
  /** Ends the loop with its reason. */
  signal?: AbortSignal | undefined;
}

export interface JobOptions extends Pick<FollowOptions, "consumer" | "claimAfter" | "onGap"> {
  /** Each job goes to one worker of this group: `workers`. A new group starts at the first entry. */
  group?: Bytes | undefined;
  /** After this many attempts, a job moves to the stream `NAME:dead`: 10. */
  maxAttempts?: number | undefined;
  /** Leaves finished jobs in the stream. By default an entry that every group has acknowledged is removed. */
  keep?: boolean | undefined;
  /** Ends the loop, with no error. Jobs that are running keep their leases, and can be settled. */
  signal?: AbortSignal | undefined;
}

/** One attempt at a job. Only the first call that settles it counts. */
export interface Job<Text = string> {
  readonly id: Text;
  readonly fields: Record<string, Text>;
  /** Which attempt this is, from 1. One that ended in a crash counts. */
  readonly attempt: number;
  /** Says that the job is done. */
  ack(): Promise<void>;
  /** Has it tried again after `delay` milliseconds: by default 1,000, 2,000 and so on, up to 60,000. */
  retry(delay?: number | null): Promise<void>;
  /** Calls `handler`, and then acknowledges the job. If that throws, the job is tried again and this rejects. */
  run<Result>(handler: (job: Job<Text>) => Result): Promise<Awaited<Result>>;
}

export interface Jobs<Text = string> extends AsyncIterableIterator<Job<Text>> {
  /** Ends every loop. Jobs that are running keep their leases, and can be settled. */
  close(): Promise<void>;
}

export interface Stats
  extends Record<"processes" | "channels" | "services" | "streams" | "unheard", Record<string, any>[]> {
  address: string;
  streams_partial: boolean;
  store: Record<string, number | null> | null;
  store_error: string | null;
  store_held_up_by: Record<string, any> | null;
}

/** Methods that only nearcast has. */
export interface BusMethods extends ServiceMethods {
  /** The address in use, without any password. */
  readonly address: string;
  /**
   * Waits until `channel` has `count` subscribers (1 by default; patterns do not count), and resolves to
   * how many it has. Rejects with the code `ERR_NEARCAST_TIMEOUT` after `timeout` milliseconds, if given.
   */
  waitForSubscribers(channel: Bytes, count?: number, timeout?: number): Promise<number>;
  /** A stream's entries as jobs. Each goes to one worker, until that settles it or dies. */
  jobs(key: Bytes, options?: JobOptions): Jobs;
  jobsBuffer(key: Bytes, options?: JobOptions): Jobs<Buffer>;
  /** How far this client's listeners are behind. */
  backlog(): Backlog;
  /** The bus's processes, channels, streams and unheard publishes, as in `nearcast top --json`. */
  stats(): Promise<Stats>;
}

/** An emitter with the events in `Events` typed. */
export declare class Emitter<Events extends Record<keyof Events, unknown[]>> extends EventEmitter {
  on<Name extends keyof Events>(event: Name, listener: (...args: Events[Name]) => void): this;
  on(event: string | symbol, listener: (...args: any[]) => void): this;
  once<Name extends keyof Events>(event: Name, listener: (...args: Events[Name]) => void): this;
  once(event: string | symbol, listener: (...args: any[]) => void): this;
}

export interface ServeOptions {
  /** The bus to serve: `$NEARCAST_URL`, else `local://`. */
  url?: string | undefined;
  /** 6379 by default; 0 picks a free port. */
  port?: number | undefined;
  /** 127.0.0.1 by default. An address that is not loopback needs a password. */
  bind?: string | undefined;
  /** A Unix socket to listen on in place of a port. */
  path?: string | undefined;
  /** What clients must give to `AUTH`. */
  password?: string | undefined;
}

/** A running listener. Like a `net.Server`, it keeps the process alive until it is closed. */
export interface Server {
  /** A `redis://` or `unix://` URL for clients. */
  readonly address: string;
  /** The TCP port, or `null` on a Unix socket. */
  readonly port: number | null;
  /** Stops listening and drops every connection. */
  close(): void;
  ref(): this;
  /** Lets the process exit while the listener runs. */
  unref(): this;
}
