//! Accounts, by their security identifiers.

use std::{
    fmt,
    os::windows::io::{AsRawHandle, OwnedHandle},
    ptr, slice,
    sync::LazyLock,
};

use windows_sys::Win32::{
    Foundation::HANDLE,
    Security::{GetLengthSid, GetTokenInformation, PSID, TOKEN_QUERY, TOKEN_USER, TokenUser},
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

use super::outcome::{check, owned};

/// Two words of header, and up to 15 numbers. The rest is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct User([u32; 17]);

impl User {
    const SYSTEM: Self = Self::well_known(5, &[18]);
    const ADMINISTRATORS: Self = Self::well_known(5, &[32, 544]);
    /// Stands for whoever owns an object.
    const OWNER_RIGHTS: Self = Self::well_known(3, &[4]);
    /// Has no rights to anything, so with no token of its own a process is refused every folder.
    const NOBODY: Self = Self::well_known(0, &[0]);

    const fn well_known(authority: u8, numbers: &[u32]) -> Self {
        let mut words = [0; 17];
        words[0] = u32::from_ne_bytes([1, numbers.len() as u8, 0, 0]);
        words[1] = u32::from_ne_bytes([0, 0, 0, authority]);
        words.split_at_mut(2).1.split_at_mut(numbers.len()).0.copy_from_slice(numbers);
        Self(words)
    }

    /// The process's user, which cannot change.
    pub fn current() -> Self {
        // SAFETY: it has no preconditions.
        static CURRENT: LazyLock<Option<User>> = LazyLock::new(|| User::of(unsafe { GetCurrentProcess() }));
        CURRENT.unwrap_or(Self::NOBODY)
    }

    pub(super) fn of(process: HANDLE) -> Option<Self> {
        let (token, mut room, mut length) = (token_of(process)?, [0u64; 16], 0);
        let (start, size) = (room.as_mut_ptr(), size_of_val(&room) as u32);
        // SAFETY: the buffer is aligned and as long as the call is told. The identifier lies within it.
        unsafe {
            check(GetTokenInformation(token.as_raw_handle(), TokenUser, start.cast(), size, &mut length))
                .ok()?;
            Some(Self::from_sid((*start.cast::<TOKEN_USER>()).User.Sid))
        }
    }

    /// # Safety
    /// `sid` points to a valid identifier.
    pub(super) unsafe fn from_sid(sid: PSID) -> Self {
        let mut words = [0; 17];
        // SAFETY: the caller's promise. An identifier is whole words, and aligned as they are.
        let found = unsafe { slice::from_raw_parts(sid.cast::<u32>(), GetLengthSid(sid) as usize / 4) };
        words.iter_mut().zip(found).for_each(|(word, found)| *word = *found);
        Self(words)
    }

    /// Whether this user can do whatever `other` can.
    pub fn can_act_as(self, other: User) -> bool {
        [other, Self::SYSTEM, Self::ADMINISTRATORS].contains(&self)
    }

    /// Whether a right that is given to this user lets in no one but `owner`, and those who can act as them.
    pub(super) fn admits_only(self, owner: User) -> bool {
        self.can_act_as(owner) || self == Self::OWNER_RIGHTS
    }

    /// As in `S-1-5-18`.
    pub(super) fn identifier(self) -> String {
        let (count, authority) = (self.0[0].to_ne_bytes()[1], u32::from_be(self.0[1]));
        let numbers = self.0[2..].iter().take(count.into());
        numbers.fold(format!("S-1-{authority}"), |text, number| format!("{text}-{number}"))
    }
}

pub(super) fn token_of(process: HANDLE) -> Option<OwnedHandle> {
    let mut token = ptr::null_mut();
    // SAFETY: a wrong handle is an error, and the token is new.
    unsafe { check(OpenProcessToken(process, TOKEN_QUERY, &mut token)).and_then(|()| owned(token)).ok() }
}

impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "user {}", self.identifier())
    }
}
