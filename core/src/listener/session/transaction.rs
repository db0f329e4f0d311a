//! `MULTI`, `EXEC` and `DISCARD`.

use super::state::{Execution, LoopContext, Queued, ReplyAction, Session, Transaction};
use crate::{
    Error, Reply, Request, Result,
    commands::{Call, Command, Handler, Kind},
    listener::{output::Output, shape::Shape},
};

/// Beside its words. It is counted when it is queued, since `EXEC` makes all the calls and replies at once.
const BYTES_FOR_A_COMMAND: usize = 2 * size_of::<Queued>() + size_of::<Call>() + 3 * size_of::<Reply>();

impl Session {
    pub(super) fn multi(&mut self) -> Result<()> {
        if self.transaction.is_some() {
            return Err(Error::response("ERR MULTI calls can not be nested"));
        }
        self.transaction = Some(Transaction::default());
        self.reply_ok()
    }

    pub(super) fn discard(&mut self) -> Result<()> {
        self.transaction.take().ok_or_else(|| Error::response("ERR DISCARD without MULTI"))?;
        self.reply_ok()
    }

    pub(super) fn exec(&mut self) -> Result<()> {
        let Transaction { commands, bytes, has_failed } =
            self.transaction.take().ok_or_else(|| Error::response("ERR EXEC without MULTI"))?;
        if has_failed {
            return Err(Error::response("EXECABORT Transaction discarded because of previous errors."));
        }
        // If the bus gets all of it, the reply's length waits for the outcome, since it may be refused as a whole.
        let is_whole = commands.iter().all(is_for_the_bus) && commands.iter().any(uses_keys);
        if !is_whole {
            self.output.array(commands.len());
        }
        self.execution =
            Some(Execution { rest: commands.into_iter(), bytes, is_whole, deferred: Output::default() });
        Ok(())
    }

    pub(super) fn enqueue(&mut self, command: &'static Command, words: Vec<Vec<u8>>) {
        if let Some(transaction) = self.transaction.as_mut().filter(|transaction| !transaction.has_failed) {
            let word_bytes = words.iter().map(|word| size_of_val(word) + word.len());
            transaction.bytes += BYTES_FOR_A_COMMAND + word_bytes.sum::<usize>();
            transaction.commands.push((command, words));
        }
        self.output.status("QUEUED");
    }

    pub(super) fn continue_execution(&mut self, context: &mut dyn LoopContext) {
        let Some(execution) = &mut self.execution else { return };
        let rest = execution.rest.as_slice();
        let run = &rest[..rest.iter().take_while(|queued| is_for_the_bus(queued)).count()];
        if run.iter().any(uses_keys) {
            let length = run.len();
            run.iter().for_each(|(command, _)| self.info.note_command(command.name));
            let (shapes, commands) = execution
                .rest
                .by_ref()
                .take(length)
                .map(|(command, words)| (Shape::of(command), words))
                .unzip();
            self.push(Request::transaction(commands), ReplyAction::Replies(shapes), context);
        } else if let Some((command, words)) = execution.rest.next() {
            self.unless_silent(|session| session.execute(command, words, context));
        } else if let Some(execution) = self.execution.take() {
            self.output.raw(execution.deferred.buffer.unread());
        }
    }

    pub(super) fn write_part_of_execution(&mut self, shapes: &[Shape], replies: Result<Reply>) {
        let is_whole = self.execution.as_ref().is_some_and(|execution| execution.is_whole);
        match replies {
            Ok(Reply::Array(replies)) => {
                if is_whole {
                    self.output.array(replies.len());
                }
                replies
                    .into_iter()
                    .zip(shapes)
                    .for_each(|(reply, &shape)| _ = self.output.shaped(reply, shape));
            }
            failure => {
                let error = failure
                    .err()
                    .unwrap_or_else(|| Error::response("EXECABORT Transaction discarded by the server"));
                (0..if is_whole { 1 } else { shapes.len() }).for_each(|_| _ = self.output.error(&error));
            }
        }
    }

    /// Answers a command that cannot be queued. An open transaction will then fail at `EXEC`.
    pub(super) fn reject(&mut self, name: &[u8], mut error: Error) {
        if name.eq_ignore_ascii_case(b"exec") {
            self.transaction = None;
            let cause = error.message().trim_start_matches("ERR ");
            error = Error::response(format!("EXECABORT Transaction discarded because of: {cause}"));
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.has_failed = true;
        }
        self.output.error(&error);
    }
}

fn uses_keys((command, _): &Queued) -> bool {
    command.access().is_some()
}

/// Whether the session has no part in answering it.
fn is_for_the_bus((command, _): &Queued) -> bool {
    !matches!(command.handler, Handler::Listener)
        && !matches!(command.kind, Kind::Subscribe(_) | Kind::Unsubscribe(_))
        && !command.name.starts_with("config|")
}
