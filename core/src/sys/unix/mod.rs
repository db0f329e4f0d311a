//! Linux and macOS.

mod descriptor;
mod doorbell;
mod file;
mod fingerprint;
mod folder;
mod fork;
#[cfg(feature = "keyspace")]
mod lmdb_file;
#[cfg(feature = "scripts")]
mod locale;
pub(super) mod monotonic;
mod parker;
mod place;
mod process;
#[cfg(any(feature = "redis", feature = "listener"))]
mod selector;
mod sharing;
#[cfg(any(feature = "redis", feature = "listener"))]
mod socket;
#[cfg(feature = "listener")]
mod socket_owner;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
mod thread_exit;
pub(super) mod threads;
mod wait_set;

#[cfg(feature = "keyspace")]
pub(crate) use self::lmdb_file::LmdbFile;
#[cfg(feature = "scripts")]
pub(crate) use self::locale::PlainLocale;
#[cfg(feature = "listener")]
pub(crate) use self::socket_owner::SocketOwners;
pub use self::{doorbell::*, place::*, process::host_function, thread_exit::park_if_ended_in_here};
pub(crate) use self::{
    file::*,
    folder::Folder,
    fork::{ForkSafeMutex, Forks, Generation},
    parker::Parker,
    process::*,
    wait_set::WaitSet,
};
#[cfg(any(feature = "redis", feature = "listener"))]
pub(crate) use self::{selector::*, socket::*};
