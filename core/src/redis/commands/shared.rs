//! The commands behind their lock.

use std::{
    mem,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::Waker,
};

use super::Commands;
use crate::sys::Lock;

#[derive(Default)]
pub struct SharedCommands {
    commands: Lock<Commands>,
    /// Only a hint: what is gathered is written within a millisecond anyway.
    is_gathering: AtomicBool,
}

impl SharedCommands {
    /// Callers are woken afterwards. Woken at once, each would take one reply and sleep again.
    #[inline]
    pub(in crate::redis) fn with<R>(&self, work: impl FnOnce(&mut Commands) -> R) -> R {
        let mut commands = self.commands.lock();
        let result = work(&mut commands);
        self.is_gathering.store(commands.lines.iter().any(|line| line.gathers_until.is_some()), Relaxed);
        let answered = mem::take(&mut commands.lanes.answered);
        drop(commands);
        answered.into_iter().for_each(Waker::wake);
        result
    }

    pub(super) fn is_gathering(&self) -> bool {
        self.is_gathering.load(Relaxed)
    }
}
