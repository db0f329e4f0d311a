//! Reads where each thread of another process is, on x86-64.

use std::{
    ffi::CStr,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    process::Child,
    ptr::null_mut,
};

use windows_sys::Win32::{
    Foundation::HANDLE,
    System::{
        LibraryLoader::{GetModuleHandleA, GetProcAddress},
        Threading::{ResumeThread, SuspendThread, THREAD_GET_CONTEXT, THREAD_SUSPEND_RESUME},
    },
};

/// The system calls in which a thread sleeps. A worker reads its commands with the last.
const WAITS: [&CStr; 8] = [
    c"NtDelayExecution",
    c"NtRemoveIoCompletion",
    c"NtWaitForAlertByThreadId",
    c"NtWaitForKeyedEvent",
    c"NtWaitForMultipleObjects",
    c"NtWaitForSingleObject",
    c"NtWaitForWorkViaWorkerFactory",
    c"NtReadFile",
];
/// The length of the code with which ntdll makes one system call.
const STUB_BYTES: usize = 32;

/// Windows's `CONTEXT`, as words.
#[repr(C, align(16))]
struct Context([usize; 154]);

impl Context {
    const FLAGS: usize = 0x30 / 8;
    const STACK_POINTER: usize = 0x98 / 8;
    const INSTRUCTION_POINTER: usize = 0xf8 / 8;
    const CONTROL_REGISTERS: usize = 0x10_0001;
}

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtGetNextThread(
        process: HANDLE,
        last: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: *mut HANDLE,
    ) -> i32;
    fn NtGetContextThread(thread: HANDLE, context: *mut Context) -> i32;
}

#[derive(PartialEq)]
pub struct ThreadPlace {
    instruction: usize,
    stack: usize,
}

impl ThreadPlace {
    /// ntdll has the same address in every process.
    pub fn is_waiting(&self) -> bool {
        // SAFETY: the names end in a zero, and ntdll is always loaded.
        let find = |name: &&CStr| unsafe {
            GetProcAddress(GetModuleHandleA(c"ntdll.dll".as_ptr().cast()), name.as_ptr().cast())
        };
        WAITS.iter().filter_map(find).any(|stub| self.instruction.wrapping_sub(stub as usize) < STUB_BYTES)
    }
}

pub fn thread_places(process: &Child) -> Vec<ThreadPlace> {
    let mut threads: Vec<OwnedHandle> = Vec::new();
    loop {
        let (last, mut next) = (threads.last().map_or(null_mut(), AsRawHandle::as_raw_handle), null_mut());
        let access = THREAD_GET_CONTEXT | THREAD_SUSPEND_RESUME;
        // SAFETY: the handles are open, and the one that is written is new.
        unsafe {
            if NtGetNextThread(process.as_raw_handle(), last, access, 0, 0, &mut next) != 0 {
                return threads.iter().filter_map(place_of).collect();
            }
            threads.push(OwnedHandle::from_raw_handle(next));
        }
    }
}

/// `None` if the thread has ended.
fn place_of(thread: &OwnedHandle) -> Option<ThreadPlace> {
    let (thread, mut context) = (thread.as_raw_handle(), Context([0; 154]));
    context.0[Context::FLAGS] = Context::CONTROL_REGISTERS;
    // SAFETY: the handle is open, and `context` has the size and alignment of a `CONTEXT`.
    let status = unsafe {
        SuspendThread(thread);
        let status = NtGetContextThread(thread, &mut context);
        ResumeThread(thread);
        status
    };
    let [instruction, stack] = [Context::INSTRUCTION_POINTER, Context::STACK_POINTER].map(|at| context.0[at]);
    (status == 0).then_some(ThreadPlace { instruction, stack })
}
