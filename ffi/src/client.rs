//! Connecting, publishing and running commands.

use std::{
    ffi::{c_char, c_void},
    mem::MaybeUninit,
};

use nearcast::Request;

use crate::{
    boundary::{create, free, given, guard, publication, put, text, words},
    options::Options,
    reply::Reply,
    status::Status,
};

/// An attachment to a bus. Any number of threads may use it at once.
pub struct Client(pub(crate) nearcast::Client);

/// Joins the bus at `url`: "memory://name", "local://name", "redis://host:6379" and so on.
/// NULL or "" means $NEARCAST_URL, else "local://".
///
/// A server is not contacted until the first command; nearcast_ping() tries it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_connect(
    url: *const c_char,
    client: Option<&mut MaybeUninit<Option<Box<Client>>>>,
) -> Status {
    // SAFETY: the header.
    unsafe { nearcast_connect_with(url, None, client) }
}

/// Like nearcast_connect(), with a copy of `options`. NULL means the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_connect_with(
    url: *const c_char,
    options: Option<&Options>,
    client: Option<&mut MaybeUninit<Option<Box<Client>>>>,
) -> Status {
    create(client, "client", || {
        // SAFETY: the header.
        let url = unsafe { text(url, "url") }?.unwrap_or_default();
        let options = options.map(|options| options.0.clone()).unwrap_or_default();
        nearcast::Client::connect_with(&url, options).map(Client)
    })
}

/// Frees a client. What was made from it keeps working.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_client_free(client: Option<Box<Client>>) {
    free(client);
}

/// Publishes to a channel. `receivers`, unless NULL, gets the number of deliveries.
///
/// It blocks only while a reader catches up, or until a server answers.
/// nearcast_pipeline_publish() never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_publish(
    client: Option<&Client>,
    channel: *const c_void,
    channel_len: usize,
    data: *const c_void,
    data_len: usize,
    receivers: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        // SAFETY: the header.
        let (channel, data) = unsafe { publication(channel, channel_len, data, data_len) }?;
        given(client, "client")?.0.publish(channel, data).map(|count| put(receivers, count))
    })
}

/// Like nearcast_publish(), to a shard channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_spublish(
    client: Option<&Client>,
    channel: *const c_void,
    channel_len: usize,
    data: *const c_void,
    data_len: usize,
    receivers: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        // SAFETY: the header.
        let (channel, data) = unsafe { publication(channel, channel_len, data, data_len) }?;
        given(client, "client")?.0.spublish(channel, data).map(|count| put(receivers, count))
    })
}

/// Checks that the bus answers.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_ping(client: Option<&Client>) -> Status {
    guard(|| given(client, "client")?.0.ping())
}

/// Runs a Redis command of `argc` words, such as {"SET", "job:1", "x", "EX", "30"}.
///
/// `argv_len` has the words' lengths, or is NULL if each ends in NUL. `reply` may be NULL.
/// An error reply gives NEARCAST_ERROR_RESPONSE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_command(
    client: Option<&Client>,
    argc: usize,
    argv: *const *const c_char,
    argv_len: *const usize,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    // SAFETY: the header.
    let run = || given(client, "client")?.0.run(Request::from(unsafe { words(argc, argv, argv_len) }?));
    match reply {
        Some(_) => create(reply, "reply", || run().map(Reply::from)),
        None => guard(|| run().map(drop)),
    }
}
