//! The handlers of key commands. Those that treat all keys alike are here.

pub(super) mod config;
pub(super) mod editing;
pub(super) mod expiry;
pub(super) mod moving;
pub(super) mod strings;

use super::{
    replies::ListReply,
    syntax::{integer, is, ok, syntax_error},
};
use crate::{Error, Reply, Result, Scope, keyspace::Keys, limits, patterns::Pattern};

pub(super) fn del(keys: &mut Keys<'_>, names: &[Vec<u8>]) -> Result<Reply> {
    count(names, |name| keys.find(name).and_then(|mut key| keys.delete(&mut key)))
}

pub(super) fn exists(keys: &mut Keys<'_>, names: &[Vec<u8>]) -> Result<Reply> {
    count(names, |name| Ok(keys.find_to_read(name)?.exists()))
}

pub(super) fn touch(keys: &mut Keys<'_>, names: &[Vec<u8>]) -> Result<Reply> {
    count(names, |name| {
        keys.find_to_read(name).and_then(|mut key| keys.touch(&mut key).map(|()| key.exists()))
    })
}

fn count(names: &[Vec<u8>], mut test: impl FnMut(&[u8]) -> Result<bool>) -> Result<Reply> {
    names.iter().try_fold(0, |count, name| Ok(count + i64::from(test(name)?))).map(Reply::Integer)
}

/// Here a lone `*` is no pattern, so it also matches the empty name.
fn name_filter(glob: &[u8]) -> Result<impl Fn(&[u8]) -> bool + use<>> {
    limits::check_name(Scope::Pattern, glob)?;
    let pattern = (glob != b"*").then(|| Pattern::new(glob));
    Ok(move |name: &[u8]| pattern.as_ref().is_none_or(|pattern| pattern.matches(name)))
}

pub(super) fn matching(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (matches, mut names, mut outcome) = (name_filter(&words[0])?, ListReply::new(&keys.budget), Ok(()));
    keys.for_each_name(0, |_, name, _| {
        if matches(name) {
            outcome = names.add_name(name);
        }
        outcome.is_ok()
    })?;
    outcome.map(|()| names.finish())
}

fn type_name(is_stream: bool) -> &'static str {
    if is_stream { "stream" } else { "string" }
}

pub(super) fn type_of(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let key = keys.find_to_read(&words[0])?;
    Ok(Reply::Status(if key.exists() { type_name(key.is_stream()) } else { "none" }.to_owned()))
}

/// A cursor is the top of a key's place, few enough bits for JavaScript's numbers.
pub(super) fn scan(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    const DROPPED_BITS: u32 = 16;
    let cursor = str::from_utf8(&words[0]).ok().and_then(|text| text.parse::<u64>().ok());
    let cursor = cursor.ok_or_else(|| Error::response("ERR invalid cursor"))?;
    let (mut glob, mut looks, mut wanted_type) = (&b"*"[..], 10, None);
    for option in words[1..].chunks(2) {
        match option {
            [name, count] if is(name, "count") => {
                looks = Some(integer(count)?).filter(|&count| count > 0).ok_or_else(syntax_error)?
            }
            [name, pattern] if is(name, "match") => glob = pattern,
            [name, kind] if is(name, "type") => wanted_type = Some(kind),
            _ => return Err(syntax_error()),
        }
    }
    let (matches, mut last, mut next) = (name_filter(glob)?, cursor, 0);
    let (mut names, mut outcome) = (ListReply::new(&keys.budget), Ok(()));
    keys.for_each_name(cursor.saturating_mul(1 << DROPPED_BITS), |place, name, is_stream| {
        // Keys that share a cursor come in one reply.
        if std::mem::replace(&mut last, place >> DROPPED_BITS) != last && looks <= 0 {
            next = last;
        } else if matches(name) && wanted_type.is_none_or(|wanted| is(wanted, type_name(is_stream))) {
            outcome = names.add_name(name);
        }
        looks -= 1;
        next == 0 && outcome.is_ok()
    })?;
    outcome.map(|()| Reply::Array(vec![Reply::Bulk(next.to_string().into()), names.finish()]))
}

pub(super) fn flush(keys: &mut Keys<'_>, words: &[Vec<u8>], all: bool) -> Result<Reply> {
    match words {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(syntax_error()),
    }
    keys.flush(all).map(|()| ok())
}
