//! The calls that are one request with its reply converted, each written once for blocking and async Rust.

use std::time::Duration;

use super::{
    AsyncClient, AsyncSubscriberHandle, Client, Request, SubscriberHandle,
    entry::{self, StreamEntry, unexpected},
};
use crate::{Reply, Result, Scope};

/// The options of [`Client::set_with`] and [`Client::set_get`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetOptions {
    /// How long the key lives.
    pub lifetime: Lifetime,
    /// `Some(true)` sets only a key that exists (`XX`), and `Some(false)` only a new one (`NX`).
    pub if_exists: Option<bool>,
}

/// How long a key lives once it is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifetime {
    /// Until it is deleted or evicted.
    #[default]
    Unlimited,
    /// This long, rounded up to a millisecond (`PX`).
    For(Duration),
    /// Until the deadline that it already has (`KEEPTTL`).
    Unchanged,
}

/// `$this` names the blocking value in each request, and the async type holds that as its field.
macro_rules! methods {
    (
        impl $blocking:ty, $async:ty as $this:ident;
        $($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $output:ty { $request:expr => $convert:expr })*
    ) => {
        impl $blocking {$(
            $(#[$doc])*
            pub fn $name(&self, $($argument: $type),*) -> Result<$output> {
                let $this = self;
                self.run($request).and_then($convert)
            }
        )*}

        impl $async {$(
            $(#[$doc])*
            pub async fn $name(&self, $($argument: $type),*) -> Result<$output> {
                let $this = &self.0;
                let request = $request;
                self.run(request).await.and_then($convert)
            }
        )*}
    };
}

methods! {
    impl SubscriberHandle, AsyncSubscriberHandle as handle;

    /// Subscribes to channels.
    fn subscribe(channels: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::subscribe(handle, Scope::Channel, channels) => ignore
    }
    /// Subscribes to patterns, by Redis's glob rules.
    fn psubscribe(patterns: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::subscribe(handle, Scope::Pattern, patterns) => ignore
    }
    /// Subscribes to shard channels.
    fn ssubscribe(channels: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::subscribe(handle, Scope::Shard, channels) => ignore
    }
    /// Unsubscribes from these channels, or from all if none is given.
    fn unsubscribe(channels: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::unsubscribe(handle, Scope::Channel, channels) => ignore
    }
    /// Unsubscribes from these patterns, or from all if none is given.
    fn punsubscribe(patterns: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::unsubscribe(handle, Scope::Pattern, patterns) => ignore
    }
    /// Unsubscribes from these shard channels, or from all if none is given.
    fn sunsubscribe(channels: impl IntoIterator<Item: AsRef<[u8]>>) -> () {
        Request::unsubscribe(handle, Scope::Shard, channels) => ignore
    }
    /// Unsubscribes from all channels.
    fn unsubscribe_all() -> () { Request::unsubscribe(handle, Scope::Channel, [""; 0]) => ignore }
    /// Unsubscribes from all patterns.
    fn punsubscribe_all() -> () { Request::unsubscribe(handle, Scope::Pattern, [""; 0]) => ignore }
    /// Unsubscribes from all shard channels.
    fn sunsubscribe_all() -> () { Request::unsubscribe(handle, Scope::Shard, [""; 0]) => ignore }
    /// Has an [`Event::Pong`](crate::Event::Pong) with `data` queued behind every message published so far.
    fn ping(data: impl AsRef<[u8]>) -> () { Request::ping(handle, data.as_ref()) => ignore }
}

methods! {
    impl Client, AsyncClient as _client;

    /// Runs a Redis command, such as `["PUBSUB", "NUMPAT"]`.
    fn execute(command: impl IntoIterator<Item: AsRef<[u8]>>) -> Reply { Request::command(command) => Ok }
    /// Checks that the bus answers.
    fn ping() -> () { Request::command(["PING"]) => ignore }
    /// The channels that have a subscriber, or those of them that match `pattern`.
    fn channels(pattern: Option<&[u8]>) -> Vec<Vec<u8>> { command(&["PUBSUB", "CHANNELS"], pattern) => list }
    /// Like [`Client::channels`], for shard channels.
    fn shard_channels(pattern: Option<&[u8]>) -> Vec<Vec<u8>> {
        command(&["PUBSUB", "SHARDCHANNELS"], pattern) => list
    }
    /// How many subscribe to exactly this channel. Patterns do not count.
    fn numsub(channel: impl AsRef<[u8]>) -> u64 { command(&["PUBSUB", "NUMSUB"], [channel]) => count }
    /// Like [`Client::numsub`], for a shard channel.
    fn shard_numsub(channel: impl AsRef<[u8]>) -> u64 {
        command(&["PUBSUB", "SHARDNUMSUB"], [channel]) => count
    }
    /// How many different patterns have a subscriber.
    fn numpat() -> u64 { Request::command(["PUBSUB", "NUMPAT"]) => count }
    /// Waits until [`Client::numsub`] reaches `wanted`, and returns it.
    /// Fails with [`ErrorKind::Timeout`] if it has not by then.
    fn wait_for_subscribers(channel: impl AsRef<[u8]>, wanted: u64, timeout: Option<Duration>) -> u64 {
        Request::wait_for_subscribers(channel.as_ref(), wanted, timeout) => count
    }
    /// Waits until a service has `wanted` responders, and returns how many it has.
    /// Fails with [`ErrorKind::Timeout`] if it has not by then.
    fn wait_for_responders(service: impl AsRef<[u8]>, wanted: u64, timeout: Option<Duration>) -> u64 {
        Request::wait_for_responders(service.as_ref(), wanted, timeout) => count
    }
    /// A key's value.
    fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> { command(&["GET"], [key]) => optional_bytes }
    /// Sets a key, and clears any deadline that it had.
    fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> () {
        command(&["SET"], [key.as_ref(), value.as_ref()]) => ignore
    }
    /// Sets a key that expires after `seconds`.
    fn setex(key: impl AsRef<[u8]>, seconds: u64, value: impl AsRef<[u8]>) -> () {
        command(&["SETEX"], [key.as_ref(), seconds.to_string().as_bytes(), value.as_ref()]) => ignore
    }
    /// Sets a key if the options allow, and says whether it did.
    fn set_with(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, options: SetOptions) -> bool {
        set(key.as_ref(), value.as_ref(), options, None) => |reply| Ok(reply != Reply::Nil)
    }
    /// Like [`Client::set_with`], but returns the value that the key had.
    fn set_get(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, options: SetOptions) -> Option<Vec<u8>> {
        set(key.as_ref(), value.as_ref(), options, Some("GET")) => optional_bytes
    }
    /// Deletes keys, and returns how many existed.
    fn del(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 { command(&["DEL"], keys) => count }
    /// How many of these keys exist.
    fn exists(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 { command(&["EXISTS"], keys) => count }
    /// Adds one to a key, which starts at zero, and returns the result.
    fn incr(key: impl AsRef<[u8]>) -> i64 { command(&["INCR"], [key]) => integer }
    /// Like [`Client::incr`], subtracting one.
    fn decr(key: impl AsRef<[u8]>) -> i64 { command(&["DECR"], [key]) => integer }
    /// Like [`Client::incr`], adding `amount`.
    fn incrby(key: impl AsRef<[u8]>, amount: i64) -> i64 {
        with_number("INCRBY", key.as_ref(), amount) => integer
    }
    /// Like [`Client::incr`], subtracting `amount`.
    fn decrby(key: impl AsRef<[u8]>, amount: i64) -> i64 {
        with_number("DECRBY", key.as_ref(), amount) => integer
    }
    /// Has a key expire after `seconds`, or deletes it if they are not positive. False if it is missing.
    fn expire(key: impl AsRef<[u8]>, seconds: i64) -> bool {
        with_number("EXPIRE", key.as_ref(), seconds) => is_one
    }
    /// Like [`Client::expire`], in milliseconds.
    fn pexpire(key: impl AsRef<[u8]>, milliseconds: i64) -> bool {
        with_number("PEXPIRE", key.as_ref(), milliseconds) => is_one
    }
    /// The seconds that a key has left: -1 if it has no deadline, and -2 if it is missing.
    fn ttl(key: impl AsRef<[u8]>) -> i64 { command(&["TTL"], [key]) => integer }
    /// Like [`Client::ttl`], in milliseconds.
    fn pttl(key: impl AsRef<[u8]>) -> i64 { command(&["PTTL"], [key]) => integer }
    /// Clears a key's deadline, and says whether it had one.
    fn persist(key: impl AsRef<[u8]>) -> bool { command(&["PERSIST"], [key]) => is_one }
    /// The keys that match a glob, in no particular order.
    fn keys(pattern: impl AsRef<[u8]>) -> Vec<Vec<u8>> { command(&["KEYS"], [pattern]) => list }
    /// Deletes every key of this client's database, with no events.
    fn flushdb() -> () { Request::command(["FLUSHDB"]) => ignore }
    /// Runs a Lua script as one transaction, with these as its `KEYS` and `ARGV`.
    fn eval(
        script: impl AsRef<[u8]>, keys: impl IntoIterator<Item: AsRef<[u8]>>, arguments: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Reply {
        with_lists("EVAL", script.as_ref(), keys, arguments) => Ok
    }
    /// Like [`Client::eval`], by the script's SHA-1. It fails with `NOSCRIPT` if the bus does not have that.
    fn evalsha(
        sha: impl AsRef<[u8]>, keys: impl IntoIterator<Item: AsRef<[u8]>>, arguments: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Reply {
        with_lists("EVALSHA", sha.as_ref(), keys, arguments) => Ok
    }
    /// Keeps a script for [`Client::evalsha`], and returns its SHA-1.
    fn script_load(script: impl AsRef<[u8]>) -> String { command(&["SCRIPT", "LOAD"], [script]) => entry::text }
    /// The names and values of the settings that match a glob.
    fn config_get(pattern: &str) -> Vec<(String, String)> {
        Request::command(["CONFIG", "GET", pattern]) => pairs
    }
    /// Changes a setting, such as `notify-keyspace-events`, for the whole bus.
    fn config_set(name: &str, value: &str) -> () {
        Request::command(["CONFIG", "SET", name, value]) => ignore
    }
}

methods! {
    impl Client, AsyncClient as _client;

    /// Adds an entry to a stream, which is made if it is missing, and returns its id.
    fn xadd(key: impl AsRef<[u8]>, fields: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) -> String {
        add(key.as_ref(), &["*"], fields) => entry::text
    }
    /// Like [`Client::xadd`], and trims the stream to its newest `length` entries or a few more.
    fn xadd_capped(
        key: impl AsRef<[u8]>, length: u64, fields: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> String {
        add(key.as_ref(), &["MAXLEN", "~", &length.to_string(), "*"], fields) => entry::text
    }
    /// How many entries a stream has.
    fn xlen(key: impl AsRef<[u8]>) -> u64 { command(&["XLEN"], [key]) => count }
    /// The entries with ids from `start` to `end`, which may be `-` and `+`.
    fn xrange(key: impl AsRef<[u8]>, start: &str, end: &str, most: Option<u64>) -> Vec<StreamEntry> {
        range("XRANGE", key.as_ref(), [start, end], most) => entry::entries
    }
    /// Like [`Client::xrange`], the newest first.
    fn xrevrange(key: impl AsRef<[u8]>, end: &str, start: &str, most: Option<u64>) -> Vec<StreamEntry> {
        range("XREVRANGE", key.as_ref(), [end, start], most) => entry::entries
    }
    /// Deletes entries, and returns how many existed.
    fn xdel(key: impl AsRef<[u8]>, ids: impl IntoIterator<Item: AsRef<str>>) -> u64 {
        with_ids("XDEL", &[key.as_ref()], ids) => count
    }
    /// Trims a stream to its newest `length` entries, and returns how many went.
    fn xtrim(key: impl AsRef<[u8]>, length: u64) -> u64 {
        command(&["XTRIM"], [key.as_ref(), b"MAXLEN", length.to_string().as_bytes()]) => count
    }
    /// Acknowledges entries of a group, and returns how many were pending.
    fn xack(key: impl AsRef<[u8]>, group: impl AsRef<[u8]>, ids: impl IntoIterator<Item: AsRef<str>>) -> u64 {
        with_ids("XACK", &[key.as_ref(), group.as_ref()], ids) => count
    }
}

fn command(start: &[&str], rest: impl IntoIterator<Item: AsRef<[u8]>>) -> Request {
    let rest: Vec<_> = rest.into_iter().collect();
    Request::command(start.iter().map(|word| word.as_bytes()).chain(rest.iter().map(AsRef::as_ref)))
}

fn with_number(name: &str, key: &[u8], number: i64) -> Request {
    command(&[name], [key, number.to_string().as_bytes()])
}

fn with_lists(
    name: &str,
    script: &[u8],
    keys: impl IntoIterator<Item: AsRef<[u8]>>,
    arguments: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Request {
    let (keys, arguments) = (Vec::from_iter(keys), Vec::from_iter(arguments));
    let (count, lists) =
        (keys.len().to_string(), keys.iter().map(AsRef::as_ref).chain(arguments.iter().map(AsRef::as_ref)));
    command(&[name], [script, count.as_bytes()].into_iter().chain(lists))
}

fn set(key: &[u8], value: &[u8], options: SetOptions, last: Option<&str>) -> Request {
    let milliseconds;
    let lifetime = match options.lifetime {
        Lifetime::Unlimited => [None, None],
        Lifetime::Unchanged => [Some("KEEPTTL"), None],
        Lifetime::For(time) => {
            milliseconds = time.as_nanos().div_ceil(1_000_000).to_string();
            [Some("PX"), Some(&*milliseconds)]
        }
    };
    let condition = options.if_exists.map(|must_exist| if must_exist { "XX" } else { "NX" });
    let words = lifetime.into_iter().chain([condition, last]).flatten().map(str::as_bytes);
    command(&["SET"], [key, value].into_iter().chain(words))
}

fn ignore(_: Reply) -> Result<()> {
    Ok(())
}

fn count(reply: Reply) -> Result<u64> {
    Ok(reply.last_count())
}

fn is_one(reply: Reply) -> Result<bool> {
    Ok(integer(reply)? == 1)
}

fn pairs(reply: Reply) -> Result<Vec<(String, String)>> {
    let text = |word: &[u8]| String::from_utf8_lossy(word).into_owned();
    Ok(list(reply)?.as_chunks().0.iter().map(|[name, value]| (text(name), text(value))).collect())
}

fn integer(reply: Reply) -> Result<i64> {
    if let Reply::Integer(number) = reply { Ok(number) } else { Err(unexpected()) }
}

fn optional_bytes(reply: Reply) -> Result<Option<Vec<u8>>> {
    match reply {
        Reply::Nil => Ok(None),
        Reply::Bulk(bytes) => Ok(Some(bytes)),
        _ => Err(unexpected()),
    }
}

fn list(reply: Reply) -> Result<Vec<Vec<u8>>> {
    entry::items(reply)?.into_iter().map(entry::bytes).collect()
}

fn add(
    key: &[u8],
    options: &[&str],
    fields: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
) -> Request {
    let fields: Vec<_> = fields.into_iter().collect();
    let fields = fields.iter().flat_map(|(name, value)| [name.as_ref(), value.as_ref()]);
    command(&["XADD"], [key].into_iter().chain(options.iter().map(|word| word.as_bytes())).chain(fields))
}

fn range(name: &str, key: &[u8], [from, to]: [&str; 2], count: Option<u64>) -> Request {
    let count = count.map(|count| count.to_string());
    let options = [from, to].into_iter().chain(count.iter().flat_map(|count| ["COUNT", count]));
    command(&[name], [key].into_iter().chain(options.map(str::as_bytes)))
}

fn with_ids(name: &str, names: &[&[u8]], ids: impl IntoIterator<Item: AsRef<str>>) -> Request {
    let ids: Vec<_> = ids.into_iter().collect();
    command(&[name], names.iter().copied().chain(ids.iter().map(|id| id.as_ref().as_bytes())))
}
