//! Who is subscribed: the five `PUBSUB` queries, and waiting for subscribers.

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
};

use nearcast::Result;

use crate::{
    boundary::{bytes, create, given, guard, in_time, optional_bytes},
    client::Client,
    reply::Reply,
    status::Status,
};

/// An array of the channels that have a subscriber and match `pattern`. NULL matches all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pubsub_channels(
    client: Option<&Client>,
    pattern: *const c_void,
    pattern_len: usize,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    // SAFETY: the header.
    let pattern = unsafe { optional_bytes(pattern, pattern_len, "pattern") };
    create(reply, "reply", || given(client, "client")?.0.channels(pattern?).map(Reply::of_names))
}

/// Like nearcast_pubsub_channels(), for shard channels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pubsub_shardchannels(
    client: Option<&Client>,
    pattern: *const c_void,
    pattern_len: usize,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    // SAFETY: the header.
    let pattern = unsafe { optional_bytes(pattern, pattern_len, "pattern") };
    create(reply, "reply", || given(client, "client")?.0.shard_channels(pattern?).map(Reply::of_names))
}

/// How many subscribe to exactly this channel. Patterns do not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pubsub_numsub(
    client: Option<&Client>,
    channel: *const c_void,
    channel_len: usize,
    count: Option<&mut MaybeUninit<u64>>,
) -> Status {
    // SAFETY: the header.
    put_count(client, count, |client| client.numsub(unsafe { bytes(channel, channel_len, "channel") }?))
}

/// Like nearcast_pubsub_numsub(), for a shard channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pubsub_shardnumsub(
    client: Option<&Client>,
    channel: *const c_void,
    channel_len: usize,
    count: Option<&mut MaybeUninit<u64>>,
) -> Status {
    // SAFETY: the header.
    put_count(client, count, |client| client.shard_numsub(unsafe { bytes(channel, channel_len, "channel") }?))
}

/// How many different patterns have a subscriber.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pubsub_numpat(
    client: Option<&Client>,
    count: Option<&mut MaybeUninit<u64>>,
) -> Status {
    put_count(client, count, nearcast::Client::numpat)
}

/// Waits until nearcast_pubsub_numsub() reaches `count`. Returns NEARCAST_TIMEOUT if it does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_wait_for_subscribers(
    client: Option<&Client>,
    channel: *const c_void,
    channel_len: usize,
    count: u64,
    timeout_ms: c_int,
) -> Status {
    guard(|| {
        // SAFETY: the header.
        let channel = unsafe { bytes(channel, channel_len, "channel") }?;
        let client = given(client, "client")?;
        let reached = in_time(timeout_ms, |timeout| client.0.wait_for_subscribers(channel, count, timeout))?;
        Ok(Status::ok_or_timeout(reached.is_some()))
    })
}

/// A string of JSON that describes the bus, as `nearcast top --json` prints it. It blocks for a
/// second if a process is paused. A library that was made with SMALL=1 refuses it.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stats(
    client: Option<&Client>,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    create(reply, "reply", || stats(&given(client, "client")?.0).map(Reply::from))
}

#[cfg(feature = "full")]
fn stats(client: &nearcast::Client) -> Result<nearcast::Reply> {
    Ok(nearcast::Reply::Bulk(client.stats()?.to_string().into()))
}

#[cfg(not(feature = "full"))]
fn stats(_: &nearcast::Client) -> Result<nearcast::Reply> {
    Err(nearcast::Error::new(
        nearcast::ErrorKind::Argument,
        "this build of nearcast has no stats: it was made with SMALL=1",
    ))
}

fn put_count(
    client: Option<&Client>,
    count: Option<&mut MaybeUninit<u64>>,
    query: impl FnOnce(&nearcast::Client) -> Result<u64>,
) -> Status {
    guard(|| {
        given(count, "count")?.write(query(&given(client, "client")?.0)?);
        Ok(())
    })
}
