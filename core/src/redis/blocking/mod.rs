//! Commands that block, each on a connection of its own, so that they hold up no other call.
//!
//! A blocked connection cannot be pinged. So while a call lasts, its server is pinged on the shared
//! connection instead, and the call fails if that goes unanswered.

mod call;
mod pool;

use std::{future::poll_fn, sync::Arc, task::Waker};

use foldhash::HashMap;

use self::{call::BlockingCall, pool::Pool};
use super::{
    answer::AnswerCell,
    command_filter::Block,
    net::{self, Network, Token},
    node::Node,
};
use crate::{Pending, Reply, Result, sys::Lock};

/// A ping for the shared connection to a node, and where its answer goes.
type Ping = (Node, Arc<AnswerCell>);

pub(super) struct BlockingCalls {
    network: Arc<Network>,
    state: Lock<State>,
}

struct State {
    calls: HashMap<Token, BlockingCall>,
    started: usize,
    pool: Pool,
    pings: Vec<Ping>,
}

/// Dropping it closes the call's connection, which makes the server stop waiting.
struct Cancellation {
    calls: Arc<BlockingCalls>,
    token: Token,
    answer: Arc<AnswerCell>,
}

impl BlockingCalls {
    pub fn new(network: &Arc<Network>) -> Self {
        let pool = Pool::new(network);
        let state = Lock::new(State { calls: HashMap::default(), started: 0, pool, pings: Vec::new() });
        Self { network: network.clone(), state }
    }

    pub fn start(self: &Arc<Self>, words: &[Vec<u8>], block: Block) -> Pending<Reply> {
        let (answer, mut state) = (AnswerCell::new(), self.state.lock());
        let token = net::blocking_token(state.started);
        state.started += 1;
        state.calls.insert(token, BlockingCall::new(&self.network, token, words, block, answer.clone()));
        drop(state);
        self.advance(token);
        let cancellation = Cancellation { calls: self.clone(), token, answer };
        Pending::new(poll_fn(move |context| cancellation.answer().poll(context.waker())))
            .read_by(self.network.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().calls.is_empty()
    }

    pub fn has_its_descriptors(&self) -> bool {
        let state = self.state.lock();
        let connections = state.calls.values().filter_map(BlockingCall::connection).chain(state.pool.iter());
        connections.filter_map(|connection| connection.socket()).all(|socket| socket.is_ours())
    }

    pub fn advance(&self, token: Token) {
        let mut state = self.state.lock();
        let State { calls, pool, .. } = &mut *state;
        let outcome = calls.get_mut(&token).and_then(|call| call.advance(pool));
        let waker = outcome.and_then(|outcome| state.finish(token, outcome));
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Has each call look whether its server has been replaced.
    pub fn reroute(&self) {
        let tokens: Vec<_> = self.state.lock().calls.keys().copied().collect();
        tokens.into_iter().for_each(|token| self.advance(token));
    }

    /// Fails the calls whose server has gone silent, and returns the pings to send.
    pub fn tick(&self) -> Vec<Ping> {
        let mut state = self.state.lock();
        let State { calls, pool, pings, .. } = &mut *state;
        pool.tick();
        let ended = pings.extract_if(.., |(_, answer)| !answer.is_awaited());
        let is_alive = |answer: &AnswerCell| {
            answer.take().is_some_and(|outcome| outcome.err().is_none_or(|error| net::is_from_server(&error)))
        };
        let alive: Vec<_> = ended.filter(|(_, answer)| is_alive(answer)).map(|(node, _)| node).collect();
        let (outstanding, mut failures) = (pings.len(), Vec::new());
        for (&token, call) in calls {
            match call.tick(&alive) {
                Ok(Some(quiet)) if pings.iter().all(|(node, _)| node != quiet) => {
                    pings.push((quiet.clone(), AnswerCell::new()));
                }
                Ok(_) => {}
                Err(error) => failures.push((token, error)),
            }
        }
        let to_send = pings[outstanding..].to_vec();
        let wakers: Vec<_> =
            failures.into_iter().filter_map(|(token, error)| state.finish(token, Err(error))).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        to_send
    }
}

impl State {
    fn finish(&mut self, token: Token, outcome: Result<Reply>) -> Option<Waker> {
        self.calls.remove(&token)?.answer.set_without_waking(outcome)
    }
}

impl Cancellation {
    /// It is a method so that a closure captures the whole guard, and not just its field.
    fn answer(&self) -> &AnswerCell {
        &self.answer
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        if self.answer.is_awaited() {
            self.calls.state.lock().calls.remove(&self.token);
        }
    }
}
