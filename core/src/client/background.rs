//! Runs work that blocks on a thread of its own, for a caller that must not block.

use std::{
    sync::mpsc::{self, Receiver, TryRecvError},
    time::Duration,
};

use super::Client;
use crate::{Error, ErrorKind, Reply, Result, Step, sys::Thread};

const LOOK_AGAIN: Duration = Duration::from_millis(2);

pub(super) enum Background {
    Unstarted(fn(&Client) -> Result<Reply>),
    Running(Receiver<Result<Reply>>),
}

impl Background {
    pub fn attempt(&mut self, client: &Client) -> Result<Step<Reply>> {
        match self {
            &mut Self::Unstarted(work) => {
                let (client, (sender, receiver)) = (client.clone(), mpsc::channel());
                Thread::spawn("nearcast-work", move || {
                    let reply = work(&client);
                    // The caller may close every descriptor once it has the reply.
                    drop(client);
                    let _ = sender.send(reply);
                })?;
                *self = Self::Running(receiver);
                Ok(Step::Wait(LOOK_AGAIN))
            }
            Self::Running(receiver) => match receiver.try_recv() {
                Ok(reply) => reply.map(Step::Done),
                Err(TryRecvError::Empty) => Ok(Step::Wait(LOOK_AGAIN)),
                Err(TryRecvError::Disconnected) => {
                    Err(Error::new(ErrorKind::Closed, "the work did not finish"))
                }
            },
        }
    }
}
