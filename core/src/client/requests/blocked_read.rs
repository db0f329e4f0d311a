//! `XREAD BLOCK` and `XREADGROUP BLOCK` on an embedded bus. The read runs again each time that a stream changes.

use super::{key_run, key_watch::KeyWatch};
use crate::{Client, Reply, Result, commands::Call, keyspace::Blocked, sys::Deadline, wait};

/// Any other key command just runs.
pub(super) async fn run(client: Client, call: Call) -> Result<Reply> {
    let (mut call, reply) = key_run::run_one(&client, call).await?;
    let Some(blocked) = call.progress.blocked.take() else { return Ok(reply) };
    let Blocked { timeout, signals, ids } = *blocked;
    let first_id = call.words.len() - ids.len();
    call.words.splice(first_id.., ids);
    // An entry may have come before the watch began, so the loop starts with a read.
    let (mut watch, deadline) = (KeyWatch::new(&client, signals)?, Deadline::after(timeout));
    loop {
        call.restart();
        let reply;
        (call, reply) = key_run::run_one(&client, call).await?;
        if reply != Reply::Nil
            || deadline.has_passed()
            || wait::until(deadline, watch.changed()).await?.is_none()
        {
            return Ok(reply);
        }
    }
}
