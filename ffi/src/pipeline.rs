//! Requests that are sent without waiting, and whose results are collected later.

use std::{
    cell::LazyCell,
    collections::VecDeque,
    ffi::{c_char, c_int, c_void},
    mem::MaybeUninit,
    ptr,
    time::Duration,
};

use nearcast::{
    Publication, Request, Result,
    bindings::{Connection, Deadline, RawHandle},
};

use crate::{
    boundary::{create, free, given, guard, publication, put, refuse, timeout, words},
    client::Client,
    readiness::Readiness,
    reply::Reply,
    status::Status,
    transaction::{Outcome, Transaction},
};

/// Publishes and commands that never block, and that run in the order given. It is for poll
/// loops, and for sending a server many requests in one round trip.
///
/// Each request leaves one result, which is kept until nearcast_pipeline_receive() or
/// nearcast_pipeline_flush() takes it. Those two also start the requests that had to wait.
/// One thread at a time may use a pipeline. A forked child may only free one that it inherits.
pub struct Pipeline {
    connection: Connection<()>,
    transaction: Transaction,
    /// Results that the bus has no part in, each with the value of `taken` at which it is due.
    own_results: VecDeque<(u64, Result<nearcast::Reply>)>,
    /// How many results have been taken from `connection`.
    taken: u64,
    /// The reply that C has borrowed.
    borrowed_reply: Reply,
    readiness: Readiness,
    /// Whether C has the descriptor. If not, keeping it readable would waste system calls.
    is_watched: bool,
    retry_after: Option<Duration>,
}

impl Pipeline {
    #[inline]
    fn with<T: Into<Status>>(
        pipeline: Option<&mut Self>,
        act: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Status {
        guard(|| {
            let pipeline = given(pipeline, "pipeline")?;
            if pipeline.readiness.is_inherited() {
                return Err(refuse("pipeline", "was made before a fork; make a new one"));
            }
            let outcome = act(pipeline);
            if pipeline.connection.replies() > 0 || pipeline.has_own_result() {
                pipeline.set_readable_if_watched();
            }
            outcome
        })
    }

    fn set_readable_if_watched(&self) {
        if self.is_watched {
            self.readiness.set_readable();
        }
    }

    #[inline]
    fn publish(&mut self, channel: &[u8], data: &[u8], sharded: bool) {
        if self.transaction.is_open() {
            let name: &[u8] = if sharded { b"SPUBLISH" } else { b"PUBLISH" };
            return self.command([name, channel, data].map(Vec::from).into());
        }
        match self.connection.publish(Publication::new(channel, data, sharded), || ()) {
            Some(deliveries) => self.connection.keep(deliveries, ()),
            None => self.set_readable_if_watched(),
        }
    }

    fn command(&mut self, words: Vec<Vec<u8>>) {
        match self.transaction.handle(words) {
            Outcome::Run(request) => self.push(request),
            Outcome::Answer(result) => {
                let ahead = self.connection.unanswered() + self.connection.replies();
                self.own_results.push_back((self.taken + ahead as u64, result));
            }
        }
    }

    #[inline]
    fn has_own_result(&self) -> bool {
        self.own_results.front().is_some_and(|(due, _)| *due == self.taken)
    }

    /// A key command that is behind an untaken result waits for others, with which it can share a transaction.
    fn push(&mut self, request: Request) {
        self.connection.push(request, ());
        if self.connection.replies() == 0 || !self.connection.is_gathering() {
            self.advance();
        }
    }

    fn advance(&mut self) {
        self.retry_after = self.connection.advance(&self.readiness.watch);
    }

    /// The oldest result, or `None` if there is no request or the deadline has passed.
    fn next(&mut self, deadline: impl FnOnce() -> Deadline) -> Result<Option<nearcast::Reply>> {
        if self.has_own_result() {
            return self.own_results.pop_front().map(|(_, result)| result).transpose();
        }
        let deadline = LazyCell::new(deadline);
        while self.connection.replies() == 0 {
            self.readiness.clear()?;
            self.advance();
            if self.connection.replies() > 0 || self.connection.unanswered() == 0 || deadline.has_passed() {
                break;
            }
            self.readiness.wait(deadline.remaining().into_iter().chain(self.retry_after).min());
        }
        let result = self.connection.next_reply().map(|((), result)| result);
        self.taken += u64::from(result.is_some());
        result.transpose()
    }
}

/// Makes an empty pipeline.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_new(
    client: Option<&Client>,
    pipeline: Option<&mut MaybeUninit<Option<Box<Pipeline>>>>,
) -> Status {
    create(pipeline, "pipeline", || {
        Ok(Pipeline {
            connection: Connection::new(given(client, "client")?.0.clone()),
            transaction: Transaction::default(),
            own_results: VecDeque::new(),
            taken: 0,
            borrowed_reply: Reply::default(),
            readiness: Readiness::new()?,
            is_watched: false,
            retry_after: None,
        })
    })
}

