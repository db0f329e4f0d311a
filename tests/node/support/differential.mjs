// Runs one seeded script on a real client and server, and on ours on each kind of address.

import assert from "node:assert/strict";
import { EMBEDDED, SERVER, startRedis } from "./buses.mjs";

const SEEDS = [1, 2, 3];
const STEPS = 400;

export const CHANNELS = ["a", "ab", "news.é", "orders:1", "orders:22", "a b"];
export const PATTERNS = ["*", "a*", "orders:?", "news.??", "[^a]*", "a\\b"];
export const KEYS = ["k", "counter", "ключ"];
export const PAYLOADS = [
  "",
  "x",
  "héllo ☃ 🙂",
  "\r\n\0",
  "7",
  "y".repeat(70_000),
  Buffer.from([0, 255, 200]),
];

export class Dice {
  #state;

  constructor(seed) {
    this.#state = seed * 7919;
  }

  below(limit) {
    this.#state = (this.#state * 48271) % 0x7fffffff;
    return this.#state % limit;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  some(items, least = 0) {
    return Array.from({ length: least + this.below(3) }, () => this.pick(items));
  }
}

/** What can be compared of a value: errors become their kind and text. */
function comparable(value, library) {
  if (Array.isArray(value)) return value.map((item) => comparable(item, library));
  if (!(value instanceof Error)) return value;
  const { name, message, command, replies, previousErrors } = value;
  const causes = previousErrors?.map((error) => error.message);
  const isReply = value instanceof (library.ReplyError ?? library.ErrorReply);
  return { name, message, isReply, causes, command: command?.name, replies: comparable(replies, library) };
}

/** Redis offers one message to its matching patterns in no fixed order. */
function withPatternsSorted(events) {
  const runs = [];
  for (const event of events) {
    const key = event.pattern === undefined ? undefined : `${event.channel} ${event.message}`;
    if (key !== undefined && runs.at(-1)?.key === key) runs.at(-1).events.push(event);
    else runs.push({ key, events: [event] });
  }
  const label = ({ pattern, name, message }) => `${pattern} ${name} ${Buffer.from(message).toString("hex")}`;
  return runs.flatMap((run) => run.events.sort((a, b) => label(a).localeCompare(label(b))));
}

async function play(t, style, library, url, seed) {
  const dice = new Dice(seed);
  const users = [];
  const outcomes = [];
  for (let count = 0; count < 3; count++) users.push(await style.join(library, url));
  // After a failure, a real client would try to reconnect for ever.
  for (const { client } of users) t.after(() => client.disconnect());
  await style.reset(users[0].client);
  for (let step = 0; step < STEPS; step++) {
    const user = dice.pick(users);
    const isChange = dice.below(3) === 0;
    const burst = isChange ? [dice.pick(style.changes)] : dice.some(style.commands, 1);
    const settle = async (act) => [
      String(act),
      comparable(await act(user.client, dice, user).catch((e) => e), library),
    ];
    outcomes.push(await Promise.all(burst.map(settle)));
    // Messages that were published earlier must have come by now.
    if (isChange) user.events.push(step);
  }
  for (const user of users) await style.leave(user.client);
  return { outcomes, events: users.map((user) => withPatternsSorted(user.events)) };
}

export async function compare(t, style, real, ours) {
  // Valkey 9.0 and 9.1 tear a message of 16 KiB or more that a RESP3 connection publishes to itself, unless
  // they are made to copy it. Ours publishes and subscribes on two connections, so it gets an ordinary server.
  const isValkey = SERVER.includes("valkey");
  const server = await startRedis(t, isValkey ? ["--min-string-size-avoid-copy-reply", 0] : []);
  const expected = [];
  for (const seed of SEEDS) expected.push(await play(t, style, real, server.url, seed));
  assert.ok(expected.every(({ events }) => events.flat().filter(({ channel }) => channel).length > 50));
  const { url } = isValkey ? await startRedis(t) : server;
  for (const [kind, newBus] of [...EMBEDDED, ["redis://", () => url]]) {
    await t.test(kind, async (t) => {
      for (const [position, seed] of SEEDS.entries()) {
        const { outcomes, events } = await play(t, style, ours, newBus(), seed);
        for (const [step, outcome] of outcomes.entries()) {
          assert.deepEqual(
            { seed, step, outcome },
            { seed, step, outcome: expected[position].outcomes[step] },
          );
        }
        assert.deepEqual(events, expected[position].events);
      }
    });
  }
}

export const sorted = (names) => names.sort();
/** A time to live, in units so coarse that the time between two calls does not show. */
export const coarse = (unit) => (ttl) => (ttl < 0 ? ttl : Math.ceil(ttl / unit));
