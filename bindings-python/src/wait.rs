//! Blocks a thread without the GIL, and without missing Ctrl-C.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use nearcast::bindings::{Deadline, LONGEST_SLEEP_BEFORE_SIGNALS};
use pyo3::{exceptions::PyValueError, prelude::*};

/// A signal that arrives just before a sleep does not interrupt it. The first sleep is short, so that
/// such a signal is noticed soon.
const FIRST_SLEEP: Duration = Duration::from_millis(40);

/// Seconds since the first call, on a clock that a test cannot patch.
#[pyfunction]
pub fn monotonic() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

/// `None` and infinity are no limit, and a negative time is zero.
pub fn duration(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    match seconds {
        Some(seconds) if seconds.is_nan() => Err(PyValueError::new_err("a timeout cannot be NaN")),
        _ => Ok(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok())),
    }
}

/// Calls `sleep`, with its time limit, until it has a result or the time is up.
pub fn block<T: Send>(
    py: Python<'_>,
    timeout: Option<Duration>,
    mut sleep: impl FnMut(Option<Duration>) -> Option<T> + Send,
) -> PyResult<Option<T>> {
    let deadline = Deadline::after(timeout);
    let mut limit = Some(timeout.map_or(FIRST_SLEEP, |timeout| timeout.min(FIRST_SLEEP)));
    loop {
        if let Some(result) = py.detach(|| sleep(limit)) {
            return Ok(Some(result));
        }
        py.check_signals()?;
        limit = deadline.remaining().into_iter().chain(LONGEST_SLEEP_BEFORE_SIGNALS).min();
        if limit == Some(Duration::ZERO) {
            return Ok(None);
        }
    }
}
