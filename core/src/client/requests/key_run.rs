//! Runs key commands on an embedded bus: several in one transaction, and off an event loop if they wait for the disk.

use std::time::Duration;

use super::key_watch::KeyWatch;
use crate::{
    Client, Error, Reply, Result, Step,
    commands::{self, Access, Call, Embedded, Transaction},
    sys::Deadline,
    wait,
};

/// Commands that follow each other, and the replies of the first of them.
struct KeyRun {
    calls: Vec<Call>,
    replies: Vec<Result<Reply>>,
}

impl KeyRun {
    fn attempt(&mut self, client: &Client, bus: &dyn Embedded) -> Option<Duration> {
        if self.replies.is_empty() {
            commands::run_ahead(bus, client.options(), self.calls.iter_mut());
        }
        while let Some(call) = self.calls.get_mut(self.replies.len())
            && (self.replies.is_empty() || call.has_run())
        {
            self.replies.push(match call.attempt(bus, client.options()) {
                Ok(Step::Done(reply)) => Ok(reply),
                Ok(Step::Wait(pause)) => return Some(pause),
                Ok(Step::Later(_)) => unreachable!("an embedded bus answers at once"),
                Err(error) => Err(error),
            });
        }
        None
    }
}

/// Runs one transaction's worth, which is at least one. Gives their replies, and the commands that are left.
pub(super) async fn run(client: Client, calls: Vec<Call>) -> Result<(Vec<Result<Reply>>, Vec<Call>)> {
    let KeyRun { mut calls, replies } = run_calls(&client, calls, None).await?;
    let left = calls.split_off(replies.len());
    calls.into_iter().for_each(|call| commands::spare_words::give_back(call.words));
    Ok((replies, left))
}

/// If the store is busy, a signal to `watch` ends the first pause early.
pub(super) async fn run_one(
    client: &Client,
    call: Call,
    watch: Option<&mut KeyWatch>,
) -> Result<(Call, Reply)> {
    let KeyRun { mut calls, mut replies } = run_calls(client, vec![call], watch).await?;
    Ok((calls.remove(0), replies.remove(0)?))
}

async fn run_calls(client: &Client, calls: Vec<Call>, watch: Option<&mut KeyWatch>) -> Result<KeyRun> {
    let (writes, replies) = (calls.iter().any(writes), Vec::with_capacity(calls.len()));
    let attempt = |run: &mut KeyRun, client: &Client, bus: &dyn Embedded| {
        Ok(run.attempt(client, bus).map_or(Step::Done(()), Step::Wait))
    };
    finish(client, writes, KeyRun { calls, replies }, watch, attempt).await.map(|(run, ())| run)
}

/// `MULTI` and `EXEC`.
pub(super) async fn run_transaction(client: Client, calls: Vec<Call>) -> Result<Reply> {
    let attempt = |transaction: &mut Transaction, client: &Client, bus: &dyn Embedded| {
        transaction.attempt(bus, client.options())
    };
    let writes = calls.iter().any(writes);
    finish(&client, writes, Transaction::new(calls), None, attempt).await.map(|(_, reply)| reply)
}

fn writes(call: &Call) -> bool {
    call.blocked_read.is_some() || call.access().is_some_and(|access| access != Access::Reads)
}

/// Whether a command has to go through [`run`], rather than straight to the bus.
#[inline]
pub(super) fn needs_worker(client: &Client, call: &Call, may_block: bool) -> bool {
    goes_to_worker(client, || !may_block && writes(call)) && call.access().is_some()
}

/// A write that was given up may still be on the worker, and no later command of its client may overtake it.
#[inline]
fn goes_to_worker(client: &Client, writes_from_a_loop: impl FnOnce() -> bool) -> bool {
    client.has_busy_worker()
        || embedded(client).is_ok_and(|bus| bus.keyspace().is_durable()) && writes_from_a_loop()
}

/// Attempts `work` until it is done. The worker only ever waits for the disk, and never for the store.
async fn finish<W: Send + 'static, T: Send + 'static>(
    client: &Client,
    writes: bool,
    mut work: W,
    mut watch: Option<&mut KeyWatch>,
    attempt: fn(&mut W, &Client, &dyn Embedded) -> Result<Step<T>>,
) -> Result<(W, T)> {
    let attempt = move |mut work, client: &Client| {
        let step = embedded(client).and_then(|bus| attempt(&mut work, client, bus));
        (work, step)
    };
    loop {
        let step;
        (work, step) = if goes_to_worker(client, || writes && !wait::may_block()) {
            let own = client.clone();
            client.worker().run(move || attempt(work, &own)).await?
        } else {
            attempt(work, client)
        };
        match step? {
            Step::Done(value) => return Ok((work, value)),
            Step::Wait(pause) => match watch.take() {
                Some(watch) => _ = wait::until(Deadline::after(Some(pause)), watch.ready()).await?,
                None => wait::sleep(pause).await?,
            },
            Step::Later(answer) => return Ok((work, answer.await?)),
        }
    }
}

#[inline]
fn embedded(client: &Client) -> Result<&dyn Embedded> {
    client.bus()?.embedded().ok_or_else(Error::closed)
}
