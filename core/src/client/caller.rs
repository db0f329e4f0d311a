//! How the one who makes a request waits.

use std::task::Waker;

use super::Watch;

#[derive(Clone, Copy, Default)]
pub(super) struct Caller<'a> {
    /// Ends a [`Step::Wait`](crate::Step::Wait) early, which lets that be long.
    pub waker: Option<&'a Waker>,
    /// That of an event loop, which listens to the bus's bell itself.
    pub watch: Option<&'a Watch>,
    /// Whether its thread does nothing else meanwhile.
    pub blocks: bool,
}

impl<'a> Caller<'a> {
    pub fn woken_by(waker: &'a Waker) -> Self {
        Self { waker: Some(waker), ..Self::default() }
    }

    pub fn watching(watch: Option<&'a Watch>) -> Self {
        Self { waker: watch.map(Watch::waker), watch, blocks: false }
    }

    pub fn blocking(waker: Option<&'a Waker>) -> Self {
        Self { waker, watch: None, blocks: true }
    }
}
