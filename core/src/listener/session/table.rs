//! Every command that a client may send.

use super::{Host, Session};
use crate::{Result, commands};

type Handler = fn(&mut Session, Vec<Vec<u8>>, &mut dyn Host) -> Result<()>;

#[derive(Clone, Copy)]
pub(super) struct Spec {
    /// In lower case. A subcommand is `command|subcommand`.
    pub name: &'static str,
    /// The number of words, or if negative the least number.
    pub arity: i32,
    pub access: Access,
    /// Runs at once, even within `MULTI`.
    pub is_immediate: bool,
    pub run: Handler,
}

/// Who may run a command, besides an authenticated client that is not a RESP2 subscriber.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Ordinary,
    Subscriber,
    /// A client that has not authenticated.
    Handshake,
    Always,
}

const fn spec(name: &'static str, arity: i32, run: Handler) -> Spec {
    Spec { name, arity, access: Access::Ordinary, is_immediate: false, run }
}

impl Spec {
    const fn open_to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    const fn immediate(self) -> Self {
        Self { is_immediate: true, ..self }
    }
}

const COMMANDS: &[Spec] = &[
    spec("publish", 3, Session::forward),
    spec("spublish", 3, Session::forward),
    spec("subscribe", -2, Session::change).open_to(Access::Subscriber),
    spec("psubscribe", -2, Session::change).open_to(Access::Subscriber),
    spec("ssubscribe", -2, Session::change).open_to(Access::Subscriber),
    spec("unsubscribe", -1, Session::change).open_to(Access::Subscriber),
    spec("punsubscribe", -1, Session::change).open_to(Access::Subscriber),
    spec("sunsubscribe", -1, Session::change).open_to(Access::Subscriber),
    spec("ping", -1, Session::ping).open_to(Access::Subscriber),
    spec("echo", 2, Session::echo),
    spec("hello", -1, Session::hello).open_to(Access::Handshake),
    spec("auth", -2, Session::auth).open_to(Access::Handshake),
    spec("quit", -1, Session::quit).open_to(Access::Always).immediate(),
    spec("reset", 1, Session::reset).open_to(Access::Always).immediate(),
    spec("select", 2, Session::select),
    spec("multi", 1, Session::multi).immediate(),
    spec("exec", 1, Session::exec).immediate(),
    spec("discard", 1, Session::discard).immediate(),
    spec("info", -1, Session::info),
    spec("command", -1, Session::command_info),
    // The arity of these three leaves only their subcommands to run.
    spec("client", -2, Session::forward),
    spec("config", -2, Session::forward),
    spec("pubsub", -2, Session::forward),
];

const SUBCOMMANDS: &[Spec] = &[
    spec("client|help", 2, Session::help),
    spec("client|id", 2, Session::client_id),
    spec("client|getname", 2, Session::client_getname),
    spec("client|setname", 3, Session::client_setname),
    spec("client|setinfo", 4, Session::client_setinfo),
    spec("client|info", 2, Session::client_info),
    spec("client|list", -2, Session::client_list),
    spec("client|kill", -3, Session::client_kill),
    spec("command|count", 2, Session::command_count),
    spec("command|docs", -2, Session::command_docs),
    spec("command|help", 2, Session::help),
    spec("command|info", -2, Session::command_info),
    spec("command|list", 2, Session::command_list),
    spec("config|get", -3, Session::config_get),
    spec("config|help", 2, Session::forward),
    spec("config|set", -4, Session::config_set),
    spec("pubsub|channels", -2, Session::forward),
    spec("pubsub|help", 2, Session::forward),
    spec("pubsub|numpat", 2, Session::forward),
    spec("pubsub|numsub", -2, Session::forward),
    spec("pubsub|shardchannels", -2, Session::forward),
    spec("pubsub|shardnumsub", -2, Session::forward),
];

pub(super) fn commands() -> impl Iterator<Item = Spec> {
    let is_new = |(name, _): &(&str, i32)| COMMANDS.iter().all(|own| own.name != *name);
    let for_keys =
        commands::key_commands().filter(is_new).map(|(name, arity)| spec(name, arity, Session::forward));
    COMMANDS.iter().copied().chain(for_keys)
}

pub(super) fn named(name: &[u8]) -> Option<Spec> {
    commands().find(|spec| name.eq_ignore_ascii_case(spec.name.as_bytes()))
}

/// Each with its own word.
pub(super) fn subcommands(parent: &str) -> impl Iterator<Item = (&'static str, Spec)> {
    SUBCOMMANDS
        .iter()
        .filter_map(move |spec| Some((spec.name.strip_prefix(parent)?.strip_prefix('|')?, *spec)))
}

/// The command that `words` are a call of. There is at least one word.
pub(super) fn find(words: &[Vec<u8>]) -> Result<Spec> {
    let mut found = named(&words[0]).ok_or_else(|| commands::unknown(&words[0], &words[1..]))?;
    let parent = found.name;
    let mut family = subcommands(parent).peekable();
    if let (Some(_), Some(word)) = (family.peek(), words.get(1)) {
        let (_, spec) = family
            .find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
            .ok_or_else(|| commands::unknown_subcommand(&parent.to_ascii_uppercase(), word))?;
        found = spec;
    }
    commands::check_arity(found.name, found.arity, words.len()).map(|()| found)
}

/// A client's word, fit for an error reply.
pub(super) fn quoted(word: &[u8]) -> String {
    commands::quotable(word, 128)
}
