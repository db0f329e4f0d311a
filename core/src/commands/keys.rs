//! The table of key commands, and those that treat all keys alike.

use super::{check_arity, config, expiry, strings, syntax_error};
use crate::{Error, Reply, Result, Scope, keyspace::Keys, limits, patterns::Pattern};

type Run = fn(&mut Keys<'_>, &[Vec<u8>]) -> Result<Reply>;

pub(crate) struct KeyCommand {
    pub name: &'static str,
    pub arity: i32,
    pub writes: bool,
    pub run: Run,
}

const fn reader(name: &'static str, arity: i32, run: Run) -> KeyCommand {
    KeyCommand { name, arity, writes: false, run }
}

const fn writer(name: &'static str, arity: i32, run: Run) -> KeyCommand {
    KeyCommand { name, arity, writes: true, run }
}

pub(super) static COMMANDS: [KeyCommand; 17] = [
    reader("get", 2, strings::get),
    writer("set", -3, strings::set),
    writer("setex", 4, strings::setex),
    writer("incr", 2, |keys, words| strings::add(keys, &words[0], 1)),
    writer("decr", 2, |keys, words| strings::add(keys, &words[0], -1)),
    writer("incrby", 3, |keys, words| strings::add(keys, &words[0], integer(&words[1])?)),
    writer("decrby", 3, strings::decrby),
    writer("del", -2, |keys, names| {
        count(names, |name| keys.find(name).and_then(|mut key| keys.delete(&mut key)))
    }),
    reader("exists", -2, |keys, names| count(names, |name| Ok(keys.find_to_read(name)?.exists()))),
    writer("expire", -3, |keys, words| expiry::expire(keys, words, "expire", expiry::SECONDS)),
    writer("pexpire", -3, |keys, words| expiry::expire(keys, words, "pexpire", expiry::MILLISECONDS)),
    reader("ttl", 2, |keys, words| expiry::time_to_live(keys, &words[0], expiry::SECONDS)),
    reader("pttl", 2, |keys, words| expiry::time_to_live(keys, &words[0], expiry::MILLISECONDS)),
    writer("persist", 2, expiry::persist),
    reader("keys", 2, matching),
    writer("flushdb", -1, flushdb),
    reader("config", -2, config::config),
];

impl KeyCommand {
    pub fn find(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| is(name, command.name))
    }

    /// The words after the name, if there are as many as the command takes.
    pub fn arguments<'a>(&self, words: &'a [Vec<u8>]) -> Result<&'a [Vec<u8>]> {
        check_arity(self.name, self.arity, words.len()).map(|()| &words[1..])
    }
}

fn count(names: &[Vec<u8>], mut test: impl FnMut(&[u8]) -> Result<bool>) -> Result<Reply> {
    names.iter().try_fold(0, |count, name| Ok(count + i64::from(test(name)?))).map(Reply::Integer)
}

fn matching(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    limits::check_name(Scope::Pattern, &words[0])?;
    // To KEYS a lone `*` is no pattern, so it also lists the empty name.
    let pattern = (words[0] != b"*").then(|| Pattern::new(&words[0]));
    let mut names = Vec::new();
    keys.for_each_name(|name| {
        if pattern.as_ref().is_none_or(|pattern| pattern.matches(name)) {
            names.push(Reply::Bulk(name.to_vec()));
        }
    })?;
    Ok(Reply::Array(names))
}

fn flushdb(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    match words {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(syntax_error()),
    }
    keys.flush().map(|()| ok())
}

pub(super) fn is(word: &[u8], known: &str) -> bool {
    word.eq_ignore_ascii_case(known.as_bytes())
}

/// Redis takes a number only as it would write it: no `+`, leading zero or space.
pub(super) fn integer(text: &[u8]) -> Result<i64> {
    let is_plain = matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let number = is_plain.then(|| str::from_utf8(text).ok()?.parse().ok()).flatten();
    number.ok_or_else(|| Error::response("ERR value is not an integer or out of range"))
}

pub(super) fn ok() -> Reply {
    Reply::Status("OK".to_owned())
}
