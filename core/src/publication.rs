//! A message on its way out.

use crate::{
    Message,
    loan::{Loan, SharedBuffer},
};

/// A message for [`Client::try_publish`](crate::Client::try_publish).
///
/// After [`Step::Wait`](crate::Step::Wait), offer it again.
pub struct Publication<'a> {
    pub(crate) channel: &'a [u8],
    pub(crate) data: &'a [u8],
    pub(crate) sharded: bool,
    /// Whether it may wait for readers. The client sets this from its options.
    pub(crate) paced: bool,
    /// Whether its thread does nothing else while it waits.
    pub(crate) caller_may_block: bool,
    /// Where `data` lies, if a back end lent it.
    pub(crate) loan: Option<&'a dyn SharedBuffer>,
}

impl<'a> Publication<'a> {
    /// A message for `channel`, which is a shard channel if `sharded`.
    #[inline]
    pub fn new(channel: &'a [u8], data: &'a [u8], sharded: bool) -> Self {
        Self { channel, data, sharded, paced: true, caller_may_block: false, loan: None }
    }

    /// Like [`Publication::new`], for a payload that may not need copying.
    #[inline]
    pub fn loaned(channel: &'a [u8], loan: &'a Loan, sharded: bool) -> Self {
        Self { loan: loan.shared(), ..Self::new(channel, loan, sharded) }
    }

    /// Says that the thread will do nothing else until this is published, so that it does not wait
    /// for a subscriber that it reads itself.
    #[inline]
    pub fn blocking(self) -> Self {
        Self { caller_may_block: true, ..self }
    }

    #[inline]
    pub(crate) fn message(&self) -> Message<&'a [u8]> {
        Message { channel: self.channel, data: self.data, pattern: None, sharded: self.sharded }
    }
}

impl std::fmt::Debug for Publication<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Publication").field(&self.message()).finish()
    }
}
