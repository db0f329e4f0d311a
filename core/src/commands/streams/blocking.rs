//! `XREAD BLOCK` and `XREADGROUP BLOCK`. A read that finds nothing becomes a waiter in the store. The write that
//! it waits for runs it again in its own transaction, and the reader only collects the answer.

use std::{collections::BTreeMap, io, time::Duration};

use super::{
    read::{ReadArguments, is_worth_serving, unpack_entries},
    receipt::Receipt,
};
use crate::{
    Error, ErrorKind, Reply, Result,
    broker::Signal,
    commands::{Embedded, syntax::is},
    keyspace::{Keys, Waiter, WaiterCursor, is_refusal},
    packed::Fields,
    sys::{Lock, clock::unix_ms},
};

/// An answer stops at about this many bytes of one stream, since the writer copies them.
const LARGEST_ANSWER: usize = 16 << 20;

/// What a blocked read shares with its turns at the store, which may run on another thread.
pub(crate) struct BlockedRead {
    ticket: u64,
    until_ms: u64,
    pub timeout: Option<Duration>,
    pub signal: Signal,
    pub state: Lock<ReadState>,
}

#[derive(Default)]
pub(crate) struct ReadState {
    /// The next turn is the last, since the time is up.
    pub has_timed_out: bool,
    pub is_cancelled: bool,
    pub has_run: bool,
    /// The command with ids in the place of `$`, once it has had to wait.
    pub fixed_words: Option<Vec<Vec<u8>>>,
    /// When one of a group's streams expires or has an entry to claim, which no write may announce.
    pub expiry_ms: Option<u64>,
    /// For what the last turn took from a group.
    receipts: Vec<Receipt>,
}

impl ReadState {
    pub fn has_taken_entries(&self) -> bool {
        !self.receipts.is_empty()
    }
}

fn arguments(words: &[Vec<u8>], now_ms: u64) -> Result<ReadArguments<'_>> {
    ReadArguments::parse(&words[1..], is(&words[0], "xreadgroup"), now_ms)
}

impl BlockedRead {
    pub fn new(words: &[Vec<u8>]) -> Result<Self> {
        let now_ms = unix_ms();
        let read = arguments(words, now_ms)?;
        let ticket = getrandom::u64().map_err(|cause| Error::io("name a read", io::Error::other(cause)))?;
        let block_ms = read.block_ms.filter(|&time| time != 0);
        Ok(Self {
            ticket,
            until_ms: block_ms.map_or(u64::MAX, |time| now_ms + time),
            timeout: block_ms.map(Duration::from_millis),
            signal: Signal::for_new_read(),
            state: Lock::default(),
        })
    }

    /// Collects the answer, or else reads. Nil means that it is waiting, unless the time is up.
    pub fn take_turn(&self, keys: &mut Keys<'_>, bus: &dyn Embedded, words: &[Vec<u8>]) -> Result<Reply> {
        let state = &mut *self.state.lock();
        if state.is_cancelled {
            return Ok(Reply::Nil);
        }
        state.has_run = true;
        state.receipts.clear();
        let (read, mut waiter) = (arguments(words, 0)?, keys.waiter(self.ticket)?);
        let (process, slot) = bus.own_place();
        // A process that has joined the bus afresh has a new id, which its waiter needs too.
        let ends = |own: &mut Waiter| own.answer.is_some() || state.has_timed_out || own.process != process;
        if let Some(answer) = waiter.take_if(ends).map(|own| keys.remove_waiter(&own)).transpose()?.flatten()
        {
            return collect(keys, &read, &answer, &mut state.receipts);
        } else if state.has_timed_out || waiter.is_some() && read.member.is_none() {
            return Ok(Reply::Nil);
        }
        let reply = read.run(keys, &mut state.receipts);
        if reply != Ok(Reply::Nil) {
            return waiter.map_or(Ok(None), |own| keys.remove_waiter(&own)).and(reply);
        }
        state.expiry_ms = read.expiry_ms(keys)?;
        if waiter.is_none() {
            let fixed = [&words[..words.len() - read.names.len()], &read.fixed_ids(keys)?].concat();
            let (numbers, group) = ([self.ticket, process, self.until_ms], read.member.unzip().0);
            keys.add_waiter(numbers, self.signal.to_slot(slot), fixed.clone(), read.names, group)?;
            state.fixed_words = Some(fixed);
        }
        reply
    }

    /// Undoes a read whose reply no one will get.
    pub fn withdraw(&self, keys: &mut Keys<'_>) -> Result<()> {
        match keys.waiter(self.ticket)? {
            Some(waiter) => withdraw(keys, &waiter),
            None => self.state.lock().receipts.iter().try_for_each(|receipt| receipt.give_back(keys)),
        }
    }
}

fn withdraw(keys: &mut Keys<'_>, waiter: &Waiter) -> Result<()> {
    let Some(answer) = keys.remove_waiter(waiter)? else { return Ok(()) };
    let receipts = Answer::read(&answer).receipts;
    keys.as_waiter(waiter, |keys| receipts.iter().try_for_each(|receipt| receipt.give_back(keys)))
}

/// What a write leaves for a waiter.
struct Answer<'a> {
    /// Empty unless the read was refused.
    refusal: &'a [u8],
    /// Each stream's name, and then its entries in one run.
    streams: Fields<'a>,
    receipts: Vec<Receipt>,
}

