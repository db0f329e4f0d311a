//! The descriptor that tells a process that its feed has messages.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
    time::Duration,
};

use crate::{
    Result,
    sys::{
        fork::PrivateFd,
        pipe::{self, Pipe},
    },
};

pub(crate) struct Bell {
    descriptor: PrivateFd,
    /// Wakes the thread at the post for reasons within this process.
    nudge: Arc<Pipe>,
    is_manned: AtomicBool,
}

impl Bell {
    pub fn new(descriptor: PrivateFd) -> Result<Self> {
        Ok(Self { descriptor, nudge: Arc::new(Pipe::new()?), is_manned: AtomicBool::new(false) })
    }

    /// Only one blocked thread listens to the bell, or each message would wake them all.
    pub fn take_post(&self) -> Option<Post<'_>> {
        (!self.is_manned.swap(true, Ordering::Acquire)).then(|| Post(self))
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// The right to sleep on the bell.
pub(crate) struct Post<'a>(&'a Bell);

impl Post<'_> {
    pub fn waker(&self) -> Waker {
        Waker::from(self.0.nudge.clone())
    }

    /// Sleeps until the bell rings, the waker is used or the time is up. False after a signal.
    pub fn sleep(&self, timeout: Option<Duration>) -> bool {
        let woken = pipe::wait_readable([self.0.as_fd(), self.0.nudge.as_fd()], timeout);
        if let Some([_, true]) = woken {
            pipe::empty(&self.0.nudge);
        }
        woken.is_some()
    }
}

impl Drop for Post<'_> {
    fn drop(&mut self) {
        self.0.is_manned.store(false, Ordering::Release);
    }
}
