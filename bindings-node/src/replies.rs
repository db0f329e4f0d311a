//! Puts replies where one Redis connection would have them among the messages.
//!
//! The reply to a subscription change or a ping goes where its last confirmation, or its pong, is
//! in the subscriber's stream. Any other goes right after the reply before it.

use std::collections::VecDeque;

use nearcast::{Reply, Result};

use crate::values::Value;

/// What a request's reply waits for, and how it is converted.
pub enum Tag {
    Plain {
        binary: bool,
    },
    /// One confirmation for each name. With no names, confirmations down to the count in the reply.
    Change {
        names: usize,
    },
    Ping {
        pong: Reply,
        binary: bool,
    },
}

#[derive(Default)]
pub struct Replies {
    finished: VecDeque<(Tag, Result<Reply>)>,
    /// The count of a confirmation, or zero for a pong, that was read before its request finished.
    notice: Option<u64>,
}

impl Replies {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.finished.is_empty()
    }

    pub fn push(&mut self, tag: Tag, reply: Result<Reply>) {
        self.finished.push_back((tag, reply));
    }

    /// Records a confirmation or a pong. The stream must not be read further while [`Self::is_behind`].
    pub fn note(&mut self, count: u64) {
        self.notice = Some(count);
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.notice.is_some()
    }

    /// Drops a notice that no request asked for.
    pub fn forget_notice(&mut self) {
        self.notice = None;
    }

    /// The next reply, if the stream has been read up to its place.
    #[inline]
    pub fn pop_due(&mut self) -> Option<Value> {
        let is_due = match self.finished.front_mut()? {
            (Tag::Plain { .. }, _) | (_, Err(_)) => true,
            (Tag::Ping { .. }, _) => self.notice.take().is_some(),
            (Tag::Change { names: 0 }, Ok(reply)) => Reply::Integer(self.notice.take()? as i64) == *reply,
            (Tag::Change { names }, _) => {
                self.notice.take()?;
                *names -= 1;
                *names == 0
            }
        };
        if is_due { self.pop() } else { None }
    }

    /// The next reply, for when the stream is at its end.
    pub fn pop(&mut self) -> Option<Value> {
        Some(match self.finished.pop_front()? {
            (_, Err(error)) => Value::Error(error),
            (Tag::Plain { binary }, Ok(reply)) | (Tag::Ping { pong: reply, binary }, _) => {
                Value::Reply { reply, binary }
            }
            (Tag::Change { .. }, Ok(reply)) => Value::Reply { reply, binary: false },
        })
    }
}
