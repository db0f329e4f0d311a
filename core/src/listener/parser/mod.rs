//! Splits a client's bytes into commands. It knows nothing of I/O.
//!
//! A request is a flat array of strings or an inline line, so nothing nests. The parser resumes
//! where the bytes ran out, and points into them: a declared length allocates nothing.

mod inline;

use std::ops::Range;

use crate::number::integer;

/// The longest inline command.
const MAX_LINE: usize = 64 << 10;
/// Room for a type byte, any 64-bit number and CRLF.
const MAX_HEADER: usize = 23;
/// After a command with more words than this, their index is freed.
const KEPT_WORDS: usize = 64;

/// How much one command may hold.
pub struct Bounds {
    pub words: usize,
    pub word_bytes: usize,
    pub total_bytes: usize,
}

/// Why the rest of a stream cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Malformed {
    WordCount,
    WordLength,
    NotAString(u8),
    Unterminated,
    Quotes,
    LongLine,
    TooManyWords,
    LongWord(usize),
    LongCommand,
    Http,
}

#[derive(Default)]
pub struct Parser {
    /// How far the current frame has been read.
    at: usize,
    /// Words that the array's header promised. Zero before the header, and for an inline command.
    declared_words: usize,
    words: Vec<Range<u32>>,
    /// An inline command's words, with their quoting undone.
    unquoted: Vec<u8>,
    is_whole: bool,
}

/// A command's name and arguments. A blank line or an empty array has no words.
#[derive(Clone, Copy)]
pub struct RawCommand<'a> {
    bytes: &'a [u8],
    words: &'a [Range<u32>],
}

impl<'a> RawCommand<'a> {
    #[inline]
    pub fn words(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.words.iter().map(|word| &self.bytes[word.start as usize..word.end as usize])
    }
}

impl Parser {
    /// The command at the start of `input`, or `None` until the rest of it has been appended.
    /// It is given again until [`Parser::finish`].
    #[inline]
    pub fn parse<'a>(
        &'a mut self,
        input: &'a [u8],
        bounds: &Bounds,
    ) -> Result<Option<RawCommand<'a>>, Malformed> {
        let Some(&first) = input.first() else { return Ok(None) };
        let is_array = first == b'*';
        if !self.is_whole {
            self.is_whole = if is_array { self.array(input, bounds)? } else { self.line(input)? };
        }
        let bytes = if is_array { input } else { &self.unquoted };
        Ok(self.is_whole.then_some(RawCommand { bytes, words: &self.words }))
    }

    /// Moves on from the command that was parsed, and says how many bytes of input it took.
    #[inline]
    pub fn finish(&mut self) -> usize {
        let length = self.at;
        if self.words.len() > KEPT_WORDS || !self.unquoted.is_empty() {
            *self = Self::default();
        }
        self.words.clear();
        (self.at, self.declared_words, self.is_whole) = (0, 0, false);
        length
    }

    /// The bytes that the parser holds.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.words) + self.unquoted.len()
    }

    #[inline]
    fn array(&mut self, input: &[u8], bounds: &Bounds) -> Result<bool, Malformed> {
        if self.at == 0 {
            let Some((count, length)) = header(input, Malformed::WordCount)? else { return Ok(false) };
            self.declared_words = usize::try_from(count).unwrap_or(0);
            if self.declared_words > bounds.words {
                return Err(Malformed::TooManyWords);
            }
            self.at = length;
        }
        while self.words.len() < self.declared_words {
            let rest = &input[self.at..];
            match rest.first() {
                None => return Ok(false),
                Some(b'$') => {}
                Some(&other) => return Err(Malformed::NotAString(other)),
            }
            let Some((size, length)) = header(rest, Malformed::WordLength)? else { return Ok(false) };
            let size = usize::try_from(size).map_err(|_| Malformed::WordLength)?;
            if size > bounds.word_bytes {
                return Err(Malformed::LongWord(size));
            }
            let start = self.at + length;
            let end = start + size;
            if end > bounds.total_bytes {
                return Err(Malformed::LongCommand);
            }
            match input.get(end..end + 2) {
                None => return Ok(false),
                Some(b"\r\n") => self.words.push(start as u32..end as u32),
                Some(_) => return Err(Malformed::Unterminated),
            }
            self.at = end + 2;
        }
        Ok(true)
    }

    fn line(&mut self, input: &[u8]) -> Result<bool, Malformed> {
        let window = &input[..input.len().min(MAX_LINE)];
        let Some(end) = memchr::memchr(b'\n', &window[self.at..]).map(|found| self.at + found) else {
            self.at = window.len();
            return if window.len() == MAX_LINE { Err(Malformed::LongLine) } else { Ok(false) };
        };
        // A line that is refused may be parsed again.
        self.unquoted.clear();
        self.words.clear();
        inline::split(&input[..end], &mut self.unquoted, &mut self.words).ok_or(Malformed::Quotes)?;
        let words: Vec<_> = RawCommand { bytes: &self.unquoted, words: &self.words }.words().collect();
        if is_http(&words) {
            return Err(Malformed::Http);
        }
        self.at = end + 1;
        Ok(true)
    }
}

/// A web page can make a browser send commands to loopback, in the body of a request.
fn is_http(words: &[&[u8]]) -> bool {
    match words {
        [_, [b'/' | b'*', ..], version] if version.starts_with(b"HTTP/") => true,
        [name, ..] => name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:"),
        [] => false,
    }
}

/// The number between a type byte and CRLF, and the length of all three.
#[inline]
fn header(input: &[u8], invalid: Malformed) -> Result<Option<(i64, usize)>, Malformed> {
    let window = &input[..input.len().min(MAX_HEADER)];
    match window.iter().position(|&byte| byte == b'\n') {
        Some(end) => {
            let number = window[1..end].strip_suffix(b"\r").and_then(integer).ok_or(invalid)?;
            Ok(Some((number, end + 1)))
        }
        None if window.len() == MAX_HEADER => Err(invalid),
        None => Ok(None),
    }
}
