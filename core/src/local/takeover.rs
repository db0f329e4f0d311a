//! Replaces an arena of an earlier format that no one uses any more, and keeps its keys.

use std::{io, thread, time::Duration};

use super::{
    arena::{self, FORMAT_VERSION},
    folder::MemberFile,
};
use crate::{
    Error, ErrorKind, Result,
    sys::{Deadline, File, Folder, failpoint},
};

/// Where format 1 has the id of its key store.
const STORE_ID_OFFSET: u64 = 192;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Call before making a lock file, so that every lock that is held here is an earlier release's.
pub(super) fn replace_earlier_arena(folder: &Folder, draft_id: u64) -> Result<()> {
    let deadline = Deadline::after(Some(LONGEST_WAIT));
    let failed = |cause: io::Error| folder.error("take over", arena::NAME, cause);
    // What cannot be opened or is of no earlier format is reported when the arena is opened.
    while let Ok(file) = folder.open_file(arena::NAME)
        && let Ok(Some(version @ 1..FORMAT_VERSION)) = arena::format_version(&file)
    {
        // The lock lets one of several newcomers do it, and a kill releases it.
        if file.try_lock().map_err(failed)? && !file.status().map_err(failed)?.is_deleted {
            failpoint("takeover.locked");
            refuse_if_in_use(folder, version)?;
            let mut store = [0; 8];
            file.read_at(&mut store, STORE_ID_OFFSET).map_err(failed)?;
            return arena::replace(folder, draft_id, u64::from_ne_bytes(store));
        } else if deadline.has_passed() {
            return Err(failed(io::Error::other("another process, which may be paused, is taking it over")));
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn refuse_if_in_use(folder: &Folder, version: u64) -> Result<()> {
    let is_held = |name: &String| matches!(folder.with_file(name, File::try_lock_shared), Ok(false));
    match folder.names().filter(|name| MemberFile::is_lock(name)).filter(is_held).count() {
        0 => Ok(()),
        processes => Err(Error::new(
            ErrorKind::Format,
            format!(
                "the bus in {} is in use by {processes} process{} with an earlier nearcast (format version {version}, \
                 and this one reads {FORMAT_VERSION}); stop or upgrade them all, or use another bus name",
                folder.path.display(),
                if processes == 1 { "" } else { "es" },
            ),
        )),
    }
}
