//! Controls a worker with signals, and looks at it in `/proc`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{ChildStdin, ChildStdout},
};

pub use rustix::process::Pid;
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Signal, kill_process},
};

use super::{PATIENCE, Process, files_in, wait_until};

/// Where buses are made.
pub fn memory() -> PathBuf {
    "/dev/shm".into()
}

pub fn has_output_in_time(output: &ChildStdout) -> bool {
    poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap())) == Ok(1)
}

impl Process {
    pub fn proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid.as_raw_nonzero()).into()
    }

    /// A field of each thread's status.
    pub fn status(&self, field: &str) -> Vec<String> {
        files_in(&self.proc("task")).iter().filter_map(|thread| status_of(thread, field)).collect()
    }

    fn is_all_in_state(&self, state: &str) -> bool {
        self.status("State").iter().all(|own| own == state)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_all_in_state("T")
    }

    /// Waits until no thread has run between two looks.
    pub fn await_sleep(&self) {
        let mut switches = Vec::new();
        wait_until("the process sleeps", || {
            let is_asleep = self.is_all_in_state("S");
            let before = std::mem::replace(&mut switches, self.status("voluntary_ctxt_switches"));
            is_asleep && before == switches
        });
    }

    pub fn pause(&self) {
        kill_process(self.pid, Signal::STOP).unwrap();
        self.await_stop();
    }

    pub fn resume(&self) {
        kill_process(self.pid, Signal::CONT).unwrap();
    }

    pub(super) fn send_kill(&self) {
        kill_process(self.pid, Signal::KILL).unwrap();
    }

    pub fn kill_but_keep_input(mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn usage(&self) -> Usage {
        Usage {
            descriptors: files_in(&self.proc("fd")).len(),
            mappings: fs::read_to_string(self.proc("maps")).unwrap().lines().count(),
            heap_kib: self.status("RssAnon")[0].parse().unwrap(),
        }
    }
}

fn status_of(task: &Path, field: &str) -> Option<String> {
    let status = fs::read_to_string(task.join("status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}

pub fn own_heap_kib() -> usize {
    status_of("/proc/self".as_ref(), "RssAnon").unwrap().parse().unwrap()
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub descriptors: usize,
    pub mappings: usize,
    /// Resident memory, other than the arena and the program.
    pub heap_kib: usize,
}
