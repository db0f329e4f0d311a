//! Services, and watching channels.

use std::{
    ffi::{c_char, c_int, c_void},
    mem::MaybeUninit,
};

use nearcast::{Receiver, Result, ServiceRequest};

use crate::{
    boundary::{bytes, create, free, given, guard, in_time, put, timeout},
    client::Client,
    loan::Loan,
    message::pointer_and_len,
    reply::Reply,
    status::Status,
};

/// One of a service's responders. Any number of threads may receive from it, and each request goes to one.
/// A forked child must make its own.
pub struct Responder(nearcast::Responder);

/// A request that a responder has received. Any thread may answer it, once.
pub struct Incoming(ServiceRequest);

/// The changes in some channels' numbers of subscribers. Any thread may use it. A forked child must make its own.
pub struct Watcher(nearcast::ChannelWatcher);

type Output<'a, T> = Option<&'a mut MaybeUninit<Option<Box<T>>>>;

/// Like `create`, for a handle that may not come in time.
fn create_in_time<T>(output: Output<'_, T>, name: &str, make: impl FnOnce() -> Result<Option<T>>) -> Status {
    guard(|| {
        let output = given(output, name)?.write(None);
        *output = make()?.map(Box::new);
        Ok(Status::ok_or_timeout(output.is_some()))
    })
}

fn string(bytes: Vec<u8>) -> Reply {
    nearcast::Reply::Bulk(bytes).into()
}

/// Sends `data` to one of the service's responders, and gives its reply as a string.
///
/// Returns NEARCAST_ERROR_NO_RESPONDER if there is none, NEARCAST_ERROR_RESPONDER if it fails the
/// request, drops it, loses it or dies, and NEARCAST_TIMEOUT if no reply comes within `timeout_ms`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_request(
    client: Option<&Client>,
    service: *const c_void,
    service_len: usize,
    data: *const c_void,
    data_len: usize,
    timeout_ms: c_int,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    create_in_time(reply, "reply", || {
        // SAFETY: the header.
        let (service, data) =
            unsafe { (bytes(service, service_len, "service")?, bytes(data, data_len, "data")?) };
        in_time(timeout_ms, |timeout| given(client, "client")?.0.request(service, data, timeout).map(string))
    })
}

/// Sends `data` to one of the service's responders, and waits for no reply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_dispatch(
    client: Option<&Client>,
    service: *const c_void,
    service_len: usize,
    data: *const c_void,
    data_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| unsafe {
        given(client, "client")?
            .0
            .dispatch(bytes(service, service_len, "service")?, bytes(data, data_len, "data")?)
    })
}

/// Like nearcast_request(), with no copy where the bus allows. The loan is freed, even on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_loan_request_and_free(
    loan: Option<Box<Loan>>,
    service: *const c_void,
    service_len: usize,
    timeout_ms: c_int,
    reply: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
) -> Status {
    create_in_time(reply, "reply", || {
        let Loan { loan, client } = *given(loan, "loan")?;
        // SAFETY: the header.
        let service = unsafe { bytes(service, service_len, "service") }?;
        in_time(timeout_ms, |timeout| client.request_loan(service, loan, timeout).map(string))
    })
}

/// Like nearcast_dispatch(), with no copy where the bus allows. The loan is freed, even on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_loan_dispatch_and_free(
    loan: Option<Box<Loan>>,
    service: *const c_void,
    service_len: usize,
) -> Status {
    guard(|| {
        let Loan { loan, client } = *given(loan, "loan")?;
        // SAFETY: the header.
        client.dispatch_loan(unsafe { bytes(service, service_len, "service") }?, loan)
    })
}

/// Waits until the service has `count` responders. Returns NEARCAST_TIMEOUT if it does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_wait_for_responders(
    client: Option<&Client>,
    service: *const c_void,
    service_len: usize,
    count: u64,
    timeout_ms: c_int,
) -> Status {
    guard(|| {
        // SAFETY: the header.
        let (client, service) =
            (given(client, "client")?, unsafe { bytes(service, service_len, "service") }?);
        let reached = in_time(timeout_ms, |timeout| client.0.wait_for_responders(service, count, timeout))?;
        Ok(Status::ok_or_timeout(reached.is_some()))
    })
}

