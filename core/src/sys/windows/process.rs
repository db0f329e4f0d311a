//! What this process has used. It has none of the limits that `ulimit` sets.

use std::{
    ffi::{CStr, c_void},
    ptr::NonNull,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::FILETIME,
    System::{
        ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS},
        Threading::{GetCurrentProcess, GetProcessTimes},
    },
};

use crate::sys::status::Usage;

pub(crate) fn has_memory_for(_bytes: usize) -> bool {
    true
}

/// Not every C runtime of Windows has a locale for each thread, so the host program's stays.
#[cfg(feature = "scripts")]
pub(crate) struct PlainLocale;

#[cfg(feature = "scripts")]
impl PlainLocale {
    pub fn enter() -> Option<Self> {
        Some(Self)
    }
}

/// The heap gives its free pages back unasked.
pub(crate) fn trim_heap() {}

pub(crate) fn allow_descriptors(_wanted: u64) {}

/// Always `None`: the bindings use it only to watch a descriptor, which no event loop can do on Windows.
pub fn host_function(_name: &CStr) -> Option<NonNull<c_void>> {
    None
}

impl Usage {
    pub fn now() -> Self {
        let [mut created, mut ended, mut system, mut user] = [FILETIME::default(); 4];
        let mut memory = PROCESS_MEMORY_COUNTERS::default();
        // SAFETY: each pointer is to a value of the type and size that the call fills in.
        unsafe {
            GetProcessTimes(GetCurrentProcess(), &mut created, &mut ended, &mut system, &mut user);
            K32GetProcessMemoryInfo(GetCurrentProcess(), &mut memory, size_of_val(&memory) as u32);
        }
        let time = |time: FILETIME| {
            Duration::from_nanos((u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100)
        };
        Self {
            user_time: time(user),
            system_time: time(system),
            peak_memory: memory.PeakWorkingSetSize as u64,
            memory: memory.WorkingSetSize as u64,
        }
    }
}
