// Services and `watchChannels`, in both client styles.

import type { Bytes } from "./common.js";

/** One request. It may be answered later, once. If it is collected unanswered, it fails. */
export interface ServiceRequest<Data = string> {
  readonly data: Data;
  /** Gives the caller `data`. For a request that was dispatched, it does nothing. */
  reply(data: Bytes | number): Promise<void>;
  /** Has the caller reject with the code `ERR_NEARCAST_RESPONDER` and this text, or this error's message. */
  fail(why?: unknown): Promise<void>;
}

export interface SignalOption {
  /** Ends the call or the loop with its reason. */
  signal?: AbortSignal | undefined;
}

export interface WaitOptions extends SignalOption {
  /** After this many milliseconds, the call rejects with the code `ERR_NEARCAST_TIMEOUT`. */
  timeout?: number | undefined;
}

/** Iterate over it at once, or first await it until it has started. Closing the client ends the loop. */
export type Receiver<Item> = AsyncIterableIterator<Item> & Promise<AsyncIterableIterator<Item>>;

export interface ServiceMethods {
  /**
   * Sends `data` to one of the service's responders, and resolves to its reply. The timeout is 30,000 by default.
   * Rejects with the code `ERR_NEARCAST_NO_RESPONDER` if there is none, and `ERR_NEARCAST_RESPONDER` if
   * it fails the request, drops it, loses it or dies.
   */
  request(name: Bytes, data: Bytes | number, options?: WaitOptions | number): Promise<string>;
  requestBuffer(name: Bytes, data: Bytes | number, options?: WaitOptions | number): Promise<Buffer>;
  /** Sends `data` to one responder, and waits for no reply. */
  dispatch(name: Bytes, data: Bytes | number, options?: SignalOption): Promise<void>;
  /** Becomes a responder of the service, and gives the requests that come to this one. */
  requests(name: Bytes, options?: SignalOption): Receiver<ServiceRequest>;
  requestsBuffer(name: Bytes, options?: SignalOption): Receiver<ServiceRequest<Buffer>>;
  /** Waits until the service has `count` responders (1 by default), and resolves to how many it has. */
  waitForResponders(name: Bytes, count?: number, options?: WaitOptions | number): Promise<number>;
  /** Each channel that matches the glob and has subscribers, and then each change of a count. */
  watchChannels(pattern: Bytes, options?: SignalOption): Receiver<[channel: string, count: number]>;
  watchChannelsBuffer(pattern: Bytes, options?: SignalOption): Receiver<[channel: Buffer, count: number]>;
}
