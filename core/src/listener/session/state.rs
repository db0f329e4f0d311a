//! What a session holds. The other files here each give it a part of its behaviour.

use std::{time::Instant, vec};

use crate::{
    Client, Options, Watch,
    client::Connection,
    commands::Command,
    listener::{Config, output::Output, output_limits::OutputLimits, shape::Shape},
    sys::clock,
};

/// What the sessions of one listener share.
pub(in crate::listener) struct SharedState {
    pub config: Config,
    pub limits: OutputLimits,
    pub port: u16,
    pub started: Instant,
    pub run_id: [u8; 20],
    pub totals: Totals,
    /// What all clients held, each when it was last served. It counts towards `memory_limit`.
    pub memory: usize,
}

impl SharedState {
    pub fn new(config: Config, options: &Options, port: Option<u16>) -> Self {
        let (limits, port, mut run_id) =
            (OutputLimits::new(options.mailbox_limit), port.unwrap_or(0), [0; 20]);
        let _ = getrandom::fill(&mut run_id);
        let (started, totals) = (Instant::now(), Totals::default());
        Self { config, limits, port, started, run_id, totals, memory: 0 }
    }
}

/// What `INFO` counts.
#[derive(Default)]
pub(in crate::listener) struct Totals {
    pub connections: u64,
    pub rejected: u64,
    pub work: WorkCounts,
}

#[derive(Clone, Copy, Default)]
pub(in crate::listener) struct WorkCounts {
    pub commands: u64,
    pub published: u64,
    /// Messages that were written out to subscribers.
    pub delivered: u64,
    /// Subscribers that were cut off because they had lost a message.
    pub gaps: u64,
}

/// What a session needs from the event loop.
pub(in crate::listener) trait LoopContext {
    fn shared(&mut self) -> &mut SharedState;

    /// Every session but the one that is running.
    fn others(&mut self) -> Box<dyn Iterator<Item = &mut Session> + '_>;
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::listener) enum SessionState {
    Open,
    /// To be closed once its output has been written.
    Ending,
    Dropped,
}

/// What to do with the bus's answer to a request.
pub(super) enum ReplyAction {
    Reply(Shape),
    /// The replies of commands that ran as one transaction, each written by itself.
    Replies(Vec<Shape>),
    /// Confirmations come in the stream, so only an error is written.
    Change,
    /// Comes once the earlier messages have been written.
    CaughtUp,
    /// Joins the listener's own settings to those of the bus.
    MergeSettings(Vec<(Vec<u8>, String)>),
    /// Takes effect if the bus accepted the rest of the command.
    Limits(OutputLimits),
}

pub(in crate::listener) struct Session {
    pub output: Output,
    pub state: SessionState,
    pub(super) watch: Watch,
    pub(super) connection: Connection<ReplyAction>,
    pub(super) events: EventProgress,
    pub is_authenticated: bool,
    pub(super) info: ClientInfo,
    pub(super) transaction: Option<Transaction>,
    pub(super) execution: Option<Execution>,
    pub(super) replies: ReplyMode,
}

/// What `CLIENT REPLY` sets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyMode {
    On,
    Off,
    SkipsNext,
    SkipsThis,
}

/// How far the session's events have been written.
#[derive(Default)]
pub(super) struct EventProgress {
    /// The subscriptions by scope, as of the last confirmation that was written.
    pub counts: [u64; 3],
    pub mailbox_limit: usize,
    /// The next command waits for a reply that has a place among the events.
    pub awaits_reply: bool,
    /// The messages that must precede the next command's reply have been written.
    pub has_caught_up: bool,
    /// How much of the last message's payload has been sent, while that is under way.
    pub payload_sent: Option<usize>,
}

impl EventProgress {
    #[inline]
    pub fn is_subscribed(&self) -> bool {
        self.counts != [0; 3]
    }
}

#[derive(Default)]
pub(super) struct ClientInfo {
    pub id: u64,
    pub name: String,
    /// The database that `RESET` returns to.
    pub first_db: u32,
    pub bus: String,
    pub addresses: [String; 2],
    pub library: [String; 2],
    pub began_ms: u64,
    pub last_command: (&'static str, u64),
    /// Counts that have not been added to the listener's totals yet.
    pub uncounted: WorkCounts,
}

impl ClientInfo {
    pub fn new(id: u64, addresses: [String; 2], client: &Client) -> Self {
        let (first_db, bus, began_ms) = (client.options().db, client.address(), clock::coarse_ms());
        Self { id, first_db, bus, addresses, began_ms, last_command: ("NULL", began_ms), ..Self::default() }
    }

    #[inline]
    pub fn note_command(&mut self, command: &'static str) {
        self.last_command = (command, clock::coarse_ms());
        self.uncounted.commands += 1;
        self.uncounted.published += u64::from(matches!(command, "publish" | "spublish"));
    }

    pub fn add_work_to(&mut self, total: &mut WorkCounts) {
        let WorkCounts { commands, published, delivered, gaps } = std::mem::take(&mut self.uncounted);
        (total.commands, total.published) = (total.commands + commands, total.published + published);
        (total.delivered, total.gaps) = (total.delivered + delivered, total.gaps + gaps);
    }
}

pub(super) type Queued = (&'static Command, Vec<Vec<u8>>);

#[derive(Default)]
pub(super) struct Transaction {
    pub commands: Vec<Queued>,
    pub bytes: usize,
    pub has_failed: bool,
}

/// An `EXEC` that is under way.
pub(super) struct Execution {
    pub rest: vec::IntoIter<Queued>,
    pub bytes: usize,
    /// Whether all of it is one transaction of the bus.
    pub is_whole: bool,
    /// Messages, which must not land among the replies.
    pub deferred: Output,
}