impl<'a> Answer<'a> {
    fn write(reply: Result<Reply>, receipts: &[Receipt]) -> Vec<u8> {
        fn gather_strings(reply: Reply, strings: &mut Vec<Vec<u8>>) {
            match reply {
                Reply::Array(items) => items.into_iter().for_each(|item| gather_strings(item, strings)),
                Reply::Bulk(bytes) => strings.push(bytes),
                _ => {}
            }
        }
        let refusal = reply.as_ref().err().map(Error::to_string).unwrap_or_default();
        let receipts: Vec<_> = receipts.iter().map(Receipt::write).collect();
        let mut parts = vec![refusal.into(), Fields::pack(&receipts)];
        reply.into_iter().for_each(|reply| gather_strings(reply, &mut parts));
        Fields::pack(&parts)
    }

    fn read(bytes: &'a [u8]) -> Self {
        let mut parts = Fields(bytes);
        let [refusal, receipts] = [(); 2].map(|()| parts.take_word().unwrap_or_default());
        Self {
            refusal,
            streams: parts,
            receipts: Fields(receipts).iter().filter_map(Receipt::read).collect(),
        }
    }
}

fn collect(
    keys: &mut Keys<'_>,
    read: &ReadArguments<'_>,
    answer: &[u8],
    taken: &mut Vec<Receipt>,
) -> Result<Reply> {
    let Answer { refusal, mut streams, receipts } = Answer::read(answer);
    if !refusal.is_empty() {
        return Err(Error::response(String::from_utf8_lossy(refusal)));
    }
    let mut replies = Vec::with_capacity(read.names.len());
    while let Some((name, run)) = streams.take_word().zip(streams.take_word()) {
        match unpack_entries(keys, run, read.claim_ms.is_some()) {
            Ok(entries) => replies.push(Reply::Array(vec![Reply::Bulk(name.to_vec()), entries])),
            // A reply that is too large for its reader takes nothing.
            Err(error) => return receipts.iter().try_for_each(|one| one.give_back(keys)).and(Err(error)),
        }
    }
    *taken = receipts;
    Ok(Reply::Array(replies))
}

/// Call after each command. After a write it also clears away the waiters of processes that have died.
#[inline]
pub(crate) fn serve_waiters(keys: &mut Keys<'_>, bus: &dyn Embedded, is_write: bool) -> Result<()> {
    let mut alive = BTreeMap::new();
    let mut is_alive = |process| *alive.entry(process).or_insert_with(|| bus.is_alive(process));
    for [ticket, process] in if is_write { keys.waiters_to_check()? } else { Vec::new() } {
        if !is_alive(process) {
            keys.waiter(ticket)?.map_or(Ok(()), |waiter| withdraw(keys, &waiter))?;
        }
    }
    while let Some(cursor) = keys.next_ready_key()? {
        serve_key(keys, cursor, &mut is_alive)?;
    }
    Ok(())
}

fn serve_key(
    keys: &mut Keys<'_>,
    mut cursor: WaiterCursor,
    is_alive: &mut dyn FnMut(u64) -> bool,
) -> Result<()> {
    // The answers to reads without a group, by what they ask.
    let mut shared = BTreeMap::new();
    while let Some(mut waiter) = keys.next_waiter(&mut cursor)? {
        let read = arguments(&waiter.words, 0)?.packed(LARGEST_ANSWER);
        let (name, group) = (&read.names[cursor.index_in(&waiter)], read.member.unzip().0);
        if !keys.as_waiter(&waiter, |keys| is_worth_serving(keys, name, group))? {
            cursor.skip_queue();
            continue;
        }
        let question = group.is_none().then(|| (read.count, [read.names, read.ids].concat()));
        let outcome = if keys.now_ms > waiter.until_ms || group.is_some() && !is_alive(waiter.process) {
            Served::Dismissed
        } else if let Some(&known) = question.as_ref().and_then(|question| shared.get(question)) {
            known
        } else {
            keys.as_waiter(&waiter, |keys| run_for(keys, &waiter, &read))?
        };
        match outcome {
            Served::Answer(answer) => keys.answer_waiter(&mut waiter, answer)?,
            Served::Dismissed => _ = keys.remove_waiter(&waiter)?,
            Served::Nothing => {}
        }
        if outcome != Served::Nothing {
            keys.signal(waiter.signal);
        }
        shared.extend(question.filter(|_| outcome != Served::Dismissed).map(|question| (question, outcome)));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Served {
    Answer(u64),
    /// It goes on waiting.
    Nothing,
    /// It has left the queues. If it is still there to wake, it reads for itself.
    Dismissed,
}

fn run_for(keys: &mut Keys<'_>, waiter: &Waiter, read: &ReadArguments<'_>) -> Result<Served> {
    let mut receipts = Vec::new();
    match read.run(keys, &mut receipts) {
        Ok(Reply::Nil) => Ok(Served::Nothing),
        // The writer is short of memory, and the reader may not be.
        Err(error) if error.kind() == ErrorKind::TooLarge => Ok(Served::Dismissed),
        Err(fault) if !is_refusal(&fault) => Err(fault),
        reply => keys.add_answer(waiter, &Answer::write(reply, &receipts)).map(Served::Answer),
    }
}
