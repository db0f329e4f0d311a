//! `notify-keyspace-events`: which events are announced, and on which channels.

use std::fmt;

/// A bit for each letter, in the order that Redis lists them.
const LETTERS: &str = "g$lshzxetdanocKEmSTIV";

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Flags(pub(super) u64);

impl Flags {
    /// What `A` stands for: `g` to `a`.
    const ALL: u64 = (1 << 11) - 1;
    /// Redis does not list `n`, `o` and `c` after an `A`.
    const HIDDEN_BY_ALL: u64 = (1 << 14) - 1;

    fn bit(letter: u8) -> Option<u64> {
        match letter {
            b'A' => Some(Self::ALL),
            _ => LETTERS.bytes().position(|known| known == letter).map(|index| 1 << index),
        }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        text.iter().try_fold(0, |bits, &letter| Some(bits | Self::bit(letter)?)).map(Self)
    }

    pub fn has(self, letter: u8) -> bool {
        self.0 != 0 && Self::bit(letter).is_some_and(|bit| self.0 & bit == bit)
    }

    /// Whether events of this class go to any channel.
    pub fn announces(self, class: u8) -> bool {
        self.has(class) && (self.has(b'K') || self.has(b'E'))
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (all, rest) =
            if self.has(b'A') { ("A", Self(self.0 & !Self::HIDDEN_BY_ALL)) } else { ("", *self) };
        let rest: String = LETTERS.bytes().filter(|&letter| rest.has(letter)).map(char::from).collect();
        write!(formatter, "{all}{rest}")
    }
}
