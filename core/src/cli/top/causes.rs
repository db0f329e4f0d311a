//! Says why no one heard a publish.

use crate::{
    Scope,
    snapshot::{Topic, Unheard},
};

/// The names that are compared with each unheard one.
const MOST_COMPARED: usize = 10_000;
const MOST_EDITS: usize = 2;

pub(super) enum Cause<'a> {
    LateSubscriber,
    /// Subscribers are on this name, which is nearly the same or is of another kind.
    NearMiss(&'a Topic),
    NoSubscriber,
}

pub(super) fn cause<'a>(unheard: &Unheard, topics: &'a [Topic]) -> Cause<'a> {
    if unheard.subscribers_now > 0 {
        return Cause::LateSubscriber;
    }
    let name = unheard.name.to_ascii_lowercase();
    let edits = |topic: &Topic| {
        let theirs = topic.name.to_ascii_lowercase();
        // A pattern is compared up to its first wildcard.
        let wildcard =
            theirs.iter().position(|byte| b"*?[".contains(byte)).filter(|_| topic.scope == Scope::Pattern);
        let (ours, theirs) =
            wildcard.map_or((&name[..], &theirs[..]), |at| (&name[..at.min(name.len())], &theirs[..at]));
        let most = MOST_EDITS.min(theirs.len() / 3);
        let edits = (ours.len().abs_diff(theirs.len()) <= most)
            .then(|| strsim::generic_damerau_levenshtein(ours, theirs));
        edits.filter(|&edits| edits <= most && !theirs.is_empty())
    };
    let near = topics.iter().take(MOST_COMPARED).filter_map(|topic| Some((edits(topic)?, topic)));
    near.min_by_key(|&(edits, _)| edits).map_or(Cause::NoSubscriber, |(_, topic)| Cause::NearMiss(topic))
}
