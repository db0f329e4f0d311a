//! Writes replies and events in RESP2 or RESP3.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    buffer::Buffer,
    piece_queue::{Piece, PieceQueue},
};
use crate::{
    Error, ErrorKind, Message, Reply,
    commands::reply_part::{LARGE_STRING, ReplyPart},
};

/// A reply that takes the buffer past this goes on in a new piece, so the buffer is never large to grow or copy.
const LARGEST_BUFFER: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Output {
    /// These are sent before the buffer.
    pub pieces: PieceQueue,
    pub buffer: Buffer,
    /// The repeated strings of the reply that is being written, by their numbers.
    shared: HashMap<usize, Piece>,
    pub is_resp3: bool,
}

impl Output {
    /// The bytes that are still to be sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.pieces.len() + self.buffer.len()
    }

    pub fn memory(&self) -> usize {
        self.pieces.memory() + self.buffer.len()
    }

    /// Keeps the first `length` bytes, which it had before the last replies were written.
    pub fn truncate(&mut self, length: usize) {
        self.pieces.truncate(length);
        self.buffer.truncate(length - self.pieces.len());
    }

    fn end_buffer(&mut self) {
        if !self.buffer.is_empty() {
            self.pieces.push(Arc::new(self.buffer.unread().to_vec()));
            self.buffer.clear();
        }
    }

    fn piece(&mut self, piece: Piece) -> &Piece {
        self.end_buffer();
        self.pieces.push(piece)
    }

    /// Like [`Output::raw`], but what is large is not copied.
    fn owned(&mut self, bytes: Vec<u8>) -> &mut Self {
        if bytes.len() < LARGE_STRING {
            return self.raw(&bytes);
        }
        self.piece(Arc::new(bytes));
        self
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.end().extend_from_slice(bytes);
        self
    }

    #[inline]
    fn header(&mut self, kind: u8, length: usize) -> &mut Self {
        let digit = |place: usize| b'0' + (length / place % 10) as u8;
        // Most lengths are short, and a copy of a fixed size needs no call.
        match length {
            0..10 => self.raw(&[kind, digit(1), b'\r', b'\n']),
            10..100 => self.raw(&[kind, digit(10), digit(1), b'\r', b'\n']),
            _ => self.raw(&[kind]).raw(itoa::Buffer::new().format(length).as_bytes()).raw(b"\r\n"),
        }
    }

    /// `kinds` holds the type byte for RESP2, then the one for RESP3.
    #[inline]
    fn kind(&self, kinds: &[u8; 2]) -> u8 {
        kinds[usize::from(self.is_resp3)]
    }

    pub fn array(&mut self, length: usize) -> &mut Self {
        self.header(b'*', length)
    }

    pub fn set(&mut self, length: usize) -> &mut Self {
        self.header(self.kind(b"*~"), length)
    }

    #[inline]
    pub fn push(&mut self, length: usize) -> &mut Self {
        self.header(self.kind(b"*>"), length)
    }

    pub fn map(&mut self, pairs: usize) -> &mut Self {
        if self.is_resp3 { self.header(b'%', pairs) } else { self.array(2 * pairs) }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len()).raw(bytes).raw(b"\r\n")
    }

    pub fn bulk_or_nil(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.raw(if self.is_resp3 { b"_\r\n" } else { b"$-1\r\n" }),
        }
    }

    /// Lines for a person to read.
    pub fn text(&mut self, text: &str) -> &mut Self {
        match self.is_resp3 {
            true => self.header(b'=', text.len() + 4).raw(b"txt:").raw(text.as_bytes()).raw(b"\r\n"),
            false => self.bulk(text),
        }
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(b":").raw(itoa::Buffer::new().format(number).as_bytes()).raw(b"\r\n")
    }

    pub fn status(&mut self, text: &str) -> &mut Self {
        self.raw(b"+").line(text)
    }

    pub fn error(&mut self, error: &Error) -> &mut Self {
        self.raw(if error.kind() == ErrorKind::Response { b"-" } else { b"-ERR " }).line(error.message())
    }

    /// A line break in `text` would start a reply of its own.
    fn line(&mut self, text: &str) -> &mut Self {
        self.buffer.end().extend(text.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }));
        self.raw(b"\r\n")
    }

    /// Call [`Output::end_reply`] after the whole of a reply from the bus.
    pub fn reply(&mut self, reply: Reply) -> &mut Self {
        if self.buffer.len() > LARGEST_BUFFER {
            self.end_buffer();
        }
        match reply {
            Reply::Nil => self.bulk_or_nil(None),
            Reply::Integer(number) => self.integer(number),
            Reply::Status(text) => self.status(&text),
            Reply::Bulk(bytes) => self.header(b'$', bytes.len()).owned(bytes).raw(b"\r\n"),
            Reply::Array(mut items) => match ReplyPart::take_from(&mut items) {
                Some(part) => self.part(part),
                None => {
                    self.array(items.len());
                    items.into_iter().fold(self, Self::reply)
                }
            },
            Reply::Error(text) => self.raw(b"-").line(&text),
        }
    }

    pub fn part(&mut self, part: ReplyPart) -> &mut Self {
        match part {
            ReplyPart::Encoded { count, pieces } => {
                pieces.into_iter().fold(self.array(count), |output, piece| {
                    if let Reply::Bulk(bytes) = piece { output.owned(bytes) } else { output }
                })
            }
            ReplyPart::Typed { kind, reply } => self.typed(kind, reply),
            ReplyPart::Shared { number, bytes } => {
                let Some(piece) = bytes.map(Arc::new).or_else(|| self.shared.get(&number).cloned()) else {
                    return self.error(&Error::response("ERR the reply has lost one of its values"));
                };
                let piece = self.header(b'$', piece.len()).piece(piece).clone();
                self.shared.insert(number, piece);
                self.raw(b"\r\n")
            }
        }
    }

    fn typed(&mut self, kind: u8, reply: Reply) -> &mut Self {
        match (kind, reply) {
            // Its format comes first, as in `txt:`.
            (b'=', Reply::Bulk(text)) if !self.is_resp3 => self.bulk(&text[4..]),
            (_, reply) if !self.is_resp3 => self.reply(reply),
            (b'=', Reply::Bulk(text)) => self.header(kind, text.len()).owned(text).raw(b"\r\n"),
            (_, Reply::Bulk(digits)) => self.raw(&[kind]).raw(&digits).raw(b"\r\n"),
            (_, Reply::Array(items)) => {
                let length = if kind == b'%' { items.len() / 2 } else { items.len() };
                items.into_iter().fold(self.header(kind, length), Self::reply)
            }
            (_, flag) => self.raw(if flag == Reply::Integer(0) { b"#f\r\n" } else { b"#t\r\n" }),
        }
    }

    pub fn end_reply(&mut self) {
        if !self.shared.is_empty() {
            self.shared = HashMap::default();
        }
    }

    /// All of a message that comes before its payload.
    #[inline]
    pub fn message_header(&mut self, message: Message<&[u8]>) -> &mut Self {
        match message.pattern {
            Some(pattern) => self.push(4).raw(b"$8\r\npmessage\r\n").bulk(pattern),
            None if message.sharded => self.push(3).raw(b"$8\r\nsmessage\r\n"),
            None => self.push(3).raw(b"$7\r\nmessage\r\n"),
        };
        self.bulk(message.channel).header(b'$', message.data.len())
    }

    #[inline]
    pub fn message(&mut self, message: Message<&[u8]>) -> &mut Self {
        self.message_header(message).raw(message.data).raw(b"\r\n")
    }
}
