//! Every command that nearcast knows by name. A server is sent any other as it is.

use self::Kind::*;
#[cfg(feature = "keyspace")]
use super::{
    keys::{self, config, editing, expiry, moving, strings},
    streams::{claim, deletion, entries, groups, info, read},
};
use super::{
    pubsub::{self, Embedded},
    syntax::{self, is},
};
use crate::{
    Reply, Result,
    Scope::{self, Channel, Pattern, Shard},
};

pub(crate) struct Command {
    /// In lower case. A subcommand is `command|subcommand`.
    pub name: &'static str,
    /// The number of words with the name, or if negative the least number.
    pub arity: i32,
    pub kind: Kind,
    pub handler: Handler,
    pub subcommands: &'static [Command],
}

/// What a command does to the connection that it is sent on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Publish {
        sharded: bool,
    },
    Subscribe(Scope),
    Unsubscribe(Scope),
    Ping,
    Login,
    /// Ends the connection, or all of its state.
    Reset,
    Select,
    Transaction,
    /// Changes the connection in some other way.
    Stateful,
    Blocking,
    /// Blocks if it has the option `BLOCK`.
    MayBlock,
}

/// Who answers a command when there is no server.
#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// The client, by the command's kind. Or one of its subcommands does.
    Client,
    /// Any embedded bus. It is given all the words.
    Bus(fn(&dyn Embedded, &[Vec<u8>]) -> Result<Reply>),
    /// The keyspace, in one transaction. It is given the words after the first.
    #[cfg(feature = "keyspace")]
    Keys { access: Access, run: KeyHandler },
    /// The script engine, by the command's name. It may take too long to share a transaction with its neighbours.
    #[cfg_attr(not(feature = "scripts"), allow(dead_code))]
    Script(Access),
    /// A session of the listener, by the command's name.
    Listener,
    /// No one: only a server has it.
    Server,
}

/// What a command does to the keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Reads,
    Writes,
    /// It is refused past `maxmemory`.
    Grows,
}

