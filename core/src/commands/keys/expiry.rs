//! Setting and reading deadlines.

use std::time::SystemTime;

use crate::{
    Error, Reply, Result,
    commands::syntax::{integer, is, quoted},
    keyspace::{Key, Keys},
};

pub const SECONDS: i64 = 1_000;
pub const MILLISECONDS: i64 = 1;

pub fn invalid_time(command: &str) -> Error {
    Error::response(format!("ERR invalid expire time in '{command}' command"))
}

pub fn deadline(time: i64, unit: i64, base_ms: u64, command: &str) -> Result<i64> {
    time.checked_mul(unit)
        .and_then(|time| time.checked_add_unsigned(base_ms))
        .ok_or_else(|| invalid_time(command))
}

/// `NX`, `XX`, `GT` and `LT`.
fn conditions(words: &[Vec<u8>]) -> Result<[bool; 4]> {
    let mut given = [false; 4];
    for word in words {
        let index = ["nx", "xx", "gt", "lt"].iter().position(|known| is(word, known));
        let unsupported = || Error::response(format!("ERR Unsupported option {}", quoted(word)));
        given[index.ok_or_else(unsupported)?] = true;
    }
    let clash = match given {
        [true, xx, gt, lt] if xx || gt || lt => "NX and XX, GT or LT",
        [_, _, true, true] => "GT and LT",
        _ => return Ok(given),
    };
    Err(Error::response(format!("ERR {clash} options at the same time are not compatible")))
}

/// `EXPIRE` and its kin. Those whose names end in `at` count from 1970.
pub fn expire(keys: &mut Keys<'_>, words: &[Vec<u8>], command: &str, unit: i64) -> Result<Reply> {
    let base_ms = if command.ends_with("at") { 0 } else { keys.now_ms };
    let [nx, xx, gt, lt] = conditions(&words[2..])?;
    let new = deadline(integer(&words[1])?, unit, base_ms, command)?.max(0) as u64;
    let mut key = keys.find(&words[0])?;
    let is_refused = match key.deadline() {
        Some(old) => nx || (gt && new <= old) || (lt && new >= old),
        None => xx || gt || !key.exists(),
    };
    if is_refused {
        return Ok(Reply::Integer(0));
    }
    set_deadline(keys, &mut key, new).map(|()| Reply::Integer(1))
}

/// One that has passed deletes the key.
pub fn set_deadline(keys: &mut Keys<'_>, key: &mut Key<'_>, deadline: u64) -> Result<()> {
    if deadline <= keys.now_ms {
        return keys.delete(key).map(drop);
    }
    keys.set_deadline(key, Some(deadline))?;
    keys.notify(b'g', "expire", key)
}

/// Returns whether it had one.
pub fn clear_deadline(keys: &mut Keys<'_>, key: &mut Key<'_>) -> Result<bool> {
    let had_deadline = key.deadline().is_some();
    if had_deadline {
        keys.set_deadline(key, None)?;
        keys.notify(b'g', "persist", key)?;
    }
    Ok(had_deadline)
}

pub fn persist(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut key = keys.find(&words[0])?;
    Ok(Reply::Integer(clear_deadline(keys, &mut key)?.into()))
}

/// The time from `base_ms` to a key's deadline.
pub fn time_left(keys: &mut Keys<'_>, name: &[u8], unit: i64, base_ms: u64) -> Result<Reply> {
    let (key, unit) = (keys.find_to_read(name)?, unit as u64);
    Ok(match key.deadline() {
        Some(deadline) => Reply::count((deadline - base_ms + unit / 2) / unit),
        None => Reply::Integer(if key.exists() { -1 } else { -2 }),
    })
}

/// `TIME`: the clock that deadlines go by.
pub fn clock() -> Reply {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Reply::Array(
        [now.as_secs(), now.subsec_micros().into()].map(|part| Reply::Bulk(part.to_string().into())).into(),
    )
}
