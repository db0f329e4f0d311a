//! A subscriber's stream, as dicts. Only [`Idle::wait`] blocks, and it holds no lock.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use nearcast::{Error, ErrorKind, Subscriber, SubscriberHandle, Wake};
use pyo3::{
    exceptions::PyStopIteration,
    prelude::*,
    types::{PyBytes, PyDict, PyTuple},
};

use crate::{
    client::Client,
    codec::Decoding,
    error::OrRaise,
    event::{NameCache, RawEvent},
    guarded::Guarded,
    poller::Watch,
    state::ClientState,
    wait,
};

#[pyclass(frozen, module = "nearcast._native")]
pub struct Reader {
    pub state: Arc<ClientState>,
    /// `None` once closed.
    stream: Guarded<Option<OpenReader>>,
    has_handlers: AtomicBool,
    copies: bool,
}

struct OpenReader {
    subscriber: Subscriber,
    names: NameCache,
}

impl Reader {
    pub fn handle(&self, py: Python<'_>) -> PyResult<SubscriberHandle> {
        let handle = self.read(py, |stream| Ok(Some(stream.subscriber.handle())))?;
        handle.ok_or_else(|| Error::new(ErrorKind::Closed, "the subscriber is closed")).or_raise(py)
    }

    /// Runs `access` unless the reader is closed.
    #[inline]
    fn read<T>(
        &self,
        py: Python<'_>,
        access: impl FnOnce(&mut OpenReader) -> nearcast::Result<Option<T>>,
    ) -> PyResult<Option<T>> {
        self.stream.with(py, |stream| stream.as_mut().map_or(Ok(None), access)).or_raise(py)
    }

    #[inline]
    fn next<'py>(&self, py: Python<'py>, watch: Option<&Watch>) -> PyResult<Option<RawEvent<'py>>> {
        let (codec, watch) = (&self.state.codec, watch.map(|watch| &watch.0));
        self.read(py, |OpenReader { subscriber, names }| {
            Ok(subscriber.receive_shared(watch)?.map(|(event, shared)| {
                let payload = |data: &[u8]| match shared {
                    _ if self.copies => codec.start_decoding(py, data),
                    Some(payload) => Decoding::Shared(py, payload.clone()),
                    None => Decoding::ToView(PyBytes::new(py, data).into_any()),
                };
                RawEvent::new(py, codec, names, event, payload)
            }))
        })
    }

    /// The next event, and whether it is a message that can skip `BasePubSub._route`.
    #[inline]
    fn next_dict<'py>(&self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyDict>, bool)>> {
        let Some(raw) = self.next(py, None)? else { return Ok(None) };
        let skips_routing = raw.is_message() && !self.has_handlers.load(SeqCst);
        Ok(Some((raw.into_dict(py, &self.state.codec)?, skips_routing)))
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, client: &Client, keep_latest: &Bound<'_, PyAny>, copies: bool) -> PyResult<Self> {
        let state = client.state()?.clone();
        let client = match keep_latest.extract()? {
            Some(messages) => state.client(py).keeping_latest(messages).or_raise(py)?,
            None => state.client(py),
        };
        let subscriber = client.subscriber().or_raise(py)?;
        let stream = Guarded::new(py, Some(OpenReader { subscriber, names: NameCache::default() }))?;
        Ok(Self { state, stream, has_handlers: AtomicBool::new(false), copies })
    }

    /// The next event, if there is one now. After `None`, `watch` is due when there may be one.
    #[pyo3(signature = (watch=None, /))]
    fn take<'py>(&self, py: Python<'py>, watch: Option<&Watch>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.next(py, watch)?.map(|raw| raw.into_dict(py, &self.state.codec)).transpose()
    }

    /// Like `take`, but an event that needs routing is wrapped in a tuple.
    fn take_or_wrap<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some((event, skips_routing)) = self.next_dict(py)? else { return Ok(None) };
        Ok(Some(if skips_routing { event.into_any() } else { PyTuple::new(py, [event])?.into_any() }))
    }

    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    /// Yields the messages that need no routing. It stops when there is no event, or at an event
    /// that needs routing, which becomes the value of `yield from`.
    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some((event, skips_routing)) = self.next_dict(py)? else { return Ok(None) };
        if skips_routing { Ok(Some(event)) } else { Err(PyStopIteration::new_err((event.unbind(),))) }
    }

    /// From now on, any message may have a handler.
    fn expect_handlers(&self) {
        self.has_handlers.store(true, SeqCst);
    }

    /// Something to wait on for the next event, or `None` if one is ready or the reader is closed.
    fn idle(&self, py: Python<'_>) -> PyResult<Option<Idle>> {
        self.read(py, |OpenReader { subscriber, .. }| {
            Ok((!subscriber.is_ready()?).then(|| Idle(subscriber.idle())))
        })
    }

    /// The unread messages, and their bytes.
    fn backlog(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        let backlog = self.read(py, |stream| stream.subscriber.backlog().map(Some))?.unwrap_or_default();
        Ok((backlog.messages, backlog.bytes))
    }

    /// Ends the waits that began before now.
    fn interrupt(&self, py: Python<'_>) {
        self.stream.with(py, |stream| stream.iter().for_each(|stream| stream.subscriber.interrupt()));
    }

    /// Closes the reader. It is not named `close`, because dropping a generator in `yield from` calls that.
    fn end(&self, py: Python<'_>) {
        drop(self.stream.with(py, Option::take));
    }
}

/// The moment at which a reader had nothing to read.
#[pyclass(frozen, module = "nearcast._native")]
pub struct Idle(nearcast::Idle);

#[pymethods]
impl Idle {
    /// Blocks until an event or an interruption has come since that moment, or for `timeout` seconds.
    #[pyo3(signature = (timeout, /))]
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<()> {
        let woken = wait::block(py, wait::duration(timeout)?, |limit| match self.0.wait(limit) {
            Ok(Wake::TimedOut | Wake::Signal) => None,
            outcome => Some(outcome),
        });
        woken?.transpose().map(drop).or_raise(py)
    }
}
