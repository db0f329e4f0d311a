//! What a member writes in its lock file, so that it is known even while it is paused.
//!
//! The first word is a list with commas, to which later releases may add. The rest is the program.

use std::process;

use super::folder::MemberFile;
use crate::{
    VERSION, snapshot,
    sys::{File, Folder},
};

pub(crate) struct Signature {
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub program: Vec<u8>,
}

pub(crate) fn sign(lock_file: &File) {
    // With no space, the member goes unnamed.
    let _ =
        lock_file.write_at(format!("{},{VERSION} {}", process::id(), snapshot::own_program()).as_bytes(), 0);
}

impl Signature {
    /// It is empty if the member has gone.
    pub fn read(folder: &Folder, id: u64) -> Self {
        Self::parse(&MemberFile::Lock.read(folder, id))
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut parts = bytes.splitn(2, |&byte| byte == b' ');
        let list = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let mut list = list.split(',');
        Self {
            pid: list.next().and_then(|pid| pid.parse().ok()),
            version: list.next().map(str::to_owned),
            program: parts.next().unwrap_or_default().to_vec(),
        }
    }
}
