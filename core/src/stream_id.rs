//! The id of a stream's entry.

use std::fmt;

/// Milliseconds, and a sequence number within them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StreamId(pub u128);

impl StreamId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u128::MAX);

    pub fn new(ms: u64, sequence: u64) -> Self {
        Self(u128::from(ms) << 64 | u128::from(sequence))
    }

    pub fn ms(self) -> u64 {
        (self.0 >> 64) as u64
    }

    pub fn sequence(self) -> u64 {
        self.0 as u64
    }

    /// `MS-SEQUENCE`, or `MS` alone with `sequence`.
    pub fn parse(text: &[u8], sequence: u64) -> Option<Self> {
        // As C's `strtoull`, which Redis uses, reads it.
        let number = |digits: &str| digits.trim_ascii_start().parse().ok();
        let text = str::from_utf8(text).ok().filter(|text| text.len() < 128)?;
        Some(match text.split_once('-') {
            Some((ms, sequence)) => Self::new(number(ms)?, number(sequence)?),
            None => Self::new(number(text)?, sequence),
        })
    }

    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }

    pub fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    pub fn text(self) -> Vec<u8> {
        self.with_text(<[u8]>::to_vec)
    }

    #[inline]
    pub fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let (mut ms, mut sequence, mut text, mut end) =
            (itoa::Buffer::new(), itoa::Buffer::new(), [0; 41], 0);
        for part in [ms.format(self.ms()), "-", sequence.format(self.sequence())] {
            text[end..end + part.len()].copy_from_slice(part.as_bytes());
            end += part.len();
        }
        read(&text[..end])
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms(), self.sequence())
    }
}
