//! An event that stays set until it is reset.

use std::{
    io,
    os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle},
    ptr,
};

use windows_sys::Win32::{
    Foundation::ERROR_ALREADY_EXISTS,
    System::Threading::{
        CreateEventW, EVENT_MODIFY_STATE, OpenEventW, ResetEvent, SYNCHRONIZATION_SYNCHRONIZE, SetEvent,
    },
};

use super::{
    access,
    outcome::{has_code, owned, wide},
    wait::{Source, Waitable},
};

pub(super) struct Event(OwnedHandle);

impl Event {
    pub fn new() -> io::Result<Self> {
        // SAFETY: every argument may be null, and the handle is new.
        unsafe { owned(CreateEventW(ptr::null(), 1, 0, ptr::null())).map(Self) }
    }

    /// Makes one that this user's processes can open. It lasts until none has it open.
    pub fn create(name: &str) -> io::Result<Self> {
        let (name, access) = (wide(name)?, access::private()?);
        // SAFETY: `name` ends in a zero, and the handle is new.
        let event = unsafe { owned(CreateEventW(&access, 1, 0, name.as_ptr())) }?;
        // One that was there already has its maker's access list.
        let notice = io::Error::last_os_error();
        if has_code(&notice, ERROR_ALREADY_EXISTS) { Err(notice) } else { Ok(Self(event)) }
    }

    pub fn open(name: &str) -> io::Result<Self> {
        let (name, rights) = (wide(name)?, EVENT_MODIFY_STATE | SYNCHRONIZATION_SYNCHRONIZE);
        // SAFETY: `name` ends in a zero, and the handle is new.
        unsafe { owned(OpenEventW(rights, 0, name.as_ptr())).map(Self) }
    }

    /// Returns whether it worked.
    pub fn set(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.0.as_raw_handle()) != 0 }
    }

    pub fn reset(&self) {
        // SAFETY: the handle is open.
        unsafe { ResetEvent(self.0.as_raw_handle()) };
    }
}

impl AsHandle for Event {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

impl Waitable for Event {
    fn source(&self) -> Source<'_> {
        Source::Event(self.as_handle())
    }
}
