//! Converts the options and the entries of a stream that is being followed.

use std::{mem, sync::Arc, time::Duration};

use nearcast::{
    FollowOptions, Followed,
    bindings::{Items, PackedEntry},
};
use pyo3::{IntoPyObjectExt, prelude::*, types::PyDict};

use crate::{
    client::Client,
    error::OrRaise,
    event::CachedName,
    guarded::Guarded,
    state::ClientState,
    task::{Outcome, Task},
    wait,
};

const CACHED_NAMES: usize = 64;

#[pyclass(frozen, module = "nearcast._native")]
pub struct Follower {
    state: Arc<ClientState>,
    items: Items<Followed<PackedEntry>>,
    /// The names of the last entry's fields, which the next is likely to share.
    names: Guarded<Vec<CachedName>>,
}

#[pymethods]
impl Follower {
    #[new]
    fn new(
        client: &Client,
        name: &Bound<'_, PyAny>,
        words: [Option<Bound<'_, PyAny>>; 3],
        claim_after: &Bound<'_, PyAny>,
        is_start_awaited: bool,
    ) -> PyResult<Self> {
        let (py, state) = (name.py(), client.state()?.clone());
        let encode = |word: Bound<'_, PyAny>| state.codec.encode(&word).map(|bytes| bytes.to_vec());
        let [after, group, consumer] = words.map(|word| word.map(encode).transpose());
        let options = FollowOptions {
            after: after?.map(|id| String::from_utf8_lossy(&id).into_owned()),
            group: group?,
            consumer: consumer?,
            claim_after: match claim_after.extract()? {
                None => None,
                seconds => Some(wait::duration(seconds)?.unwrap_or(Duration::MAX)),
            },
        };
        let items = state.client(py).follow_items(&state.codec.encode(name)?, options, is_start_awaited);
        Ok(Self { items: items.or_raise(py)?, names: Guarded::new(py, Vec::new())?, state })
    }

    /// `(id, fields)` for an entry, `(None, lost)` for a gap, or `None` if nothing has been read.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let entry = match self.items.take() {
            None => return Ok(py.None().into_bound(py)),
            Some(Followed::Gap { lost }) => return (py.None(), lost).into_bound_py_any(py),
            Some(Followed::Entry(entry)) => entry,
        };
        let (codec, mut names, fields) = (&self.state.codec, self.names.with(py, mem::take), PyDict::new(py));
        for (index, (name, value)) in entry.fields().enumerate() {
            if index == names.len() && index < CACHED_NAMES {
                names.push(CachedName::default());
            }
            let name = names[index.min(CACHED_NAMES - 1)].get_or_decode(py, codec, name);
            fields.set_item(codec.finish_decoding(name)?, codec.decode(py, value)?)?;
        }
        self.names.with(py, |place| mem::swap(place, &mut names));
        (entry.with_id(|id| codec.decode(py, id))?, fields).into_bound_py_any(py)
    }

    fn begin(&self, py: Python<'_>) -> PyResult<Task> {
        Task::new(py, &self.state, self.items.begin().map(|()| Outcome::Flag(true)))
    }

    /// Its result is false once the follower has been closed.
    fn wait(&self, py: Python<'_>) -> PyResult<Task> {
        Task::new(py, &self.state, self.items.wait().map(Outcome::Flag))
    }

    fn close(&self, py: Python<'_>) -> PyResult<Task> {
        Task::new(py, &self.state, self.items.close().map(|()| Outcome::Flag(true)))
    }
}
