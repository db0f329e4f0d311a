//! The thread that deletes the rows of what has been [removed](super::removal). It ends when there are none left.

use std::{
    sync::Weak,
    thread,
    time::{Duration, Instant},
};

use super::{KeyCall, Keys, KeyspaceOwner, removal::ROWS_IN_A_STEP};
use crate::{Options, Reply, Result, Step, sys::Thread};

/// It has the store for about this long, and then leaves it to others for as long.
const TURN: Duration = Duration::from_millis(1);
/// With a step's keys, this copies fewer pages than a full store keeps free.
const STEPS_IN_A_TURN: usize = 8;

/// If it cannot be started, or fails, writes go on deleting in passing, and one of them tries again.
pub(crate) fn start_sweeper<O: KeyspaceOwner + Send + Sync + 'static>(owner: Weak<O>) {
    let _ = Thread::spawn("nearcast-sweep", move || {
        let mut call = KeyCall::default();
        while let Some(Ok(Step::Wait(pause))) = owner.upgrade().map(|owner| sweep(&mut call, &*owner)) {
            thread::sleep(pause);
        }
    });
}

/// Takes a turn. Call it again after [`Step::Wait`], until nothing is left.
pub(crate) fn sweep(call: &mut KeyCall, owner: &dyn KeyspaceOwner) -> Result<Step<()>> {
    Ok(match call.attempt(owner, &Options::default(), true, take_turn)? {
        Step::Done(Reply::Integer(1)) => {
            *call = KeyCall::default();
            Step::Wait(TURN)
        }
        step => step.map(drop),
    })
}

/// Says whether anything is left.
fn take_turn(keys: &mut Keys<'_>) -> Result<Reply> {
    let began = Instant::now();
    for _ in 0..STEPS_IN_A_TURN {
        keys.note_sweeper()?;
        if !keys.sweep(8 * ROWS_IN_A_STEP)? || began.elapsed() >= TURN {
            break;
        }
    }
    Ok(Reply::Integer(keys.removal.is_some().into()))
}
