//! Copies string keys, many in each round trip.

use super::{
    databases::{BATCH_BYTES, Databases, Expiry, ask_of_each},
    tally::{Copied, Tally},
};
use crate::{Client, Reply, Request, Result};

pub(super) fn copy(databases: &Databases, keys: &[&[u8]], tally: &mut Tally) -> Result<()> {
    let (mut start, mut bytes) = (0, 0);
    for (index, length) in ask_of_each(&databases.from, "STRLEN", keys).into_iter().enumerate() {
        // Reading the value meets the same error, and names the key.
        bytes += length.map_or(0, |length| length.last_count() as usize);
        if bytes >= BATCH_BYTES || index + 1 == keys.len() {
            copy_batch(databases, &keys[start..=index], tally)?;
            (start, bytes) = (index + 1, 0);
        }
    }
    Ok(())
}

fn copy_batch(databases: &Databases, keys: &[&[u8]], tally: &mut Tally) -> Result<()> {
    let mut found = Vec::new();
    for (&key, stored) in keys.iter().zip(read(&databases.from, keys)) {
        match stored {
            Ok(Some(stored)) => found.push((key, stored)),
            missing => tally.settle(key, missing.map(|_| Copied::Gone))?,
        }
    }
    let taken = write_all(&databases.to, found, false, tally)?;
    let different = keep_different(&databases.to, taken, tally)?;
    if databases.may_replace {
        write_all(&databases.to, different, true, tally)?;
    } else {
        different.iter().for_each(|(key, _)| tally.count(key, Copied::InTheWay));
    }
    Ok(())
}

type Keys<'a> = Vec<(&'a [u8], Stored)>;

/// Returns those that it may not replace.
fn write_all<'a>(target: &Client, keys: Keys<'a>, may_replace: bool, tally: &mut Tally) -> Result<Keys<'a>> {
    let replies = target.pipeline(keys.iter().map(|(key, stored)| write(key, stored, may_replace)));
    let mut taken = Vec::new();
    for ((key, stored), reply) in keys.into_iter().zip(replies) {
        match reply {
            Ok(Reply::Nil) => taken.push((key, stored)),
            reply => tally.settle(key, reply.map(|_| Copied::Written))?,
        }
    }
    Ok(taken)
}

/// Leaves out the keys that an earlier run has copied.
fn keep_different<'a>(target: &Client, taken: Keys<'a>, tally: &mut Tally) -> Result<Keys<'a>> {
    let keys: Vec<_> = taken.iter().map(|(key, _)| *key).collect();
    // Only values of the same length are fetched, which keeps them within the batch's size.
    let (mut alike, mut different) = (Vec::new(), Vec::new());
    for ((key, stored), length) in taken.into_iter().zip(ask_of_each(target, "STRLEN", &keys)) {
        match length {
            Ok(length) if length.last_count() == stored.value.len() as u64 => alike.push((key, stored)),
            Err(error) if !error.message().starts_with("WRONGTYPE") => tally.settle(key, Err(error))?,
            _ => different.push((key, stored)),
        }
    }
    let keys: Vec<_> = alike.iter().map(|(key, _)| *key).collect();
    for ((key, stored), there) in alike.into_iter().zip(read(target, &keys)) {
        match there {
            Ok(there) if there.as_ref() != Some(&stored) => different.push((key, stored)),
            same => tally.settle(key, same.map(|_| Copied::AlreadyThere))?,
        }
    }
    Ok(different)
}

#[derive(PartialEq)]
struct Stored {
    value: Vec<u8>,
    expiry: Expiry,
}

fn read(client: &Client, keys: &[&[u8]]) -> impl Iterator<Item = Result<Option<Stored>>> + use<> {
    let values = ask_of_each(client, "GET", keys).into_iter();
    values.zip(ask_of_each(client, "PEXPIRETIME", keys)).map(|(value, expiry)| {
        Ok(match (value?, Expiry::from(expiry?)) {
            (Reply::Bulk(value), expiry) if expiry != Expiry::Gone => Some(Stored { value, expiry }),
            _ => None,
        })
    })
}

fn write(key: &[u8], stored: &Stored, may_replace: bool) -> Request {
    let mut options = Vec::from_iter((!may_replace).then(|| "NX".to_owned()));
    if let Expiry::At(unix_ms) = stored.expiry {
        options.extend(["PXAT".to_owned(), unix_ms.to_string()]);
    }
    Request::command([b"SET", key, &stored.value].into_iter().chain(options.iter().map(String::as_bytes)))
}
