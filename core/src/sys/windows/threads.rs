//! Starts a thread, and tells whether it is the current one.

use std::{io, os::windows::io::AsRawHandle, ptr, sync::Once, thread};

use windows_sys::Win32::System::{
    LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    },
    Threading::{GetCurrentThreadId, GetThreadId},
};

pub(crate) fn spawn(
    builder: thread::Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    keep_library_loaded();
    builder.spawn(run)
}

/// Keeps `FreeLibrary` from unloading code that other threads still run.
pub(super) fn keep_library_loaded() {
    static PINNED: Once = Once::new();
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    PINNED.call_once(|| {
        // SAFETY: with these flags the address is not read. It only has to lie in this library.
        _ = unsafe { GetModuleHandleExW(flags, ptr::from_ref(&PINNED).cast(), &mut ptr::null_mut()) }
    });
}

pub(crate) fn is_current(thread: &thread::JoinHandle<()>) -> bool {
    // SAFETY: the handle is open.
    unsafe { GetCurrentThreadId() == GetThreadId(thread.as_raw_handle()) }
}

/// Nothing is needed here: Windows ends a thread without unwinding it.
#[inline]
pub fn park_if_ended_in_here() {}
