//! The one place where raw pointers are read and panics are stopped.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem::MaybeUninit,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    slice,
    time::Duration,
};

use nearcast::{
    Error, ErrorKind, Result,
    bindings::{Deadline, copy_word, path_from_bytes, spare_command},
};

use crate::status::Status;

/// Runs the body of an exported function.
#[inline]
pub fn guard<T: Into<Status>>(body: impl FnOnce() -> Result<T>) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(outcome) => outcome.map_or_else(Status::from, T::into),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
            Status::NearcastErrorInternal.with_last_error(&format!("internal error: {cause}"))
        }
    }
}

/// Hands C a new handle in the output called `name`, or NULL on failure.
pub fn create<T>(
    output: Option<&mut MaybeUninit<Option<Box<T>>>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    guard(|| {
        let output = given(output, name)?.write(None);
        *output = Some(Box::new(make()?));
        Ok(())
    })
}

pub fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

/// Fills an output that C may leave out.
#[inline]
pub fn put<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}

/// The argument called `name`, which must not be NULL.
#[inline]
pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| refuse(name, "is NULL"))
}

#[cold]
pub fn refuse(name: &str, fault: &str) -> Error {
    Error::new(ErrorKind::Argument, format!("`{name}` {fault}"))
}

/// # Safety
/// `start` is NULL, or points to `len` values that stay unchanged for `'a`.
#[inline]
unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        Ok(&[])
    } else if start.is_null() {
        Err(refuse(name, "is NULL, but its length is not 0"))
    } else if len > isize::MAX as usize / size_of::<T>() {
        Err(refuse(name, "has a negative length"))
    } else {
        // SAFETY: the caller's promise, and the checks above.
        Ok(unsafe { slice::from_raw_parts(start, len) })
    }
}

/// # Safety
/// As for [`array`].
#[inline]
pub unsafe fn bytes<'a>(start: *const c_void, len: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { array(start.cast(), len, name) }
}

/// A channel and a payload.
///
/// # Safety
/// Each is as for [`array`].
#[inline]
pub unsafe fn publication<'a>(
    channel: *const c_void,
    channel_len: usize,
    data: *const c_void,
    data_len: usize,
) -> Result<(&'a [u8], &'a [u8])> {
    // SAFETY: the caller's promise.
    unsafe { Ok((bytes(channel, channel_len, "channel")?, bytes(data, data_len, "data")?)) }
}

/// As [`bytes`], but NULL means none rather than empty.
///
/// # Safety
/// As for [`array`].
pub unsafe fn optional_bytes<'a>(start: *const c_void, len: usize, name: &str) -> Result<Option<&'a [u8]>> {
    // SAFETY: the caller's promise.
    unsafe { bytes(start, len, name) }.map(|bytes| (!start.is_null()).then_some(bytes))
}

/// # Safety
/// `start` is NULL, or points to bytes that end in NUL and stay unchanged for `'a`.
unsafe fn terminated<'a>(start: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_bytes())
}

/// # Safety
/// As for [`terminated`].
pub unsafe fn text(start: *const c_char, name: &str) -> Result<Option<String>> {
    let decode = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(|_| refuse(name, "is not UTF-8"));
    // SAFETY: the caller's promise.
    unsafe { terminated(start) }.map(decode).transpose()
}

/// # Safety
/// As for [`terminated`].
pub unsafe fn path(start: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller's promise.
    unsafe { terminated(start) }.map(|bytes| path_from_bytes(bytes.into()))
}

/// Copies a command's words.
///
/// # Safety
/// `argv` is as for [`array`]. So is `argv_len` and each word, or else `argv_len` is NULL and
/// each word is as for [`terminated`].
pub unsafe fn words(argc: usize, argv: *const *const c_char, argv_len: *const usize) -> Result<Vec<Vec<u8>>> {
    // SAFETY: the caller's promise.
    unsafe {
        let starts = array(argv, argc, "argv")?;
        let lengths = if argv_len.is_null() { &[] } else { array(argv_len, argc, "argv_len")? };
        let mut words = spare_command(argc);
        for (index, (own, &start)) in words.iter_mut().zip(starts).enumerate() {
            let word = match lengths.get(index) {
                Some(&len) => bytes(start.cast(), len, "argv[i]"),
                None => given(terminated(start), "argv[i]"),
            };
            copy_word(word?, own)?;
        }
        Ok(words)
    }
}

/// `None` is for ever.
#[inline]
pub fn timeout(timeout_ms: c_int) -> Option<Duration> {
    u64::try_from(timeout_ms).ok().map(Duration::from_millis)
}

/// Gives `wait` its timeout. `None` if that runs out; a timeout before then is the server's.
pub fn in_time<T>(timeout_ms: c_int, wait: impl FnOnce(Option<Duration>) -> Result<T>) -> Result<Option<T>> {
    let deadline = Deadline::after(timeout(timeout_ms));
    match wait(timeout(timeout_ms)) {
        Err(error) if error.kind() == ErrorKind::Timeout && deadline.has_passed() => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::nearcast_last_error;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard::<()>(|| panic!("broken {}", "\0rule".trim())), Status::NearcastErrorInternal);
        // SAFETY: the text is valid until this thread's next failure.
        assert_eq!(unsafe { CStr::from_ptr(nearcast_last_error()) }, c"internal error: broken  rule");
    }
}
