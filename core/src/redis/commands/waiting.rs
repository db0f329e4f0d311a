//! How a caller waits for a command's answer.

use std::{future::poll_fn, os::fd::AsFd, sync::Arc, time::Duration};

use crate::{
    Pending, Reply,
    bus::Fetch,
    redis::{answer::Answer, engine::Engine, topology::Node},
    sys::pipe,
};

/// For a request that shares its connection with others, and may not have been written yet.
pub(super) fn in_company<T: 'static>(
    engine: Arc<Engine>,
    answer: Arc<Answer>,
    convert: fn(Reply) -> T,
) -> Pending<T> {
    Pending::new(poll_fn(move |context| {
        let polled = answer.poll(context.waker());
        if polled.is_pending() && engine.commands.is_gathering() {
            engine.commands.with(|commands| commands.hurry(&engine.network));
        }
        polled.map_ok(convert)
    }))
}

/// A request that had its connection to itself, so that its caller can read the reply.
pub(super) struct Lone {
    pub engine: Arc<Engine>,
    pub node: Node,
    pub answer: Arc<Answer>,
}

impl Lone {
    pub fn into_pending<T: 'static>(self, convert: fn(Reply) -> T) -> Pending<T> {
        let lone = Arc::new(self);
        let fetch = lone.clone();
        let mut pending = Pending::new(poll_fn(move |context| {
            lone.hand_over();
            lone.answer.poll(context.waker()).map_ok(convert)
        }));
        pending.fetch = Some(fetch);
        pending
    }

    /// The caller will not read the reply, so the background thread must.
    fn hand_over(&self) {
        if self.answer.is_awaited() {
            self.engine.commands.with(|commands| commands.hurry(&self.engine.network));
        }
    }
}

impl Fetch for Lone {
    fn fetch(&self, timeout: Option<Duration>) -> bool {
        let Self { engine, node, answer } = self;
        if answer.is_inherited() {
            return false;
        }
        let Some(socket) = engine.commands.with(|commands| commands.lend(node, answer)) else { return false };
        pipe::wait_readable([socket.as_fd()], timeout);
        engine.commands.with(|commands| commands.take_back(&engine.network, answer));
        true
    }
}

impl Drop for Lone {
    fn drop(&mut self) {
        self.hand_over();
    }
}
