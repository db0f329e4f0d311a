//! What a call returns, and the text of the last failure.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
};

use nearcast::{Error, ErrorKind};

/// The outcome of a call. The numbers never change.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Success.
    NearcastOk = 0,
    /// The call's `timeout_ms` ran out. It leaves nearcast_last_error() as it was.
    NearcastTimeout = 1,
    /// nearcast_interrupt() ended the wait.
    NearcastInterrupted = 2,
    /// The subscriber was closed.
    NearcastClosed = 3,
    /// A pointer is NULL, or an argument or option is not acceptable.
    NearcastErrorArgument = 4,
    /// The address cannot be parsed.
    NearcastErrorAddress = 5,
    /// A name or payload is over its limit.
    NearcastErrorTooLarge = 6,
    /// The operating system refused: a folder that cannot be used, no space, no descriptors.
    NearcastErrorIo = 7,
    /// The bus's files are damaged, or have another format version.
    NearcastErrorFormat = 8,
    /// The bus has as many processes as it can hold.
    NearcastErrorFull = 9,
    /// The server cannot be reached, or the link to it broke.
    NearcastErrorConnection = 10,
    /// The server refused the credentials.
    NearcastErrorAuthentication = 11,
    /// The server did not answer in time.
    NearcastErrorServerTimeout = 12,
    /// A command was refused. nearcast_last_error() is Redis's error reply.
    NearcastErrorResponse = 13,
    /// A bug in nearcast.
    NearcastErrorInternal = 14,
    /// The service has no responder, so the request was not handled.
    NearcastErrorNoResponder = 15,
    /// A responder failed the request, dropped it, lost it or died.
    NearcastErrorResponder = 16,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

impl Status {
    /// `NEARCAST_OK` if a wait got what it waited for, else `NEARCAST_TIMEOUT`.
    #[inline]
    pub fn ok_or_timeout(is_done: bool) -> Self {
        if is_done { Self::NearcastOk } else { Self::NearcastTimeout }
    }

    /// Keeps `cause` for `nearcast_last_error`.
    #[cold]
    pub fn with_last_error(self, cause: &str) -> Self {
        let text = CString::new(cause.replace('\0', " ")).unwrap_or_default();
        // A call from an `atexit` handler may find the thread's storage already gone.
        let _ = LAST_ERROR.try_with(|last| last.replace(text));
        self
    }
}

impl From<()> for Status {
    fn from((): ()) -> Self {
        Self::NearcastOk
    }
}

impl From<Error> for Status {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Interrupted => Self::NearcastInterrupted,
            ErrorKind::Closed => Self::NearcastClosed,
            ErrorKind::Argument => Self::NearcastErrorArgument,
            ErrorKind::Address => Self::NearcastErrorAddress,
            ErrorKind::TooLarge => Self::NearcastErrorTooLarge,
            ErrorKind::Io => Self::NearcastErrorIo,
            ErrorKind::Format => Self::NearcastErrorFormat,
            ErrorKind::Full => Self::NearcastErrorFull,
            ErrorKind::Connection => Self::NearcastErrorConnection,
            ErrorKind::Authentication => Self::NearcastErrorAuthentication,
            ErrorKind::Timeout => Self::NearcastErrorServerTimeout,
            ErrorKind::NoResponder => Self::NearcastErrorNoResponder,
            ErrorKind::Responder => Self::NearcastErrorResponder,
            ErrorKind::Response => Self::NearcastErrorResponse,
        };
        status.with_last_error(error.message())
    }
}

/// The cause of this thread's last failure, or "". It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
