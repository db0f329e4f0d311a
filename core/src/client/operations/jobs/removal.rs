//! Removes the entries that every group has acknowledged.
//!
//! Most go by trimming the stream up to the first entry that some group still needs. Those behind a long job
//! or a retry are deleted one by one, so that one slow job does not fill the store.

use std::collections::BTreeSet;

use super::group::{ALL, Group, descriptions, pending_entries};
use crate::{Reply, Result, client::operations::follow::words, stream_id::StreamId};

/// `finished` are entries that this group has acknowledged, and `groups` is a later reply to `XINFO GROUPS`.
///
/// It returns an entry that has to be offered again. Redis loses count of a group's lag when the entry that the group
/// read last is deleted, so that one stays until it can be trimmed or the group has read on.
pub(super) async fn remove(
    group: &Group,
    mut finished: BTreeSet<StreamId>,
    groups: Reply,
) -> Result<Option<StreamId>> {
    let (groups, key) = (descriptions(groups)?, &group.key);
    let last_read = groups.iter().map(|group| group.id("last-delivered-id")).min();
    let (Some(last_read), Some(first), Some(last)) = (last_read, finished.first(), finished.last()) else {
        return Ok(None);
    };
    let questions = groups.iter().filter(|group| group.number("pending") != Some(0)).flat_map(|group| {
        let name = group.bytes("name");
        let among_finished = words!["XPENDING", key, name, first.text(), last.text(), ALL.to_string()];
        [words!["XPENDING", key, name, "-", "+", "1"], among_finished]
    });
    let mut first_needed = last_read.next().unwrap_or(last_read);
    for reply in group.run(questions.collect()).await? {
        for pending in pending_entries(reply)? {
            first_needed = first_needed.min(pending.id);
            finished.remove(&pending.id);
        }
    }
    let mut commands = vec![words!["XTRIM", key, "MINID", first_needed.text()]];
    let behind: Vec<_> =
        finished.range(first_needed..).filter(|&&id| id < last_read).map(|id| id.text()).collect();
    commands.extend((!behind.is_empty()).then(|| [words!["XDEL", key], behind].concat()));
    group.run(commands).await?;
    Ok(finished.take(&last_read).filter(|&id| id >= first_needed))
}
