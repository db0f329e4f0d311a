//! `RENAME` and `COPY`.

use crate::{
    Error, Reply, Result,
    commands::syntax::{integer, is, ok, syntax_error},
    keyspace::{Key, Keys},
};

pub fn rename(keys: &mut Keys<'_>, words: &[Vec<u8>], may_replace: bool) -> Result<Reply> {
    let mut source = keys.find(&words[0])?;
    if !source.exists() {
        return Err(Error::response("ERR no such key"));
    }
    let mut target = keys.find(&words[1])?;
    let (moves, replaced) = (words[0] != words[1] && (may_replace || !target.exists()), kind(&target));
    if moves {
        keys.rename(&mut source, &mut target)?;
        keys.notify(b'g', "rename_from", &source)?;
        announce(keys, &target, "rename_to", replaced)?;
    }
    Ok(if may_replace { ok() } else { Reply::Integer(moves.into()) })
}

pub fn copy(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (home, mut options) = (keys.db(), words[2..].iter());
    let (mut db, mut may_replace) = (home, false);
    while let Some(option) = options.next() {
        if is(option, "replace") {
            may_replace = true;
        } else {
            db = integer(options.next().filter(|_| is(option, "db")).ok_or_else(syntax_error)?)?;
            keys.select(db).and_then(|()| keys.select(home))?;
        }
    }
    if db == home && words[0] == words[1] {
        return Err(Error::response("ERR source and destination objects are the same"));
    }
    // Room is made first, since that may evict either key.
    keys.promise_room(0)?;
    let source = keys.find_to_read(&words[0])?;
    keys.select(db)?;
    let is_copied = keys.find(&words[1]).and_then(|mut target| {
        let (is_copied, replaced) = (source.exists() && (may_replace || !target.exists()), kind(&target));
        if is_copied {
            keys.copy(&source, &mut target)?;
            announce(keys, &target, "copy_to", replaced)?;
        }
        Ok(is_copied)
    });
    keys.select(home).and(is_copied).map(|is_copied| Reply::Integer(is_copied.into()))
}

/// Whether it is a stream, if it exists.
fn kind(key: &Key<'_>) -> Option<bool> {
    key.exists().then_some(key.is_stream())
}

fn announce(keys: &mut Keys<'_>, target: &Key<'_>, event: &str, replaced: Option<bool>) -> Result<()> {
    keys.notify(b'g', event, target)?;
    if replaced.is_some() {
        keys.notify(b'o', "overwritten", target)?;
    }
    if replaced == Some(!target.is_stream()) {
        keys.notify(b'c', "type_changed", target)?;
    }
    Ok(())
}
