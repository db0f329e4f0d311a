//! Folders that a group shares, in which any member may have put any name.

use std::{
    fs::{self, Metadata},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, fchmod, linkat, openat, unlinkat},
    io::Errno,
    process::{getegid, getgroups},
};

use super::place::User;
use crate::sys::failpoint::failpoint;

/// The mode of every file of a shared bus.
pub(super) const FILE_MODE: Mode = Mode::from_raw_mode(0o660);
/// A file that does not have its mode and its name yet.
pub(super) const UNNAMED: &str = ".unnamed";
/// The kernel gives up on a longer chain too.
const MOST_LINKS: u32 = 40;

/// Whether the folder is setgid and its group can write to it.
pub(super) fn is_shared(folder: &Metadata) -> bool {
    folder.mode() & 0o2020 == 0o2020
}

pub(super) fn is_in_shared_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| fs::metadata(folder).is_ok_and(|folder| is_shared(&folder)))
}

/// Why this process cannot share `folder`, if it cannot.
pub(super) fn why_cannot_share(folder: &Metadata) -> Option<String> {
    let (user, group) = (User::current(), folder.gid());
    let mut groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    // On macOS the list may be cut short, so the kernel is left to refuse.
    if !cfg!(target_vendor = "apple") && !user.is_root() && !groups.any(|own| own.as_raw() == group) {
        return Some(format!("group {group} shares it, and this process of {user} is not in that group"));
    }
    let is_sticky = folder.mode() & 0o1000 != 0;
    is_sticky.then(|| {
        "its sticky bit keeps members from clearing up after each other; set its mode to 2770".into()
    })
}

/// Fails if the way to `path` leads through a link that another user has put in a shared folder.
pub(super) fn check_links(path: &Path) -> io::Result<()> {
    let (mut ways, mut links) = (vec![path.to_owned()], 0);
    while let Some(way) = ways.pop().filter(|_| links <= MOST_LINKS) {
        for link in way.ancestors() {
            let Some(status) = fs::symlink_metadata(link).ok().filter(Metadata::is_symlink) else { continue };
            let owner = User(status.uid());
            if !owner.can_act_as(User::current()) && is_in_shared_folder(link) {
                let text =
                    format!("{} is a symbolic link that {owner} put in a shared folder", link.display());
                return Err(io::Error::other(text));
            }
            // A target with a slash at its end would be followed, not looked at.
            ways.extend(
                fs::read_link(link).map(|target| link.with_file_name("").join(target).components().collect()),
            );
            links += 1;
        }
    }
    Ok(())
}

/// Makes a file that the group can use from the moment that it has its name, whatever the umask.
pub(super) fn create(folder: impl AsFd, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
    loop {
        let unnamed = format!("{:016x}{UNNAMED}", getrandom::u64().map_err(io::Error::other)?);
        let file = openat(&folder, &unnamed, flags | OFlags::CREATE | OFlags::EXCL, FILE_MODE)?;
        failpoint("shared.created");
        let linked = fchmod(&file, FILE_MODE)
            .and_then(|()| linkat(&folder, &unnamed, &folder, name, AtFlags::empty()));
        let _ = unlinkat(&folder, &unnamed, AtFlags::empty());
        // Another member may have cleared it away, taking it for a dead one's.
        if linked != Err(Errno::NOENT) {
            return Ok(linked.map(|()| file)?);
        }
    }
}

/// Gives `access` a path to the file at `path` that no one can turn into a link.
pub(super) fn without_following<R>(
    path: &Path,
    flags: OFlags,
    access: impl FnOnce(&Path) -> io::Result<R>,
) -> io::Result<R> {
    if !is_in_shared_folder(path) {
        return access(path);
    }
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = fs::File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_symlink() {
        return Err(Errno::LOOP.into());
    }
    let descriptors = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let opened = PathBuf::from(format!("{descriptors}/{}", file.as_raw_fd()));
    if let Err(cause) = fs::symlink_metadata(&opened) {
        return Err(io::Error::other(format!(
            "a folder that a group shares needs {descriptors} to open files safely ({cause}); mount it, or use \
             a private folder"
        )));
    }
    access(&opened)
}

/// Sets the mode of a socket's file, which cannot be opened as others are.
pub(super) fn set_socket_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mode = fs::Permissions::from_mode(mode);
    cfg_select! {
        target_os = "linux" => without_following(path, OFlags::PATH, |path| fs::set_permissions(path, mode)),
        _ => {
            let mode = Mode::from_raw_mode(mode.mode() as _);
            Ok(rustix::fs::chmodat(rustix::fs::CWD, path, mode, AtFlags::SYMLINK_NOFOLLOW)?)
        }
    }
}
