//! Windows 10 and later.

mod access;
mod doorbell;
mod event;
mod file;
mod folder;
mod fork;
#[cfg(feature = "keyspace")]
mod lmdb_file;
mod loopback;
pub(super) mod monotonic;
mod names;
mod outcome;
mod parker;
mod place;
mod pool_wait;
mod process;
#[cfg(any(feature = "redis", feature = "listener"))]
mod selector;
#[cfg(any(feature = "redis", feature = "listener"))]
mod socket;
#[cfg(feature = "listener")]
mod socket_owner;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
pub(super) mod threads;
mod user;
mod wait;
mod wait_set;

#[cfg(feature = "keyspace")]
pub(crate) use self::lmdb_file::LmdbFile;
#[cfg(feature = "listener")]
pub(crate) use self::socket_owner::SocketOwners;
pub(crate) use self::{
    doorbell::Doorbell,
    file::{File, no_space},
    folder::Folder,
    fork::*,
    loopback::connected_pair,
    parker::Parker,
    process::*,
    user::User,
    wait_set::WaitSet,
};
pub use self::{place::*, process::host_function, threads::park_if_ended_in_here, wait::*};
#[cfg(any(feature = "redis", feature = "listener"))]
pub(crate) use self::{selector::*, socket::*};
