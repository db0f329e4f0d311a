//! RESP2, and as much of RESP3 as a subscriber meets. Counts and messages, the bulk of the traffic, are
//! read in place; the `redis` crate decodes the rest.

use std::{
    cell::Cell,
    io::{self, Read},
};

use ::redis::Value;

use super::{
    large_reply::LargeReply,
    lines::{line, number},
};
use crate::{Error, ErrorKind, Reply, Result, limits};

const FIRST_BUFFER: usize = 1 << 10;
/// A busy connection's buffer grows to this. Only a larger frame takes it further.
const BUSY_BUFFER: usize = 128 << 10;
/// Room for the header and the line ends around one word.
const FRAMING: usize = 16;
const LONGEST_LINE: usize = 1 << 20;

#[inline]
pub fn encode(out: &mut Vec<u8>, command: &[impl AsRef<[u8]>]) {
    let header = |out: &mut Vec<u8>, kind, length: usize| {
        out.push(kind);
        out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    out.reserve(command.iter().map(|word| word.as_ref().len() + FRAMING).sum::<usize>() + FRAMING);
    header(out, b'*', command.len());
    for argument in command.iter().map(AsRef::as_ref) {
        header(out, b'$', argument.len());
        out.extend_from_slice(argument);
        out.extend_from_slice(b"\r\n");
    }
}

/// The strings that an encoded command, array or push starts with.
#[inline]
pub fn strings(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = if let Some((b'*' | b'>', _, items)) = line(bytes) { items } else { &[] };
    std::iter::from_fn(move || {
        let (b'$', length, body) = line(rest)? else { return None };
        let (string, after) = body.split_at_checked(number(length)?)?;
        rest = after.get(2..)?;
        Some(string)
    })
}

/// One whole reply or push.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    bytes: &'a [u8],
    /// How many values it has, at any depth.
    values: usize,
    /// In the place of the bytes, for one that was decoded as it came. It can be taken once.
    decoded: Option<&'a Cell<Option<Result<Reply>>>>,
}

impl<'a> Frame<'a> {
    /// Whether it is a list or a map, and no push.
    pub fn is_collection(self) -> bool {
        matches!(self.bytes.first(), Some(b'*' | b'%'))
    }

    #[inline]
    pub fn strings(self) -> impl Iterator<Item = &'a [u8]> {
        strings(self.bytes)
    }

    #[inline]
    pub fn reply(self) -> Result<Reply> {
        match line(self.bytes) {
            Some((b':', digits, _)) if let Some(count) = number(digits) => Ok(Reply::count(count as u64)),
            Some((b'-', text, _)) => Err(server_error(text)),
            _ if let Some(reply) = self.decoded.and_then(Cell::take) => reply,
            _ => {
                // Small values take many times their size once they are decoded.
                limits::check_memory(self.bytes.len() + self.values * size_of::<Value>())?;
                ::redis::parse_redis_value(self.bytes)
                    .map(convert)
                    .map_err(|_| Error::response("ERR the server's reply cannot be decoded"))
            }
        }
    }
}

fn protocol_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it does not speak Redis's protocol")
}

fn server_error(text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(text).replace(char::is_control, " ");
    let is_about_credentials = text.starts_with("NOAUTH") || text.starts_with("WRONGPASS");
    Error::new(if is_about_credentials { ErrorKind::Authentication } else { ErrorKind::Response }, text)
}

fn convert(value: Value) -> Reply {
    match value {
        Value::Int(number) => Reply::Integer(number),
        Value::BulkString(bytes) => Reply::Bulk(bytes),
        Value::Array(items) => Reply::Array(items.into_iter().map(convert).collect()),
        Value::SimpleString(status) => Reply::Status(status),
        Value::Okay => Reply::Status("OK".to_owned()),
        Value::ServerError(error) => {
            Reply::Error([error.code()].into_iter().chain(error.details()).collect::<Vec<_>>().join(" "))
        }
        Value::Map(fields) => {
            Reply::Array(fields.into_iter().flat_map(<[_; 2]>::from).map(convert).collect())
        }
        _ => Reply::Nil,
    }
}

/// Bytes from a server, cut into frames. No byte is scanned twice, however slowly a frame comes.
#[derive(Default)]
pub struct FrameReader {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes and values of the first frame have been scanned, and how many values it still lacks.
    scanned: usize,
    values_scanned: usize,
    values_left: usize,
    large: Option<Box<LargeReply>>,
}

impl FrameReader {
    /// Reads once. Call it only when there is no whole frame. The end of the stream is an error.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<()> {
        let was_filled = self.end == self.buffer.len();
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() || (was_filled && self.buffer.len() < BUSY_BUFFER) {
            limits::check_memory(2 * self.buffer.len()).map_err(io::Error::other)?;
            self.buffer.resize((self.buffer.len() * 2).max(FIRST_BUFFER), 0);
        }
        match source.read(&mut self.buffer[self.end..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => self.end += length,
        }
        Ok(())
    }

