//! Has the system's thread pool wait for an event. A thread of our own could wait for only 64.

use std::{
    ffi::c_void,
    io,
    os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle},
    ptr,
    sync::Arc,
};

use windows_sys::Win32::{
    Foundation::HANDLE,
    System::Threading::{
        CloseThreadpoolWait, CreateThreadpoolWait, PTP_CALLBACK_INSTANCE, PTP_WAIT, SetThreadpoolWait,
        WaitForThreadpoolWaitCallbacks,
    },
};

use super::{outcome::check, threads::keep_library_loaded};
use crate::sys::lock::Lock;

/// Dropping this waits for a call that has begun, so hold no lock that the call takes.
pub(super) struct PoolWait {
    wait: PTP_WAIT,
    state: Arc<WaitState>,
}

struct WaitState {
    /// A handle of its own, since one that is waited for must not be closed.
    event: OwnedHandle,
    /// Returns whether to wait again.
    on_set: Box<dyn Fn(HANDLE) -> bool + Send + Sync>,
    is_ending: Lock<bool>,
}

impl PoolWait {
    /// It does not wait until it is armed.
    pub fn new(
        event: BorrowedHandle<'_>,
        on_set: impl Fn(HANDLE) -> bool + Send + Sync + 'static,
    ) -> io::Result<Self> {
        keep_library_loaded();
        let (event, on_set) = (event.try_clone_to_owned()?, Box::new(on_set));
        let state = Arc::new(WaitState { event, on_set, is_ending: Lock::new(false) });
        // SAFETY: the state outlives every call, since `drop` waits for them.
        let wait =
            unsafe { CreateThreadpoolWait(Some(call), Arc::as_ptr(&state).cast_mut().cast(), ptr::null()) };
        check((wait != 0).into()).map(|()| Self { wait, state })
    }

    pub fn event(&self) -> HANDLE {
        self.state.event.as_raw_handle()
    }

    /// Has `on_set` called once, as soon as the event is set.
    pub fn arm(&self) {
        self.state.arm(self.wait);
    }
}

impl WaitState {
    fn arm(&self, wait: PTP_WAIT) {
        let is_ending = self.is_ending.lock();
        if !*is_ending {
            // SAFETY: the wait and the event are open until it is ending.
            unsafe { SetThreadpoolWait(wait, self.event.as_raw_handle(), ptr::null()) };
        }
    }
}

unsafe extern "system" fn call(_: PTP_CALLBACK_INSTANCE, state: *mut c_void, wait: PTP_WAIT, _: u32) {
    // SAFETY: it is the pointer from `PoolWait::new`.
    let state = unsafe { &*state.cast::<WaitState>() };
    if (state.on_set)(state.event.as_raw_handle()) {
        state.arm(wait);
    }
}

impl Drop for PoolWait {
    fn drop(&mut self) {
        *self.state.is_ending.lock() = true;
        // SAFETY: the wait is open, and nothing arms it again.
        unsafe {
            SetThreadpoolWait(self.wait, ptr::null_mut(), ptr::null());
            WaitForThreadpoolWaitCallbacks(self.wait, 1);
            CloseThreadpoolWait(self.wait);
        }
    }
}
