//! The calls on a subscriber that any thread may make.

use std::ffi::c_void;

use nearcast::{Result, SubscriberHandle};

use crate::{
    boundary::{bytes, given, guard, optional_bytes},
    status::Status,
    subscriber::Subscriber,
};

/// Subscribes to a channel. Once it returns, every later publish counts the subscriber and
/// reaches it. A confirmation also appears in the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_subscribe(
    subscriber: Option<&Subscriber>,
    channel: *const c_void,
    channel_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.subscribe([unsafe { bytes(channel, channel_len, "channel") }?]))
}

/// Like nearcast_subscribe(), to the channels that match a Redis glob such as "orders:*".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_psubscribe(
    subscriber: Option<&Subscriber>,
    pattern: *const c_void,
    pattern_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.psubscribe([unsafe { bytes(pattern, pattern_len, "pattern") }?]))
}

/// Like nearcast_subscribe(), to a shard channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_ssubscribe(
    subscriber: Option<&Subscriber>,
    channel: *const c_void,
    channel_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.ssubscribe([unsafe { bytes(channel, channel_len, "channel") }?]))
}

/// Unsubscribes from a channel, or from all channels if `channel` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_unsubscribe(
    subscriber: Option<&Subscriber>,
    channel: *const c_void,
    channel_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.unsubscribe(unsafe { optional_bytes(channel, channel_len, "channel") }?))
}

/// Unsubscribes from a pattern, or from all patterns if `pattern` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_punsubscribe(
    subscriber: Option<&Subscriber>,
    pattern: *const c_void,
    pattern_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.punsubscribe(unsafe { optional_bytes(pattern, pattern_len, "pattern") }?))
}

/// Unsubscribes from a shard channel, or from all of them if `channel` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_sunsubscribe(
    subscriber: Option<&Subscriber>,
    channel: *const c_void,
    channel_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.sunsubscribe(unsafe { optional_bytes(channel, channel_len, "channel") }?))
}

/// Queues a NEARCAST_KIND_PONG with `data` behind every message published so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_subscriber_ping(
    subscriber: Option<&Subscriber>,
    data: *const c_void,
    data_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| handle(subscriber)?.ping(unsafe { bytes(data, data_len, "data") }?))
}

/// Makes the nearcast_receive() that is blocked, or else the next to block, return
/// NEARCAST_INTERRUPTED. The subscriber stays usable and loses nothing.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_interrupt(subscriber: Option<&Subscriber>) -> Status {
    guard(|| handle(subscriber).map(SubscriberHandle::interrupt))
}

/// Ends all subscriptions and drops what is queued. After the few items that it has in hand,
/// nearcast_receive() returns NEARCAST_CLOSED. The subscriber must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_subscriber_close(subscriber: Option<&Subscriber>) -> Status {
    guard(|| handle(subscriber).map(SubscriberHandle::close))
}

fn handle(subscriber: Option<&Subscriber>) -> Result<&SubscriberHandle> {
    given(subscriber, "subscriber").map(|subscriber| &subscriber.handle)
}
