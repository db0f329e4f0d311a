//! A command's answer.

use std::{ffi::c_char, mem::MaybeUninit, ptr};

use crate::boundary::{free, put};

/// What a nearcast_reply holds.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub enum ReplyKind {
    /// No value, as for a key that does not exist.
    #[default]
    NearcastReplyNil = 0,
    /// A whole number: nearcast_reply_integer().
    NearcastReplyInteger = 1,
    /// A short status such as "OK": nearcast_reply_string().
    NearcastReplyStatus = 2,
    /// Bytes: nearcast_reply_string().
    NearcastReplyString = 3,
    /// A list: nearcast_reply_length() and nearcast_reply_element().
    NearcastReplyArray = 4,
    /// An error inside an array: nearcast_reply_string().
    NearcastReplyError = 5,
}

/// A command's answer, shaped as in RESP2. It never changes, so any thread may read it.
/// Its accessors treat NULL as nil.
#[derive(Default)]
pub struct Reply {
    kind: ReplyKind,
    integer: i64,
    /// Empty, or a string and then NUL.
    terminated: Vec<u8>,
    elements: Vec<Reply>,
}

impl Reply {
    pub fn of_names(names: Vec<Vec<u8>>) -> Self {
        nearcast::Reply::Array(names.into_iter().map(nearcast::Reply::Bulk).collect()).into()
    }

    fn of_string(kind: ReplyKind, mut terminated: Vec<u8>) -> Self {
        terminated.reserve_exact(1);
        terminated.push(0);
        Self { kind, terminated, ..Self::default() }
    }
}

impl From<nearcast::Reply> for Reply {
    fn from(reply: nearcast::Reply) -> Self {
        use ReplyKind::*;
        use nearcast::Reply::*;
        match reply {
            Nil => Self::default(),
            Integer(integer) => Self { kind: NearcastReplyInteger, integer, ..Self::default() },
            Status(text) => Self::of_string(NearcastReplyStatus, text.into()),
            Bulk(bytes) => Self::of_string(NearcastReplyString, bytes),
            Error(text) => Self::of_string(NearcastReplyError, text.into()),
            Array(elements) => {
                let elements = elements.into_iter().map(Self::from).collect();
                Self { kind: NearcastReplyArray, elements, ..Self::default() }
            }
        }
    }
}

/// Which accessor reads the reply.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_type(reply: Option<&Reply>) -> ReplyKind {
    reply.map(|reply| reply.kind).unwrap_or_default()
}

/// The number, or 0 for another kind of reply.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_integer(reply: Option<&Reply>) -> i64 {
    reply.map_or(0, |reply| reply.integer)
}

/// The bytes of a string, status or error, followed by a NUL; or NULL for another kind of reply.
/// `len`, unless NULL, gets their number without the NUL. They live as long as the reply.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_string(
    reply: Option<&Reply>,
    len: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    let terminated = reply.map(|reply| &reply.terminated).filter(|bytes| !bytes.is_empty());
    put(len, terminated.map_or(0, |bytes| bytes.len() - 1));
    terminated.map_or(ptr::null(), |bytes| bytes.as_ptr().cast())
}

/// How many elements an array has, or 0 for another kind of reply.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_length(reply: Option<&Reply>) -> usize {
    reply.map_or(0, |reply| reply.elements.len())
}

/// An array's element, which lives as long as the array; or NULL past its end.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_element(reply: Option<&Reply>, index: usize) -> Option<&Reply> {
    reply?.elements.get(index)
}

/// Frees a reply and its elements.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_reply_free(reply: Option<Box<Reply>>) {
    free(reply);
}
