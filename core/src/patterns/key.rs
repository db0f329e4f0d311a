//! Rewrites a pattern as the steps that the trie takes through a channel.
//!
//! The anchored ends come first, since they rule a channel out without a search:
//! `ab*c?*de` becomes `a b FromEnd e d Skip c AnyByte`.

use super::syntax::{Parsed, Token};

/// Bounds the trie's depth, and so its recursion.
const MAX_STEPS: usize = 256;
/// Bounds the work at each position of a channel.
const MAX_SEARCHED_STEPS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// Sorts before every other kind of step.
    Byte(u8),
    AnyByte,
    /// Nothing of the channel is left.
    End,
    /// Take bytes from the back, until the next `Skip`.
    FromEnd,
    /// Pass over any number of bytes. Always followed by a step that takes one.
    Skip,
}

pub(super) struct Key {
    pub(super) steps: Vec<Step>,
    /// If not, the steps also admit channels that the pattern does not.
    pub(super) is_exact: bool,
}

impl Key {
    pub(super) fn new(pattern: &Parsed) -> Self {
        let mut segments = pattern.tokens.split(|&token| token == Token::Star);
        let mut steps = Vec::with_capacity(pattern.tokens.len() + 1);
        steps.extend(segments.next().unwrap_or_default().iter().map(step));
        match segments.next_back() {
            None => steps.push(Step::End),
            Some([]) => {}
            Some(tail) => {
                steps.push(Step::FromEnd);
                steps.extend(tail.iter().rev().map(step));
            }
        }
        let limit = MAX_STEPS.min(steps.len() + MAX_SEARCHED_STEPS);
        for segment in segments {
            steps.push(Step::Skip);
            steps.extend(segment.iter().map(step));
        }
        let is_exact = steps.len() <= limit && pattern.classes.is_empty();
        steps.truncate(limit);
        steps.pop_if(|last| *last == Step::Skip);
        Self { steps, is_exact }
    }
}

fn step(token: &Token) -> Step {
    match *token {
        Token::Byte(byte) => Step::Byte(byte),
        _ => Step::AnyByte,
    }
}
