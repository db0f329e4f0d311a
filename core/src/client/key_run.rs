//! Runs the key commands at the front of a queue: together, and off an event loop if they wait for the disk.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use super::{
    Client, Request,
    background::{Background, unfinished},
    caller::Caller,
};
use crate::{
    Reply, Result, Step,
    commands::{self, Access, Call, Embedded, MOST_IN_A_RUN},
    sys::Lock,
};

/// Dropping this waits for a commit that has begun, so that no write comes after its caller's next.
#[derive(Default)]
pub(super) struct KeyRun(Option<(Background, Arc<Lent>)>);

/// Requests that a thread has, while stand-ins keep their places in the queue.
struct Lent {
    requests: Lock<Vec<Request>>,
    is_cancelled: AtomicBool,
}

impl KeyRun {
    /// Attempts the first of `waiting`, whatever its kind.
    #[inline]
    pub fn attempt<T>(
        &mut self,
        client: &Client,
        waiting: &mut VecDeque<(T, Request)>,
        caller: Caller<'_>,
    ) -> Result<Step<Reply>> {
        if (self.0.is_some() || !caller.blocks)
            && let Some(step) = self.attempt_on_thread(client, waiting, caller)?
        {
            return Ok(step);
        }
        if waiting.len() > 1 && waiting[0].1.as_call().is_some_and(|call| call.can_run_ahead()) {
            run_ahead(client, waiting.iter_mut().map(|(_, request)| request));
        }
        waiting[0].1.attempt_for(client, caller)
    }

    /// `None` if what is left to do does not wait for the disk.
    fn attempt_on_thread<T>(
        &mut self,
        client: &Client,
        waiting: &mut VecDeque<(T, Request)>,
        caller: Caller<'_>,
    ) -> Result<Option<Step<Reply>>> {
        loop {
            if let Some((work, lent)) = &self.0 {
                let outcome = work.poll(caller);
                if let Ok(Step::Wait(pause)) = outcome {
                    return Ok(Some(Step::Wait(pause)));
                }
                // In a forked child they are the parent's to run, and their stand-ins fail.
                if !work.is_inherited() {
                    lent.give_back(waiting);
                }
                self.0 = None;
                if let Step::Done(Some(reply)) = outcome? {
                    return Ok(Some(Step::Done(reply)));
                }
            }
            if caller.blocks || !embedded(client).is_some_and(|bus| bus.keyspace().is_durable()) {
                return Ok(None);
            } else if let Some(step) = waiting[0].1.wait_until_due(caller)? {
                return Ok(Some(step));
            }
            let has_keys = |(_, request): &&(T, Request)| request.key_calls().next().is_some();
            let run = waiting.iter().take(MOST_IN_A_RUN).take_while(has_keys);
            let writes = |call: &Call| call.access() != Some(Access::Reads);
            if !run.clone().any(|(_, request)| request.key_calls().any(writes)) {
                return Ok(None);
            }
            let length = run.count();
            let stand_in =
                |(_, place): &mut (T, Request)| mem::replace(place, Request::refused(unfinished()));
            let requests = Lock::new(waiting.iter_mut().take(length).map(stand_in).collect());
            let lent = Arc::new(Lent { requests, is_cancelled: AtomicBool::new(false) });
            let borrowed = lent.clone();
            let work = Background::start(client, move |client| borrowed.run(client));
            self.0 = Some((work.inspect_err(|_| lent.give_back(waiting))?, lent));
        }
    }
}

impl Drop for KeyRun {
    fn drop(&mut self) {
        if let Some((work, lent)) = self.0.take() {
            lent.is_cancelled.store(true, Relaxed);
            work.join();
        }
    }
}

impl Lent {
    /// Gives the first request's reply, or `None` if it waits for something other than the store.
    fn run(&self, client: &Client) -> Result<Option<Reply>> {
        let mut requests = self.requests.lock();
        loop {
            run_ahead(client, requests.iter_mut());
            match requests[0].attempt_for(client, Caller::blocking(None))? {
                Step::Done(reply) => return Ok(Some(reply)),
                Step::Wait(pause)
                    if requests[0].key_calls().next().is_some() && !self.is_cancelled.load(Relaxed) =>
                {
                    thread::sleep(pause)
                }
                _ => return Ok(None),
            }
        }
    }

    fn give_back<T>(&self, waiting: &mut VecDeque<(T, Request)>) {
        for ((_, place), request) in waiting.iter_mut().zip(self.requests.lock().drain(..)) {
            *place = request;
        }
    }
}

fn embedded(client: &Client) -> Option<&dyn Embedded> {
    client.bus().ok()?.embedded()
}

/// Key commands that follow each other cost one transaction of an embedded store.
fn run_ahead<'a>(client: &Client, requests: impl Iterator<Item = &'a mut Request>) {
    if let Some(bus) = embedded(client) {
        commands::run_ahead(bus, client.options(), requests.map_while(Request::as_call));
    }
}
