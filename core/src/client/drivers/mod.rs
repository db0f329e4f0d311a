//! How a host runs operations: a [`Task`] for one result, [`Items`] for many, and a [`Poller`] for its event loop.

mod items;
mod poller;
mod task;

pub use items::Items;
pub(super) use items::{Producer, Work};
pub(super) use poller::poll_watched;
pub use poller::{Poller, Watch};
pub use task::{Progress, Task};
