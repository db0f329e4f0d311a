//! `EVAL` and `SCRIPT`: Lua 5.1, run in the caller's process within one transaction of the store.
//!
//! A script that raises an error keeps what it has written, as in Redis. One that passes a limit fails
//! the transaction, which undoes it. The store may run a transaction again, so a script has no other effects.

mod calls;
mod engine;
mod json;
mod meter;
mod pattern;
mod raw;
mod values;

use std::mem;

use self::{
    calls::Caller,
    engine::{Engine, sha},
};
use super::{
    Command, Embedded,
    replies::charge_for,
    syntax::{help, integer, is, ok, quoted},
};
use crate::{Error, Reply, Result, keyspace::Keys};

const HELP: [(&str, &str); 4] = [
    ("EXISTS <sha1> [<sha1> ...]", "Say which of these scripts are loaded."),
    ("FLUSH [ASYNC|SYNC]", "Forget all scripts."),
    ("KILL", "Do nothing, since a script that runs for too long is stopped anyway."),
    ("LOAD <script>", "Keep a script for EVALSHA, and return its SHA-1."),
];
const SHA_LENGTH: usize = 40;

/// `words` are those after the first.
pub(super) fn answer(
    command: &Command,
    bus: &dyn Embedded,
    keys: &mut Keys<'_>,
    words: &[Vec<u8>],
) -> Result<Reply> {
    let is_read_only = command.name.ends_with("_ro");
    match command.name {
        "evalsha" | "evalsha_ro" => {
            let sha =
                str::from_utf8(&words[0]).ok().filter(|sha| sha.len() == SHA_LENGTH).ok_or_else(no_script)?;
            run(bus, keys, &sha.to_ascii_lowercase(), None, split_lists(words)?, is_read_only)
        }
        "eval" | "eval_ro" => {
            run(bus, keys, &sha(&words[0]), Some(&words[0]), split_lists(words)?, is_read_only)
        }
        "script|load" => load(keys, &words[1]),
        "script|exists" => exists(keys, &words[1..]),
        "script|flush" => flush(keys, &words[1..]),
        "script|kill" => Err(Error::response("NOTBUSY No scripts in execution right now.")),
        _ => Ok(help("SCRIPT", &HELP)),
    }
}

fn no_script() -> Error {
    Error::response("NOSCRIPT No matching script. Please use EVAL.")
}

/// `KEYS` and `ARGV`.
fn split_lists(words: &[Vec<u8>]) -> Result<[&[Vec<u8>]; 2]> {
    let refusal = |cause| Error::response(format!("ERR Number of keys can't be {cause}"));
    let count = usize::try_from(integer(&words[1])?).map_err(|_| refusal("negative"))?;
    words[2..].split_at_checked(count).map(Into::into).ok_or_else(|| refusal("greater than number of args"))
}

/// With no `source`, it runs the one that the store has.
fn run(
    bus: &dyn Embedded,
    keys: &mut Keys<'_>,
    sha: &str,
    source: Option<&[u8]>,
    lists: [&[Vec<u8>]; 2],
    is_read_only: bool,
) -> Result<Reply> {
    let stored = if source.is_none() { keys.script(sha.as_bytes())?.map(<[u8]>::to_vec) } else { None };
    let text = source.or(stored.as_deref()).ok_or_else(no_script)?;
    let (body, may_write) = read_header(text)?;
    // Its commands' replies are plain ones, whatever form its own is wanted in.
    let (budget, packs_entries) = (mem::take(&mut keys.budget), mem::take(&mut keys.packs_entries));
    let db = keys.db();
    let mut caller = Caller { bus, keys, is_read_only: is_read_only || !may_write, fault: None };
    let outcome = Engine::lend(|engine| {
        let script = engine.compile(sha, body)?;
        if source.is_some() || !is_read_only {
            caller.keys.keep_script(sha.as_bytes(), text, false)?;
        }
        engine.run(script, sha, lists, &mut caller, budget.listener_room.is_some())
    });
    let name_it = |error: Error| {
        if error.is_undone() {
            Error::response(format!("{} (script: {sha})", error.message()))
        } else {
            error
        }
    };
    let outcome = caller.fault.map_or(outcome.map_err(name_it), Err);
    (keys.budget, keys.packs_entries) = (budget, packs_entries);
    keys.budget.forget_values();
    keys.select(db)?;
    outcome.and_then(|reply| charge_for(&keys.budget, &reply).map(|()| reply))
}

/// Takes off a first line such as `#!lua flags=no-writes`, and says whether the script may write.
fn read_header(source: &[u8]) -> Result<(&[u8], bool)> {
    if !source.starts_with(b"#!") {
        return Ok((source, true));
    }
    let refusal = |cause: &str, word: &[u8]| Error::response(format!("ERR {cause}{}", quoted(word)));
    let end = memchr::memchr(b'\n', source).ok_or_else(|| refusal("Invalid script shebang", b""))?;
    let mut options = source[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    if let Some(engine) = options.next().filter(|&engine| engine != b"#!lua") {
        return Err(refusal("Unexpected engine in script shebang: ", engine));
    }
    let mut may_write = true;
    for option in options {
        let flags =
            option.strip_prefix(b"flags=").ok_or_else(|| refusal("Unknown lua shebang option: ", option))?;
        for flag in flags.split(|&byte| byte == b',') {
            match flag {
                b"no-writes" => may_write = false,
                b"" | b"allow-oom" | b"allow-stale" | b"no-cluster" | b"allow-cross-slot-keys" => {}
                _ => return Err(refusal("Unexpected flag in script shebang: ", flag)),
            }
        }
    }
    // The line break stays, so that lines keep their numbers.
    Ok((&source[end..], may_write))
}

fn load(keys: &mut Keys<'_>, source: &[u8]) -> Result<Reply> {
    let sha = sha(source);
    Engine::lend(|engine| engine.compile(&sha, read_header(source)?.0).map(drop))?;
    keys.keep_script(sha.as_bytes(), source, true).map(|()| Reply::Bulk(sha.into()))
}

fn exists(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let exists =
        |sha: &Vec<u8>| Ok(sha.len() == SHA_LENGTH && keys.script(&sha.to_ascii_lowercase())?.is_some());
    let replies = words.iter().map(|sha| exists(sha).map(|exists| Reply::Integer(exists.into())));
    replies.collect::<Result<_>>().map(Reply::Array)
}

fn flush(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    match words {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Error::response("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
    }
    keys.forget_scripts().map(|()| ok())
}
