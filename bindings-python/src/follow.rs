//! Converts the options, the entries and the jobs of a stream that is being followed.

use std::{mem, sync::Arc, time::Duration};

use nearcast::{
    Error, ErrorKind, FollowOptions, Followed, JobOptions,
    bindings::{Entries, PackedEntry},
};
use pyo3::{IntoPyObjectExt, exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::{
    client::Client,
    error::{OrRaise, exception},
    event::CachedName,
    guarded::Guarded,
    state::ClientState,
    task::{Outcome, Task},
};

const CACHED_NAMES: usize = 64;

struct Decoder {
    state: Arc<ClientState>,
    /// The names of the last entry's fields, which the next is likely to share.
    names: Guarded<Vec<CachedName>>,
}

impl Decoder {
    fn id<'py>(&self, py: Python<'py>, entry: &PackedEntry) -> PyResult<Bound<'py, PyAny>> {
        entry.with_id(|id| self.state.codec.decode(py, id))
    }

    fn fields<'py>(&self, py: Python<'py>, entry: &PackedEntry) -> PyResult<Bound<'py, PyDict>> {
        let (codec, mut names, fields) = (&self.state.codec, self.names.with(py, mem::take), PyDict::new(py));
        for (index, (name, value)) in entry.fields().enumerate() {
            if index == names.len() && index < CACHED_NAMES {
                names.push(CachedName::default());
            }
            let name = names[index.min(CACHED_NAMES - 1)].get_or_decode(py, codec, name);
            fields.set_item(codec.finish_decoding(name)?, codec.decode(py, value)?)?;
        }
        self.names.with(py, |place| mem::swap(place, &mut names));
        Ok(fields)
    }

    fn task(&self, py: Python<'_>, task: nearcast::bindings::Task<()>) -> PyResult<Task> {
        Task::new(py, &self.state, task.map(|()| Outcome::Flag(true)))
    }
}

fn wrong_type(name: &str, wanted: &str, value: &Bound<'_, PyAny>) -> PyErr {
    PyTypeError::new_err(format!("{name} must be {wanted}, not {value:?}"))
}

fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Option<Duration>> {
    let seconds = value.extract::<Option<f64>>().or_else(|_| value.call_method0("total_seconds")?.extract());
    match seconds.map_err(|_| wrong_type(name, "a number of seconds or a timedelta", value))? {
        None => Ok(None),
        Some(seconds @ 0.0..) => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        Some(seconds) => {
            let refusal = Error::new(ErrorKind::Argument, format!("{name} cannot be {seconds} seconds"));
            Err(exception(value.py(), &refusal))
        }
    }
}

fn attempts(value: &Bound<'_, PyAny>) -> PyResult<u32> {
    let whole = value.extract::<f64>().ok().filter(|count| count.trunc() == *count);
    whole
        .map(|count| count as u32)
        .ok_or_else(|| wrong_type("max_attempts", "a whole number or math.inf", value))
}

#[pyclass(frozen, module = "nearcast._native")]
pub struct Follower {
    decoder: Arc<Decoder>,
    entries: Entries,
    has_jobs: bool,
}

#[pymethods]
impl Follower {
    /// With `jobs`, which holds `max_attempts` and `keep`, it gives jobs.
    #[new]
    #[pyo3(signature = (client, name, words, claim_after, is_start_awaited, jobs=None))]
    fn new(
        client: &Client,
        name: &Bound<'_, PyAny>,
        words: [Option<Bound<'_, PyAny>>; 3],
        claim_after: &Bound<'_, PyAny>,
        is_start_awaited: bool,
        jobs: Option<[Bound<'_, PyAny>; 2]>,
    ) -> PyResult<Self> {
        let (py, state) = (name.py(), client.state()?.clone());
        let encode = |word: Bound<'_, PyAny>| state.codec.encode(&word).map(|bytes| bytes.to_vec());
        let [after, group, consumer] = words.map(|word| word.map(encode).transpose());
        let (key, group, consumer) = (encode(name.clone())?, group?, consumer?);
        let (client, claim_after) = (state.client(py), duration("claim_after", claim_after)?);
        let entries = if let Some([max_attempts, keep]) = &jobs {
            let max_attempts = Some(attempts(max_attempts)?);
            let keep = keep.extract().map_err(|_| wrong_type("keep", "True or False", keep))?;
            let options = JobOptions { group, consumer, claim_after, max_attempts, keep };
            client.job_entries(&key, options, is_start_awaited)
        } else {
            let after = after?.map(|id| String::from_utf8_lossy(&id).into_owned());
            client.follow_entries(
                &key,
                FollowOptions { after, group, consumer, claim_after },
                is_start_awaited,
            )
        };
        let decoder = Arc::new(Decoder { names: Guarded::new(py, Vec::new())?, state: state.clone() });
        Ok(Self { entries: entries.or_raise(py)?, decoder, has_jobs: jobs.is_some() })
    }

    fn another_loop(&self) -> Self {
        Self { decoder: self.decoder.clone(), entries: self.entries.another_loop(), has_jobs: self.has_jobs }
    }

    /// `(id, fields)` for an entry, `(id, job)` for a job, `(None, lost)` for a gap, or `None` if nothing has been read.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let decoder = &self.decoder;
        let lost = match self.has_jobs {
            true => match self.entries.take_job() {
                None => return Ok(py.None().into_bound(py)),
                Some(Followed::Gap { lost }) => lost,
                Some(Followed::Entry(job)) => {
                    return (decoder.id(py, job.entry())?, Job { decoder: decoder.clone(), job })
                        .into_bound_py_any(py);
                }
            },
            false => match self.entries.take_entry() {
                None => return Ok(py.None().into_bound(py)),
                Some(Followed::Gap { lost }) => lost,
                Some(Followed::Entry(entry)) => {
                    // An entry that cannot be decoded has not been handled.
                    let fields = decoder.fields(py, &entry).inspect_err(|_| self.entries.give_back())?;
                    return (decoder.id(py, &entry)?, fields).into_bound_py_any(py);
                }
            },
        };
        (py.None(), lost).into_bound_py_any(py)
    }

    fn give_back(&self) {
        self.entries.give_back();
    }

    fn begin(&self, py: Python<'_>) -> PyResult<Task> {
        self.decoder.task(py, self.entries.begin())
    }

    /// Its result is false once the follower has been closed.
    fn wait(&self, py: Python<'_>) -> PyResult<Task> {
        Task::new(py, &self.decoder.state, self.entries.wait().map(Outcome::Flag))
    }

    fn close(&self, py: Python<'_>) -> PyResult<Task> {
        self.decoder.task(py, self.entries.close())
    }
}

#[pyclass(frozen, module = "nearcast._native")]
pub struct Job {
    decoder: Arc<Decoder>,
    job: nearcast::Job,
}

#[pymethods]
impl Job {
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.decoder.fields(py, self.job.entry())
    }

    fn attempt(&self) -> u64 {
        self.job.attempt()
    }

    fn ack(&self, py: Python<'_>) -> PyResult<Task> {
        self.decoder.task(py, self.job.settle_task(None))
    }

    fn retry(&self, py: Python<'_>, delay: &Bound<'_, PyAny>) -> PyResult<Task> {
        self.decoder.task(py, self.job.settle_task(Some(duration("delay", delay)?)))
    }
}
