//! Sees every sync of this program. Its standard library calls these in place of the C library's functions.

use std::{
    cell::Cell,
    sync::{Mutex, OnceLock},
    thread,
};

/// The syncs of the library's own threads in the folder of one test, which wait while that holds it.
pub static SYNCS_OFF_THE_LOOP: Mutex<u32> = Mutex::new(0);
pub static WATCHED_FOLDER: OnceLock<std::path::PathBuf> = OnceLock::new();
/// Set in a forked child, to run in place of each sync of a file or a folder, which it is given the path of.
pub static SIMULATED_SYNC: OnceLock<OnSync> = OnceLock::new();
type OnSync = Box<dyn Fn(&std::path::Path) + Send + Sync>;

thread_local! {
    pub static SYNCS: Cell<u32> = const { Cell::new(0) };
    pub static FAILURES: Cell<u32> = const { Cell::new(0) };
}

fn sync(call: libc::c_long, descriptor: libc::c_int) -> libc::c_int {
    if let Some(simulate) = SIMULATED_SYNC.get() {
        simulate(format!("/proc/self/fd/{descriptor}").as_ref());
        return 0;
    }
    // SAFETY: it changes no memory.
    unsafe { libc::syscall(call, descriptor) as libc::c_int }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: libc::c_int) -> libc::c_int {
    SYNCS.set(SYNCS.get() + 1);
    let is_watched =
        |folder| std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap().starts_with(folder);
    if thread::current().name() == Some("nearcast-work") && WATCHED_FOLDER.get().is_some_and(is_watched) {
        *SYNCS_OFF_THE_LOOP.lock().unwrap() += 1;
    }
    let fails = FAILURES.replace(FAILURES.get().saturating_sub(1)) > 0;
    sync(libc::SYS_fdatasync, if fails { -1 } else { descriptor })
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: libc::c_int) -> libc::c_int {
    sync(libc::SYS_fsync, descriptor)
}
