//! What a mailbox's last wait tells its next.

use std::sync::atomic::AtomicBool;

use crate::sys::{Lock, spin::SlowYield};

#[derive(Default)]
pub(crate) struct WaitHistory {
    /// It was so short that the next should begin by spinning.
    pub was_short: AtomicBool,
    /// Its news came while another thread had this core, so the next should yield at once.
    pub shares_core: AtomicBool,
    /// With the mailbox's arrivals before it.
    pub slow_yield: Lock<Option<(SlowYield, u64)>>,
}
