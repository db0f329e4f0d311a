//! Lets a thread use the memory of its finished commands for the next. A pipeline frees more small blocks
//! at once than the allocator keeps at hand.

use std::cell::RefCell;

use crate::{Result, limits};

const MOST_COMMANDS: usize = 256;
const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 256;

struct Spares {
    commands: Vec<Vec<Vec<u8>>>,
    /// How many have been copied and not given back. A thread that copies none keeps none.
    lent: usize,
}

thread_local! {
    /// A command may run after it has gone, while its thread ends.
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { commands: Vec::new(), lent: 0 }) };
}

/// A command of `count` words, each of which the caller must overwrite.
#[inline]
pub fn spare_command(count: usize) -> Vec<Vec<u8>> {
    let spare = SPARES.try_with(|spares| {
        let Spares { commands, lent } = &mut *spares.borrow_mut();
        *lent = (*lent + 1).min(MOST_COMMANDS);
        commands.pop()
    });
    let mut command = spare.ok().flatten().unwrap_or_else(|| Vec::with_capacity(count));
    command.resize_with(count, Vec::new);
    command
}

#[cfg(feature = "listener")]
pub(crate) fn copy<'a>(words: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let mut command = spare_command(words.len());
    command.iter_mut().zip(words).for_each(|(own, word)| word.clone_into(own));
    command
}

/// Fills one word of a [`spare_command`], unless there is no memory for that.
#[inline]
pub fn copy_word(word: &[u8], own: &mut Vec<u8>) -> Result<()> {
    limits::check_memory(word.len()).map(|()| word.clone_into(own))
}

#[cfg_attr(not(feature = "keyspace"), allow(dead_code))]
pub(crate) fn give_back(command: Vec<Vec<u8>>) {
    let _ = SPARES.try_with(|spares| {
        let Spares { commands, lent } = &mut *spares.borrow_mut();
        if *lent > 0
            && command.capacity() <= MOST_WORDS
            && command.iter().all(|word| word.capacity() <= LONGEST_WORD)
        {
            *lent -= 1;
            commands.push(command);
        }
    });
}
