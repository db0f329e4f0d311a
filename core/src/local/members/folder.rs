//! The folder that a bus lives in, and the names of its files.

use crate::{
    Result,
    address::Place,
    sys::{self, Folder, failpoint},
};

pub(crate) const STORE_EXTENSION: &str = ".keys";
pub(crate) const DURABLE_STORE: &str = "durable.keys";
/// Only the arenas of earlier releases have this id.
pub(crate) const DURABLE_STORE_ID: u64 = 1;
const LONGEST_READ: u64 = 64 << 20;

/// The files of one member. They are deleted in this order, so the lock outlasts the rest.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MemberFile {
    /// An arena, a subscription file or a report that is not in place yet.
    Draft,
    /// A new key store that is not in place yet, or a second name of one that is being opened.
    KeysDraft,
    Subscriptions,
    Bell,
    HelperBell,
    /// The last answer to `nearcast top`.
    Report,
    /// The side files of even and of odd generations.
    EvenSide,
    OddSide,
    Lock,
}

impl MemberFile {
    pub const ALL: [Self; 9] = [
        Self::Draft,
        Self::KeysDraft,
        Self::Subscriptions,
        Self::Bell,
        Self::HelperBell,
        Self::Report,
        Self::EvenSide,
        Self::OddSide,
        Self::Lock,
    ];
    pub const SIDE_FILES: [Self; 2] = [Self::EvenSide, Self::OddSide];

    pub fn of(self, id: u64) -> String {
        let extension =
            ["draft", "keysdraft", "subscriptions", "bell", "helper", "report", "side0", "side1", "lock"]
                [self as usize];
        format!("{id:016x}.{extension}")
    }

    /// Empty if the file is not there yet, or no longer.
    pub fn read(self, folder: &Folder, id: u64) -> Vec<u8> {
        let bytes = folder.with_file(&self.of(id), |file| {
            let mut bytes = vec![0; file.status()?.length.min(LONGEST_READ) as usize];
            file.read_at(&mut bytes, 0).map(|()| bytes)
        });
        bytes.unwrap_or_default()
    }

    pub fn is_lock(name: &str) -> bool {
        Self::owner(name).is_some_and(|id| Self::Lock.of(id) == name)
    }

    /// The id in the name of a member's file.
    pub fn owner(name: &str) -> Option<u64> {
        let id = u64::from_str_radix(name.get(..16)?, 16).ok()?;
        Self::ALL.iter().any(|file| file.of(id) == name).then_some(id)
    }
}

pub(crate) fn open(place: &Place) -> Result<Folder> {
    match place {
        Place::Folder(path) => Folder::open(path.clone(), true),
        // Anyone can make this name first, so it must not be a link to somewhere else.
        Place::Named(name, user) => Folder::open(Folder::open(user.folder(), false)?.path.join(name), false),
    }
}

pub(crate) fn store_name(id: u64) -> String {
    if id == DURABLE_STORE_ID { DURABLE_STORE.to_owned() } else { format!("{id:016x}{STORE_EXTENSION}") }
}

/// Whether the host is known to have restarted since a file here was made in `boot`. Zero is an unknown
/// boot, and nothing in memory outlasts a restart.
pub(crate) fn is_from_another_boot(folder: &Folder, boot: u32) -> bool {
    boot != 0 && !folder.is_in_memory() && ![0, boot].contains(&sys::boot_number())
}

pub(crate) fn remove_files_of(folder: &Folder, id: u64) {
    for file in MemberFile::ALL {
        folder.remove(&file.of(id));
        failpoint("reap.removed");
    }
}