/// Frees a pipeline. Requests that have not finished may never run, so flush it first.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_free(pipeline: Option<Box<Pipeline>>) {
    free(pipeline);
}

/// Publishes without blocking: at once if it can, and else later, from a copy.
/// Its result is the number of deliveries, or the reason that it failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pipeline_publish(
    pipeline: Option<&mut Pipeline>,
    channel: *const c_void,
    channel_len: usize,
    data: *const c_void,
    data_len: usize,
) -> Status {
    Pipeline::with(pipeline, |pipeline| {
        // SAFETY: the header.
        let (channel, data) = unsafe { publication(channel, channel_len, data, data_len) }?;
        pipeline.publish(channel, data, false);
        Ok(())
    })
}

/// Like nearcast_pipeline_publish(), to a shard channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pipeline_spublish(
    pipeline: Option<&mut Pipeline>,
    channel: *const c_void,
    channel_len: usize,
    data: *const c_void,
    data_len: usize,
) -> Status {
    Pipeline::with(pipeline, |pipeline| {
        // SAFETY: the header.
        let (channel, data) = unsafe { publication(channel, channel_len, data, data_len) }?;
        pipeline.publish(channel, data, true);
        Ok(())
    })
}

/// Like nearcast_command(), without blocking. Its result is the command's reply.
///
/// MULTI, EXEC and DISCARD work as on a connection to Redis. The commands and publishes between
/// them have the result QUEUED, and EXEC's is the array of their replies, or why none of them ran.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_pipeline_command(
    pipeline: Option<&mut Pipeline>,
    argc: usize,
    argv: *const *const c_char,
    argv_len: *const usize,
) -> Status {
    Pipeline::with(pipeline, |pipeline| {
        // SAFETY: the header.
        pipeline.command(unsafe { words(argc, argv, argv_len) }?);
        Ok(())
    })
}

/// Takes the oldest result: NEARCAST_OK and a reply, or the error of that one request.
/// Returns NEARCAST_TIMEOUT if it is not ready within `timeout_ms`, and at once if none is pending.
///
/// `reply` may be NULL. The reply is borrowed until the next call on this pipeline.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_receive(
    pipeline: Option<&mut Pipeline>,
    timeout_ms: c_int,
    reply: Option<&mut MaybeUninit<*const Reply>>,
) -> Status {
    let reply = reply.map(|reply| reply.write(ptr::null()));
    Pipeline::with(pipeline, |pipeline| {
        let result = pipeline.next(|| Deadline::after(timeout(timeout_ms)))?;
        let status = Status::ok_or_timeout(result.is_some());
        if let Some((reply, result)) = reply.zip(result) {
            pipeline.borrowed_reply = result.into();
            *reply = &pipeline.borrowed_reply;
        }
        Ok(status)
    })
}

/// Takes and discards results until none is pending, or else returns NEARCAST_TIMEOUT.
/// It stops at a request that failed and returns its error; call it again for the rest.
///
/// `receivers`, unless NULL, gets the sum of the integers that this call discarded.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_flush(
    pipeline: Option<&mut Pipeline>,
    timeout_ms: c_int,
    receivers: Option<&mut MaybeUninit<u64>>,
) -> Status {
    let mut sum = 0u64;
    let status = Pipeline::with(pipeline, |pipeline| {
        let deadline = Deadline::after(timeout(timeout_ms));
        while let Some(reply) = pipeline.next(|| deadline)? {
            if let nearcast::Reply::Integer(count) = reply {
                sum = sum.wrapping_add_signed(count);
            }
        }
        Ok(Status::ok_or_timeout(pipeline.connection.unanswered() == 0))
    });
    put(receivers, sum);
    status
}

/// How many requests have a result that has not been taken, or none yet. There is no limit, so
/// a sender that can outrun its readers should watch this.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_pending(pipeline: Option<&Pipeline>) -> usize {
    pipeline.map_or(0, |pipeline| {
        pipeline.connection.unanswered() + pipeline.connection.replies() + pipeline.own_results.len()
    })
}

/// A descriptor to watch for reading, which lasts as long as the pipeline. Do not read or close it.
/// Receive or flush when it is readable, or when nearcast_pipeline_retry_ms() has passed.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_fd(
    pipeline: Option<&mut Pipeline>,
    fd: Option<&mut MaybeUninit<RawHandle>>,
) -> Status {
    Pipeline::with(pipeline, |pipeline| {
        given(fd, "fd")?.write(pipeline.readiness.export_fd());
        pipeline.is_watched = true;
        Ok(())
    })
}

/// The timeout for a poll loop's next wait: how long until a publish that waits for a slow reader
/// should be tried again, or -1 if none waits.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_pipeline_retry_ms(pipeline: Option<&Pipeline>) -> c_int {
    let pause = pipeline.and_then(|pipeline| pipeline.retry_after);
    pause.map_or(-1, |pause| pause.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX))
}
