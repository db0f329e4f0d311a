//! The requests of the tasks that share a client on an event loop.

use std::sync::Arc;

use nearcast::bindings;
use pyo3::prelude::*;

use crate::{
    client::Client,
    error::OrRaise,
    guarded::Guarded,
    poller::Watch,
    requests::Requests,
    state::ClientState,
    task::{Outcome, Task},
};

#[pyclass(frozen, module = "nearcast._native")]
pub struct Dispatcher {
    state: Arc<ClientState>,
    core: Guarded<bindings::Dispatcher>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, client: &Client) -> PyResult<Self> {
        let state = client.state()?.clone();
        Ok(Self { core: Guarded::new(py, bindings::Dispatcher::new(&state.client(py)))?, state })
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
        self.core.with(py, |core| core.publish(publication)).transpose().or_raise(py)
    }

    /// `None` if they were queued. Otherwise the caller runs the task, which gives their replies.
    fn submit(&self, py: Python<'_>, requests: &Requests) -> PyResult<Option<Task>> {
        let requests = requests.take(py);
        let task = self.core.with(py, |core| core.submit(requests));
        task.map(|task| Task::new(py, &self.state, task.map(Outcome::Replies))).transpose()
    }

    /// It names what was queued last.
    fn last_ticket(&self, py: Python<'_>) -> u64 {
        self.core.with(py, |core| core.last_ticket())
    }

    /// The tickets that have finished with their replies, and the seconds after which it is due at the latest.
    #[expect(clippy::type_complexity, reason = "it is a list of pairs and a time")]
    fn advance<'py>(
        &self,
        py: Python<'py>,
        watch: &Watch,
        is_due: bool,
    ) -> PyResult<(Vec<(u64, Bound<'py, PyAny>)>, Option<f64>)> {
        let mut finished = Vec::new();
        let report = |ticket, replies| finished.push((ticket, Outcome::Replies(replies)));
        let pause = self.core.with(py, |core| core.advance(&watch.0, is_due, report));
        let convert =
            |(ticket, replies): (u64, Outcome)| Ok((ticket, replies.into_python(py, &self.state.codec)?));
        Ok((
            finished.into_iter().map(convert).collect::<PyResult<_>>()?,
            pause.map(|pause| pause.as_secs_f64()),
        ))
    }
}
