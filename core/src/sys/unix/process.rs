//! This process's limits, what it has used, and what its program exports.

use std::{
    ffi::{CStr, c_void},
    hint,
    mem::MaybeUninit,
    ptr::NonNull,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::sys::status::Usage;

/// What is left for the small allocations that go with a large one.
const MEMORY_MARGIN: usize = 2 << 20;

/// Whether `bytes` can be allocated within `ulimit -v` and `-d`. Rust aborts if an allocation fails.
pub(crate) fn has_memory_for(bytes: usize) -> bool {
    let is_unlimited =
        [Resource::As, Resource::Data].into_iter().all(|kind| getrlimit(kind).current.is_none());
    is_unlimited || hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes + MEMORY_MARGIN).is_ok()
}

/// Gives the heap's free pages back to the system. Other allocators than glibc's do that unasked.
pub(crate) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Raises the limit on descriptors as far towards `wanted` as it may go.
pub(crate) fn allow_descriptors(wanted: u64) {
    // macOS refuses more than `OPEN_MAX`, whatever the hard limit is.
    let wanted = if cfg!(target_vendor = "apple") { wanted.min(10_240) } else { wanted };
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// The address of a function that the host program exports.
pub fn host_function(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `name` is a C string, and the call only looks.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

impl Usage {
    pub fn now() -> Self {
        let mut usage = MaybeUninit::zeroed();
        // SAFETY: it fills `usage` in, for which zeroes are valid too.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
            usage.assume_init()
        };
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
        let peak_memory = usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 };
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
        let memory = pages.map_or(peak_memory, |pages| pages * rustix::param::page_size() as u64);
        let (user_time, system_time) = (time(usage.ru_utime), time(usage.ru_stime));
        Self { user_time, system_time, peak_memory: peak_memory.max(memory), memory }
    }
}
