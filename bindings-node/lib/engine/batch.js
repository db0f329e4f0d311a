// Unpacks what the addon's batch.rs packs. All connections share one reader, as reads never overlap.
"use strict";

const Kind = Object.freeze({
  MESSAGE: 0,
  PATTERN_MESSAGE: 1,
  SHARD_MESSAGE: 2,
  CHANNEL: 3,
  PATTERN: 4,
  REPLY: 5,
  GAP: 6,
  FAILURE: 7,
});
const NextRead = Object.freeze({ WHEN_WOKEN: 0, NOW: 1, AFTER_PROMISES: 2 });

const KIND_MASK = 7;
const IS_ASCII = 1 << 3;
const IS_VALUE = 1 << 4;
const IS_JSON = 1 << 5;
const LENGTH_SHIFT = 6;
const HEADER_WORDS = 4;
const MAX_EVENTS = 256;

// Slicing is far cheaper than allocating, so small messages are cut from a shared copy. Keeping one
// message keeps that copy, which is therefore no larger than the pool behind Buffer.allocUnsafe.
const WINDOW_BYTES = 8 << 10;

// Bun moves a small array that has no buffer yet just after it has given the addon its address.
const index = new Uint32Array(new ArrayBuffer(4 * (HEADER_WORDS + 3 * MAX_EVENTS)));
const bytes = Buffer.allocUnsafeSlow(256 << 10);
const NO_BYTES = Buffer.alloc(0);
/** @type {new (memory: ArrayBufferLike, offset: number, length: number) => Buffer} Quicker than `subarray`. */
const BufferView = Reflect.get(Buffer, Symbol.species);

const LARGEST_THAT_GLIBC_ADAPTS_TO = (32 << 20) - (16 << 10);
let bytesUntilHeavyUse = 8 << 20;

/**
 * V8 frees large Buffers in bulk. glibc then gives their pages back, only to fault them in for the next ones.
 * It keeps twice the largest block that it has freed, so in heavy use one is made and never touched.
 * @param {Buffer} buffer
 */
function noteLarge(buffer) {
  if (bytesUntilHeavyUse > 0) {
    bytesUntilHeavyUse -= buffer.length;
    if (bytesUntilHeavyUse <= 0) Buffer.allocUnsafeSlow(LARGEST_THAT_GLIBC_ADAPTS_TO);
  }
  return buffer;
}

/** A channel or a pattern, converted once for all the messages in a row that have it. */
class Name {
  /** @type {Buffer | undefined} */
  #buffer;

  /**
   * @param {string} text The name decoded as UTF-8.
   * @param {string} key One character for each byte, which tells apart names that are not UTF-8.
   */
  constructor(text, key) {
    this.text = text;
    this.key = key;
  }

  get buffer() {
    this.#buffer ??= Buffer.from(this.key, "latin1");
    return this.#buffer;
  }
}

/** A cursor over the entries that a connection has read. */
class BatchReader {
  #position = 0;
  #word = 0;
  #start = 0;
  #end = 0;
  /** @type {unknown[] | null} */
  #values = null;
  #valuesUsed = 0;
  #text = "";
  #textStart = 0;
  #copy = NO_BYTES;
  #copyStart = 0;
  #memory = NO_BYTES.buffer;
  #memoryOffset = 0;

  /**
   * @param {import("./native.js").NativeConnection} connection
   * @param {number} events
   */
  fill(connection, events) {
    this.#values = connection.read(index, bytes, events);
    this.#position = HEADER_WORDS;
    this.#end = this.#valuesUsed = this.#textStart = this.#copyStart = 0;
    this.#text = "";
    this.#copy = NO_BYTES;
  }

  /** When to read again: one of {@link NextRead}. */
  get next() {
    return index[2];
  }

  /** The milliseconds until a paused queue should be read again, or zero. */
  get pause() {
    return index[3];
  }

  /** Moves to the next entry and returns its {@link Kind}, or -1 at the end. */
  advance() {
    if (this.#position === index[0]) {
      this.#values = null;
      return -1;
    }
    const word = index[this.#position++];
    this.#word = word;
    this.#start = this.#end;
    this.#end += word >>> LENGTH_SHIFT;
    if (word & IS_VALUE) this.#valuesUsed++;
    return word & KIND_MASK;
  }

  /** @returns {any} */
  value() {
    return this.#values?.[this.#valuesUsed - 1];
  }

  get isJson() {
    return (this.#word & IS_JSON) !== 0;
  }

  /** @returns {string} */
  text() {
    const start = this.#start;
    const end = this.#end;
    if (!(this.#word & IS_ASCII)) {
      return this.#word & IS_VALUE ? this.value().toString() : bytes.toString("utf8", start, end);
    }
    if (end - this.#textStart > this.#text.length) {
      this.#text = bytes.toString("latin1", start, this.#windowEnd());
      this.#textStart = start;
    }
    return this.#text.substring(start - this.#textStart, end - this.#textStart);
  }

  /** @returns {Buffer} */
  buffer() {
    if (this.#word & IS_VALUE) return noteLarge(this.value());
    const start = this.#start;
    const end = this.#end;
    if (start === end) return Buffer.alloc(0);
    if (end - this.#copyStart > this.#copy.length) {
      const windowEnd = this.#windowEnd();
      this.#copy = Buffer.allocUnsafe(windowEnd - start);
      this.#copyStart = start;
      bytes.copy(this.#copy, 0, start, windowEnd);
      this.#memory = this.#copy.buffer;
      this.#memoryOffset = this.#copy.byteOffset - start;
      if (windowEnd === end) return this.#copy;
    }
    return new BufferView(this.#memory, this.#memoryOffset + start, end - start);
  }

  name() {
    const text = this.text();
    return new Name(text, this.#word & IS_ASCII ? text : bytes.toString("latin1", this.#start, this.#end));
  }

  #windowEnd() {
    const isSmall = this.#end - this.#start <= WINDOW_BYTES / 2;
    return isSmall ? Math.min(this.#start + WINDOW_BYTES, index[1]) : this.#end;
  }
}

exports.BatchReader = BatchReader;
exports.Kind = Kind;
exports.MAX_EVENTS = MAX_EVENTS;
exports.Name = Name;
exports.NextRead = NextRead;
