//! A member's publishing side: finding the recipients, waiting for them, and committing.

pub(super) mod backpressure;
pub(super) mod block_writer;
#[cfg(feature = "failpoints")]
mod later_release;
pub(super) mod peer;
pub(super) mod peers;
pub(super) mod room;
pub(super) mod sender;
pub(super) mod thinning;
pub(super) mod unheard;
