//! Shows users' bytes on a terminal as data.

use std::{
    fmt::{self, Write as _},
    io::{self, Write},
};

/// Bytes as text that no terminal acts on. UTF-8 shows as itself.
pub(super) struct Escaped<'a>(pub &'a [u8]);

impl<'a> Escaped<'a> {
    pub fn text(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

/// Control characters, line separators, and the marks that reorder text.
pub(super) fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match is_unprintable(letter) {
                    true => letter.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii().fmt(formatter)?,
                    false => formatter.write_char(letter)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(formatter)?;
        }
        Ok(())
    }
}

/// Tells the user something on standard error, if that can be done.
pub(super) fn print_notice(text: &str) {
    let _ = io::stderr().write_all(format!("nearcast: {}\n", Escaped::text(text)).as_bytes());
}

/// JSON lets DEL and the controls above it through, and terminals act on some of them.
pub(super) fn write_json(output: &mut impl Write, value: &serde_json::Value) -> io::Result<()> {
    for piece in value.to_string().split_inclusive(is_unprintable) {
        match piece.char_indices().next_back().filter(|&(_, last)| is_unprintable(last)) {
            Some((at, last)) => write!(output, "{}\\u{:04x}", &piece[..at], u32::from(last))?,
            None => output.write_all(piece.as_bytes())?,
        }
    }
    Ok(())
}
