//! One client's protocol state: bytes in, bytes out, and no I/O. Replies and errors are Redis's own.
//!
//! Commands run in order. One that must wait (for a paced reader, for a server, or for earlier
//! messages to be written) holds up only its own session.

mod clients;
mod config;
mod describe;
mod events;
mod handshake;
mod input;
mod state;
mod transaction;

use std::time::Duration;

use self::{
    events::DrainOutcome,
    input::refusal,
    state::{ClientInfo, EventProgress, ReplyAction, ReplyMode},
};
pub(super) use self::{
    input::CommandReader,
    state::{LoopContext, Session, SessionState, SharedState},
};
use super::{
    output::Output,
    output_limits::ClientClass,
    parser::{Malformed, RawCommand},
    shape::Shape,
};
use crate::{
    Client, Error, Publication, Reply, Request, Result, Watch,
    client::Connection,
    commands::{Command, Handler, Kind, spare_words, syntax},
    sys::clock,
};

/// Some clients send a whole pipeline before they read. Commands wait past this many unread bytes, or past an
/// eighth of the memory limit.
const MAX_UNREAD_REPLIES: usize = 32 << 20;
/// After this long, a client's further commands wait until the others have been served.
const TURN_MS: u64 = 10;
/// How many publishes may await a server's answer.
const PIPELINE_DEPTH: usize = 1024;

/// What [`Session::run`] waits for, besides input and its watch.
#[derive(Clone, Copy, Default)]
pub(super) struct WaitReason {
    /// Some output must be written.
    pub is_full: bool,
    /// A command is not finished, so later ones cannot run.
    pub is_busy: bool,
    /// A reader is catching up, or the turn is over. Run again after this long.
    pub pause: Option<Duration>,
}

impl Session {
    /// `addresses` holds the client's and the listener's, for `CLIENT LIST`.
    pub fn new(id: u64, addresses: [String; 2], client: Client, watch: Watch, shared: &SharedState) -> Self {
        Self {
            output: Output::default(),
            state: SessionState::Open,
            info: ClientInfo::new(id, addresses, &client),
            connection: Connection::new(client),
            watch,
            events: EventProgress::default(),
            is_authenticated: shared.config.password.is_none(),
            transaction: None,
            execution: None,
            replies: ReplyMode::On,
        }
    }

    pub fn id(&self) -> u64 {
        self.info.id
    }

    pub fn class(&self) -> ClientClass {
        if self.events.is_subscribed() { ClientClass::Pubsub } else { ClientClass::Normal }
    }

