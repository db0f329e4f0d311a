//! Finds the key that decides which node of a cluster runs a command.

use std::iter;

use super::topology::Slot;
use crate::commands::syntax::is;

/// The positions of the options of `XREAD` or `XREADGROUP`, up to and with `STREAMS`.
pub(super) fn stream_options(words: &[Vec<u8>]) -> impl Iterator<Item = usize> {
    let after = |&index: &usize| match words.get(index)? {
        option if is(option, "streams") => None,
        option if is(option, "group") => Some(index + 3),
        option if is(option, "noack") => Some(index + 1),
        _ => Some(index + 2),
    };
    iter::successors(Some(1), after).filter(|&index| index < words.len())
}

/// The slot of a blocking command's first key.
pub(super) fn slot(words: &[Vec<u8>]) -> Option<Slot> {
    let index = match &*words[0].to_ascii_lowercase() {
        b"blmpop" | b"bzmpop" => 3,
        b"xread" | b"xreadgroup" => stream_options(words).last()? + 1,
        _ => 1,
    };
    words.get(index).map(Slot::for_key)
}
