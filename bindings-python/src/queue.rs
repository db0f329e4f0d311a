//! Requests in flight, driven by a blocked thread or by an event loop.

use std::{
    iter, mem,
    sync::{Arc, OnceLock},
    time::Duration,
};

use nearcast::{Request, Scope, bindings::Connection};
use pyo3::prelude::*;

use crate::{
    client::{Client, ClientState, CloseWatch, LOOK_FOR_CLOSE},
    error::OrRaise,
    guarded::Guarded,
    poller::Watch,
    protect_thread,
    reader::Reader,
    requests::Requests,
    wait,
};

/// Blocks until every request has its reply.
pub fn finish(py: Python<'_>, state: &ClientState, connection: &mut Connection<()>) -> PyResult<()> {
    let close = connection.may_block().then(|| CloseWatch::new(state));
    let sleep = |limit| match look_for_close(close, state, limit) {
        Ok(limit) => {
            connection.advance_blocking(limit);
            (connection.unanswered() == 0).then_some(Ok(()))
        }
        Err(closed) => Some(Err(closed)),
    };
    wait::block(py, None, sleep)?.transpose().map(drop).or_raise(py)
}

/// With a watch, fails if the client has been closed. Else it returns how long to wait.
fn look_for_close(
    close: Option<CloseWatch>,
    state: &ClientState,
    pause: Option<Duration>,
) -> nearcast::Result<Option<Duration>> {
    match close {
        Some(close) => close.check(state).map(|()| pause.into_iter().chain([LOOK_FOR_CLOSE]).min()),
        None => Ok(pause),
    }
}

/// Runs requests in order. Each `push_*` method returns how many replies it will produce.
#[pyclass(frozen, module = "nearcast._native")]
pub struct RequestQueue {
    state: Arc<ClientState>,
    connection: Guarded<Connection<()>>,
    /// Set once it has a command that may block, after which it is not shared.
    close: OnceLock<CloseWatch>,
}

impl RequestQueue {
    pub fn with(py: Python<'_>, state: &Arc<ClientState>, connection: Connection<()>) -> PyResult<Self> {
        let close = if connection.may_block() { CloseWatch::new(state).into() } else { OnceLock::new() };
        Ok(Self { state: state.clone(), connection: Guarded::new(py, connection)?, close })
    }

    fn push(
        &self,
        py: Python<'_>,
        requests: impl IntoIterator<Item = Request, IntoIter: ExactSizeIterator>,
    ) -> usize {
        let requests = requests.into_iter();
        let count = requests.len();
        self.connection.with(py, |connection| {
            connection.reserve(count);
            requests.for_each(|request| connection.push(request, ()));
        });
        count
    }
}

#[pymethods]
impl RequestQueue {
    #[new]
    fn new(py: Python<'_>, client: &Client) -> PyResult<Self> {
        let state = client.state()?;
        Self::with(py, state, Connection::new(state.client(py)))
    }

    fn is_finished(&self, py: Python<'_>) -> bool {
        self.connection.with(py, |connection| connection.unanswered() == 0)
    }

    fn push_requests(&self, py: Python<'_>, requests: &Requests) -> usize {
        let requests = requests.0.with(py, mem::take);
        if requests.iter().any(Request::may_block) {
            self.close.get_or_init(|| CloseWatch::new(&self.state));
        }
        self.push(py, requests)
    }

    /// Converting a number may run Python code, so it is done only after `protect_thread`.
    fn push_wait_for_subscribers(
        &self,
        channel: &Bound<'_, PyAny>,
        count: &Bound<'_, PyAny>,
        timeout: &Bound<'_, PyAny>,
    ) -> PyResult<usize> {
        protect_thread();
        let (py, channel) = (channel.py(), self.state.codec.encode(channel)?);
        let (count, timeout) = (count.extract()?, wait::duration(timeout.extract()?)?);
        Ok(self.push(py, [Request::wait_for_subscribers(&channel, count, timeout)]))
    }

    /// `scope` is 0 for channels, 1 for patterns and 2 for shard channels.
    fn push_change(
        &self,
        reader: &Reader,
        scope: usize,
        subscribing: bool,
        names: &Bound<'_, PyAny>,
    ) -> PyResult<usize> {
        let (py, handle) = (names.py(), reader.handle(names.py())?);
        let (scope, names) = (Scope::ALL[scope], self.state.codec.encode_all(names)?);
        let request = match subscribing {
            true => Request::subscribe(&handle, scope, names),
            false => Request::unsubscribe(&handle, scope, names),
        };
        Ok(self.push(py, [request]))
    }

    fn push_stats(&self, py: Python<'_>) -> usize {
        self.push(py, [Request::stats()])
    }

    fn push_ping(&self, py: Python<'_>, reader: &Reader, message: &Bound<'_, PyAny>) -> PyResult<usize> {
        Ok(self.push(py, [Request::ping(&reader.handle(py)?, &self.state.codec.encode(message)?)]))
    }

    /// The number of deliveries, or `None` if the message was queued.
    fn publish(
        &self,
        channel: &Bound<'_, PyAny>,
        message: &Bound<'_, PyAny>,
        sharded: bool,
    ) -> PyResult<Option<u64>> {
        let (py, codec) = (channel.py(), &self.state.codec);
        // The coroutine that calls this has the message in a variable, as its own caller does.
        let (channel, data) = (codec.encode(channel)?, codec.encode_message(message, 2)?);
        let publication = data.publication(&channel, sharded);
        self.connection.with(py, |connection| connection.publish(publication, || ())).transpose().or_raise(py)
    }

    /// Does what needs no waiting. Call it again when `watch` is due, or after the seconds returned.
    #[pyo3(signature = (watch=None))]
    fn advance(&self, py: Python<'_>, watch: Option<&Watch>) -> PyResult<Option<f64>> {
        let (pause, is_finished) = self.connection.with(py, |connection| {
            (connection.advance(watch.map(|watch| &watch.0)), connection.unanswered() == 0)
        });
        // What has been read is never thrown away.
        let pause = look_for_close(self.close.get().copied().filter(|_| !is_finished), &self.state, pause);
        Ok(pause.or_raise(py)?.map(|pause| pause.as_secs_f64()))
    }

    /// Blocks until every request has its reply.
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        if self.is_finished(py) {
            return Ok(());
        }
        // The wait releases the GIL, which `Guarded::with` forbids, so the connection is moved out.
        let empty = Connection::new(self.state.client(py));
        let mut taken = self.connection.with(py, |connection| mem::replace(connection, empty));
        finish(py, &self.state, &mut taken)?;
        self.connection.with(py, |connection| *connection = taken);
        Ok(())
    }

    /// Takes the replies that have come, in order. A failure is there as its exception.
    fn replies<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        let replies = self.connection.with(py, |connection| {
            let mut replies = Vec::with_capacity(connection.replies());
            replies.extend(iter::from_fn(|| connection.next_reply()));
            replies
        });
        replies.into_iter().map(|((), reply)| self.state.codec.value_or_exception(py, reply)).collect()
    }
}