    /// The bytes held for a transaction.
    pub fn memory(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.bytes)
            + self.execution.as_ref().map_or(0, |execution| execution.bytes + execution.deferred.buffer.len())
    }

    /// Runs the commands in `input` and writes out events, as far as can be done without waiting.
    pub fn run(&mut self, input: &mut CommandReader, context: &mut dyn LoopContext) -> WaitReason {
        loop {
            let wait = self.run_commands(input, context);
            self.limit_mailbox(context);
            let outcome = self.drain(context);
            self.info.add_work_to(&mut context.shared().totals.work);
            match outcome {
                DrainOutcome::Replied => {}
                DrainOutcome::Empty => return wait,
                DrainOutcome::Full => return WaitReason { is_full: true, ..wait },
            }
        }
    }

    fn run_commands(&mut self, input: &mut CommandReader, context: &mut dyn LoopContext) -> WaitReason {
        let most_unread = MAX_UNREAD_REPLIES.min(context.shared().config.memory_limit / 8 + 1);
        let mut turn_began_ms = None;
        while self.state == SessionState::Open {
            let mut busy = WaitReason { is_busy: true, ..WaitReason::default() };
            if self.events.payload_sent.is_some() || self.output.len() >= most_unread {
                return WaitReason { is_full: true, ..busy };
            }
            if self.connection.unanswered() > 0 {
                let began_ms = *turn_began_ms.get_or_insert(self.info.last_command.1);
                self.gather(input, context);
                busy.pause = self.connection.advance(&self.watch);
                if self.write_replies(context) && clock::coarse_ms() >= began_ms + TURN_MS {
                    return WaitReason { pause: Some(Duration::ZERO), ..busy };
                }
                // The next command is not queued yet, since its room would be measured beside this reply.
                if self.output.len() >= most_unread {
                    return WaitReason { is_full: true, ..busy };
                }
            }
            let unanswered = self.connection.unanswered();
            let is_waiting = unanswered > 0;
            // Any other command may be on a connection of its own, where a publish could overtake it.
            let may_pipeline = busy.pause.is_none()
                && self.execution.is_none()
                && matches!(self.info.last_command.0, "publish" | "spublish")
                && unanswered < PIPELINE_DEPTH;
            if self.state != SessionState::Open || self.events.awaits_reply || is_waiting && !may_pipeline {
                return busy;
            }
            if self.execution.is_some() {
                self.continue_execution(context);
                continue;
            }
            match input.next(self.is_authenticated) {
                Ok(Some(command)) if !is_waiting || self.as_publication(command).is_some() => {
                    if self.has_caught_up(context) {
                        self.replies = match self.replies {
                            ReplyMode::SkipsNext => ReplyMode::SkipsThis,
                            ReplyMode::SkipsThis => ReplyMode::On,
                            lasting => lasting,
                        };
                        self.unless_silent(|session| session.dispatch(command, context));
                        input.finish();
                    }
                }
                _ if is_waiting => return busy,
                Ok(_) => break,
                Err(fault) => self.reject_malformed(fault),
            }
        }
        WaitReason::default()
    }

    /// Hands the connection the next key commands while it gathers. It stops running them when their replies grow large.
    fn gather(&mut self, input: &mut CommandReader, context: &mut dyn LoopContext) {
        let uses_keys = |name: &[u8]| Command::named(name).filter(|command| command.access().is_some());
        while self.execution.is_none()
            && self.is_plain()
            && !self.events.is_subscribed()
            && self.connection.is_gathering()
        {
            let Ok(Some(next)) = input.next(true) else { break };
            let Some(command) = next.words().next().and_then(uses_keys) else { break };
            self.info.note_command(command.name);
            let words = spare_words::copy(next.words());
            self.push(Request::from(words), ReplyAction::Reply(Shape::of(command)), context);
            input.finish();
        }
    }

    /// Queues a request, whose reply may take what is left of the memory limit.
    fn push(&mut self, mut request: Request, action: ReplyAction, context: &mut dyn LoopContext) {
        let SharedState { config, memory, .. } = context.shared();
        // An eighth is for buffers. A client that hoards cannot starve the others: past the limit it is disconnected.
        let left = (config.memory_limit / 8 * 7).saturating_sub(*memory).max(config.memory_limit / 4);
        let room = left.saturating_sub(self.output.memory());
        request.calls_mut().iter_mut().for_each(|call| call.listener_room = Some(room));
        self.connection.push(request, action);
    }

    /// Takes back the replies that `act` writes, if the client has asked for none.
    #[inline]
    fn unless_silent<R>(&mut self, act: impl FnOnce(&mut Self) -> R) -> R {
        let (before, outcome) = (self.output.len(), act(self));
        if self.replies != ReplyMode::On {
            self.output.truncate(before);
        }
        outcome
    }

    fn client_reply(&mut self, mode: &[u8]) -> Result<()> {
        self.replies = match &*mode.to_ascii_lowercase() {
            b"on" => ReplyMode::On,
            b"off" => ReplyMode::Off,
            b"skip" if self.replies == ReplyMode::Off => ReplyMode::Off,
            b"skip" => ReplyMode::SkipsNext,
            _ => return Err(syntax::syntax_error()),
        };
        self.reply_ok()
    }

    /// Whether a command of the client's is blocked, as `XREAD BLOCK` is.
    pub fn is_blocked(&self) -> bool {
        self.connection.is_blocked()
    }

    fn reject_malformed(&mut self, fault: Malformed) {
        match refusal(fault, self.is_authenticated) {
            Some(error) => {
                self.output.error(&error);
                self.end(SessionState::Ending);
            }
            None => self.end(SessionState::Dropped),
        }
    }

    /// Ends the session before it has run anything.
    pub fn refuse(&mut self, refusal: &Error) {
        self.is_authenticated = false;
        self.output.error(refusal);
        self.end(SessionState::Ending);
    }

    /// Leaves the bus at once, even if the socket is closed only later.
    pub fn end(&mut self, state: SessionState) {
        self.unsubscribe_silently();
        self.state = state;
    }

    fn unsubscribe_silently(&mut self) {
        self.connection.close_subscriber();
        self.events = EventProgress::default();
    }

    /// A publish that needs none of the checks in `check_command`.
    #[inline]
    fn as_publication<'a>(&self, command: RawCommand<'a>) -> Option<Publication<'a>> {
        let mut words = command.words();
        let name = words.next().filter(|_| self.is_plain() && words.len() == 2)?;
        let Kind::Publish { sharded } = Command::named(name)?.kind else { return None };
        Some(Publication::new(words.next()?, words.next()?, sharded))
    }

    #[inline]
    fn is_plain(&self) -> bool {
        self.is_authenticated
            && self.transaction.is_none()
            && !self.is_restricted()
            && self.replies == ReplyMode::On
    }

    /// RESP2 cannot tell a message from a reply, so its subscribers may do little else.
    #[inline]
    fn is_restricted(&self) -> bool {
        self.events.is_subscribed() && !self.output.is_resp3
    }

    #[inline]
    fn dispatch(&mut self, command: RawCommand<'_>, context: &mut dyn LoopContext) {
        if let Some(publication) = self.as_publication(command) {
            self.info.note_command(if publication.sharded { "spublish" } else { "publish" });
            match self.connection.publish(publication, || ReplyAction::Reply(Shape::Plain)) {
                Some(Ok(deliveries)) => _ = self.output.integer(deliveries),
                Some(Err(error)) => _ = self.output.error(&error),
                None => {}
            }
        } else if command.words().len() > 0 {
            let words = spare_words::copy(command.words());
            match self.check_command(&words) {
                Ok(command)
                    if self.transaction.is_some()
                        && !matches!(command.kind, Kind::Reset | Kind::Transaction) =>
                {
                    self.enqueue(command, words);
                }
                Ok(command) => self.execute(command, words, context),
                Err(error) => self.reject(&words[0], error),
            }
        }
    }

    fn check_command(&self, words: &[Vec<u8>]) -> Result<&'static Command> {
        let command = Command::check(Command::named(&words[0]), words, describe::is_served)?;
        if !self.is_authenticated && !matches!(command.kind, Kind::Login | Kind::Reset) {
            return Err(Error::response("NOAUTH Authentication required."));
        }
        if self.is_restricted()
            && !matches!(command.kind, Kind::Subscribe(_) | Kind::Unsubscribe(_) | Kind::Ping | Kind::Reset)
        {
            return Err(Error::response(format!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
                 allowed in this context",
                command.name
            )));
        }
        Ok(command)
    }

    fn execute(&mut self, command: &'static Command, mut words: Vec<Vec<u8>>, context: &mut dyn LoopContext) {
        self.info.note_command(command.name);
        let outcome = match command.name {
            _ if matches!(command.kind, Kind::Subscribe(_) | Kind::Unsubscribe(_)) => {
                self.change_subscriptions(command, words, context)
            }
            "ping" => self.ping(words),
            "echo" => self.reply(Reply::Bulk(words.swap_remove(1))),
            "hello" => self.hello(words, context),
            "auth" => self.auth(words, context),
            "quit" => self.reply_ok().inspect(|()| self.end(SessionState::Ending)),
            "reset" => self.reset(context),
            "select" => self.select(words),
            "multi" => self.multi(),
            "exec" => self.exec(),
            "discard" => self.discard(),
            "info" => self.info(words, context),
            "command" | "command|info" => self.command_info(words),
            "command|count" => self.reply(Reply::count(describe::served().count() as u64)),
            "command|list" => {
                self.reply(Reply::Array(describe::served().map(|one| Reply::Bulk(one.name.into())).collect()))
            }
            "command|docs" => {
                self.output.map(0);
                Ok(())
            }
            "command|help" | "client|help" => self.reply(describe::help(&words[0])),
            "client|id" => self.reply(Reply::count(self.info.id)),
            "client|getname" if self.info.name.is_empty() => self.reply(Reply::Nil),
            "client|getname" => self.reply(Reply::Bulk(self.info.name.clone().into())),
            "client|setname" => self.client_setname(words),
            "client|setinfo" => self.client_setinfo(words),
            "client|info" => self.reply_text(&self.listing()),
            "client|list" => self.client_list(words, context),
            "client|kill" => self.client_kill(words, context),
            "client|reply" => self.client_reply(&words[2]),
            "config|get" => self.config_get(words, context),
            "config|set" => self.config_set(words, context),
            name => {
                debug_assert!(!matches!(command.handler, Handler::Listener), "{name} has no handler");
                return self.push(Request::from(words), ReplyAction::Reply(Shape::of(command)), context);
            }
        };
        if let Err(error) = outcome {
            self.output.error(&error);
        }
    }

    /// Writes the replies that are due. Returns whether there were any.
    fn write_replies(&mut self, context: &mut dyn LoopContext) -> bool {
        self.unless_silent(|session| session.write_each_reply(context))
    }

    fn write_each_reply(&mut self, context: &mut dyn LoopContext) -> bool {
        let mut has_written = false;
        while let Some((action, reply)) = self.connection.next_reply() {
            has_written = true;
            self.events.awaits_reply &= !matches!(action, ReplyAction::Change | ReplyAction::CaughtUp);
            match (action, reply) {
                (ReplyAction::CaughtUp, Ok(_)) => self.events.has_caught_up = true,
                (ReplyAction::CaughtUp, Err(_)) => self.end(SessionState::Dropped),
                (ReplyAction::Change, Ok(_)) => {}
                (ReplyAction::MergeSettings(own), reply) => {
                    config::write_settings(&mut self.output, own, reply)
                }
                (ReplyAction::Replies(shapes), replies) => self.write_part_of_execution(&shapes, replies),
                (_, Err(error)) => _ = self.output.error(&error),
                (ReplyAction::Limits(limits), Ok(reply)) => {
                    config::apply(limits, context);
                    self.output.reply(reply);
                }
                (ReplyAction::Reply(shape), Ok(reply)) => _ = self.output.shaped(reply, shape),
            }
            self.output.end_reply();
        }
        has_written
    }

    fn reply_ok(&mut self) -> Result<()> {
        self.reply(syntax::ok())
    }

    fn reply_text(&mut self, text: &str) -> Result<()> {
        self.output.text(text);
        Ok(())
    }

    fn reply(&mut self, reply: Reply) -> Result<()> {
        self.output.reply(reply);
        Ok(())
    }
}
