//! Forks, namespaces and users. A worker's namespaces are its own, and go when it does.

use std::{
    ffi::{CStr, CString},
    fs, io,
    panic::{self, AssertUnwindSafe},
    process,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal,
        setrlimit, waitpid,
    },
};

fn succeeds(what: &str, status: libc::c_int) {
    assert!(status >= 0, "cannot {what}: {}", io::Error::last_os_error());
}

/// No process outlives a failed test, even one that is paused.
pub fn die_with_parent() {
    set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
}

/// `None` in the child.
fn split() -> Option<Pid> {
    // SAFETY: surviving a fork is what is under test, and glibc's allocator survives one.
    let pid = unsafe { libc::fork() };
    succeeds("fork", pid);
    Pid::from_raw(pid)
}

/// Runs `work` in a child, which then exits.
pub fn fork(work: impl FnOnce()) -> Pid {
    split().unwrap_or_else(|| {
        let has_failed = panic::catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(has_failed.into()) }
    })
}

/// Forks a child that lives until the worker's input is closed, and takes none of its commands.
pub fn leave_a_child() {
    let (mut reader, writer) = io::pipe().unwrap();
    fork(move || {
        drop(writer);
        let input = io::stdin();
        let _ = poll(&mut [PollFd::new(&input, PollFlags::empty())], None);
    });
    // Ends once the child has run its fork handlers.
    io::copy(&mut reader, &mut io::sink()).unwrap();
}

pub fn expect_success(child: Pid) {
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "a forked child ended with {status:?}");
}

/// Anyone but root needs a user namespace first, in which they keep their ids.
fn unshare(namespace: libc::c_int) {
    // SAFETY: it touches no memory.
    if unsafe { libc::unshare(namespace) } == 0 {
        return;
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: as above.
    let status = unsafe { libc::unshare(libc::CLONE_NEWUSER | namespace) };
    succeeds("make a namespace (this test needs root, or unprivileged user namespaces)", status);
    fs::write("/proc/self/setgroups", "deny").unwrap();
    fs::write("/proc/self/uid_map", format!("{user} {user} 1")).unwrap();
    fs::write("/proc/self/gid_map", format!("{group} {group} 1")).unwrap();
}

/// Gives this process a `/dev/shm` of its own, of a size such as `64m`.
pub fn mount_own_shm(size: &str) {
    mount_over_shm(c"tmpfs", &format!("size={size}"));
}

pub fn mount_over_shm(file_system: &CStr, options: &str) {
    unshare(libc::CLONE_NEWNS);
    let options = CString::new(options).unwrap();
    let mount = |target: &CStr, flags| {
        let kind = file_system.as_ptr();
        // SAFETY: every pointer is to a C string that outlives the call.
        succeeds("mount", unsafe {
            libc::mount(kind, target.as_ptr(), kind, flags, options.as_ptr().cast())
        });
    };
    // First, so that the next mount cannot spread to the host.
    mount(c"/", libc::MS_REC | libc::MS_PRIVATE);
    mount(c"/dev/shm", 0);
}

/// Carries on in a child that is PID 1 of a new namespace, and returns its id outside that.
pub fn become_pid_1() -> u32 {
    unshare(libc::CLONE_NEWPID);
    if let Some(child) = split() {
        waitpid(Some(child), WaitOptions::empty()).unwrap();
        process::exit(0);
    }
    die_with_parent();
    assert_eq!(process::id(), 1);
    fs::read_link("/proc/self").unwrap().to_str().unwrap().parse().unwrap()
}

pub fn become_user(user: u32) {
    // SAFETY: it touches no memory.
    succeeds("change user", unsafe { libc::setuid(user) });
}

/// Becomes `user`, with one group beside their own, and a umask that lets no one else in.
pub fn become_member(user: u32, group: u32) {
    // SAFETY: the list has the one group that the call is told of, and the others touch no memory.
    unsafe {
        libc::umask(0o077);
        succeeds("set groups (this test needs root)", libc::setgroups(1, &group));
        succeeds("change group", libc::setgid(user));
    }
    become_user(user);
    // A change of user has cleared that.
    die_with_parent();
}

pub fn limit(resource: Resource, most: u64) {
    setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).unwrap();
}

pub fn close_range(first: i32, last: i32) {
    // SAFETY: closing what the library owns is what is under test, and the caller owns the rest.
    (first..=last).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
}