#[cfg(feature = "keyspace")]
type KeyHandler = fn(&mut crate::keyspace::Keys<'_>, &[Vec<u8>]) -> Result<Reply>;

/// The first rows are found soonest.
const MESSAGES: &[Command] = &[
    row("publish", 3, Publish { sharded: false }, Handler::Client),
    row("spublish", 3, Publish { sharded: true }, Handler::Client),
    row("subscribe", -2, Subscribe(Channel), Handler::Client),
    row("psubscribe", -2, Subscribe(Pattern), Handler::Client),
    row("ssubscribe", -2, Subscribe(Shard), Handler::Client),
    row("unsubscribe", -1, Unsubscribe(Channel), Handler::Client),
    row("punsubscribe", -1, Unsubscribe(Pattern), Handler::Client),
    row("sunsubscribe", -1, Unsubscribe(Shard), Handler::Client),
    row("ping", -1, Ping, Handler::Bus(pubsub::ping)),
    query("echo", 2, pubsub::ping),
    row("pubsub", -2, Plain, Handler::Client).with(&[
        query("pubsub|channels", -2, |bus, words| pubsub::channels(bus, words, Channel)),
        query("pubsub|help", 2, pubsub::usage),
        query("pubsub|numpat", 2, pubsub::numpat),
        query("pubsub|numsub", -2, |bus, words| pubsub::numsub(bus, words, Channel)),
        query("pubsub|shardchannels", -2, |bus, words| pubsub::channels(bus, words, Shard)),
        query("pubsub|shardnumsub", -2, |bus, words| pubsub::numsub(bus, words, Shard)),
    ]),
];

#[cfg(feature = "keyspace")]
const KEYS: &[Command] = {
    use expiry::{MILLISECONDS, SECONDS};
    const fn reader(name: &'static str, arity: i32, run: KeyHandler) -> Command {
        row(name, arity, Plain, Handler::Keys { access: Access::Reads, run })
    }
    const fn writer(name: &'static str, arity: i32, run: KeyHandler) -> Command {
        row(name, arity, Plain, Handler::Keys { access: Access::Writes, run })
    }
    const fn adder(name: &'static str, arity: i32, run: KeyHandler) -> Command {
        row(name, arity, Plain, Handler::Keys { access: Access::Grows, run })
    }
    &[
        reader("get", 2, strings::get),
        adder("set", -3, strings::set),
        adder("xadd", -5, entries::add),
        Command { kind: MayBlock, ..reader("xread", -4, |keys, words| read::read(keys, words, false)) },
        Command { kind: MayBlock, ..writer("xreadgroup", -7, |keys, words| read::read(keys, words, true)) },
        writer("xack", -4, groups::acknowledge),
        adder("setex", 4, |keys, words| strings::set_for(keys, words, "setex", SECONDS)),
        adder("psetex", 4, |keys, words| strings::set_for(keys, words, "psetex", MILLISECONDS)),
        adder("setnx", 3, strings::setnx),
        adder("mset", -3, strings::mset),
        reader("mget", -2, strings::mget),
        writer("getdel", 2, strings::getdel),
        writer("getex", -2, strings::getex),
        adder("incr", 2, |keys, words| editing::add(keys, &words[0], 1)),
        adder("decr", 2, |keys, words| editing::add(keys, &words[0], -1)),
        adder("incrby", 3, |keys, words| editing::add(keys, &words[0], syntax::integer(&words[1])?)),
        adder("decrby", 3, editing::decrby),
        writer("unlink", -2, keys::del),
        writer("del", -2, keys::del),
        reader("exists", -2, keys::exists),
        writer("expire", -3, |keys, words| expiry::expire(keys, words, "expire", SECONDS)),
        writer("pexpire", -3, |keys, words| expiry::expire(keys, words, "pexpire", MILLISECONDS)),
        reader("ttl", 2, |keys, words| expiry::time_left(keys, &words[0], SECONDS, keys.now_ms)),
        reader("pttl", 2, |keys, words| expiry::time_left(keys, &words[0], MILLISECONDS, keys.now_ms)),
        writer("persist", 2, expiry::persist),
        reader("keys", 2, keys::matching),
        reader("scan", -2, keys::scan),
        reader("type", 2, keys::type_of),
        reader("dbsize", 1, |keys, _| keys.count().map(Reply::count)),
        writer("flushdb", -1, |keys, words| keys::flush(keys, words, false)),
        writer("flushall", -1, |keys, words| keys::flush(keys, words, true)),
        row("config", -2, Plain, Handler::Client).with(&[
            reader("config|get", -3, |keys, words| config::get(keys, &words[1..])),
            query("config|help", 2, |_, _| Ok(config::usage())),
            reader("config|set", -4, |keys, words| config::set(keys, &words[1..])),
        ]),
        reader("xlen", 2, entries::length),
        reader("xrange", -4, |keys, words| entries::list(keys, words, false)),
        reader("xrevrange", -4, |keys, words| entries::list(keys, words, true)),
        writer("xdel", -3, deletion::delete),
        writer("xdelex", -5, deletion::delete_by_policy),
        writer("xackdel", -6, deletion::acknowledge_and_delete),
        writer("xtrim", -4, entries::trim),
        writer("xsetid", -3, entries::set_id),
        reader("xpending", -3, groups::pending),
        writer("xclaim", -6, claim::claim),
        writer("xautoclaim", -6, claim::claim_idle),
        writer("expireat", -3, |keys, words| expiry::expire(keys, words, "expireat", SECONDS)),
        writer("pexpireat", -3, |keys, words| expiry::expire(keys, words, "pexpireat", MILLISECONDS)),
        reader("expiretime", 2, |keys, words| expiry::time_left(keys, &words[0], SECONDS, 0)),
        reader("pexpiretime", 2, |keys, words| expiry::time_left(keys, &words[0], MILLISECONDS, 0)),
        query("time", 1, |_, _| Ok(expiry::clock())),
        adder("getset", 3, strings::getset),
        adder("msetnx", -3, strings::msetnx),
        writer("delex", -2, strings::delex),
        adder("append", 3, editing::append),
        reader("strlen", 2, editing::length),
        reader("getrange", 4, editing::get_range),
        adder("setrange", 4, editing::set_range),
        adder("incrbyfloat", 3, editing::add_float),
        writer("rename", 3, |keys, words| moving::rename(keys, words, true)),
        writer("renamenx", 3, |keys, words| moving::rename(keys, words, false)),
        adder("copy", -3, moving::copy),
        reader("touch", -2, keys::touch),
        row("xgroup", -2, Plain, Handler::Client).with(&[
            adder("xgroup|create", -5, groups::create),
            adder("xgroup|createconsumer", 5, groups::create_consumer),
            writer("xgroup|delconsumer", 5, groups::delete_consumer),
            writer("xgroup|destroy", 4, groups::destroy),
            query("xgroup|help", 2, |_, _| Ok(groups::usage())),
            writer("xgroup|setid", -5, groups::set_id),
        ]),
        row("xinfo", -2, Plain, Handler::Client).with(&[
            reader("xinfo|consumers", 4, info::consumers),
            reader("xinfo|groups", 3, info::groups),
            query("xinfo|help", 2, |_, _| Ok(info::usage())),
            reader("xinfo|stream", -3, info::stream),
        ]),
    ]
};
/// The listener has settings of its own.
#[cfg(not(feature = "keyspace"))]
const KEYS: &[Command] = &[
    session("config", -2).with(&[session("config|get", -3), session("config|set", -4)]),
    server("xread", MayBlock),
    server("xreadgroup", MayBlock),
];

#[cfg(feature = "scripts")]
const SCRIPTS: &[Command] = {
    const fn script(name: &'static str, arity: i32, access: Access) -> Command {
        row(name, arity, Plain, Handler::Script(access))
    }
    &[
        script("evalsha", -3, Access::Writes),
        script("eval", -3, Access::Writes),
        script("evalsha_ro", -3, Access::Reads),
        // It keeps the script.
        script("eval_ro", -3, Access::Writes),
        row("script", -2, Plain, Handler::Client).with(&[
            server("script|debug", Stateful),
            script("script|exists", -3, Access::Reads),
            script("script|flush", -2, Access::Writes),
            script("script|help", 2, Access::Reads),
            script("script|kill", 2, Access::Reads),
            script("script|load", 3, Access::Writes),
        ]),
    ]
};
#[cfg(not(feature = "scripts"))]
const SCRIPTS: &[Command] = &[server("script", Plain).with(&[server("script|debug", Stateful)])];

const CONNECTION: &[Command] = &[
    row("hello", -1, Login, Handler::Listener),
    row("auth", -2, Login, Handler::Listener),
    row("quit", -1, Reset, Handler::Listener),
    row("reset", 1, Reset, Handler::Listener),
    row("select", 2, Select, Handler::Listener),
    row("multi", 1, Transaction, Handler::Listener),
    row("exec", 1, Transaction, Handler::Listener),
    row("discard", 1, Transaction, Handler::Listener),
    session("info", -1),
    session("command", -1).with(&[
        session("command|count", 2),
        session("command|docs", -2),
        session("command|help", 2),
        session("command|info", -2),
        session("command|list", 2),
    ]),
    session("client", -2).with(&[
        session("client|help", 2),
        session("client|id", 2),
        session("client|getname", 2),
        session("client|setname", 3),
        session("client|setinfo", 4),
        session("client|info", 2),
        session("client|list", -2),
        session("client|kill", -3),
        server("client|caching", Stateful),
        row("client|reply", 3, Stateful, Handler::Listener),
    ]),
    server("watch", Transaction),
    server("unwatch", Transaction),
    server("asking", Stateful),
    server("host:", Stateful),
    server("monitor", Stateful),
    server("post", Stateful),
    server("psync", Stateful),
    server("readonly", Stateful),
    server("readwrite", Stateful),
    server("replconf", Stateful),
    server("sync", Stateful),
    server("blmove", Blocking),
    server("blmpop", Blocking),
    server("blpop", Blocking),
    server("brpop", Blocking),
    server("brpoplpush", Blocking),
    server("bzmpop", Blocking),
    server("bzpopmax", Blocking),
    server("bzpopmin", Blocking),
    server("wait", Blocking),
    server("waitaof", Blocking),
];

const fn row(name: &'static str, arity: i32, kind: Kind, handler: Handler) -> Command {
    Command { name, arity, kind, handler, subcommands: &[] }
}

const fn query(
    name: &'static str,
    arity: i32,
    run: fn(&dyn Embedded, &[Vec<u8>]) -> Result<Reply>,
) -> Command {
    row(name, arity, Plain, Handler::Bus(run))
}

const fn session(name: &'static str, arity: i32) -> Command {
    row(name, arity, Plain, Handler::Listener)
}

/// The server checks its arity.
const fn server(name: &'static str, kind: Kind) -> Command {
    row(name, -1, kind, Handler::Server)
}

impl Command {
    const fn with(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    pub fn all() -> impl Iterator<Item = &'static Command> {
        MESSAGES.iter().chain(KEYS).chain(SCRIPTS).chain(CONNECTION)
    }

    #[inline]
    pub fn named(name: &[u8]) -> Option<&'static Command> {
        Self::all().find(|command| is(name, command.name))
    }

    /// `None` unless an embedded bus runs it on its keys.
    pub fn access(&self) -> Option<Access> {
        match self.handler {
            #[cfg(feature = "keyspace")]
            Handler::Keys { access, .. } => Some(access),
            Handler::Script(access) => Some(access),
            _ => None,
        }
    }

    #[cfg(any(feature = "keyspace", feature = "listener"))]
    pub fn is_script(&self) -> bool {
        matches!(self.handler, Handler::Script(_))
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&'static Command> {
        self.subcommands.iter().find(|command| is(word, &command.name[self.name.len() + 1..]))
    }

    /// The command or subcommand that `words` call, among those that pass `is_served`.
    /// Fails as Redis does with an unknown one, or the wrong number of words.
    pub fn check(
        named: Option<&'static Command>,
        words: &[Vec<u8>],
        is_served: impl Fn(&&Command) -> bool,
    ) -> Result<&'static Command> {
        let mut found = named.filter(&is_served).ok_or_else(|| syntax::unknown(&words[0], &words[1..]))?;
        if let (false, Some(word)) = (found.subcommands.is_empty(), words.get(1)) {
            let unknown = || syntax::unknown_subcommand(&found.name.to_ascii_uppercase(), word);
            found = found.subcommand(word).filter(&is_served).ok_or_else(unknown)?;
        }
        let least = found.arity.unsigned_abs() as usize;
        let fits = words.len() == least || (found.arity < 0 && words.len() > least);
        if fits { Ok(found) } else { Err(syntax::wrong_arity(found.name.as_bytes())) }
    }
}