    /// The first frame, if it is whole. It stays the first until [`FrameReader::consume`].
    #[inline]
    pub fn frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        if self.large.is_some() {
            return self.large_frame();
        }
        let bytes = &self.buffer[self.start..self.end];
        if self.scanned == 0 {
            (self.values_scanned, self.values_left) = (0, 1);
        }
        while self.values_left > 0 {
            let unscanned = &bytes[self.scanned..];
            let Some((kind, text, after)) = line(unscanned) else {
                return if unscanned.len() < LONGEST_LINE { Ok(None) } else { Err(protocol_error()) };
            };
            let (body, items) = match (kind, text) {
                (b'+' | b'-' | b':' | b'_' | b'#' | b',', _) | (b'$' | b'*', b"-1") => (0, 0),
                (b'$', _) => (number(text).ok_or_else(protocol_error)?.saturating_add(2), 0),
                (b'*' | b'>' | b'~', _) => (0, number(text).ok_or_else(protocol_error)?),
                (b'%', _) => (0, number(text).ok_or_else(protocol_error)?.saturating_mul(2)),
                _ => return Err(protocol_error()),
            };
            let Some(left) = after.len().checked_sub(body) else { return Ok(None) };
            self.scanned = bytes.len() - left;
            self.values_scanned += 1;
            self.values_left = (self.values_left - 1).saturating_add(items);
        }
        Ok(Some(Frame { bytes: &bytes[..self.scanned], values: self.values_scanned, decoded: None }))
    }

    /// Call when the first frame is not whole. If it is large, it is decoded as it comes, and may take `room` bytes.
    #[inline]
    pub fn limit_frame(&mut self, room: usize) {
        if self.large.is_none() && self.end - self.start >= BUSY_BUFFER / 2 {
            (self.large, self.scanned) = (Some(Box::new(LargeReply::new(room))), 0);
        }
    }

    #[cold]
    fn large_frame(&mut self) -> io::Result<Option<Frame<'_>>> {
        let Some(large) = &mut self.large else { return Ok(None) };
        let mut bytes = &self.buffer[self.start..self.end];
        let is_whole = large.take_from(&mut bytes).filter(|&is_whole| is_whole || bytes.len() < LONGEST_LINE);
        self.start = self.end - bytes.len();
        let frame = Frame { bytes: &[], values: 0, decoded: Some(&large.outcome) };
        Ok(is_whole.ok_or_else(protocol_error)?.then_some(frame))
    }

    #[inline]
    pub fn consume(&mut self) {
        self.start += std::mem::take(&mut self.scanned);
        self.large = None;
    }

    /// Gives back the memory of a burst, if that has been read.
    pub fn shrink(&mut self) {
        if self.start == self.end && self.large.is_none() {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies(bytes: &[u8], piece: usize) -> io::Result<Vec<Result<Reply>>> {
        let (mut input, mut replies) = (FrameReader::default(), Vec::new());
        for mut piece in bytes.chunks(piece) {
            while !piece.is_empty() {
                input.fill(&mut piece)?;
                while let Some(frame) = input.frame()? {
                    replies.push(frame.reply());
                    input.consume();
                }
            }
        }
        Ok(replies)
    }

    #[test]
    fn frames_are_the_same_wherever_the_stream_is_cut() {
        let bytes = b":7\r\n:-2\r\n$-1\r\n*3\r\n$4\r\n\r\n\r\n\r\n*0\r\n-ERR in\r\n-ERR \xff\x1b\r\n+OK\r\n*1\r\n$3\r\nab";
        let nested =
            vec![Reply::Bulk(b"\r\n\r\n".to_vec()), Reply::Array(vec![]), Reply::Error("ERR in".into())];
        let expected = [
            Ok(Reply::Integer(7)),
            Ok(Reply::Integer(-2)),
            Ok(Reply::Nil),
            Ok(Reply::Array(nested)),
            Err(Error::response("ERR \u{fffd} ")),
            Ok(Reply::Status("OK".into())),
        ];
        for piece in 1..=bytes.len() {
            assert_eq!(replies(bytes, piece).unwrap(), expected);
        }
    }

    #[test]
    fn another_protocol_is_an_error() {
        let endless = vec![b'+'; LONGEST_LINE];
        for bytes in [&b"HTTP/1.1 400 Bad Request\r\n"[..], b"$x\r\n", b"*99999999999999999999\r\n", &endless]
        {
            assert_eq!(replies(bytes, usize::MAX).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }

    #[test]
    fn deep_nesting_is_refused_and_the_next_reply_is_read() {
        let bytes = ["*1\r\n".repeat(100_000), ":1\r\n:2\r\n".to_owned()].concat();
        let replies = replies(bytes.as_bytes(), usize::MAX).unwrap();
        assert!(matches!(replies[..], [Err(_), Ok(Reply::Integer(2))]));
    }
}
