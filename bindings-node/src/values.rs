//! Converts bytes, replies and errors between JavaScript and core.

use std::{cell::RefCell, ptr, slice};

use napi::{
    JsError, Status,
    bindgen_prelude::{BufferSlice, Env, FromNapiValue, Null, ToNapiValue},
    check_status, sys,
};
use nearcast::{Error, ErrorKind, Reply, bindings::spare_command};

/// Escapes can make it six times as long, which must still fit in a string of JavaScript.
const LONGEST_JSON: usize = 16 << 20;

/// An error whose `code` property is its status.
pub type CodedError = napi::Error<&'static str>;

pub fn coded_error(error: Error) -> CodedError {
    let code = match error.kind() {
        ErrorKind::Address => "ERR_NEARCAST_ADDRESS",
        ErrorKind::Argument => "ERR_NEARCAST_ARGUMENT",
        ErrorKind::TooLarge => "ERR_NEARCAST_TOO_LARGE",
        ErrorKind::Io => "ERR_NEARCAST_IO",
        ErrorKind::Format => "ERR_NEARCAST_FORMAT",
        ErrorKind::Full => "ERR_NEARCAST_FULL",
        ErrorKind::Connection => "ERR_NEARCAST_CONNECTION",
        ErrorKind::Authentication => "ERR_NEARCAST_AUTHENTICATION",
        ErrorKind::Timeout => "ERR_NEARCAST_TIMEOUT",
        ErrorKind::Response => "ERR_NEARCAST_RESPONSE",
        ErrorKind::NoResponder => "ERR_NEARCAST_NO_RESPONDER",
        ErrorKind::Responder => "ERR_NEARCAST_RESPONDER",
        ErrorKind::Closed | ErrorKind::Interrupted => "ERR_NEARCAST_CLOSED",
    };
    CodedError::new(code, error)
}

/// What core hands to JavaScript outside the packed part of a batch.
pub enum Value {
    /// With `binary`, bulk strings become Buffers.
    Reply { reply: Reply, binary: bool },
    /// Returned, not thrown.
    Error(Error),
    /// A JavaScript value that exists already.
    Raw(sys::napi_value),
}

impl Value {
    pub fn count(count: Option<u64>) -> Self {
        Value::Reply { reply: count.map_or(Reply::Nil, |count| Reply::Integer(count as i64)), binary: false }
    }

    /// Copies, so that JavaScript owns the memory: Electron allows nothing else.
    pub fn buffer(env: &Env, bytes: &[u8]) -> napi::Result<sys::napi_value> {
        BufferSlice::copy_from(env, bytes).map(|buffer| napi::JsValue::raw(&buffer))
    }
}

impl ToNapiValue for Value {
    unsafe fn to_napi_value(env: sys::napi_env, value: Self) -> napi::Result<sys::napi_value> {
        let (reply, binary) = match value {
            Value::Reply { reply, binary } => (reply, binary),
            Value::Raw(made) => return Ok(made),
            // SAFETY: the caller gives a live environment.
            Value::Error(error) => return Ok(unsafe { JsError::from(coded_error(error)).into_value(env) }),
        };
        // SAFETY: the caller gives a live environment.
        unsafe {
            match reply {
                Reply::Nil => Null::to_napi_value(env, Null),
                Reply::Integer(number) => i64::to_napi_value(env, number),
                Reply::Status(text) => String::to_napi_value(env, text),
                Reply::Bulk(bytes) if binary => Value::buffer(&env.into(), &bytes),
                Reply::Bulk(bytes) => <&str>::to_napi_value(env, &String::from_utf8_lossy(&bytes)),
                Reply::Array(items) => {
                    let items = items.into_iter().map(|reply| Value::Reply { reply, binary });
                    Vec::to_napi_value(env, items.collect::<Vec<_>>())
                }
                Reply::Error(text) => {
                    Value::to_napi_value(env, Value::Error(Error::new(ErrorKind::Response, text)))
                }
            }
        }
    }
}

