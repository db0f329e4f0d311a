//! `CONFIG GET` and `CONFIG SET`. The listener has a few settings, and the bus has the rest.

use super::state::{LoopContext, ReplyAction, Session};
use crate::{
    Reply, Request, Result,
    commands::syntax::{config_failed, is, matching_settings, syntax_error},
    limits::DATABASES,
    listener::{output::Output, output_limits::OutputLimits, shape::Shape},
};

impl Session {
    pub(super) fn config_get(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        let shared = context.shared();
        let settings = vec![
            (OutputLimits::NAME, shared.limits.to_string()),
            ("maxclients", shared.config.max_clients.to_string()),
            // Tools ask for these three when they start.
            ("databases", DATABASES.to_string()),
            ("save", String::new()),
            ("appendonly", "no".to_owned()),
        ];
        let own = matching_settings(settings, &words[2..])?;
        self.connection.push(Request::from(words), ReplyAction::MergeSettings(own));
        Ok(())
    }

    pub(super) fn config_set(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        let (pairs, []) = words[2..].as_chunks::<2>() else { return Err(syntax_error()) };
        let (mut limits, mut for_bus) = (None, words[..2].to_vec());
        for pair @ [name, value] in pairs {
            if is(name, OutputLimits::NAME) {
                let changed = limits.unwrap_or(context.shared().limits).with(value);
                limits = Some(changed.map_err(|cause| config_failed(OutputLimits::NAME, cause))?);
            } else {
                for_bus.extend_from_slice(pair);
            }
        }
        if let Some(limits) = limits.filter(|_| for_bus.len() == 2) {
            apply(limits, context);
            return self.reply_ok();
        }
        self.connection.push(
            Request::from(for_bus),
            limits.map_or(ReplyAction::Reply(Shape::Plain), ReplyAction::Limits),
        );
        Ok(())
    }
}

/// Every other session is woken, in case it is now over a limit.
pub(super) fn apply(limits: OutputLimits, context: &mut dyn LoopContext) {
    context.shared().limits = limits;
    context.others().for_each(|other| other.watch.waker().wake_by_ref());
}

/// Writes the reply to `CONFIG GET`. If the bus refused the command, the listener's settings still show.
pub(super) fn write_settings(output: &mut Output, own: Vec<(Vec<u8>, String)>, from_bus: Result<Reply>) {
    let theirs = match &from_bus {
        Ok(Reply::Array(items)) => items.as_chunks::<2>().0,
        Err(error) if own.is_empty() => {
            output.error(error);
            return;
        }
        _ => &[],
    };
    let is_own = |name: &[u8]| own.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
    let theirs: Vec<_> =
        theirs.iter().filter(|[name, _]| !matches!(name, Reply::Bulk(name) if is_own(name))).collect();
    output.map(own.len() + theirs.len());
    own.iter().fold(&mut *output, |output, (name, value)| output.bulk(name).bulk(value));
    theirs.into_iter().flatten().cloned().fold(output, Output::reply);
}