/// Makes a responder of the service, which is reachable when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_responder_new(
    client: Option<&Client>,
    service: *const c_void,
    service_len: usize,
    responder: Option<&mut MaybeUninit<Option<Box<Responder>>>>,
) -> Status {
    // SAFETY: the header.
    let service = unsafe { bytes(service, service_len, "service") };
    create(responder, "responder", || given(client, "client")?.0.requests(service?).map(Responder))
}

/// Gives the next request. Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`.
///
/// NEARCAST_ERROR_RESPONDER is a warning that requests were lost or malformed. The rest still come.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_responder_receive(
    responder: Option<&Responder>,
    timeout_ms: c_int,
    request: Option<&mut MaybeUninit<Option<Box<Incoming>>>>,
) -> Status {
    create_in_time(request, "request", || {
        Ok(given(responder, "responder")?.0.receive(timeout(timeout_ms))?.map(Incoming))
    })
}

/// Has every receive return NEARCAST_CLOSED. Requests that were not received go to the other responders,
/// and those that were can still be answered.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_responder_close(responder: Option<&Responder>) -> Status {
    close(responder.map(|responder| &responder.0), "responder")
}

fn close<T: Send>(receiver: Option<&Receiver<T>>, name: &str) -> Status {
    guard(|| given(receiver, name).map(Receiver::close))
}

/// Closes and frees.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_responder_free(responder: Option<Box<Responder>>) {
    free(responder);
}

/// What the caller sent, valid until the request is freed. It does not end in NUL. NULL if `request` is.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_incoming_data(
    request: Option<&Incoming>,
    len: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    let (data, data_len) = pointer_and_len(request.map(|request| request.0.data()));
    put(len, data_len);
    data
}

/// Gives the caller `data`. For a request that was dispatched, it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_incoming_reply(
    request: Option<&Incoming>,
    data: *const c_void,
    data_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| given(request, "request")?.0.reply(unsafe { bytes(data, data_len, "data") }?))
}

/// Gives the caller NEARCAST_ERROR_RESPONDER, with `why` as its cause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_incoming_fail(
    request: Option<&Incoming>,
    why: *const c_void,
    why_len: usize,
) -> Status {
    // SAFETY: the header.
    guard(|| given(request, "request")?.0.fail(unsafe { bytes(why, why_len, "why") }?))
}

/// Frees a request. One that has not been answered fails.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_incoming_free(request: Option<Box<Incoming>>) {
    free(request);
}

/// Makes a watcher of the channels that match the glob `pattern`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_watcher_new(
    client: Option<&Client>,
    pattern: *const c_void,
    pattern_len: usize,
    watcher: Option<&mut MaybeUninit<Option<Box<Watcher>>>>,
) -> Status {
    // SAFETY: the header.
    let pattern = unsafe { bytes(pattern, pattern_len, "pattern") };
    create(watcher, "watcher", || given(client, "client")?.0.watch_channels(pattern?).map(Watcher))
}

/// Gives a channel's name as a string, and its number of subscribers: first for each that has any, and then
/// at each change. Returns NEARCAST_TIMEOUT if there is none within `timeout_ms`.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_watcher_receive(
    watcher: Option<&Watcher>,
    timeout_ms: c_int,
    channel: Option<&mut MaybeUninit<Option<Box<Reply>>>>,
    count: Option<&mut MaybeUninit<u64>>,
) -> Status {
    create_in_time(channel, "channel", || {
        let change = given(watcher, "watcher")?.0.receive(timeout(timeout_ms))?;
        Ok(change.map(|(channel, subscribers)| {
            put(count, subscribers);
            string(channel)
        }))
    })
}

/// Has every receive return NEARCAST_CLOSED.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_watcher_close(watcher: Option<&Watcher>) -> Status {
    close(watcher.map(|watcher| &watcher.0), "watcher")
}

/// Closes and frees.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_watcher_free(watcher: Option<Box<Watcher>>) {
    free(watcher);
}