/// JavaScript parses this several times faster than Node-API builds arrays. False if the reply has an error in it,
/// or is too long.
pub fn write_json(reply: &Reply, json: &mut Vec<u8>) -> bool {
    match reply {
        Reply::Nil => serde_json::to_writer(json, &()).is_ok(),
        Reply::Integer(number) => serde_json::to_writer(json, number).is_ok(),
        Reply::Status(text) => serde_json::to_writer(json, text).is_ok(),
        Reply::Bulk(bytes) => {
            json.len() + bytes.len() < LONGEST_JSON
                && serde_json::to_writer(json, &String::from_utf8_lossy(bytes)).is_ok()
        }
        Reply::Array(items) => {
            json.push(b'[');
            let is_whole = items.iter().enumerate().all(|(index, item)| {
                json.extend((index > 0).then_some(b','));
                write_json(item, json)
            });
            json.push(b']');
            is_whole
        }
        Reply::Error(_) => false,
    }
}

/// A string as UTF-8, or the contents of a Uint8Array.
pub struct Bytes(pub Vec<u8>);

impl FromNapiValue for Bytes {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        // SAFETY: the caller gives a live value, and copying runs no JavaScript.
        unsafe { with_bytes(env, value, |bytes| Bytes(bytes.to_vec())) }
    }
}

/// An array of [`Bytes`].
pub struct Words(pub Vec<Vec<u8>>);

impl FromNapiValue for Words {
    unsafe fn from_napi_value(env: sys::napi_env, array: sys::napi_value) -> napi::Result<Self> {
        let (mut count, mut word) = (0, ptr::null_mut());
        // SAFETY: the caller gives a live value, and copying runs no JavaScript.
        unsafe {
            check_status!(sys::napi_get_array_length(env, array, &mut count))?;
            let mut words = spare_command(count as usize);
            for (index, own) in (0..count).zip(&mut words) {
                check_status!(sys::napi_get_element(env, array, index, &mut word))?;
                with_bytes(env, word, |bytes| bytes.clone_into(own))?;
            }
            Ok(Self(words))
        }
    }
}

/// A string that fits in this is encoded in one pass, without being measured first.
const TEXT_CAPACITY: usize = 128 << 10;
/// Node-API stops short of a character that does not fit, and ends the text with a NUL.
const TRUNCATION_MARGIN: usize = 5;

thread_local! {
    static TEXT: RefCell<Vec<u8>> = RefCell::new(vec![0; TEXT_CAPACITY]);
}

/// Passes the bytes of a string or a Uint8Array to `read`. Only a long string needs an allocation.
///
/// # Safety
/// `value` is live in `env`, and `read` runs no JavaScript, which could detach an array.
#[inline]
pub unsafe fn with_bytes<T>(
    env: sys::napi_env,
    value: sys::napi_value,
    read: impl FnOnce(&[u8]) -> T,
) -> napi::Result<T> {
    TEXT.with_borrow_mut(|text| {
        let mut length = 0;
        // SAFETY: `text` has the room that is stated.
        let status = unsafe {
            sys::napi_get_value_string_utf8(env, value, text.as_mut_ptr().cast(), TEXT_CAPACITY, &mut length)
        };
        if Status::from(status) == Status::Ok {
            if length + TRUNCATION_MARGIN < TEXT_CAPACITY {
                return Ok(read(&text[..length]));
            }
            // SAFETY: `value` is live.
            return Ok(read(unsafe { String::from_napi_value(env, value) }?.as_bytes()));
        }
        let mut start = ptr::null_mut();
        // SAFETY: `value` is live.
        let status = unsafe { sys::napi_get_buffer_info(env, value, &mut start, &mut length) };
        check_status!(status, "expected a string or a Uint8Array")?;
        // SAFETY: the array has `length` bytes at `start`, and stays as it is while `read` runs.
        Ok(read(if length == 0 { &[] } else { unsafe { slice::from_raw_parts(start.cast(), length) } }))
    })
}

/// For a timer, rounded up so that it does not fire early. Zero is no time.
pub fn pause_ms(pause: Option<std::time::Duration>) -> u32 {
    pause.map_or(0, |pause| pause.as_micros().div_ceil(1_000).clamp(1, i32::MAX as u128) as u32)
}
