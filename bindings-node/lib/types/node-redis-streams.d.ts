// The stream commands in node-redis's style.

import type { Bytes } from "./common.js";

type OneOrMore = Bytes | Bytes[];
type Count = { COUNT?: number };
type Source = { key: Bytes; id: Bytes };
type Message = { id: string; message: Record<string, string> };
type Streams = { name: string; messages: Message[] }[] | null;
type Strategy = "MAXLEN" | "MINID";
type Adding = [
  key: Bytes,
  id: Bytes,
  message: Record<string, Bytes>,
  options?: {
    TRIM?: { strategy?: Strategy; strategyModifier?: "=" | "~"; threshold: number | string; limit?: number };
  },
];
type Claimer = [key: Bytes, group: Bytes, consumer: Bytes, minIdleTime: number];
type Claiming = [
  ...Claimer,
  ids: OneOrMore,
  options?: { IDLE?: number; TIME?: number | Date; RETRYCOUNT?: number; FORCE?: boolean; LASTID?: Bytes },
];
type Sweeping = [...Claimer, start: Bytes, options?: Count];
type Swept<Item> = { nextId: string; messages: Item[]; deletedMessages: string[] };

export interface StreamCommands {
  /** Adds an entry, and resolves to its id. `*` as the id has one made. */
  xAdd(...args: Adding): Promise<string>;
  xAddNoMkStream(...args: Adding): Promise<string | null>;
  xLen(key: Bytes): Promise<number>;
  xRange(key: Bytes, start: Bytes, end: Bytes, options?: Count): Promise<Message[]>;
  xRevRange(key: Bytes, end: Bytes, start: Bytes, options?: Count): Promise<Message[]>;
  /** `BLOCK` holds up no other command of this client. */
  xRead(streams: Source | Source[], options?: Count & { BLOCK?: number }): Promise<Streams>;
  xReadGroup(
    group: Bytes,
    consumer: Bytes,
    streams: Source | Source[],
    options?: Count & { BLOCK?: number; NOACK?: boolean },
  ): Promise<Streams>;
  xAck(key: Bytes, group: Bytes, ids: OneOrMore): Promise<number>;
  xDel(key: Bytes, ids: OneOrMore): Promise<number>;
  /** Resolves to 1 for each that went, -1 if it is missing, or 2 if a group still needs it. */
  xDelEx(key: Bytes, ids: Bytes | Bytes[], policy?: "KEEPREF" | "DELREF" | "ACKED"): Promise<(1 | -1 | 2)[]>;
  xAckDel(
    key: Bytes,
    group: Bytes,
    ids: Bytes | Bytes[],
    policy?: "KEEPREF" | "DELREF" | "ACKED",
  ): Promise<(1 | -1 | 2)[]>;
  xTrim(
    key: Bytes,
    strategy: Strategy,
    threshold: number | string,
    options?: { strategyModifier?: "=" | "~"; LIMIT?: number },
  ): Promise<number>;
  xSetId(key: Bytes, id: Bytes, options?: { ENTRIESADDED?: number; MAXDELETEDID?: Bytes }): Promise<"OK">;
  xGroupCreate(
    key: Bytes,
    group: Bytes,
    id: Bytes,
    options?: { MKSTREAM?: boolean; ENTRIESREAD?: number },
  ): Promise<"OK">;
  xGroupSetId(key: Bytes, group: Bytes, id: Bytes, options?: { ENTRIESREAD?: number }): Promise<"OK">;
  xGroupDestroy(key: Bytes, group: Bytes): Promise<number>;
  xGroupCreateConsumer(key: Bytes, group: Bytes, consumer: Bytes): Promise<number>;
  xGroupDelConsumer(key: Bytes, group: Bytes, consumer: Bytes): Promise<number>;
  xPending(
    key: Bytes,
    group: Bytes,
  ): Promise<{
    pending: number;
    firstId: string | null;
    lastId: string | null;
    consumers: { name: string; deliveriesCounter: number }[] | null;
  }>;
  xPendingRange(
    key: Bytes,
    group: Bytes,
    start: Bytes,
    end: Bytes,
    count: number,
    options?: { IDLE?: number; consumer?: Bytes },
  ): Promise<
    { id: string; consumer: string; millisecondsSinceLastDelivery: number; deliveriesCounter: number }[]
  >;
  xClaim(...args: Claiming): Promise<(Message | null)[]>;
  xClaimJustId(...args: Claiming): Promise<string[]>;
  xAutoClaim(...args: Sweeping): Promise<Swept<Message | null>>;
  xAutoClaimJustId(...args: Sweeping): Promise<Swept<string>>;
  /** These three have the fields that the server's version gives. */
  xInfoStream(key: Bytes): Promise<any>;
  xInfoGroups(key: Bytes): Promise<any[]>;
  xInfoConsumers(key: Bytes, group: Bytes): Promise<any[]>;
}
