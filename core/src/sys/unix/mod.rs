//! Linux and macOS. Another system gets a folder like this one, with the same names in it.

pub(crate) mod clock;
mod descriptor;
mod doorbell;
mod file;
mod fingerprint;
mod folder;
mod fork;
#[cfg(feature = "keyspace")]
mod lmdb_file;
mod parker;
mod place;
mod process;
mod selector;
#[cfg(any(feature = "redis", feature = "listener"))]
mod socket;
#[cfg(feature = "listener")]
mod socket_owner;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
mod thread;
mod thread_exit;

#[cfg(feature = "keyspace")]
pub(crate) use self::lmdb_file::LmdbFile;
#[cfg(any(feature = "redis", feature = "listener"))]
pub(crate) use self::socket::*;
#[cfg(feature = "listener")]
pub(crate) use self::socket_owner::SocketOwners;
pub use self::{doorbell::*, place::*, thread_exit::park_if_ended_in_here};
pub(crate) use self::{
    file::*,
    fingerprint::FileId,
    folder::Folder,
    fork::{Forks, Generation, Heritable},
    parker::Parker,
    process::*,
    selector::*,
    thread::Thread,
};
