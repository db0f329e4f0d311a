//! Packs events into arrays that JavaScript owns. `lib/engine/batch.js` unpacks them.
//!
//! `index` has a header and then one word for each entry: its kind, three flags and a length. The
//! entries' bytes lie end to end in `bytes`. What does not go there is in `values`, in order.

use napi::Env;

use crate::values::Value;

#[derive(Clone, Copy)]
pub enum EntryKind {
    Message,
    PatternMessage,
    ShardMessage,
    /// The channel of the messages that follow.
    Channel,
    /// The pattern of the pattern messages that follow.
    Pattern,
    Reply,
    Gap,
    Failure,
}

/// When to read again.
#[derive(Clone, Copy)]
pub enum NextRead {
    /// When the connection's token is reported.
    WhenWoken,
    Now,
    /// After promise reactions have run, so that `await subscribe()` resumes ahead of any message.
    AfterPromises,
}

const IS_ASCII: u32 = 1 << 3;
const IS_VALUE: u32 = 1 << 4;
const IS_JSON: u32 = 1 << 5;
const LENGTH_SHIFT: u32 = 6;
const HEADER_WORDS: usize = 4;
/// A pattern, a channel and a payload.
const MAX_ENTRIES_PER_EVENT: usize = 3;
/// Anything longer gets its own Buffer, which saves a copy.
const LONGEST_PACKED: usize = 64 << 10;
/// A batch ends once it has this much, so that JavaScript finds it still in the cache.
const FULL_BYTES: usize = 64 << 10;

pub struct BatchWriter<'a> {
    env: &'a Env,
    index: &'a mut [u32],
    bytes: &'a mut [u8],
    words: usize,
    used: usize,
    events_left: u32,
    values: Vec<Value>,
}

impl<'a> BatchWriter<'a> {
    pub fn new(env: &'a Env, index: &'a mut [u32], bytes: &'a mut [u8], events: u32) -> Self {
        Self { env, index, bytes, words: HEADER_WORDS, used: 0, events_left: events, values: Vec::new() }
    }

    /// Reserves room for one event. Returns false if the batch is full.
    #[inline]
    pub fn reserve(&mut self) -> bool {
        let has_room = self.events_left > 0
            && self.words + MAX_ENTRIES_PER_EVENT <= self.index.len()
            && self.used < FULL_BYTES
            && self.used + MAX_ENTRIES_PER_EVENT * LONGEST_PACKED <= self.bytes.len();
        self.events_left -= u32::from(has_room);
        has_room
    }

    /// Makes the current event the batch's last.
    #[inline]
    pub fn end(&mut self) {
        self.events_left = 0;
    }

    #[inline]
    pub fn push_bytes(&mut self, kind: EntryKind, bytes: &[u8]) -> napi::Result<()> {
        if bytes.len() > LONGEST_PACKED {
            self.push_value(kind, Value::Raw(Value::buffer(self.env, bytes)?));
            self.end();
            return Ok(());
        }
        self.bytes[self.used..][..bytes.len()].copy_from_slice(bytes);
        self.used += bytes.len();
        let ascii = if bytes.is_ascii() { IS_ASCII } else { 0 };
        self.push_word(kind as u32 | ascii | (bytes.len() as u32) << LENGTH_SHIFT);
        Ok(())
    }

    pub fn push_json(&mut self, json: &[u8]) -> napi::Result<()> {
        let word = self.words;
        self.push_bytes(EntryKind::Reply, json)?;
        self.index[word] |= IS_JSON;
        Ok(())
    }

    pub fn push_value(&mut self, kind: EntryKind, value: Value) {
        self.values.push(value);
        self.push_word(kind as u32 | IS_VALUE);
    }

    #[inline]
    fn push_word(&mut self, word: u32) {
        self.index[self.words] = word;
        self.words += 1;
    }

    /// Writes the header, and returns the values if there are any.
    pub fn finish(self, next: NextRead, pause_ms: u32) -> Option<Vec<Value>> {
        self.index[..HEADER_WORDS].copy_from_slice(&[
            self.words as u32,
            self.used as u32,
            next as u32,
            pause_ms,
        ]);
        Some(self.values).filter(|values| !values.is_empty())
    }
}
