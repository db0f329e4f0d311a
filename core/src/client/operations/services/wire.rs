//! The names of services' channels, and the envelope.
//!
//! The envelope is a message's last line. Coming after the data, it fits behind a loan that has been filled in place.

use std::io;

use crate::{AsyncClient, Error, ErrorKind, Result, loan::ROOM_FOR_SUFFIX};

/// A responder that starts publishes its service's name here, so that callers list its responders again.
pub(super) const ANNOUNCEMENTS: &[u8] = b"nearcast:services";
const SERVICE: &[u8] = b"nearcast:service:";
const CLOSING: &[u8] = b"nearcast:closing:";
const CALLER: &[u8] = b"nearcast:caller:";
const LONGEST_NAME: usize = 1 << 10;
/// Another client's ids may be longer than ours.
const LONGEST_ENVELOPE: usize = 4 * ROOM_FOR_SUFFIX;

pub(super) const DISPATCH: &[u8] = b"\ndispatch";

/// How a responder answers.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Reply,
    /// The data says why.
    Error,
    /// It has not handled the request and never will, so another may.
    Retry,
}

impl Verdict {
    fn word(self) -> &'static [u8] {
        [&b"reply"[..], b"error", b"retry"][self as usize]
    }
}

/// Where a request's answer goes.
pub(super) struct ReturnAddress {
    pub channel: Vec<u8>,
    number: Vec<u8>,
}

impl ReturnAddress {
    pub fn envelope(&self, verdict: Verdict) -> Vec<u8> {
        [b"\n", verdict.word(), b" ", &self.number].concat()
    }
}

pub(crate) fn check_name(service: &[u8]) -> Result<()> {
    match service.len() {
        0 => Err(Error::new(ErrorKind::Argument, "a service's name cannot be empty")),
        1..=LONGEST_NAME => Ok(()),
        size => {
            let text = format!("service name of {size} bytes is over the limit of 1 KiB");
            Err(Error::new(ErrorKind::TooLarge, text))
        }
    }
}

pub(super) fn new_id() -> Result<String> {
    let random = getrandom::u64().map_err(|cause| Error::io("make an id", io::Error::other(cause)))?;
    Ok(format!("{random:016x}"))
}

pub(super) fn caller_channel(id: &[u8]) -> Vec<u8> {
    [CALLER, id].concat()
}

/// The braces put it in the same slot of a cluster as its [`closing_channel`].
pub(super) fn responder_channel(service: &[u8], id: &str) -> Vec<u8> {
    [SERVICE, service, b":{", id.as_bytes(), b"}"].concat()
}

/// A responder that takes no more requests stays on this channel until it has answered those that it has.
pub(super) fn closing_channel(responder: &[u8]) -> Vec<u8> {
    [CLOSING, &responder[SERVICE.len()..]].concat()
}

/// The service whose responder listens on this shard channel.
pub(crate) fn service_of(channel: &[u8]) -> Option<&[u8]> {
    let rest = channel.strip_prefix(SERVICE)?;
    Some(&rest[..memchr::memrchr(b':', rest)?])
}

/// Whether services use this shard channel.
#[cfg(feature = "stats")]
pub(crate) fn is_for_services(channel: &[u8]) -> bool {
    channel == ANNOUNCEMENTS || [SERVICE, CLOSING, CALLER].iter().any(|prefix| channel.starts_with(prefix))
}

/// The channels of a service's responders.
pub(crate) async fn list_responders(client: &AsyncClient, service: &[u8]) -> Result<Vec<Vec<u8>>> {
    let escaped = service.iter().flat_map(|&byte| [b'\\', byte]);
    let pattern: Vec<u8> = SERVICE.iter().copied().chain(escaped).chain(*b":*").collect();
    let mut channels = client.shard_channels(Some(&pattern)).await?;
    // The pattern for "a" also matches the responders of "a:b".
    channels.retain(|channel| service_of(channel) == Some(service));
    Ok(channels)
}

pub(super) fn request_envelope(caller: &str, number: u64) -> Vec<u8> {
    [b"\nrequest ", caller.as_bytes(), b" ", itoa::Buffer::new().format(number).as_bytes()].concat()
}

/// The data's length, and the envelope's words.
fn open(message: &[u8]) -> Option<(usize, impl Iterator<Item = &[u8]>)> {
    let message = message.trim_ascii_end();
    let start = message.len().saturating_sub(LONGEST_ENVELOPE);
    let length = start + memchr::memrchr(b'\n', &message[start..])?;
    Some((length, message[length..].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())))
}

/// The data's length, and an address unless it was dispatched. `None` if it is malformed.
pub(super) fn open_request(message: &[u8]) -> Option<(usize, Option<ReturnAddress>)> {
    let (length, mut words) = open(message)?;
    match [(); 4].map(|()| words.next()) {
        [Some(word), None, ..] if word.eq_ignore_ascii_case(b"dispatch") => Some((length, None)),
        [Some(word), Some(caller), Some(number), None] if word.eq_ignore_ascii_case(b"request") => {
            Some((length, Some(ReturnAddress { channel: caller_channel(caller), number: number.to_vec() })))
        }
        _ => None,
    }
}

/// The request's number, the verdict unless its word is unknown, and the data.
pub(super) fn open_answer(message: &[u8]) -> Option<(u64, Option<Verdict>, &[u8])> {
    let (length, mut words) = open(message)?;
    let [Some(word), Some(number), None] = [(); 3].map(|()| words.next()) else { return None };
    let verdict = [Verdict::Reply, Verdict::Error, Verdict::Retry]
        .into_iter()
        .find(|verdict| word.eq_ignore_ascii_case(verdict.word()));
    Some((str::from_utf8(number).ok()?.parse().ok()?, verdict, &message[..length]))
}
