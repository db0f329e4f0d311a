//! Makes one reply of those to a command's parts.

use std::{mem, sync::Arc, task::Waker};

use foldhash::HashSet;

use super::fan_out::{SHARD_BITS, number};
use crate::{
    Error, ErrorKind, Reply, Result,
    redis::{answer::AnswerCell, routing::Combine},
    sys::Lock,
};

/// Who gets the reply to a command.
pub(super) enum Recipient {
    Caller(Arc<AnswerCell>),
    Part { replies_of_parts: Arc<PartReplies>, is_optional: bool },
}

/// The replies of a command's parts so far.
pub(super) struct PartReplies {
    whole: Recipient,
    combine: Combine,
    /// With how many are still to come.
    outcomes: Lock<(Vec<Result<Reply>>, usize)>,
}

impl PartReplies {
    pub fn new(whole: Recipient, combine: Combine, parts: usize) -> Arc<Self> {
        Arc::new(Self { whole, combine, outcomes: Lock::new((Vec::new(), parts)) })
    }
}

impl Recipient {
    /// Returns the caller's waker, if this completes its answer.
    pub fn deliver(&self, outcome: Result<Reply>) -> Option<Waker> {
        let (replies_of_parts, is_optional) = match self {
            Recipient::Caller(answer) => return answer.set_without_waking(outcome),
            Recipient::Part { replies_of_parts, is_optional } => (replies_of_parts, *is_optional),
        };
        let (outcomes, left) = &mut *replies_of_parts.outcomes.lock();
        let is_left_out =
            is_optional && outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Response);
        outcomes.extend((!is_left_out).then_some(outcome));
        *left -= 1;
        if *left > 0 {
            None
        } else {
            replies_of_parts.whole.deliver(combined(replies_of_parts.combine, mem::take(outcomes)))
        }
    }
}

/// `outcomes` is not empty.
fn combined(combine: Combine, mut outcomes: Vec<Result<Reply>>) -> Result<Reply> {
    if let Combine::OneSucceeded = combine {
        return outcomes.swap_remove(outcomes.iter().position(Result::is_ok).unwrap_or(0));
    }
    let mut replies = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    let items = |reply| if let Reply::Array(items) = reply { items } else { Vec::new() };
    let by_position = |replies: Vec<Reply>, merge: fn(i64, i64) -> i64| {
        let merge_items = |pair| match pair {
            (Reply::Integer(one), Reply::Integer(other)) => Reply::Integer(merge(one, other)),
            (name, _) => name,
        };
        let merge_lists = |one: Vec<Reply>, other| one.into_iter().zip(other).map(merge_items).collect();
        Reply::Array(replies.into_iter().map(items).reduce(merge_lists).unwrap_or_default())
    };
    Ok(match combine {
        Combine::AllSucceeded | Combine::OneSucceeded => replies.swap_remove(0),
        Combine::Sum => Reply::count(replies.iter().map(Reply::last_count).sum()),
        Combine::SumByName => by_position(replies, i64::saturating_add),
        Combine::AllTrue => by_position(replies, i64::min),
        Combine::Union => {
            let mut seen = HashSet::default();
            let is_new = |item: &Reply| !matches!(item, Reply::Bulk(name) if !seen.insert(name.clone()));
            Reply::Array(replies.into_iter().flat_map(items).filter(is_new).collect())
        }
        Combine::AnyNotNil => {
            replies.retain(|reply| *reply != Reply::Nil);
            let chosen = getrandom::u32().unwrap_or(0) as usize % replies.len().max(1);
            replies.into_iter().nth(chosen).unwrap_or(Reply::Nil)
        }
        Combine::Page { this_shard, next_shard } => {
            let mut page = items(replies.swap_remove(0));
            let own_cursor = if let Some(Reply::Bulk(cursor)) = page.first() { number(cursor) } else { None };
            let own_cursor = own_cursor.and_then(|cursor| u64::try_from(cursor).ok());
            let cursor =
                match own_cursor.ok_or_else(|| Error::response("ERR a node's reply has no valid cursor"))? {
                    0 => next_shard,
                    own_cursor => u128::from(own_cursor) << SHARD_BITS | this_shard,
                };
            page[0] = Reply::Bulk(cursor.to_string().into_bytes());
            Reply::Array(page)
        }
    })
}
