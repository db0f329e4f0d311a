//! Redis's glob patterns, one at a time ([`Pattern`]) or in bulk ([`PatternIndex`]).
//!
//! `syntax` parses a pattern into tokens. The index files each one in a `trie` under a `key`,
//! which decides most patterns outright. The other candidates are confirmed by a compiled `glob`,
//! or by `segments` where a glob would be needless or too costly.

mod byte_set;
mod glob;
mod index;
mod key;
mod pattern;
mod segments;
mod syntax;
#[cfg(test)]
mod tests;
mod trie;
mod unmatched;

pub(crate) use index::PatternIndex;
pub(crate) use pattern::Pattern;
