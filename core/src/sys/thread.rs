//! Threads that stay out of the host program's way.

use std::{io, thread};

use super::os::{has_memory_for, threads};
use crate::{Error, Result};

const STACK_BYTES: usize = 2 << 20;

/// Dropping this leaves the thread running.
pub(crate) struct Thread(thread::JoinHandle<()>);

impl Thread {
    pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<Self> {
        if !has_memory_for(STACK_BYTES) {
            return Err(Error::io("start a thread", io::ErrorKind::OutOfMemory));
        }
        let builder = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
        threads::spawn(builder, run).map(Self).map_err(|cause| Error::io("start a thread", cause))
    }

    /// Unlike `thread::current`, it works while a thread ends.
    pub fn is_current(&self) -> bool {
        threads::is_current(&self.0)
    }

    /// Waits for it to end, unless it is the caller.
    pub fn join(self) {
        if !self.is_current() {
            let _ = self.0.join();
        }
    }
}
