//! A message on its way out.

use std::num::NonZeroU64;

use crate::Message;

/// A message for [`Client::try_publish`](crate::Client::try_publish).
///
/// After [`Step::Wait`](crate::Step::Wait), offer the same value again: it remembers how much of a
/// large payload has been sent.
#[derive(Debug)]
pub struct Publication<'a> {
    pub(crate) channel: &'a [u8],
    pub(crate) data: &'a [u8],
    pub(crate) sharded: bool,
    pub(crate) paced: bool,
    /// The back end's name for a payload that it has partly sent, or zero.
    pub(crate) transfer: u64,
    /// Names a message that may be sent again, if its sender dies. It is delivered once.
    pub(crate) stamp: Option<NonZeroU64>,
}

impl<'a> Publication<'a> {
    /// A message for `channel`, which is a shard channel if `sharded`.
    #[inline]
    pub fn new(channel: &'a [u8], data: &'a [u8], sharded: bool) -> Self {
        Self { channel, data, sharded, paced: true, transfer: 0, stamp: None }
    }

    #[inline]
    pub(crate) fn message(&self) -> Message<&'a [u8]> {
        Message { channel: self.channel, data: self.data, pattern: None, sharded: self.sharded }
    }
}
