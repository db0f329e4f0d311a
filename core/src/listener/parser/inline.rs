//! Commands as a person types them: words between spaces, with Redis's quoting.

use std::ops::Range;

/// Appends the words of `line` to `bytes`, and their places to `words`. `None` if a quote is not
/// closed, or is closed in the middle of a word.
pub fn split(mut line: &[u8], bytes: &mut Vec<u8>, words: &mut Vec<Range<u32>>) -> Option<()> {
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(());
        }
        let start = bytes.len();
        while let Some(&byte) = line.split_off_first().filter(|byte| !byte.is_ascii_whitespace()) {
            if byte == b'"' || byte == b'\'' {
                unquote(&mut line, byte, bytes)?;
            } else {
                bytes.push(byte);
            }
        }
        words.push(start as u32..bytes.len() as u32);
    }
}

fn unquote(line: &mut &[u8], quote: u8, bytes: &mut Vec<u8>) -> Option<()> {
    loop {
        let (byte, length) = match **line {
            [b'\\', b'\'', ..] => (b'\'', 2),
            [b'\\', b'x', high, low, ..]
                if quote == b'"'
                    && let Some(byte) = hexadecimal(high, low) =>
            {
                (byte, 4)
            }
            [b'\\', letter, ..] if quote == b'"' => (escaped(letter), 2),
            [byte, ref rest @ ..] if byte == quote => {
                *line = rest;
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(());
            }
            [byte, ..] => (byte, 1),
            [] => return None,
        };
        bytes.push(byte);
        *line = &line[length..];
    }
}

fn hexadecimal(high: u8, low: u8) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    Some((digit(high)? << 4 | digit(low)?) as u8)
}

fn escaped(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}
