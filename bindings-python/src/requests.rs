//! Commands that have been encoded, and the conversion of their replies.

use std::{mem, sync::Arc};

use nearcast::{Request, Scope};
use pyo3::{
    exceptions::PyBaseException,
    prelude::*,
    types::{PyDict, PyList, PyTuple},
};

use crate::{
    client::Client,
    guarded::Guarded,
    protect_thread,
    reader::Reader,
    state::ClientState,
    task::{Outcome, Task},
};

/// All are encoded before any is queued, so that a bad value sends none.
#[pyclass(frozen, module = "nearcast._native")]
pub struct Requests {
    state: Arc<ClientState>,
    requests: Guarded<Vec<Request>>,
}

impl Requests {
    fn of(py: Python<'_>, state: &Arc<ClientState>, requests: Vec<Request>) -> PyResult<Self> {
        Ok(Self { state: state.clone(), requests: Guarded::new(py, requests)? })
    }

    pub fn take(&self, py: Python<'_>) -> Vec<Request> {
        self.requests.with(py, mem::take)
    }
}

#[pymethods]
impl Requests {
    /// Each item of `stack` is a command and its options.
    #[new]
    fn new(client: &Client, stack: &Bound<'_, PyList>, is_transaction: bool) -> PyResult<Self> {
        let codec = &client.state()?.codec;
        let commands = stack.iter().map(|item| codec.words(&*item.cast::<PyTuple>()?.get_borrowed_item(0)?));
        let mut requests = Vec::with_capacity(if is_transaction { 1 } else { stack.len() });
        if is_transaction {
            requests.push(Request::transaction(commands.collect::<PyResult<_>>()?));
        } else {
            for words in commands {
                requests.push(Request::from(words?));
            }
        }
        Self::of(stack.py(), client.state()?, requests)
    }

    /// `scope` is 0 for channels, 1 for patterns and 2 for shard channels.
    #[staticmethod]
    fn change(reader: &Reader, scope: usize, subscribing: bool, names: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, handle) = (names.py(), reader.handle(names.py())?);
        let (scope, names) = (Scope::ALL[scope], reader.state.codec.encode_all(names)?);
        let request = match subscribing {
            true => Request::subscribe(&handle, scope, names),
            false => Request::unsubscribe(&handle, scope, names),
        };
        Self::of(py, &reader.state, vec![request])
    }

    #[staticmethod]
    fn ping(py: Python<'_>, reader: &Reader, message: &Bound<'_, PyAny>) -> PyResult<Self> {
        let request = Request::ping(&reader.handle(py)?, &reader.state.codec.encode(message)?);
        Self::of(py, &reader.state, vec![request])
    }

    /// A task that gives their replies. If it is `started`, what needs no waiting has been done.
    #[pyo3(signature = (*, started=false))]
    fn task(&self, py: Python<'_>, started: bool) -> PyResult<Task> {
        let task = self.state.client(py).pipeline_task(self.take(py)).map(Outcome::Replies);
        Task::new(py, &self.state, if started { task.started() } else { task })
    }
}

/// Converts each reply in place, by what `converter` gives for its command. Returns the places of the failures.
#[pyfunction]
pub fn convert_replies<'py>(
    replies: &Bound<'py, PyList>,
    stack: &Bound<'py, PyList>,
    converter: &Bound<'py, PyAny>,
) -> PyResult<Vec<usize>> {
    protect_thread();
    let (mut failures, mut last) = (Vec::new(), None::<(Bound<'py, PyAny>, Bound<'py, PyAny>)>);
    for (index, (reply, item)) in replies.iter().zip(stack).enumerate() {
        if reply.is_instance_of::<PyBaseException>() {
            failures.push(index);
            continue;
        }
        let (command, options): (Bound<'py, PyTuple>, Bound<'py, PyDict>) = item.extract()?;
        let (name, is_plain) = (command.get_item(0)?, options.is_empty());
        // A pipeline tends to repeat one command.
        let convert = match last.take() {
            Some((known, convert)) if is_plain && known.is(&name) => convert,
            _ => converter.call1((&name, options))?,
        };
        if !convert.is_none() {
            replies.set_item(index, convert.call1((reply,))?)?;
        }
        last = is_plain.then_some((name, convert));
    }
    Ok(failures)
}
