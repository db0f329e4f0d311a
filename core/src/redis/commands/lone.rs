//! A request that had its connection to itself, so that its caller can read the reply.

use std::{os::fd::AsFd, sync::Arc, time::Duration};

use crate::{
    Pending, Reply,
    bus::Fetch,
    redis::{answer::Answer, engine::Engine, topology::Node},
    sys::pipe,
};

pub(super) struct Lone {
    pub engine: Arc<Engine>,
    pub node: Node,
    pub answer: Arc<Answer>,
}

impl Lone {
    pub fn into_pending<T: 'static>(self, convert: fn(Reply) -> T) -> Pending<T> {
        let lone = Arc::new(self);
        let fetch = lone.clone();
        let mut pending = Pending::new(async move {
            lone.hand_over();
            lone.answer.arrival().await.map(convert)
        });
        pending.fetch = Some(fetch);
        pending
    }

    /// The caller will not read the reply, so the background thread must.
    fn hand_over(&self) {
        if self.answer.is_awaited() {
            self.engine.commands.lock().watch_all(&self.engine.network);
        }
    }
}

impl Fetch for Lone {
    fn fetch(&self, timeout: Option<Duration>) -> bool {
        if self.answer.is_inherited() {
            return false;
        }
        let Some(socket) = self.engine.commands.lock().lend(&self.node, &self.answer) else { return false };
        pipe::wait_readable([socket.as_fd()], timeout);
        self.engine.commands.lock().take_back(&self.engine.network, &self.answer);
        true
    }
}

impl Drop for Lone {
    fn drop(&mut self) {
        self.hand_over();
    }
}
