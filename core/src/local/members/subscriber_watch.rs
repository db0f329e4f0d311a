//! Wakes the processes that wait for a channel's subscribers.
//!
//! A waiter sets its channel's bit in its member's word, and then counts. A subscriber announces
//! its change, and then reads those words. So either the count has the change, or the waiter's
//! helper is called.

use std::sync::atomic::Ordering::SeqCst;

use super::{folder::MemberFile, member::Member, subscription_table::HashedName};
use crate::{Scope, broker::SharedBroker, sys::failpoint};

/// Channels may share a bit, which costs a needless count.
pub(crate) fn channel_bit(channel: &[u8]) -> u64 {
    1 << (HashedName::new(Scope::Channel, channel).hash >> 58)
}

/// Call after announcing subscriptions to the channels that have these bits.
pub(crate) fn call_waiters(me: &Member, bits: u64) {
    let is_waiting = |&slot: &usize| me.log().member(slot).awaited_channels.load(SeqCst) & bits != 0;
    for id in me.log().slots().filter(is_waiting).filter_map(|slot| me.log().occupant(slot)) {
        // The helper's periodic check makes up for a failure.
        let _ = me.folder.ring(&MemberFile::HelperBell.of(id), 0);
    }
}

/// The epoch at which this member began to wait, if it does.
#[derive(Default)]
pub(crate) struct SubscriberWatch(Option<u64>);

impl SubscriberWatch {
    pub fn add(&mut self, me: &Member, channel: &[u8]) {
        self.0.get_or_insert(me.log().epoch());
        me.log().member(me.slot).awaited_channels.fetch_or(channel_bit(channel), SeqCst);
        failpoint("watch.added");
    }

    pub fn wake_if_changed(&mut self, me: &Member, broker: &SharedBroker) {
        if self.0.take_if(|epoch| *epoch != me.log().epoch()).is_some() {
            me.log().member(me.slot).awaited_channels.store(0, SeqCst);
            broker.lock_fairly().wake_subscription_waiters();
        }
    }
}
