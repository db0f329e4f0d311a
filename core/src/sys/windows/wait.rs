//! Puts a thread to sleep on events, or on a socket.

use std::{
    array,
    os::windows::io::{AsRawHandle, AsRawSocket, BorrowedHandle, IntoRawSocket, OwnedHandle},
    ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{HANDLE, WAIT_OBJECT_0},
    Networking::WinSock::{POLLRDNORM, SOCKET, WSAPOLLFD, WSAPoll},
    System::Threading::{
        CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CreateWaitableTimerExW, INFINITE, SetWaitableTimer,
        TIMER_ALL_ACCESS, WaitForMultipleObjects, WaitForSingleObject,
    },
};

use super::outcome::{check, owned};
use crate::sys::deadline::Deadline;

/// What a program's own event loop watches: the value of a `HANDLE`.
pub type RawHandle = usize;

/// Ctrl-C ends no sleep here, so an interpreter has to wake up to look for it.
pub const LONGEST_SLEEP_BEFORE_SIGNALS: Option<Duration> = Some(Duration::from_millis(250));

/// A plain timeout ends on a tick of 16 ms, so one that is shorter than a few of those gets a timer.
const LONGEST_TIMED_EXACTLY: Duration = Duration::from_millis(100);
/// Windows does not promise that shutting a socket down wakes a thread that polls it.
const LONGEST_SOCKET_POLL: Duration = Duration::from_millis(250);

/// What a thread can sleep on: a doorbell, a socket or a selector.
pub trait Waitable {
    fn source(&self) -> Source<'_>;
}

#[expect(missing_debug_implementations, reason = "it cannot be named outside this crate")]
pub enum Source<'a> {
    Event(BorrowedHandle<'a>),
    Socket(&'a Arc<dyn AsRawSocket + Send + Sync>, &'a AtomicBool),
}

impl Source<'_> {
    pub fn handle(&self) -> HANDLE {
        match self {
            Self::Event(event) => event.as_raw_handle(),
            Self::Socket(socket, _) => socket.as_raw_socket() as HANDLE,
        }
    }
}

impl<T: Waitable + ?Sized> Waitable for Arc<T> {
    fn source(&self) -> Source<'_> {
        (**self).source()
    }
}

/// Makes a type [`Waitable`] through one of its fields, and gives it that field's handle.
macro_rules! waitable {
    ($type:ty, |$value:ident| $source:expr) => {
        impl $crate::sys::Waitable for $type {
            fn source(&self) -> $crate::sys::Source<'_> {
                let $value = self;
                $source.source()
            }
        }

        impl std::os::windows::io::AsHandle for $type {
            fn as_handle(&self) -> std::os::windows::io::BorrowedHandle<'_> {
                let $value = self;
                $source.as_handle()
            }
        }
    };
}
pub(crate) use waitable;

/// The handle stays the source's.
pub fn raw_handle(source: &dyn Waitable) -> RawHandle {
    source.source().handle() as RawHandle
}

/// The handle becomes the caller's.
pub fn into_raw_handle(stream: impl IntoRawSocket) -> RawHandle {
    stream.into_raw_socket() as RawHandle
}

/// Sleeps until one of `sources` is ready or the time is up. A socket must be the only one.
pub fn wait<const N: usize>(sources: [&dyn Waitable; N], timeout: Option<Duration>) -> Option<[bool; N]> {
    let sources = sources.map(Waitable::source);
    if let [Source::Socket(socket, is_shut_down)] = &sources[..] {
        return Some([wait_for_input(socket.as_raw_socket() as SOCKET, is_shut_down, timeout); N]);
    }
    debug_assert!(sources.iter().all(|source| matches!(source, Source::Event(_))));
    let mut handles = [ptr::null_mut(); 4];
    handles[..N].copy_from_slice(&sources.each_ref().map(Source::handle));
    let timer = timeout.filter(|&time| !time.is_zero() && time < LONGEST_TIMED_EXACTLY).and_then(start_timer);
    handles[N] = timer.unwrap_or_default();
    let count = N as u32 + u32::from(timer.is_some());
    // SAFETY: that many handles are open.
    let first = unsafe { WaitForMultipleObjects(count, handles.as_ptr(), 0, milliseconds(timeout)) } as usize;
    // It names only the first that is set.
    Some(array::from_fn(|index| index == first || index > first && is_set(handles[index])))
}

pub(super) fn is_set(event: HANDLE) -> bool {
    // SAFETY: a wrong handle is an error.
    unsafe { WaitForSingleObject(event, 0) == WAIT_OBJECT_0 }
}

/// Rounded up. A wait that is too long to express ends early.
fn milliseconds(timeout: Option<Duration>) -> u32 {
    timeout.map_or(INFINITE, |timeout| timeout.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128) as u32)
}

/// This thread's timer, set to go off after `time`.
fn start_timer(time: Duration) -> Option<HANDLE> {
    thread_local! {
        // SAFETY: both pointers may be null, and the handle is new.
        static TIMER: Option<OwnedHandle> = unsafe {
            let exact = CREATE_WAITABLE_TIMER_HIGH_RESOLUTION;
            owned(CreateWaitableTimerExW(ptr::null(), ptr::null(), exact, TIMER_ALL_ACCESS)).ok()
        };
    }
    let timer = TIMER.try_with(|timer| timer.as_ref().map(AsRawHandle::as_raw_handle)).ok()??;
    let from_now = -(time.as_nanos().div_ceil(100) as i64);
    // SAFETY: the handle lasts as long as this thread, and there is no routine to call.
    check(unsafe { SetWaitableTimer(timer, &from_now, 0, None, ptr::null(), 0) }).ok().map(|()| timer)
}

fn wait_for_input(socket: SOCKET, is_shut_down: &AtomicBool, timeout: Option<Duration>) -> bool {
    let deadline = Deadline::after(timeout);
    loop {
        let time = deadline.remaining().unwrap_or(Duration::MAX).min(LONGEST_SOCKET_POLL);
        let mut polled = WSAPOLLFD { fd: socket, events: POLLRDNORM, revents: 0 };
        // SAFETY: there is one entry. After a failure, reading the socket gives the cause.
        if unsafe { WSAPoll(&mut polled, 1, milliseconds(Some(time)) as i32) } != 0
            || is_shut_down.load(SeqCst)
        {
            return true;
        } else if deadline.has_passed() {
            return false;
        }
    }
}
