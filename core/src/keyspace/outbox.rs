//! Events and messages that are committed with their write, and published after it.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use super::{
    Table,
    header::StoreHeader,
    store::{damaged, kind, pack, unpack},
};
use crate::{Publication, Result, Step, broker::Signal, sys::failpoint};

/// What all users of one store share outside it. Only the one who has the store writes here.
pub(crate) trait KeyEventSink {
    /// When a timer has work next, by the wall clock, or zero.
    fn alarm(&self) -> &AtomicU64;

    /// Has the timers read the alarm again by `time_ms`.
    fn wake_timers_by(&self, time_ms: u64) -> Result<()>;

    /// The number of the last event that was published.
    fn published(&self) -> &AtomicU64;

    /// Since when, by the wall clock, the oldest listener for key events has listened.
    fn listened_since(&self) -> Result<Option<u64>>;

    /// Publishes event `number`. If its last publisher died in the act, no one gets it twice.
    fn announce(&self, number: u64, publication: Publication<'_>) -> Result<Step<u64>>;

    /// Wakes those who watch for the signal.
    fn wake_readers(&self, signal: Signal);

    /// Calls [`start_sweeper`](super::start_sweeper) for its bus.
    fn start_sweeper(&self);
}

/// In the top bit of a channel's length.
const SHARDED: u64 = 1 << 63;
/// After this many, the caller's event loop gets a turn.
const EVENTS_AT_ONCE: usize = 1024;

fn id(number: u64) -> Vec<u8> {
    pack(&[kind::EVENT], &[number], &[])
}

/// Files an event for each channel that the flags ask for.
pub(super) fn file_event(
    table: &mut dyn Table,
    state: &mut StoreHeader,
    db: u8,
    event: &str,
    key: &[u8],
) -> Result<()> {
    let event = event.as_bytes();
    for (flag, space, subject, data) in [(b'K', "keyspace", key, event), (b'E', "keyevent", event, key)] {
        if state.settings.flags.has(flag) {
            file(table, state, &[format!("__{space}@{db}__:").as_bytes(), subject], data, false)?;
        }
    }
    Ok(())
}

/// Files a message. Its channel comes in parts.
pub(super) fn file(
    table: &mut dyn Table,
    state: &mut StoreHeader,
    channel: &[&[u8]],
    data: &[u8],
    sharded: bool,
) -> Result<()> {
    let length =
        channel.iter().map(|part| part.len() as u64).sum::<u64>() | if sharded { SHARDED } else { 0 };
    state.events_filed += 1;
    table.put(&id(state.events_filed), &[&[&length.to_be_bytes()[..]], channel, &[data]].concat().concat())
}

/// Deletes what has been published. The next write does this, which saves a commit.
pub(super) fn clear(table: &mut dyn Table, state: &mut StoreHeader, published: u64) -> Result<()> {
    while state.events_cleared < published.min(state.events_filed) {
        state.events_cleared += 1;
        table.delete(&id(state.events_cleared))?;
    }
    Ok(())
}

/// Publishes in order. Gives the time to wait if some are left.
pub(super) fn publish(
    table: &dyn Table,
    sink: &dyn KeyEventSink,
    paced: bool,
    note: &mut dyn FnMut(u64, u64),
) -> Result<Option<Duration>> {
    for _ in 0..EVENTS_AT_ONCE {
        let next = sink.published().load(SeqCst).saturating_add(1);
        let Some((id, row)) = table.first(&id(next))? else { return Ok(None) };
        let (([number], _), ([channel_length], row)) = (unpack(&id[1..])?, unpack(row)?);
        let (channel, data) =
            row.split_at_checked((channel_length & !SHARDED) as usize).ok_or_else(damaged)?;
        let publication =
            Publication { paced, ..Publication::new(channel, data, channel_length & SHARDED != 0) };
        match sink.announce(number, publication)? {
            Step::Wait(pause) => return Ok(Some(pause)),
            Step::Done(deliveries) => note(number, deliveries),
            Step::Later(_) => {}
        }
        failpoint("keys.announced");
        // A holder that was taken over may come here late.
        sink.published().fetch_max(number, SeqCst);
    }
    Ok(Some(Duration::ZERO))
}
