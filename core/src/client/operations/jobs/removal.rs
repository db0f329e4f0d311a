//! Removes the entries that every group has acknowledged.
//!
//! Most go by trimming the stream up to the first entry that some group still needs. Those behind a long job
//! or a retry are deleted one by one, so that one slow job does not fill the store.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use super::group::{ALL, Group, descriptions, pending_entries};
use crate::{
    Reply, Result,
    client::operations::follow::{Words, words},
    stream_id::StreamId,
};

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
    let behind: Vec<_> =
        finished.range(first_needed..).filter(|&&id| id < last_read).map(|id| id.text()).collect();
    delete(group, first_needed, behind).await?;
    Ok(finished.take(&last_read).filter(|&id| id >= first_needed))
}

/// Our own store takes back the entry of a cancelled read, which is then not pending and may lie before the last that
/// was read. Only `ACKED` spares that one. A server that is too old for `ACKED` takes nothing back.
async fn delete(group: &Group, before: StreamId, others: Words) -> Result<()> {
    let commands = |trim_option: Words, delete: Words| {
        let trim = [words!["XTRIM", group.key, "MINID", before.text()], trim_option].concat();
        [trim].into_iter().chain((!others.is_empty()).then(|| [delete, others.clone()].concat())).collect()
    };
    if !group.lacks_acked.load(Relaxed) {
        let delete = words!["XDELEX", group.key, "ACKED", "IDS", others.len().to_string()];
        match group.run(commands(words!["ACKED"], delete)).await {
            Err(error) if ["ERR syntax", "NOPERM"].iter().any(|start| error.message().starts_with(start)) => {
                group.lacks_acked.store(true, Relaxed);
            }
            outcome => return outcome.map(drop),
        }
    }
    group.run(commands(vec![], words!["XDEL", group.key])).await.map(drop)
}
