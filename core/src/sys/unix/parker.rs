//! Puts a thread to sleep. Unlike `std::thread::park`, a signal ends the sleep, which is how
//! Ctrl-C reaches an interpreter without the thread waking up to look for it.

use std::{sync::Arc, task::Waker, time::Duration};

use crate::Result;

pub(crate) struct Parker(Arc<imp::Flag>);

impl Parker {
    pub fn new() -> Result<Self> {
        imp::new().map(Arc::new).map(Self)
    }

    pub fn waker(&self) -> Waker {
        Waker::from(self.0.clone())
    }

    /// Sleeps until the waker is used or the time is up. Returns false if a signal handler ran.
    pub fn park(&self, timeout: Option<Duration>) -> bool {
        imp::park(&self.0, timeout)
    }
}

#[cfg(target_os = "linux")]
mod imp {
    use std::{
        sync::atomic::{AtomicU32, Ordering::SeqCst},
        task::Wake,
    };

    use rustix::{io::Errno, thread::futex};

    use super::*;
    use crate::sys::unix::monotonic::timespec;

    pub struct Flag(AtomicU32);

    pub fn new() -> Result<Flag> {
        Ok(Flag(AtomicU32::new(0)))
    }

    pub fn park(flag: &Flag, timeout: Option<Duration>) -> bool {
        let slept = futex::wait(&flag.0, futex::Flags::PRIVATE, 0, timespec(timeout).as_ref());
        flag.0.swap(0, SeqCst);
        slept != Err(Errno::INTR)
    }

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            if self.0.swap(1, SeqCst) == 0 {
                let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
            }
        }
    }
}

/// A Mach semaphore takes no descriptor, and a signal ends a wait on it.
#[cfg(target_vendor = "apple")]
mod imp {
    use std::{
        ffi::{c_int, c_uint},
        io,
        sync::atomic::{AtomicBool, Ordering::SeqCst},
        task::Wake,
    };

    use super::*;
    use crate::{Error, sys::unix::fork::Generation};

    type Port = c_uint;

    /// Seconds and nanoseconds.
    #[repr(C)]
    struct MachTimespec(c_uint, c_int);

    const SYNC_POLICY_FIFO: c_int = 0;
    const KERN_ABORTED: c_int = 14;

    // A wrong port is an error, so none of these can break memory safety.
    unsafe extern "C" {
        safe static mach_task_self_: Port;
        safe fn semaphore_create(task: Port, semaphore: &mut Port, policy: c_int, value: c_int) -> c_int;
        safe fn semaphore_destroy(task: Port, semaphore: Port) -> c_int;
        safe fn semaphore_signal(semaphore: Port) -> c_int;
        safe fn semaphore_timedwait(semaphore: Port, timeout: MachTimespec) -> c_int;
    }

    pub struct Flag {
        semaphore: Port,
        /// Keeps wake-ups from piling up in the semaphore.
        is_signalled: AtomicBool,
        /// A forked child does not inherit the port, whose number may then be another's.
        generation: Generation,
    }

    pub fn new() -> Result<Flag> {
        let (mut semaphore, generation) = (0, Generation::now());
        match semaphore_create(mach_task_self_, &mut semaphore, SYNC_POLICY_FIFO, 0) {
            0 => Ok(Flag { semaphore, is_signalled: AtomicBool::new(false), generation }),
            code => Err(Error::io("create a semaphore", io::Error::other(format!("Mach error {code}")))),
        }
    }

    pub fn park(flag: &Flag, timeout: Option<Duration>) -> bool {
        let timeout = timeout.unwrap_or(Duration::MAX).min(Duration::from_secs(i32::MAX as u64));
        let timeout = MachTimespec(timeout.as_secs() as c_uint, timeout.subsec_nanos() as c_int);
        let slept = semaphore_timedwait(flag.semaphore, timeout);
        flag.is_signalled.swap(false, SeqCst);
        slept != KERN_ABORTED
    }

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            if !self.is_signalled.swap(true, SeqCst) && self.generation.is_current() {
                semaphore_signal(self.semaphore);
            }
        }
    }

    impl Drop for Flag {
        fn drop(&mut self) {
            if self.generation.is_current() {
                semaphore_destroy(mach_task_self_, self.semaphore);
            }
        }
    }
}
