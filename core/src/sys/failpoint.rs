//! Named places where tests stop a process, and settings that only tests may change.
//!
//! Without the `failpoints` feature all of this compiles to nothing.

/// Marks the instant after a shared write or a system call.
#[inline(always)]
pub(crate) fn failpoint(_name: &'static str) {
    #[cfg(feature = "failpoints")]
    trap::pass(_name);
}

/// The number in an environment variable, in a build for tests.
#[inline(always)]
pub(crate) fn test_setting(variable: &str) -> Option<u64> {
    if cfg!(feature = "failpoints") { std::env::var(variable).ok()?.parse().ok() } else { None }
}

#[cfg(feature = "failpoints")]
pub(crate) mod trap {
    use std::{
        ptr,
        sync::atomic::{AtomicI64, AtomicPtr, Ordering::SeqCst},
    };

    struct Trap {
        name: String,
        passes_left: AtomicI64,
        process: u32,
    }

    /// No lock, which would order threads that the real code leaves unordered, and not survive a fork.
    static TRAP: AtomicPtr<Trap> = AtomicPtr::new(ptr::null_mut());

    /// Has this process stop itself, once, on reaching `name` after passing it `passes` times.
    /// Its parent then kills or resumes it. A later call replaces this one.
    pub fn stop_at_failpoint(name: &str, passes: u32) {
        let passes_left = AtomicI64::new(passes.into());
        let trap = Trap { name: name.to_owned(), passes_left, process: std::process::id() };
        TRAP.store(Box::leak(Box::new(trap)), SeqCst);
    }

    pub(super) fn pass(name: &str) {
        // SAFETY: the pointer is null, or to a trap that is never freed.
        let Some(trap) = (unsafe { TRAP.load(SeqCst).as_ref() }) else { return };
        if trap.name == name
            && trap.process == std::process::id()
            && trap.passes_left.fetch_sub(1, SeqCst) == 0
        {
            stop();
        }
    }

    #[cfg(unix)]
    fn stop() {
        // SAFETY: it has no preconditions. Unlike `kill`, it stops this thread before it returns.
        unsafe { libc::raise(libc::SIGSTOP) };
    }

    /// Sets an event of the parent's, which then suspends the other threads, and waits for another.
    #[cfg(windows)]
    fn stop() {
        use windows_sys::Win32::System::Threading::*;
        let [stopped, resumed] = ["stopped", "resumed"].map(|what| {
            let name: Vec<u16> =
                format!("nearcast-test-{}-{what}\0", std::process::id()).encode_utf16().collect();
            // SAFETY: the name ends in a zero.
            unsafe { OpenEventW(EVENT_ALL_ACCESS, 0, name.as_ptr()) }
        });
        // SAFETY: a wrong handle is an error.
        unsafe { SignalObjectAndWait(stopped, resumed, INFINITE, 0) };
    }
}
