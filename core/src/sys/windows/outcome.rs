//! Turns what Windows's functions take and return into Rust's types.

use std::{
    ffi::OsStr,
    io,
    os::windows::{
        ffi::OsStrExt,
        io::{FromRawHandle, OwnedHandle},
    },
};

use windows_sys::{
    Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE},
    core::BOOL,
};

pub(super) fn check(has_succeeded: BOOL) -> io::Result<()> {
    if has_succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// For a function that returns its error.
pub(super) fn check_code(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
}

pub(super) fn has_code(cause: &io::Error, code: u32) -> bool {
    cause.raw_os_error() == Some(code as i32)
}

/// # Safety
/// `handle` is what a function that opens one has just returned.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// UTF-16 that ends in a zero.
pub(super) fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let units: Vec<u16> = text.as_ref().encode_wide().collect();
    match units.contains(&0) {
        true => Err(io::Error::new(io::ErrorKind::InvalidInput, "the name contains a NUL")),
        false => Ok([&units[..], &[0]].concat()),
    }
}
