//! Starts a thread, and tells whether it is the current one.

use std::{io, mem::MaybeUninit, os::unix::thread::JoinHandleExt, ptr, thread};

/// Starts a thread with every signal blocked, so that signals go to the program's own threads.
pub(crate) fn spawn(
    builder: thread::Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    let mut all = MaybeUninit::uninit();
    let mut previous = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `previous`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = builder.spawn(run);
    // SAFETY: `previous` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut()) };
    spawned
}

pub(crate) fn is_current(thread: &thread::JoinHandle<()>) -> bool {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() == thread.as_pthread_t() as libc::pthread_t }
}
