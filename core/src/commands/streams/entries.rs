//! Adding, listing and trimming entries.

use super::{
    deletion::{Policy, trim_by_policy},
    words::{entries_reply, id, id_reply, invalid_id, range, refusal, stream_to_read, stream_to_write},
};
use crate::{
    Reply, Result,
    commands::syntax::{integer, is, ok, syntax_error, wrong_arity},
    keyspace::{Keys, Stream},
    stream_id::StreamId,
};

/// With `~`, entries go in steps of this many, or of about this size, as Redis's nodes do.
const STEP_ENTRIES: u64 = 100;
const STEP_COST: u64 = 4096 + 100 * 48;
const DEFAULT_LIMIT: u64 = 100 * STEP_ENTRIES;

#[derive(Clone, Copy)]
enum Threshold {
    Length(u64),
    Id(StreamId),
}

/// The options of `XADD` and `XTRIM`.
#[derive(Default)]
struct Trimming {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<u64>,
    policy: Option<Policy>,
    needs_stream: bool,
}

impl Trimming {
    /// Takes the options off the front of `words`.
    fn parse(words: &mut &[Vec<u8>], is_add: bool) -> Result<Self> {
        let mut options = Self::default();
        let at_least_zero = |word: &[u8], name: &str| {
            u64::try_from(integer(word)?).map_err(|_| refusal(&format!("The {name} argument must be >= 0.")))
        };
        loop {
            *words = match *words {
                [option, rest @ ..] if !rest.is_empty() && (is(option, "maxlen") || is(option, "minid")) => {
                    if options.threshold.is_some() {
                        return Err(refusal(
                            "syntax error, MAXLEN and MINID options at the same time are not compatible",
                        ));
                    }
                    let has_sign = rest.len() > 1 && matches!(&*rest[0], b"~" | b"=");
                    let value = &rest[usize::from(has_sign)];
                    options.is_approximate = has_sign && rest[0] == b"~";
                    options.threshold = Some(match is(option, "maxlen") {
                        true => Threshold::Length(at_least_zero(value, "MAXLEN")?),
                        false => Threshold::Id(id(value)?),
                    });
                    &rest[1 + usize::from(has_sign)..]
                }
                [option, limit, rest @ ..] if is(option, "limit") => {
                    options.limit = Some(at_least_zero(limit, "LIMIT")?);
                    rest
                }
                [option, rest @ ..] if is_add && is(option, "nomkstream") => {
                    options.needs_stream = true;
                    rest
                }
                [option, rest @ ..] if options.policy.is_none() && Policy::parse(option).is_some() => {
                    options.policy = Policy::parse(option);
                    rest
                }
                [_, ..] if !is_add => return Err(syntax_error()),
                _ => return Ok(options),
            };
        }
    }

