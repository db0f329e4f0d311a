//! The seam between clients and the back ends: memory, local and Redis.

mod bell;

use std::{sync::Arc, task::Waker};

pub(crate) use bell::Bell;

use crate::{
    Event, Options, Publication, Reply, Result, Step,
    broker::{Change, MailboxId, SharedBroker, Signal},
    commands::{Call, Embedded},
    loan::SharedBuffer,
    snapshot::Snapshot,
};

/// One process's attachment to a bus. No method but `snapshot` blocks: what takes time is a [`Step`].
pub(crate) trait Bus: Send + Sync {
    /// The mailboxes of this process's subscribers.
    fn broker(&self) -> &SharedBroker;

    /// The publication is within the limits. After [`Step::Wait`], it is offered again.
    fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>>;

    /// Memory from which a payload of this length can be published with no copy, if there is any.
    fn loan(&self, _length: usize) -> Option<Box<dyn SharedBuffer>> {
        None
    }

    /// Applies and confirms a change. Never [`Step::Wait`]. Unsubscribing cannot fail.
    fn change(&self, change: &Change) -> Result<Step<()>>;

    /// Takes up, in a forked child, the subscriptions that its parent had: with a gap, and no confirmation.
    fn restore(&self, mailbox: MailboxId, subscriptions: &[Change]) -> Result<()> {
        self.broker().lock().notify(mailbox, Event::Gap { lost: None });
        subscriptions.iter().try_for_each(|change| self.change(change).map(drop))
    }

    /// Runs any command but a publish. After [`Step::Wait`], it is offered again.
    fn execute(&self, call: &mut Call, options: &Options) -> Result<Step<Reply>>;

    /// `None` for a server.
    fn embedded(&self) -> Option<&dyn Embedded> {
        None
    }

    /// Has the mailbox get a pong whenever the signal is given, or no longer.
    fn watch_key(&self, mailbox: MailboxId, signal: Signal, is_on: bool) -> Result<()> {
        self.broker().lock().watch_key(mailbox, signal, is_on);
        Ok(())
    }

    /// Has a server run commands as one transaction. `None` if there is no server.
    /// After [`Step::Wait`], they are offered again.
    fn transact(&self, _calls: &[Call]) -> Option<Result<Step<Reply>>> {
        None
    }

    /// Queues a pong behind every message published so far. Never [`Step::Wait`].
    fn ping(&self, mailbox: MailboxId, data: &[u8]) -> Result<Step<()>> {
        if let Some(feed) = self.feed() {
            feed.pull(Pull::Everything)?;
        }
        self.broker().lock().notify(mailbox, Event::Pong(data));
        Ok(Step::Done(()))
    }

    /// Ends a mailbox's subscriptions with no confirmation, and frees it.
    fn close(&self, mailbox: MailboxId, unsubscriptions: &[Change]) {
        unsubscriptions.iter().for_each(|change| _ = self.change(change));
        self.broker().lock().close(mailbox);
    }

    /// Has `waker` woken when `channel` may have gained a subscriber. False if the bus cannot tell.
    fn wake_on_subscribe(&self, _channel: &[u8], _waker: &Arc<Waker>) -> bool {
        false
    }

    /// A number that changes when any subscription begins or ends, also by a death. `None` if the bus cannot tell.
    fn subscriptions_version(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Asks every process how it is doing, which blocks for up to a second. `None` if the bus cannot.
    fn snapshot(&self) -> Option<Result<Snapshot>> {
        None
    }

    /// Present when messages wait outside the mailboxes until someone brings them in.
    fn feed(&self) -> Option<&dyn Feed> {
        None
    }
}

/// A bus with descriptors. It is kept for a while after its last client has gone, which makes a
/// client for each call cheap, and meanwhile the program may close those descriptors.
pub(crate) trait Reusable: Bus {
    /// The last client has gone. Returns whether the bus can be kept, in which case no thread of
    /// it uses a descriptor from here on without checking that it is still ours.
    fn suspend(&self) -> bool;

    /// Call only if it has its descriptors. Returns false if it has been kept for too long.
    fn resume(&self) -> bool {
        true
    }

    fn has_its_descriptors(&self) -> bool;

    /// Ends the thread of a suspended bus that has its descriptors, so that dropping it closes them.
    fn stop(&self);
}

/// Messages that readers bring in themselves, which spares them a hop through another thread.
pub(crate) trait Feed {
    /// Moves waiting messages into mailboxes. Returns whether it moved any.
    fn pull(&self, how_much: Pull) -> Result<bool>;

    /// How many processes the last message went to, as far as this one knows.
    fn fan_out(&self) -> u64 {
        1
    }

    /// Becomes readable when there is something to pull. `None` until there can be.
    fn bell(&self) -> Option<Arc<Bell>>;

    /// Silences a bell that pulling does not. Call it before sleeping on one that has rung.
    fn reset_bell(&self) -> Result<()> {
        Ok(())
    }

    /// Has the back end pull on behalf of the broker's passive waiters.
    fn pull_in_background(&self);
}

#[derive(Clone, Copy)]
pub(crate) enum Pull {
    /// All that was published before the call.
    Everything,
    /// As `Everything`, but stops early once this mailbox has something to read.
    For(MailboxId),
    OneBatch,
}
