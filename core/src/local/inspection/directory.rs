//! Finds this host's buses and their members, without joining or creating any.

use std::{io, path::Path};

use crate::{
    address::{Address, Place},
    local::members::{
        arena,
        folder::{DURABLE_STORE, MemberFile},
        signature::Signature,
    },
    snapshot::{BusListing, Directory},
    sys::{FileStatus, User, listing},
};

const LONGEST_SIGNATURE: u64 = 1024;

/// Whether there is no bus there. One that cannot be looked at counts as there, since joining it says why.
pub(crate) fn is_missing(place: &Place) -> bool {
    let folder = match place {
        Place::Folder(path) => path.clone(),
        Place::Named(name, user) => user.folder().join(name),
    };
    let has_no_arena =
        FileStatus::at(&folder.join(arena::NAME)).is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    has_no_arena && FileStatus::at(&folder.join(DURABLE_STORE)).is_err()
}

/// The named buses of every user whose folder can be read, and then the one at `also`.
pub(crate) fn list(also: Option<&Path>) -> Directory {
    let (own, mut found) = (User::current().folder(), Directory::default());
    let all = own.parent().and_then(|root| listing::entries(root, true).ok()).unwrap_or_default();
    for (name, folder) in all {
        let user = name.strip_prefix("nearcast-").filter(|id| id.parse::<u32>().is_ok());
        let user = if folder == own {
            None
        } else if user.is_some() {
            user.map(str::to_owned)
        } else {
            continue;
        };
        match listing::entries(&folder, true) {
            Ok(buses) => found.buses.extend(
                buses
                    .iter()
                    .filter_map(|(name, path)| describe(format!("local://{name}"), user.clone(), path)),
            ),
            Err(_) => found.unreadable_users.extend(user),
        }
    }
    found.buses.sort_by(|one, other| one.user.cmp(&other.user));
    found.buses.extend(
        also.and_then(|path| describe(Address::Local(Place::Folder(path.into())).to_string(), None, path)),
    );
    found
}

fn describe(address: String, user: Option<String>, folder: &Path) -> Option<BusListing> {
    let files = listing::entries(folder, false).ok()?;
    let signatures = files
        .iter()
        .filter(|(name, _)| MemberFile::is_lock(name))
        .filter_map(|(_, path)| listing::read_if_locked(path, LONGEST_SIGNATURE));
    let mut members: Vec<_> =
        signatures.map(|bytes| Signature::parse(&bytes)).map(|one| (one.pid, one.program)).collect();
    members.sort_unstable();
    files.iter().any(|(name, _)| name == arena::NAME).then_some(BusListing { address, user, members })
}
