//! Commands that an embedded bus runs in one transaction of its store.

use super::{Access, Call, Embedded, Handler, Kind, call::then_serve, replies::charge_for};
use crate::{
    Error, Options, Reply, Result, Scope, Step,
    keyspace::{KeyCall, Keys, is_refusal},
    limits,
};

/// About the most bytes of a pipeline that share a transaction. Other writers wait for it.
const BYTES_IN_A_RUN: usize = 1 << 20;

/// `MULTI` and `EXEC`.
pub(crate) struct Transaction {
    calls: Vec<Call>,
    progress: KeyCall,
}

impl Transaction {
    pub fn new(calls: Vec<Call>) -> Self {
        Self { calls, progress: KeyCall::default() }
    }

    /// Call it again after [`Step::Wait`].
    pub fn attempt(&mut self, bus: &dyn Embedded, options: &Options) -> Result<Step<Reply>> {
        let calls = &self.calls;
        let run = |keys: &mut Keys<'_>| {
            let growing = calls.iter().filter(|call| call.access() == Some(Access::Grows));
            if growing.clone().next().is_some() {
                let bytes = growing.map(Call::bytes).sum();
                let discarded =
                    |oom| Error::response(format!("EXECABORT Transaction discarded because of: {oom}"));
                keys.promise_room(bytes)
                    .map_err(|error| if is_refusal(&error) { discarded(error) } else { error })?;
            }
            let replies = calls.iter().map(|call| match run_one(bus, keys, call) {
                Err(error) if is_refusal(&error) => {
                    keys.budget.forget_values();
                    Ok(Reply::Error(error.to_string()))
                }
                other => other,
            });
            let replies = replies.collect::<Result<_>>().map(Reply::Array);
            then_serve(replies, keys, bus, true)
        };
        let writes = calls.iter().any(|call| call.access().is_some_and(|access| access != Access::Reads));
        let mut step = self.progress.attempt(bus.keyspace(), options, writes, run)?;
        if let Step::Done(Reply::Array(replies)) = &mut step {
            for (call, reply) in calls.iter().zip(replies) {
                if let (Kind::Publish { sharded }, Reply::Integer(number)) = (call.kind(), &*reply) {
                    // If another process had to publish it, the subscribers are counted now.
                    let known = self.progress.deliveries_of(*number as u64);
                    *reply = Reply::count(known.map_or_else(|| bus.deliveries(sharded, &call.words[1]), Ok)?);
                }
            }
        }
        Ok(step)
    }
}

/// A publish gives its number in the outbox.
fn run_one(bus: &dyn Embedded, keys: &mut Keys<'_>, call: &Call) -> Result<Reply> {
    let command = call.check()?;
    match (command.kind, command.handler, &call.words[..]) {
        (Kind::Publish { sharded }, _, [_, channel, data]) => {
            limits::check_name(Scope::Channel, channel).and(limits::check_payload(data))?;
            keys.publish(channel, data, sharded).map(Reply::count)
        }
        (_, Handler::Bus(run), words) => {
            keys.budget.listener_room = call.listener_room;
            run(bus, words).and_then(|reply| charge_for(&keys.budget, &reply).map(|()| reply))
        }
        #[cfg(feature = "scripts")]
        (_, Handler::Script(_), words) => {
            keys.budget.listener_room = call.listener_room;
            super::scripts::answer(command, bus, keys, &words[1..])
        }
        _ => call.run_on(keys),
    }
}

/// Runs the key commands at the front of a pipeline in one transaction, if the store is free. Each
/// then has its reply ready. If that fails, nothing has happened, and each can be attempted alone.
pub(crate) fn run_ahead<'a>(
    bus: &dyn Embedded,
    options: &Options,
    calls: impl Iterator<Item = &'a mut Call>,
) {
    let (mut bytes, mut run) = (0, Vec::new());
    for call in calls.take_while(|call| call.can_run_ahead()) {
        if bytes < BYTES_IN_A_RUN {
            bytes += call.bytes();
            run.push(call);
        }
    }
    if run.len() > 1 {
        let writes = run.iter().any(|call| call.access() != Some(Access::Reads));
        let outcomes = KeyCall::run_many(bus.keyspace(), options, writes, run.len(), |keys, index| {
            then_serve(run[index].run_on(keys), keys, bus, writes)
        });
        run.into_iter().zip(outcomes).for_each(|(call, outcome)| call.progress.set_outcome(outcome));
    }
}
