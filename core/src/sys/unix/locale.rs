//! Shields C code from the locale that the host program has chosen.

use std::ptr;

/// While it lives, this thread's C library writes, reads and sorts as in the locale `C`.
pub(crate) struct PlainLocale {
    own: libc::locale_t,
    previous: libc::locale_t,
}

impl PlainLocale {
    /// `None` if there is no memory for it.
    pub fn enter() -> Option<Self> {
        // SAFETY: the name is a C string. With no base, the other categories are those of `C` too.
        let own = unsafe { libc::newlocale(libc::LC_NUMERIC_MASK, c"C".as_ptr(), ptr::null_mut()) };
        // SAFETY: it is a locale, which is freed only once the thread has left it.
        (!own.is_null()).then(|| Self { own, previous: unsafe { libc::uselocale(own) } })
    }
}

impl Drop for PlainLocale {
    fn drop(&mut self) {
        // SAFETY: both are from `enter` on this thread, since a pointer is not `Send`.
        unsafe {
            libc::uselocale(self.previous);
            libc::freelocale(self.own);
        }
    }
}
