//! Threads that stay out of the host program's way.

use std::{mem::MaybeUninit, ptr, thread};

use crate::{Error, Result};

/// Starts a thread with every signal blocked, so that signals go to the program's own threads.
pub(crate) fn spawn_background(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut all = MaybeUninit::uninit();
    let mut previous = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `previous`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(run);
    // SAFETY: `previous` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut()) };
    spawned.map(drop).map_err(|cause| Error::io("start a thread", cause))
}
