//! Deleting entries, and what that does to the groups that still need them.

use super::words::{id, refusal, stream_to_read, stream_to_write};
use crate::{
    Reply, Result,
    commands::syntax::{integer, is, syntax_error},
    keyspace::{Group, Keys, Stream},
    stream_id::StreamId,
};

/// What `XDELEX` and `XACKDEL` answer for each id.
const MISSING: i64 = -1;
const DELETED: i64 = 1;
const STILL_NEEDED: i64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Policy {
    /// A deleted entry stays pending.
    #[default]
    KeepReferences,
    /// It is no longer pending in any group.
    DeleteReferences,
    /// An entry stays until every group has read and acknowledged it.
    OnlyAcknowledged,
}

impl Policy {
    pub fn parse(word: &[u8]) -> Option<Self> {
        let names = [
            ("keepref", Self::KeepReferences),
            ("delref", Self::DeleteReferences),
            ("acked", Self::OnlyAcknowledged),
        ];
        names.into_iter().find(|(name, _)| is(word, name)).map(|(_, policy)| policy)
    }
}

/// A policy, with the groups that it has to consider.
struct References {
    policy: Policy,
    groups: Vec<Group>,
    /// Entries that a cancelled read gave back, which their group has still to read.
    returned: Vec<StreamId>,
}

impl References {
    fn of(keys: &Keys<'_>, stream: &Stream<'_>, policy: Policy) -> Result<Self> {
        let groups = if policy == Policy::KeepReferences { Vec::new() } else { keys.all_groups(stream)? };
        let mut returned = Vec::new();
        for group in &groups {
            returned.extend(keys.returned_entries(stream, group)?);
        }
        returned.sort_unstable();
        Ok(Self { policy, groups, returned })
    }

    /// No entry after this one may go.
    fn last_free_id(&self) -> StreamId {
        let read = self.groups.iter().map(|group| group.last_id).min();
        read.filter(|_| self.policy == Policy::OnlyAcknowledged).unwrap_or(StreamId::MAX)
    }

    fn allows(&self, keys: &Keys<'_>, stream: &Stream<'_>, id: StreamId) -> Result<bool> {
        if self.policy != Policy::OnlyAcknowledged {
            return Ok(true);
        }
        for group in &self.groups {
            if id > group.last_id || keys.pending_entry(stream, group, id)?.is_some() {
                return Ok(false);
            }
        }
        Ok(self.returned.binary_search(&id).is_err())
    }

    fn release(self, keys: &mut Keys<'_>, stream: &mut Stream<'_>, ids: &[StreamId]) -> Result<()> {
        for mut group in self.groups.into_iter().filter(|_| self.policy == Policy::DeleteReferences) {
            acknowledge(keys, stream, &mut group, ids)?;
        }
        Ok(())
    }
}

/// Says of each id whether it was pending.
fn acknowledge(
    keys: &mut Keys<'_>,
    stream: &mut Stream<'_>,
    group: &mut Group,
    ids: &[StreamId],
) -> Result<Vec<bool>> {
    let remove = |&id| match keys.pending_entry(stream, group, id)? {
        Some(entry) => keys.remove_pending(stream, group, entry).map(|()| true),
        None => Ok(false),
    };
    let removed = ids.iter().map(remove).collect::<Result<Vec<_>>>()?;
    if removed.contains(&true) {
        keys.save_group(stream, group)?;
    }
    Ok(removed)
}

/// Deletes the first `most` entries, up to and with the id `last`, that the policy lets go. Returns how many.
pub(super) fn trim_by_policy(
    keys: &mut Keys<'_>,
    stream: &mut Stream<'_>,
    policy: Policy,
    (last, most): (StreamId, u64),
) -> Result<u64> {
    let (references, mut going, mut outcome) = (References::of(keys, stream, policy)?, Vec::new(), Ok(()));
    keys.entries(stream, StreamId::MIN..=last.min(references.last_free_id()), false, |id, _| {
        outcome = references.allows(keys, stream, id).map(|goes| going.extend(goes.then_some(id)));
        outcome.is_ok() && (going.len() as u64) < most
    })?;
    outcome?;
    let mut rest = &going[..];
    while let Some(&first) = rest.first() {
        let gone = keys.delete_entries(stream, first, |id| rest.binary_search(&id).is_ok())?;
        rest = &rest[gone.max(1) as usize..];
    }
    references.release(keys, stream, &going).map(|()| going.len() as u64)
}

