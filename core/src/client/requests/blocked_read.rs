//! `XREAD BLOCK` and `XREADGROUP BLOCK` on an embedded bus: the reader's side, which sleeps between its turns at the store.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Waker},
    thread,
    time::Duration,
};

use super::{key_run, key_watch::KeyWatch};
use crate::{
    Client, Reply, Result, Step,
    commands::{self, BlockedRead, Call, Kind},
    keyspace::{KeyCall, is_refusal},
    sys::{Deadline, Generation, clock::unix_ms},
    wait,
};

/// How long cancelling waits for a busy store, before it leaves the rest to the worker. It waits for longer
/// if the read has entries, which its caller may look for next.
const PATIENCE: Duration = Duration::from_millis(2);
const PATIENCE_WITH_ENTRIES: Duration = Duration::from_millis(250);

/// Any other key command just runs.
pub(super) async fn run(client: Client, mut call: Call) -> Result<Reply> {
    if call.check()?.kind != Kind::MayBlock || !call.may_block() {
        return key_run::run_one(&client, call, None).await.map(|(_, reply)| reply);
    }
    let mut reader = Reader::new(&client, &call)?;
    let deadline = Deadline::after(reader.read.timeout);
    let mut is_last = false;
    loop {
        call.blocked_read = Some(reader.read.clone());
        call = match key_run::run_one(&client, call, Some(&mut reader.watch)).await {
            Ok((call, Reply::Nil)) if !is_last => call,
            outcome => {
                reader.is_finished = outcome.as_ref().err().is_none_or(is_refusal);
                return outcome.map(|(_, reply)| reply);
            }
        };
        let (fixed_words, expiry_ms) = {
            let mut state = reader.read.state.lock();
            (state.fixed_words.take(), state.expiry_ms)
        };
        call.words = fixed_words.unwrap_or(call.words);
        let until_expiry =
            expiry_ms.map(|last_ms| Duration::from_millis((last_ms + 1).saturating_sub(unix_ms())));
        wait::until(deadline.min(Deadline::after(until_expiry)), reader.watch.changed()).await?;
        // The waiter in the store stays the parent's.
        if !reader.generation.is_current() {
            reader = Reader::new(&client, &call)?;
        }
        call.progress = KeyCall::after_signal();
        is_last = deadline.has_passed();
        reader.read.state.lock().has_timed_out = is_last;
    }
}

/// Dropping it before it is finished takes the waiter out of the store, and gives back what it was served.
struct Reader {
    client: Client,
    read: Arc<BlockedRead>,
    watch: KeyWatch,
    generation: Generation,
    is_finished: bool,
}

impl Reader {
    fn new(client: &Client, call: &Call) -> Result<Self> {
        let read = Arc::new(BlockedRead::new(&call.words)?);
        let watch = KeyWatch::new(client, read.signal)?;
        Ok(Self { client: client.clone(), read, watch, generation: Generation::now(), is_finished: false })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.is_finished || !self.generation.is_current() {
            return;
        }
        let (has_run, patience) = {
            let mut state = self.read.state.lock();
            state.is_cancelled = true;
            (state.has_run, if state.has_taken_entries() { PATIENCE_WITH_ENTRIES } else { PATIENCE })
        };
        if has_run && !withdraw(&self.client, &self.read, Deadline::after(Some(patience))) {
            let (client, read) = (self.client.clone(), self.read.clone());
            let job = self.client.worker().run(move || withdraw(&client, &read, Deadline::NEVER));
            // The first poll hands the job over, and it goes on without the future.
            let _ = pin!(job).poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

/// Returns false if the store was busy until the deadline.
fn withdraw(client: &Client, read: &BlockedRead, deadline: Deadline) -> bool {
    let Some(bus) = client.bus().ok().and_then(|bus| bus.embedded()) else { return true };
    let mut call = KeyCall::default();
    loop {
        let step = call.attempt(bus.keyspace(), client.options(), false, |keys| {
            read.withdraw(keys)?;
            commands::serve_waiters(keys, bus, true).map(|()| Reply::Nil)
        });
        match step {
            Ok(Step::Wait(_)) if !call.has_run() && deadline.has_passed() => return false,
            Ok(Step::Wait(pause)) if !call.has_run() => thread::sleep(pause),
            Err(error) if error.kind() == crate::ErrorKind::Timeout => call = KeyCall::default(),
            _ => return true,
        }
    }
}
