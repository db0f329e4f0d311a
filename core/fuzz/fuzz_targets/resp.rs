//! The listener's parser: any bytes give the same commands however they are cut into reads, the
//! bounds hold, and a command that is written out again reads back the same.

#![no_main]

#[path = "../../src/number.rs"]
mod number;
#[allow(dead_code)]
#[path = "../../src/listener/parser/mod.rs"]
mod parser;

use parser::{Bounds, Malformed, Parser};

const TIGHT: Bounds = Bounds { words: 8, word_bytes: 100, total_bytes: 300 };
const LOOSE: Bounds = Bounds { words: 1 << 20, word_bytes: 1 << 20, total_bytes: 1 << 30 };

type Words = Vec<Vec<u8>>;

fn read(stream: &[u8], piece: usize, bounds: &Bounds) -> (Vec<Words>, Option<Malformed>) {
    let (mut parser, mut commands, mut start, mut end) = (Parser::default(), Vec::new(), 0, 0);
    loop {
        match parser.parse(&stream[start..end], bounds) {
            Ok(Some(command)) => {
                let words: Words = command.words().map(<[u8]>::to_vec).collect();
                let length = parser.finish();
                assert!((1..=end - start).contains(&length));
                if stream[start] == b'*' {
                    assert!(words.len() <= bounds.words && length <= bounds.total_bytes + 2);
                    assert!(words.iter().all(|word| word.len() <= bounds.word_bytes));
                }
                commands.push(words);
                start += length;
            }
            Ok(None) if end < stream.len() => {
                assert!(parser.memory() <= 2 * (end - start));
                end = stream.len().min(end + piece);
            }
            unfinished => return (commands, unfinished.err()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&piece, stream)) = input.split_first() else { return };
    let whole = read(stream, stream.len(), &TIGHT);
    assert_eq!(read(stream, usize::from(piece) + 1, &TIGHT), whole);

    let mut rewritten = Vec::new();
    for words in &whole.0 {
        rewritten.extend(format!("*{}\r\n", words.len()).bytes());
        for word in words {
            rewritten.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
    }
    assert_eq!(read(&rewritten, 7, &LOOSE), (whole.0, None));
});
