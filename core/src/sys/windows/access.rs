//! Access lists: the one that all of a bus's files and events get, and who can change a folder.

use std::{
    fs, io,
    os::windows::io::AsRawHandle,
    ptr,
    sync::atomic::{AtomicPtr, Ordering::*},
};

use windows_sys::Win32::{
    Foundation::{GENERIC_ALL, GENERIC_WRITE, LocalFree},
    Security::{
        ACCESS_ALLOWED_ACE, ACL,
        Authorization::{
            ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo, SDDL_REVISION_1,
            SE_FILE_OBJECT,
        },
        DACL_SECURITY_INFORMATION, GetAce, INHERIT_ONLY_ACE, OWNER_SECURITY_INFORMATION, SECURITY_ATTRIBUTES,
    },
    Storage::FileSystem::{
        DELETE, FILE_ADD_FILE, FILE_ADD_SUBDIRECTORY, FILE_DELETE_CHILD, WRITE_DAC, WRITE_OWNER,
    },
};

use super::{
    outcome::{check, check_code, wide},
    user::User,
};

const RIGHTS_TO_CHANGE: u32 = FILE_ADD_FILE
    | FILE_ADD_SUBDIRECTORY
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
/// The kinds of entry that grant rights, plainly and on a condition. Both begin as `ACCESS_ALLOWED_ACE` does.
const GRANTING_KINDS: [u8; 2] = [0, 9];

/// For an object that only this user and the system can open, whatever its folder passes on.
/// It names the user, since by default what an elevated process makes is the administrators'.
pub(super) fn private() -> io::Result<SECURITY_ATTRIBUTES> {
    static DESCRIPTOR: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(ptr::null_mut());
    let mut descriptor = DESCRIPTOR.load(Acquire);
    if descriptor.is_null() {
        let user = User::current().identifier();
        let text = wide(format!("O:{user}D:P(A;;GA;;;{user})(A;;GA;;;SY)"))?;
        // SAFETY: `text` ends in a zero. The result is never freed.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor,
                ptr::null_mut(),
            )
        })?;
        DESCRIPTOR.store(descriptor, Release);
    }
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    Ok(SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor, bInheritHandle: 0 })
}

pub(super) struct Permissions {
    /// `None` on a file system that has no owners.
    pub owner: Option<User>,
    /// Those who are granted a right to change it. `None` if it has no list, which lets in everyone.
    pub writers: Option<Vec<User>>,
}

impl Permissions {
    pub fn to(folder: &fs::File) -> io::Result<Self> {
        let (mut owner, mut list, mut descriptor) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        let (handle, wanted) =
            (folder.as_raw_handle(), OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
        let (group, audits) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the owner and the list lie in the descriptor, which is freed once they have been read.
        unsafe {
            let code = GetSecurityInfo(
                handle,
                SE_FILE_OBJECT,
                wanted,
                &mut owner,
                group,
                &mut list,
                audits,
                &mut descriptor,
            );
            check_code(code)?;
            let owner = (!owner.is_null()).then(|| User::from_sid(owner));
            let writers = (!list.is_null()).then(|| writers_in(list));
            LocalFree(descriptor);
            Ok(Self { owner, writers })
        }
    }
}

/// # Safety
/// `list` points to a valid access list.
unsafe fn writers_in(list: *const ACL) -> Vec<User> {
    // SAFETY: each entry begins with a header, and one that grants goes on with a mask and an identifier.
    let writer = |index| unsafe {
        let mut entry = ptr::null_mut();
        check(GetAce(list, index, &mut entry)).ok()?;
        let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
        let header = (*entry).Header;
        let applies =
            GRANTING_KINDS.contains(&header.AceType) && u32::from(header.AceFlags) & INHERIT_ONLY_ACE == 0;
        (applies && (*entry).Mask & RIGHTS_TO_CHANGE != 0)
            .then(|| User::from_sid((&raw mut (*entry).SidStart).cast()))
    };
    // SAFETY: the caller's promise.
    (0..unsafe { (*list).AceCount }.into()).filter_map(writer).collect()
}
