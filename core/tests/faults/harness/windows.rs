//! Controls a worker by its handle, and by the two events with which it stops at a failpoint.

#[path = "windows_threads.rs"]
mod threads;

use std::{
    cell::Cell,
    env,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    path::PathBuf,
    process::{Child, ChildStdout},
    ptr::{null, null_mut},
    thread,
    time::{Duration, Instant},
};

use windows_sys::Win32::{
    Foundation::{HANDLE, WAIT_OBJECT_0},
    System::{
        JobObjects::*,
        Pipes::PeekNamedPipe,
        Threading::{CreateEventW, SetEvent, WaitForSingleObject},
    },
};

use self::threads::{ThreadPlace, thread_places};
use super::{PATIENCE, Process, wait_until};

#[link(name = "ntdll")]
unsafe extern "system" {
    safe fn NtSuspendProcess(process: HANDLE) -> i32;
    safe fn NtResumeProcess(process: HANDLE) -> i32;
}

/// Where buses are made.
pub fn memory() -> PathBuf {
    env::temp_dir()
}

/// A pipe that has been closed counts as having output.
pub fn has_output_in_time(output: &ChildStdout) -> bool {
    let (began, mut bytes) = (Instant::now(), 0);
    // SAFETY: the handle is open, and only the count is asked for.
    while unsafe { PeekNamedPipe(output.as_raw_handle(), null_mut(), 0, null_mut(), &mut bytes, null_mut()) }
        != 0
        && bytes == 0
    {
        if began.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

pub struct Pid {
    /// Closing it ends the worker, so none outlives a failed test.
    job: OwnedHandle,
    stopped: OwnedHandle,
    resumed: OwnedHandle,
    is_suspended: Cell<bool>,
    is_at_failpoint: Cell<bool>,
}

impl Pid {
    pub fn from_child(child: &Child) -> Self {
        let own = |handle: HANDLE| {
            assert!(!handle.is_null());
            // SAFETY: each is new.
            unsafe { OwnedHandle::from_raw_handle(handle) }
        };
        let [stopped, resumed] = ["stopped", "resumed"].map(|what| {
            let name: Vec<u16> = format!("nearcast-test-{}-{what}\0", child.id()).encode_utf16().collect();
            // SAFETY: the name ends in a zero.
            own(unsafe { CreateEventW(null(), 0, 0, name.as_ptr()) })
        });
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: `limits` is of the type and size that the call is told.
        let job = unsafe {
            let (job, size) = (CreateJobObjectW(null(), null()), size_of_val(&limits) as u32);
            SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size);
            assert_ne!(AssignProcessToJobObject(job, child.as_raw_handle()), 0);
            own(job)
        };
        Self { job, stopped, resumed, is_suspended: Cell::new(false), is_at_failpoint: Cell::new(false) }
    }
}

impl Process {
    /// A failpoint stops only its own thread, so this suspends the others.
    pub fn is_stopped(&self) -> bool {
        // SAFETY: the handle is open.
        if unsafe { WaitForSingleObject(self.pid.stopped.as_raw_handle(), 0) } == WAIT_OBJECT_0 {
            self.pid.is_at_failpoint.set(true);
            self.pause();
        }
        self.pid.is_suspended.get()
    }

    /// Waits until every thread is in one of the kernel's waits, at the same place in two looks.
    /// Wine reports no thread's state, so this reads where each one is.
    pub fn await_sleep(&self) {
        let mut places = Vec::new();
        wait_until("the process sleeps", || {
            let before = std::mem::replace(&mut places, thread_places(&self.child));
            !places.is_empty() && before == places && places.iter().all(ThreadPlace::is_waiting)
        });
    }

    pub fn pause(&self) {
        if !self.pid.is_suspended.replace(true) {
            assert_eq!(NtSuspendProcess(self.child.as_raw_handle()), 0);
        }
    }

    pub fn resume(&self) {
        self.is_stopped();
        if self.pid.is_at_failpoint.take() {
            // SAFETY: the handle is open.
            unsafe { SetEvent(self.pid.resumed.as_raw_handle()) };
        }
        if self.pid.is_suspended.take() {
            assert_eq!(NtResumeProcess(self.child.as_raw_handle()), 0);
        }
    }

    pub(super) fn send_kill(&self) {
        // SAFETY: the handle is open.
        assert_ne!(unsafe { TerminateJobObject(self.pid.job.as_raw_handle(), 1) }, 0);
    }
}
