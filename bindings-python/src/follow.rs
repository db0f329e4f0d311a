//! A stream that is being followed, driven by a blocked thread or by an event loop.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use nearcast::{
    FollowOptions, Followed,
    bindings::{FollowDriver, Goal},
};
use pyo3::{IntoPyObjectExt, exceptions::PyRuntimeError, prelude::*, types::PyDict};

use crate::{
    client::{Client, ClientState, CloseWatch, LOOK_FOR_CLOSE},
    error::OrRaise,
    event::CachedName,
    guarded::Guarded,
    options::setting,
    poller::Watch,
    wait,
};

const CACHED_NAMES: usize = 64;

/// It is waited for as a `RequestQueue` is, after `aim` has said for what.
#[pyclass(frozen, module = "nearcast._native")]
pub struct Follower {
    state: Arc<ClientState>,
    /// `None` while a thread waits on it.
    work: Guarded<Option<Work>>,
    is_interrupted: AtomicBool,
}

struct Work {
    driver: FollowDriver,
    goal: Goal,
    has_reached: bool,
    close: CloseWatch,
    /// Those of the last entry's fields, which the next is likely to share.
    names: Vec<CachedName>,
}

impl Follower {
    fn with<R>(&self, py: Python<'_>, access: impl FnOnce(&mut Work) -> R) -> PyResult<R> {
        self.work.with(py, |work| work.as_mut().map(access)).ok_or_else(in_use)
    }

    /// Goes on with what a step has reached, unless something has closed.
    fn note(&self, work: &mut Work, has_reached: bool) -> nearcast::Result<bool> {
        let is_open_ended = work.goal == Goal::Item && !has_reached;
        work.has_reached = has_reached || is_open_ended && self.is_interrupted.load(Relaxed);
        if is_open_ended && !work.has_reached {
            work.close.check(&self.state)?;
        }
        Ok(work.has_reached)
    }
}

fn in_use() -> PyErr {
    PyRuntimeError::new_err("another thread is waiting for this stream's next entry")
}

#[pymethods]
impl Follower {
    #[new]
    fn new(client: &Client, name: &Bound<'_, PyAny>, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (py, state) = (name.py(), client.state()?.clone());
        let word = |name| {
            let value = setting::<Bound<'_, PyAny>>(settings, name)?;
            value.map(|value| state.codec.encode(&value).map(|bytes| bytes.to_vec())).transpose()
        };
        let options = FollowOptions {
            after: word("after")?.map(|id| String::from_utf8_lossy(&id).into_owned()),
            group: word("group")?,
            consumer: word("consumer")?,
            claim_after: match setting(settings, "claim_after")? {
                None => None,
                seconds => Some(wait::duration(seconds)?.unwrap_or(Duration::MAX)),
            },
        };
        let driver =
            FollowDriver::new(&state.client(py), &state.codec.encode(name)?, options).or_raise(py)?;
        let work = Work {
            driver,
            goal: Goal::Begin,
            has_reached: false,
            close: CloseWatch::new(&state),
            names: Vec::new(),
        };
        Ok(Self { work: Guarded::new(py, Some(work))?, state, is_interrupted: AtomicBool::new(false) })
    }

    /// `(id, fields)` for an entry, `(None, lost)` for a gap, or `None` if nothing has been read.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let codec = &self.state.codec;
        let (item, mut names) =
            self.with(py, |work| (work.driver.take_packed(), mem::take(&mut work.names)))?;
        let taken = match item {
            None => Ok(py.None().into_bound(py)),
            Some(Followed::Gap { lost }) => (py.None(), lost).into_bound_py_any(py),
            Some(Followed::Entry(entry)) => {
                let fields = PyDict::new(py);
                for (index, (name, value)) in entry.fields().enumerate() {
                    if index == names.len() && index < CACHED_NAMES {
                        names.push(CachedName::default());
                    }
                    let name = names[index.min(CACHED_NAMES - 1)].get_or_decode(py, codec, name);
                    fields.set_item(codec.finish_decoding(name)?, codec.decode(py, value)?)?;
                }
                (entry.with_id(|id| codec.decode(py, id))?, fields).into_bound_py_any(py)
            }
        };
        let _ = self.with(py, |work| mem::swap(&mut work.names, &mut names));
        taken
    }

    fn fix_start(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |work| work.driver.fix_start(None))?.or_raise(py)
    }

    /// `goal` is 0 for the start, 1 for an item and 2 for the end.
    fn aim(&self, py: Python<'_>, goal: usize) -> PyResult<()> {
        self.with(py, |work| {
            (work.goal, work.has_reached) = ([Goal::Begin, Goal::Item, Goal::End][goal], false);
            work.close = CloseWatch::new(&self.state);
        })
    }

    /// Ends every wait for an item, now and later.
    fn interrupt(&self) {
        self.is_interrupted.store(true, Relaxed);
    }

    fn is_finished(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |work| work.has_reached)
    }

    /// Does what needs no waiting. Call it again when `watch` is due, or after the seconds returned.
    #[pyo3(signature = (watch=None))]
    fn advance(&self, py: Python<'_>, watch: Option<&Watch>) -> PyResult<f64> {
        let step = |work: &mut Work| {
            let step = work.driver.poll(work.goal, watch.map(|watch| &watch.0))?;
            self.note(work, step.is_ok())?;
            Ok(step.err().flatten().map_or(LOOK_FOR_CLOSE, |pause| pause.min(LOOK_FOR_CLOSE)).as_secs_f64())
        };
        self.with(py, step)?.or_raise(py)
    }

    /// Blocks until the goal has been reached.
    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        // The wait releases the GIL, which `Guarded::with` forbids, so the work is moved out.
        let mut work = self.work.with(py, Option::take).ok_or_else(in_use)?;
        let outcome = wait::block(py, None, |limit| {
            let step = work.driver.wait(work.goal, limit.or(Some(LOOK_FOR_CLOSE)));
            let has_reached = step.and_then(|has_reached| self.note(&mut work, has_reached));
            has_reached.map(|has_reached| has_reached.then_some(())).transpose()
        });
        self.work.with(py, |place| *place = Some(work));
        outcome?.transpose().map(drop).or_raise(py)
    }
}
