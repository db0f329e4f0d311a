//! How a caller waits for a command's answer.

use std::{
    future::poll_fn,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{Commands, SharedCommands, connection::BorrowedSocket};
use crate::{
    Pending, Reply,
    redis::{answer::AnswerCell, node::Node},
    sys,
    wait::{
        Source,
        spin::{Awaited, spin_until},
    },
};

/// Turns what [`Commands::submit`] returned into the caller's future.
pub(in crate::redis) fn pending<T: 'static>(
    commands: &Arc<SharedCommands>,
    (answer, solo_node): (Arc<AnswerCell>, Option<Node>),
    convert: fn(Reply) -> T,
) -> Pending<T> {
    if let Some(node) = solo_node {
        let request = Arc::new(SoloRequest { commands: commands.clone(), node, answer });
        let reader = request.clone();
        let future = poll_fn(move |context| {
            request.leave_to_reactor();
            request.answer.poll(context.waker()).map_ok(convert)
        });
        return Pending::new(future).read_by(reader);
    }
    // A pipelined request may not have been written yet.
    let (reader, commands) = (commands.network.clone(), commands.clone());
    let future = poll_fn(move |context| {
        let polled = answer.poll(context.waker());
        if polled.is_pending() && commands.is_gathering.load(Relaxed) {
            commands.with(Commands::flush_all);
        }
        polled.map_ok(convert)
    });
    Pending::new(future).read_by(reader)
}

/// A request that had its connection to itself, so that its caller can read the reply.
struct SoloRequest {
    commands: Arc<SharedCommands>,
    node: Node,
    answer: Arc<AnswerCell>,
}

impl SoloRequest {
    /// The caller will not sleep on the socket, so the reactor must watch it.
    fn leave_to_reactor(&self) {
        if self.answer.is_awaited() {
            self.commands.with(Commands::flush_all);
        }
    }
}

impl Source for SoloRequest {
    fn read_in_background(&self) {
        self.commands.network.read_in_background();
    }

    fn read_here(&self, timeout: Option<Duration>) -> bool {
        let Self { commands, node, answer } = self;
        if answer.is_inherited() {
            return false;
        }
        let Some(borrowed) = commands.with(|commands| commands.borrow_socket(node, answer)) else {
            return false;
        };
        borrowed.wait(timeout);
        commands.with(|commands| commands.return_socket(answer));
        true
    }
}

impl Drop for SoloRequest {
    fn drop(&mut self) {
        self.leave_to_reactor();
    }
}

impl BorrowedSocket {
    /// Waking a thread can take as long as a nearby server does, so a tight loop spins first.
    fn wait(&self, timeout: Option<Duration>) {
        let is_silent = |timeout| sys::wait([&*self.socket], timeout) == Some([false]);
        if spin_until(&self.spin_policy, Awaited::Reply, timeout, || Ok(!is_silent(Some(Duration::ZERO))))
            != Ok(true)
        {
            is_silent(timeout);
        }
    }
}
