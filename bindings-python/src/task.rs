//! Any operation of core's, for a thread to block on or an event loop to poll.

use std::{sync::Arc, task::Poll};

use nearcast::{
    Reply,
    bindings::{self, Progress},
};
use pyo3::{IntoPyObjectExt, exceptions::PyRuntimeError, prelude::*, types::PyList};

use crate::{codec::Codec, error::OrRaise, guarded::Guarded, poller::Watch, state::ClientState, wait};

/// What an operation gives, before it becomes a Python value.
pub enum Outcome {
    Reply(Reply),
    /// A list, in which a failure is its exception.
    Replies(Vec<nearcast::Result<Reply>>),
    Flag(bool),
}

impl Outcome {
    pub fn into_python<'py>(self, py: Python<'py>, codec: &Codec) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Reply(reply) => codec.value(py, reply),
            Self::Replies(replies) => {
                let values: Vec<_> =
                    replies.into_iter().map(|reply| codec.value_or_exception(py, reply)).collect();
                PyList::new(py, values).map(Bound::into_any)
            }
            Self::Flag(flag) => flag.into_bound_py_any(py),
        }
    }
}

/// Blocks until the task is done. An exception from a signal handler drops it.
pub fn finish<T: Send + 'static>(py: Python<'_>, mut task: bindings::Task<T>) -> PyResult<T> {
    wait::block(py, None, |limit| task.wait_for(limit))?.expect("it has no timeout").or_raise(py)
}

#[pyclass(frozen, module = "nearcast._native")]
pub struct Task {
    state: Arc<ClientState>,
    /// `None` once it has ended.
    task: Guarded<Option<bindings::Task<Outcome>>>,
}

impl Task {
    pub fn new(py: Python<'_>, state: &Arc<ClientState>, task: bindings::Task<Outcome>) -> PyResult<Self> {
        Ok(Self { state: state.clone(), task: Guarded::new(py, Some(task))? })
    }

    fn take(&self, py: Python<'_>) -> PyResult<bindings::Task<Outcome>> {
        self.task.with(py, Option::take).ok_or_else(|| PyRuntimeError::new_err("the task has ended"))
    }
}

#[pymethods]
impl Task {
    /// `(True, result)`, or else `(False, seconds)`: call it again when `watch` is due, or after those.
    /// Without a watch, call it again at once with one.
    #[pyo3(signature = (watch=None))]
    fn advance<'py>(&self, py: Python<'py>, watch: Option<&Watch>) -> PyResult<(bool, Bound<'py, PyAny>)> {
        let mut task = self.take(py)?;
        let progress = match watch {
            Some(watch) => task.advance(Some(&watch.0)),
            None if let Poll::Ready(outcome) = task.try_now() => Progress::Done(outcome),
            None => Progress::Waiting(None),
        };
        match progress {
            Progress::Done(outcome) => Ok((true, outcome.or_raise(py)?.into_python(py, &self.state.codec)?)),
            Progress::Waiting(pause) => {
                self.task.with(py, |place| *place = Some(task));
                Ok((false, pause.map(|pause| pause.as_secs_f64()).into_bound_py_any(py)?))
            }
        }
    }

    /// Blocks until it is done, and returns its result.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        finish(py, self.take(py)?)?.into_python(py, &self.state.codec)
    }

    /// Ends it now, since a traceback may keep this object for long.
    fn cancel(&self, py: Python<'_>) {
        drop(self.task.with(py, Option::take));
    }
}