    fn check(&self, is_add: bool) -> Result<()> {
        Err(refusal(match self {
            Self { limit: Some(1..), threshold: None, .. } => {
                "syntax error, LIMIT cannot be used without specifying a trimming strategy"
            }
            Self { threshold: None, .. } if !is_add => {
                "syntax error, XTRIM must be called with a trimming strategy"
            }
            Self { limit: Some(_), is_approximate: false, .. } => {
                "syntax error, LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        }))
    }

    /// Returns how many entries went.
    fn apply(&self, keys: &mut Keys<'_>, stream: &mut Stream<'_>) -> Result<u64> {
        let length = stream.state.length;
        let limit = if self.is_approximate { self.limit.unwrap_or(DEFAULT_LIMIT) } else { 0 };
        let limit = if limit == 0 { u64::MAX } else { limit };
        let (last, most) = match self.threshold {
            None => return Ok(0),
            Some(Threshold::Length(most)) => (StreamId::MAX, length.saturating_sub(most).min(limit)),
            Some(Threshold::Id(least)) => (least.previous().unwrap_or_default(), limit),
        };
        let going = match self.policy.unwrap_or_default() {
            _ if most == 0 => 0,
            Policy::KeepReferences => {
                let mut going = match self.threshold {
                    Some(Threshold::Id(least)) => keys.count_below(stream, least, most)?,
                    _ => most,
                };
                if self.is_approximate && going < length {
                    going -= going
                        % (STEP_COST * length / stream.state.entries_cost.max(1)).clamp(1, STEP_ENTRIES);
                }
                if going > 0 {
                    keys.trim(stream, going)?;
                }
                going
            }
            policy => trim_by_policy(keys, stream, policy, (last, most))?,
        };
        if going == 0 {
            return Ok(0);
        }
        keys.notify(b't', "xtrim", &stream.key).map(|()| going)
    }
}

/// The milliseconds and the sequence number that were asked for, each unless it is `*`.
fn wanted_id(word: &[u8]) -> Result<(Option<u64>, Option<u64>)> {
    match word.strip_suffix(b"-*") {
        _ if word == b"*" => Ok((None, None)),
        Some(ms) if ms.contains(&b'-') => Err(invalid_id()),
        Some(ms) => Ok((Some(id(ms)?.ms()), None)),
        None => id(word).map(|id| (Some(id.ms()), Some(id.sequence()))),
    }
}

pub fn add(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut rest = &words[1..];
    let options = Trimming::parse(&mut rest, true)?;
    let wanted = rest.split_off_first().map(|word| wanted_id(word)).transpose()?;
    options.check(true)?;
    let wanted = wanted
        .filter(|_| !rest.is_empty() && rest.len().is_multiple_of(2))
        .ok_or_else(|| wrong_arity(b"xadd"))?;
    if wanted == (Some(0), Some(0)) {
        return Err(refusal("The ID specified in XADD must be greater than 0-0"));
    }
    let mut stream = stream_to_write(keys, &words[0])?;
    if options.needs_stream && !stream.key.exists() {
        return Ok(Reply::Nil);
    }
    let exhausted = || refusal("The stream has exhausted the last possible ID, unable to add more items");
    let least = stream.state.last_id.next().ok_or_else(exhausted)?;
    let id = match wanted {
        (None, _) => least.max(StreamId::new(keys.now_ms, 0)),
        (Some(ms), None) if ms == least.ms() => least,
        (Some(ms), sequence) => StreamId::new(ms, sequence.unwrap_or(0)),
    };
    if id < least {
        return Err(refusal("The ID specified in XADD is equal or smaller than the target stream top item"));
    }
    keys.add_entry(&mut stream, id, rest)?;
    keys.notify(b't', "xadd", &stream.key)?;
    options.apply(keys, &mut stream)?;
    keys.save_stream(&mut stream).map(|()| id_reply(id))
}

pub fn trim(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let options = Trimming::parse(&mut &words[1..], false)?;
    options.check(false)?;
    let mut stream = stream_to_write(keys, &words[0])?;
    let gone = options.apply(keys, &mut stream)?;
    keys.save_stream(&mut stream).map(|()| Reply::count(gone))
}

pub fn length(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream_to_read(keys, &words[0])?;
    keys.touch(&mut stream.key).map(|()| Reply::count(stream.state.length))
}

pub fn list(keys: &mut Keys<'_>, words: &[Vec<u8>], is_reversed: bool) -> Result<Reply> {
    let ids = if is_reversed { range(&words[2], &words[1]) } else { range(&words[1], &words[2]) }?;
    let mut most = usize::MAX;
    for option in words[3..].chunks(2) {
        match option {
            [name, count] if is(name, "count") => most = integer(count)?.try_into().unwrap_or(0),
            _ => return Err(syntax_error()),
        }
    }
    let mut stream = stream_to_read(keys, &words[0])?;
    keys.touch(&mut stream.key)?;
    if most == 0 && stream.key.exists() {
        return Ok(Reply::Nil);
    }
    entries_reply(keys, &stream, ids, is_reversed, most, |_| {})
}

pub fn set_id(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (last_id, mut entries_added, mut max_deleted_id) = (id(&words[1])?, None, StreamId::MIN);
    let too_small =
        |what: &str, than: &str| refusal(&format!("The {what} specified in XSETID is smaller than {than}"));
    for option in words[2..].chunks(2) {
        match option {
            [name, count] if is(name, "entriesadded") => {
                let count = u64::try_from(integer(count)?);
                entries_added = Some(count.map_err(|_| refusal("entries_added must be positive"))?);
            }
            [name, word] if is(name, "maxdeletedid") => max_deleted_id = id(word)?,
            _ => return Err(syntax_error()),
        }
        if last_id < max_deleted_id {
            return Err(too_small("ID", "the provided max_deleted_entry_id"));
        }
    }
    let mut stream = stream_to_write(keys, &words[0])?;
    if !stream.key.exists() {
        return Err(refusal("no such key"));
    } else if last_id < stream.state.max_deleted_id {
        return Err(too_small("ID", "current max_deleted_entry_id"));
    } else if Some(last_id) < keys.edge_id(&stream, true)? {
        return Err(too_small("ID", "the target stream top item"));
    } else if entries_added.is_some_and(|added| added < stream.state.length) {
        return Err(too_small("entries_added", "the target stream length"));
    }
    let state = &mut stream.state;
    (state.last_id, state.entries_added) = (last_id, entries_added.unwrap_or(state.entries_added));
    if max_deleted_id != StreamId::MIN {
        state.max_deleted_id = max_deleted_id;
    }
    keys.notify(b't', "xsetid", &stream.key)?;
    keys.save_stream(&mut stream).map(|()| ok())
}
