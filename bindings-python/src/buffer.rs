//! Payloads that Python reads and writes in place, through the buffer protocol.

use std::{ffi::c_int, sync::Arc};

use nearcast::bindings::Payload;
use pyo3::{exceptions::PyBufferError, ffi, prelude::*};

use crate::guarded::Guarded;

/// # Safety
/// `view` is the one that Python asked `owner` to fill, and `owner` keeps `bytes` valid until it is released.
unsafe fn export(
    owner: &Bound<'_, PyAny>,
    view: *mut ffi::Py_buffer,
    bytes: *const [u8],
    is_read_only: bool,
    flags: c_int,
) -> PyResult<()> {
    let (start, length) = (bytes.cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
    // SAFETY: the caller's promise.
    match unsafe { ffi::PyBuffer_FillInfo(view, owner.as_ptr(), start, length, is_read_only.into(), flags) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(owner.py())),
    }
}

/// What a `memoryview` of a received payload keeps alive.
#[pyclass(frozen, module = "nearcast._native")]
pub struct SharedPayload(pub Payload);

#[pymethods]
impl SharedPayload {
    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python gave `view`, and the bytes last as long as this object.
        unsafe { export(slf.as_any(), view, (*slf.get().0).as_ref(), true, flags) }
    }
}

/// A payload to fill in place and then publish. Write to it through `memoryview`, `readinto` or numpy.
#[pyclass(frozen, module = "nearcast")]
pub struct Loan(Guarded<LoanState>);

struct LoanState {
    /// It is shared while it is being published.
    loan: Arc<nearcast::Loan>,
    views: usize,
    /// The address that those views have.
    start: usize,
}

impl Loan {
    pub fn new(py: Python<'_>, loan: nearcast::Loan) -> PyResult<Self> {
        Guarded::new(py, LoanState { loan: Arc::new(loan), views: 0, start: 0 }).map(Self)
    }

    /// The loan, and whether no view can write to it for as long as it is kept.
    pub fn share(&self, py: Python<'_>) -> (Arc<nearcast::Loan>, bool) {
        self.0.with(py, |state| (state.loan.clone(), state.views == 0))
    }
}

#[pymethods]
impl Loan {
    fn __len__(&self, py: Python<'_>) -> usize {
        self.0.with(py, |state| state.loan.len())
    }

    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let bytes = slf.get().0.with(slf.py(), |state| {
            if state.views == 0 {
                state.start = Arc::get_mut(&mut state.loan)?.as_mut_ptr().expose_provenance();
            }
            state.views += 1;
            Some(std::ptr::slice_from_raw_parts(
                std::ptr::with_exposed_provenance(state.start),
                state.loan.len(),
            ))
        });
        let bytes =
            bytes.ok_or_else(|| PyBufferError::new_err("the loan is being published by another thread"))?;
        // SAFETY: Python gave `view`, and the loan does not move while a view is counted.
        unsafe { export(slf.as_any(), view, bytes, false, flags) }
            .inspect_err(|_| slf.get().forget_view(slf.py()))
    }

    unsafe fn __releasebuffer__(slf: Bound<'_, Self>, _view: *mut ffi::Py_buffer) {
        slf.get().forget_view(slf.py());
    }
}

impl Loan {
    fn forget_view(&self, py: Python<'_>) {
        self.0.with(py, |state| state.views -= 1);
    }
}
