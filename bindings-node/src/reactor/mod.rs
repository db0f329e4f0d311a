//! Has the event loop turn core's poller when that is ready.

mod dispatcher;
mod libuv;
mod polled;
mod relayed;

use std::rc::Rc;

use napi::bindgen_prelude::{Env, Function};
use napi_derive::napi;
use nearcast::Poller;

use self::{dispatcher::Dispatcher, libuv::Libuv, polled::PolledWatch, relayed::RelayedWatch};

/// One for each copy of the package. It watches until it is collected or the environment ends.
#[napi]
pub struct Reactor {
    dispatcher: Rc<Dispatcher>,
    watch: LoopWatch,
}

enum LoopWatch {
    Polled(Rc<PolledWatch>),
    Relayed(Rc<RelayedWatch>),
}

#[napi]
impl Reactor {
    /// `on_due` gets the token of each connection that should read, or an error that affects them all.
    /// It gets `null` when the reactor waits for a call of `resume`.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, on_due: Function, has_libuv: bool) -> napi::Result<Self> {
        let dispatcher = Rc::new(Dispatcher::new(&env, on_due)?);
        let watch = match has_libuv.then(Libuv::find).flatten() {
            Some(libuv) => LoopWatch::Polled(PolledWatch::start(&env, libuv, dispatcher.clone())?),
            None => LoopWatch::Relayed(RelayedWatch::start(&env, dispatcher.clone())?),
        };
        Ok(Self { dispatcher, watch })
    }

    /// Sets whether the watch keeps `on_due` from being collected, and whether it keeps the loop alive.
    #[napi]
    pub fn set_references(&self, keeps_callback: bool, keeps_loop_alive: bool) {
        self.dispatcher.set_keeps_callback(keeps_callback);
        match &self.watch {
            LoopWatch::Polled(watch) => watch.set_keeps_loop_alive(keeps_loop_alive),
            LoopWatch::Relayed(watch) => watch.set_keeps_loop_alive(keeps_loop_alive),
        }
    }

    #[napi]
    pub fn resume(&self) {
        if let LoopWatch::Relayed(watch) = &self.watch {
            watch.resume();
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        match &self.watch {
            LoopWatch::Polled(watch) => watch.close(),
            LoopWatch::Relayed(watch) => watch.close(),
        }
    }
}

impl Reactor {
    pub fn poller(&self) -> &Poller {
        &self.dispatcher.poller
    }
}
