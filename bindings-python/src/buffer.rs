//! Payloads that Python reads and writes in place, through the buffer protocol.

use std::{
    ffi::c_int,
    ptr,
    sync::{Arc, OnceLock},
};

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

/// What the exports of a loan keep alive, in place of the loan. Some consumers release an export at
/// once and keep only its owner, so it is this object's end that shows that they have finished.
#[pyclass(frozen, module = "nearcast._native")]
struct LoanExport {
    loan: Arc<nearcast::Loan>,
    start: usize,
}

impl LoanExport {
    /// # Safety
    /// `view` is the one that Python asked to have filled.
    unsafe fn fill(slf: &Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Self { loan, start } = slf.get();
        let bytes = ptr::slice_from_raw_parts(ptr::with_exposed_provenance(*start), loan.len());
        // SAFETY: the caller's promise, and a loan does not move while it is shared.
        unsafe { export(slf.as_any(), view, bytes, false, flags) }
    }
}

#[pymethods]
impl LoanExport {
    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python gave `view`.
        unsafe { Self::fill(&slf, view, flags) }
    }
}

/// Who, with no [`LoanExport`], may have a loan's address. The flags of each request tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Writers {
    /// A `memoryview`, and all that is built on one, keeps its export.
    None,
    /// `readinto` makes a plain request, but so do extensions that then keep only the loan itself.
    WhoeverKeepsTheLoan,
    /// `numpy.ndarray(buffer=loan)` keeps only the loan, and its `base` may be the very reference
    /// that is published, so no count of references can rule it out.
    Unknown,
}

impl Writers {
    fn after_request(flags: c_int) -> Self {
        match flags & !ffi::PyBUF_WRITABLE {
            ffi::PyBUF_FULL_RO => Self::None,
            ffi::PyBUF_SIMPLE => Self::WhoeverKeepsTheLoan,
            _ => Self::Unknown,
        }
    }
}

/// From Python 3.14, passing a variable to a function may take no reference.
fn arguments_are_counted(py: Python<'_>) -> bool {
    static ARE_COUNTED: OnceLock<bool> = OnceLock::new();
    *ARE_COUNTED.get_or_init(|| py.version_info() < (3, 14))
}

/// A payload to fill in place and then publish. Write to it through `memoryview`, `readinto` or numpy.
#[pyclass(frozen, module = "nearcast")]
pub struct Loan(Guarded<LoanState>);

struct LoanState {
    /// It is shared with each export, and while it is being published.
    loan: Arc<nearcast::Loan>,
    /// The address that writers have. `None` if there are none.
    start: Option<usize>,
    writers: Writers,
}

impl LoanState {
    fn export(&mut self, flags: c_int) -> Option<LoanExport> {
        // This moves a loan that has been published, or inherited through a fork.
        if self.writers == Writers::None
            && let Some(loan) = Arc::get_mut(&mut self.loan)
        {
            self.start = Some(loan.as_mut_ptr().expose_provenance());
        }
        let start = self.start?;
        self.writers = self.writers.max(Writers::after_request(flags));
        Some(LoanExport { loan: self.loan.clone(), start })
    }
}

impl Loan {
    pub fn new(py: Python<'_>, loan: nearcast::Loan) -> PyResult<Self> {
        Guarded::new(py, LoanState { loan: Arc::new(loan), start: None, writers: Writers::None }).map(Self)
    }

    /// The loan, and whether nothing can write to it for as long as it is kept.
    /// `variables` is how many hold it when only the caller has it, or 0 if that is not known.
    pub fn share(slf: &Bound<'_, Self>, variables: isize) -> (Arc<nearcast::Loan>, bool) {
        let py = slf.py();
        slf.get().0.with(py, |state| {
            let is_sealed = Arc::get_mut(&mut state.loan).is_some()
                && match state.writers {
                    Writers::None => true,
                    Writers::WhoeverKeepsTheLoan => {
                        let argument = isize::from(variables > 0 && arguments_are_counted(py));
                        // SAFETY: `slf` is a live object.
                        variables + argument >= unsafe { ffi::Py_REFCNT(slf.as_ptr()) }
                    }
                    Writers::Unknown => false,
                };
            if is_sealed {
                (state.start, state.writers) = (None, Writers::None);
            }
            (state.loan.clone(), is_sealed)
        })
    }
}

#[pymethods]
impl Loan {
    fn __len__(&self, py: Python<'_>) -> usize {
        self.0.with(py, |state| state.loan.len())
    }

    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let export = slf.get().0.with(slf.py(), |state| state.export(flags));
        let export =
            export.ok_or_else(|| PyBufferError::new_err("the loan is being published by another thread"))?;
        // SAFETY: Python gave `view`.
        unsafe { LoanExport::fill(&Bound::new(slf.py(), export)?, view, flags) }
    }

    /// `numpy.frombuffer` keeps an export only of a type that has this method.
    unsafe fn __releasebuffer__(&self, _view: *mut ffi::Py_buffer) {}
}
