//! Commands that have been encoded, and the conversion of their replies.

use std::mem;

use nearcast::Request;
use pyo3::{
    exceptions::PyBaseException,
    prelude::*,
    types::{PyDict, PyList, PyTuple},
};

use crate::{client::Client, codec::Codec, guarded::Guarded, protect_thread};

/// A command's words. A name such as `PUBSUB NUMSUB` is split.
pub fn words(codec: &Codec, command: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
    let mut words = codec.encode_all(command)?;
    if words.first().is_some_and(|name| name.is_empty() || name.iter().any(u8::is_ascii_whitespace)) {
        let name = mem::take(&mut words[0]);
        let parts = name.split(u8::is_ascii_whitespace).filter(|part| !part.is_empty());
        words.splice(..1, parts.map(<[u8]>::to_vec));
    }
    Ok(words)
}

/// All are encoded before any is queued, so that a bad value sends none.
#[pyclass(frozen, module = "nearcast._native")]
pub struct Requests(pub Guarded<Vec<Request>>);

#[pymethods]
impl Requests {
    /// Each item of `stack` is a command and its options.
    #[new]
    fn new(client: &Client, stack: &Bound<'_, PyList>, is_transaction: bool) -> PyResult<Self> {
        let codec = &client.state()?.codec;
        let commands = stack.iter().map(|item| words(codec, &*item.cast::<PyTuple>()?.get_borrowed_item(0)?));
        let mut requests = Vec::with_capacity(if is_transaction { 1 } else { stack.len() });
        if is_transaction {
            requests.push(Request::transaction(commands.collect::<PyResult<_>>()?));
        } else {
            for words in commands {
                requests.push(Request::from(words?));
            }
        }
        Guarded::new(stack.py(), requests).map(Self)
    }

    fn may_block(&self, py: Python<'_>) -> bool {
        self.0.with(py, |requests| requests.iter().any(Request::may_block))
    }

    fn uses_keys(&self, py: Python<'_>) -> bool {
        self.0.with(py, |requests| requests.iter().any(Request::uses_keys))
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
