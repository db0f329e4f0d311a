//! Payloads that Python reads and writes in place, through the buffer protocol.

use std::{ffi::c_int, mem, ptr, sync::OnceLock};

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

/// What exports and publishes keep alive, in place of the [`Loan`]. Some consumers release an export at
/// once and keep only its owner, so it is this object's references that show who may be writing.
#[pyclass(frozen, module = "nearcast._native")]
pub struct LoanMemory {
    pub loan: nearcast::Loan,
    /// The address that writers are given.
    start: usize,
}

impl LoanMemory {
    fn new(py: Python<'_>, mut loan: nearcast::Loan) -> PyResult<Py<Self>> {
        let start = loan.as_mut_ptr().expose_provenance();
        Py::new(py, Self { loan, start })
    }
}

#[pymethods]
impl LoanMemory {
    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Self { loan, start } = slf.get();
        let bytes = ptr::slice_from_raw_parts(ptr::with_exposed_provenance(*start), loan.len());
        // SAFETY: Python gave `view`, and the bytes last as long as this object.
        unsafe { export(slf.as_any(), view, bytes, false, flags) }
    }
}

fn references<T>(object: &Bound<'_, T>) -> isize {
    // SAFETY: the object is live.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) }
}

/// Who, with no reference to its [`LoanMemory`], may have a loan's address.
/// The flags of each request tell.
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
    memory: Py<LoanMemory>,
    /// Memory that the loan has left, and that a writer may still point at.
    former_memory: Option<Py<LoanMemory>>,
    writers: Writers,
    /// Set while a publish may rely on there being no writer.
    is_sealed: bool,
}

impl LoanState {
    /// `None` while it is being published.
    fn open<'py>(&mut self, py: Python<'py>, flags: c_int) -> PyResult<Option<Bound<'py, LoanMemory>>> {
        if references(self.memory.bind(py)) == 1 {
            self.is_sealed = false;
            // A loan that has been published, or shared by a fork, moves, unless an array has to see its writes.
            if self.writers != Writers::Unknown
                && let Some(copy) = self.memory.get().loan.copy_for_writing()
            {
                let former = mem::replace(&mut self.memory, LoanMemory::new(py, copy)?);
                self.former_memory = (self.writers != Writers::None).then_some(former);
            }
        }
        if self.is_sealed {
            return Ok(None);
        }
        self.writers = self.writers.max(Writers::after_request(flags));
        Ok(Some(self.memory.bind(py).clone()))
    }
}

impl Loan {
    pub fn new(py: Python<'_>, loan: nearcast::Loan) -> PyResult<Self> {
        let memory = LoanMemory::new(py, loan)?;
        let state = LoanState { memory, former_memory: None, writers: Writers::None, is_sealed: false };
        Guarded::new(py, state).map(Self)
    }

    /// The loan's memory, and whether nothing can write to it for as long as it is kept.
    /// `variables` is how many hold the loan when only the caller has it, or 0 if that is not known.
    pub fn share<'py>(slf: &Bound<'py, Self>, variables: isize) -> (Bound<'py, LoanMemory>, bool) {
        let py = slf.py();
        slf.get().0.with(py, |state| {
            let has_no_writer = references(state.memory.bind(py)) == 1
                && match state.writers {
                    Writers::None => true,
                    Writers::WhoeverKeepsTheLoan => {
                        variables > 0 && references(slf) <= variables + isize::from(arguments_are_counted(py))
                    }
                    Writers::Unknown => false,
                };
            if has_no_writer {
                (state.is_sealed, state.writers) = (true, Writers::None);
            }
            (state.memory.bind(py).clone(), has_no_writer)
        })
    }
}

#[pymethods]
impl Loan {
    fn __len__(&self, py: Python<'_>) -> usize {
        self.0.with(py, |state| state.memory.get().loan.len())
    }

    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let memory = slf.get().0.with(slf.py(), |state| state.open(slf.py(), flags))?;
        let memory =
            memory.ok_or_else(|| PyBufferError::new_err("the loan is being published by another thread"))?;
        // SAFETY: Python gave `view`.
        unsafe { LoanMemory::__getbuffer__(memory, view, flags) }
    }

    /// `numpy.frombuffer` keeps an export only of a type that has this method.
    unsafe fn __releasebuffer__(&self, _view: *mut ffi::Py_buffer) {}
}
