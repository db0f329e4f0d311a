//! `XCLAIM` and `XAUTOCLAIM`.

use super::words::{id, id_reply, number, range_start, refusal, stream_and_group};
use crate::{
    Error, Reply, Result,
    commands::{
        replies::entry_reply,
        syntax::{integer, is, quoted, syntax_error},
    },
    keyspace::{Digest, Group, Keys, PendingEntry, Stream},
    stream_id::StreamId,
};

/// `XAUTOCLAIM` looks at this many pending entries for each that it may claim.
const LOOKS_PER_CLAIM: usize = 10;

struct Claim<'a> {
    stream: Stream<'a>,
    group: Group,
    consumer: Digest,
    terms: Terms,
    claimed: Vec<Reply>,
}

enum Offered {
    /// It was claimed, or the terms did not allow that.
    Considered,
    /// It is gone from the stream, and so is no longer pending.
    Deleted,
    /// The reply has no room for it, and it is as it was.
    TooLarge(Error),
}

#[derive(Default)]
struct Terms {
    least_idle_ms: i64,
    delivered_ms: Option<i64>,
    deliveries: Option<u64>,
    is_forced: bool,
    is_just_id: bool,
}

impl<'a> Claim<'a> {
    fn begin(
        keys: &mut Keys<'_>,
        (mut stream, mut group): (Stream<'a>, Group),
        consumer: &[u8],
        terms: Terms,
    ) -> Result<Self> {
        let consumer = keys.see_consumer(&mut stream, &mut group, consumer)?;
        Ok(Self { stream, group, consumer, terms, claimed: Vec::new() })
    }

    /// Claims the entry if the terms allow.
    fn offer(&mut self, keys: &mut Keys<'_>, id: StreamId, old: Option<PendingEntry>) -> Result<Offered> {
        let (Self { stream, group, consumer, terms, claimed }, now_ms) = (self, keys.now_ms);
        let Some(fields) = keys.entry(stream, id)? else {
            return old
                .map_or(Ok(()), |old| keys.remove_pending(stream, group, old))
                .map(|()| Offered::Deleted);
        };
        let is_idle = |old: PendingEntry| {
            terms.least_idle_ms <= 0 || now_ms as i64 - old.delivered_ms as i64 >= terms.least_idle_ms
        };
        if old.map_or(terms.is_forced, is_idle) {
            match if terms.is_just_id {
                Ok(id_reply(id))
            } else {
                entry_reply(&keys.budget, id, Some(fields))
            } {
                Ok(reply) => claimed.push(reply),
                Err(refusal) => return Ok(Offered::TooLarge(refusal)),
            }
            let delivered_ms = terms
                .delivered_ms
                .and_then(|time| u64::try_from(time).ok())
                .map_or(now_ms, |time| time.min(now_ms));
            let deliveries = terms
                .deliveries
                .unwrap_or(old.map_or(1, |old| old.deliveries) + u64::from(!terms.is_just_id));
            keys.put_pending(
                stream,
                group,
                old,
                PendingEntry { id, consumer: *consumer, delivered_ms, deliveries },
                true,
            )?;
        }
        Ok(Offered::Considered)
    }

    /// What has been claimed must reach its consumer, so `refusal` is the reply only if nothing has.
    fn finish(mut self, keys: &mut Keys<'_>, refusal: Option<Error>) -> Result<Reply> {
        keys.save_group(&mut self.stream, &mut self.group)?;
        refusal.filter(|_| self.claimed.is_empty()).map_or(Ok(Reply::Array(self.claimed)), Err)
    }
}

pub fn claim(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (stream, mut group) = stream_and_group(keys, &words[0], &words[1], "")?;
    let mut terms = Terms {
        least_idle_ms: number(&words[3], "Invalid min-idle-time argument for XCLAIM")?,
        ..Terms::default()
    };
    let ids: Vec<StreamId> = words[4..].iter().map_while(|word| id(word).ok()).collect();
    let (mut options, mut last_id) = (words[4 + ids.len()..].iter(), StreamId::MIN);
    while let Some(option) = options.next() {
        let mut value = |name: &str| is(option, name).then(|| options.next()).flatten();
        let mut number = |name| {
            value(name)
                .map(|word| number(word, &format!("Invalid {name} option argument for XCLAIM")))
                .transpose()
        };
        if is(option, "force") {
            terms.is_forced = true;
        } else if is(option, "justid") {
            terms.is_just_id = true;
        } else if let Some(idle_ms) = number("IDLE")? {
            terms.delivered_ms = Some((keys.now_ms as i64).wrapping_sub(idle_ms));
        } else if let Some(time_ms) = number("TIME")? {
            terms.delivered_ms = Some(time_ms);
        } else if let Some(count) = number("RETRYCOUNT")? {
            terms.deliveries = count.try_into().ok();
        } else if let Some(word) = value("lastid") {
            last_id = id(word)?;
        } else {
            return Err(refusal(&format!("Unrecognized XCLAIM option '{}'", quoted(option))));
        }
    }
    group.last_id = group.last_id.max(last_id);
    let mut claim = Claim::begin(keys, (stream, group), &words[2], terms)?;
    for id in ids {
        let old = keys.pending_entry(&claim.stream, &claim.group, id)?;
        if let Offered::TooLarge(refusal) = claim.offer(keys, id, old)? {
            return claim.finish(keys, Some(refusal));
        }
    }
    claim.finish(keys, None)
}

pub fn claim_idle(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut terms = Terms {
        least_idle_ms: number(&words[3], "Invalid min-idle-time argument for XAUTOCLAIM")?,
        ..Terms::default()
    };
    let (start, mut most, mut options) = (range_start(&words[4])?, 100, words[5..].iter());
    while let Some(option) = options.next() {
        if is(option, "justid") {
            terms.is_just_id = true;
        } else {
            let count = options.next().filter(|_| is(option, "count")).ok_or_else(syntax_error)?;
            let count = integer(count).ok().filter(|count| (1..=i64::MAX / 16).contains(count));
            most = count.ok_or_else(|| refusal("COUNT must be > 0"))? as usize;
        }
    }
    let place = stream_and_group(keys, &words[0], &words[1], "")?;
    let looks = most.saturating_mul(LOOKS_PER_CLAIM);
    let candidates =
        keys.list_pending(&place.0, &place.1, None, start..=StreamId::MAX, looks.saturating_add(1))?;
    let mut claim = Claim::begin(keys, place, &words[2], terms)?;
    let (mut deleted, mut cursor, mut refusal) = (Vec::new(), StreamId::MIN, None);
    for (looked, old) in candidates.into_iter().enumerate() {
        if looked == looks || claim.claimed.len() + deleted.len() == most {
            cursor = old.id;
            break;
        }
        match claim.offer(keys, old.id, Some(old))? {
            Offered::Considered => {}
            Offered::Deleted => deleted.push(id_reply(old.id)),
            Offered::TooLarge(error) => {
                (cursor, refusal) = (old.id, Some(error).filter(|_| deleted.is_empty()));
                break;
            }
        }
    }
    Ok(Reply::Array(vec![id_reply(cursor), claim.finish(keys, refusal)?, Reply::Array(deleted)]))
}