/// Gives the answer for each id, and saves the stream.
fn delete_each(
    keys: &mut Keys<'_>,
    stream: &mut Stream<'_>,
    policy: Policy,
    ids: &[StreamId],
) -> Result<Vec<i64>> {
    let (references, mut answers) = (References::of(keys, stream, policy)?, Vec::with_capacity(ids.len()));
    for &going in ids {
        answers.push(if !references.allows(keys, stream, going)? {
            STILL_NEEDED
        } else if keys.delete_entries(stream, going, |id| id == going)? == 0 {
            MISSING
        } else {
            stream.state.max_deleted_id = stream.state.max_deleted_id.max(going);
            DELETED
        });
    }
    references.release(keys, stream, ids)?;
    if answers.contains(&DELETED) {
        keys.notify(b't', "xdel", &stream.key)?;
    }
    keys.save_stream(stream).map(|()| answers)
}

fn ids(words: &[Vec<u8>]) -> Result<Vec<StreamId>> {
    words.iter().map(|word| id(word)).collect()
}

/// A policy and `IDS count id...`, in either order.
fn policy_and_ids(mut words: &[Vec<u8>]) -> Result<(Policy, &[Vec<u8>])> {
    let (mut policy, mut listed) = (None, None);
    loop {
        words = match words {
            [word, rest @ ..] if policy.is_none() && Policy::parse(word).is_some() => {
                policy = Policy::parse(word);
                rest
            }
            [word, count, rest @ ..] if is(word, "ids") => {
                let count = integer(count).ok().and_then(|count| usize::try_from(count).ok());
                let count = count.filter(|&count| count > 0);
                let (ids, rest) = rest
                    .split_at_checked(
                        count.ok_or_else(|| refusal("Number of IDs must be a positive integer"))?,
                    )
                    .ok_or_else(|| refusal("The `numids` parameter must match the number of arguments"))?;
                listed = Some(ids);
                rest
            }
            [] => {
                return Ok((
                    policy.unwrap_or_default(),
                    listed.ok_or_else(|| refusal("IDS option is required"))?,
                ));
            }
            _ => return Err(syntax_error()),
        };
    }
}

fn answers_reply(answers: impl IntoIterator<Item = i64>) -> Reply {
    Reply::Array(answers.into_iter().map(Reply::Integer).collect())
}

/// `XDEL`.
pub fn delete(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream_to_write(keys, &words[0])?;
    if !stream.key.exists() {
        return Ok(Reply::Integer(0));
    }
    let answers = delete_each(keys, &mut stream, Policy::KeepReferences, &ids(&words[1..])?)?;
    Ok(Reply::count(answers.into_iter().filter(|&answer| answer == DELETED).count() as u64))
}

/// `XDELEX`.
pub fn delete_by_policy(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream_to_write(keys, &words[0])?;
    let (policy, listed) = policy_and_ids(&words[1..])?;
    if !stream.key.exists() {
        return Ok(answers_reply(listed.iter().map(|_| MISSING)));
    }
    delete_each(keys, &mut stream, policy, &ids(listed)?).map(answers_reply)
}

/// `XACKDEL`. An entry that was pending counts as deleted even if it had gone before.
pub fn acknowledge_and_delete(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream_to_read(keys, &words[0])?;
    let (policy, listed) = policy_and_ids(&words[2..])?;
    let Some(mut group) = keys.group(&stream, &words[1])? else {
        return Ok(answers_reply(listed.iter().map(|_| MISSING)));
    };
    let mut ids = ids(listed)?;
    let were_pending = acknowledge(keys, &mut stream, &mut group, &ids)?;
    let mut flags = were_pending.iter();
    ids.retain(|_| flags.next() == Some(&true));
    let mut answers = delete_each(keys, &mut stream, policy, &ids)?.into_iter();
    let answer = |was_pending: bool| {
        was_pending.then(|| answers.next()).flatten().map_or(MISSING, |one| one.max(DELETED))
    };
    Ok(answers_reply(were_pending.into_iter().map(answer)))
}
