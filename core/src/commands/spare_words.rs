//! Lets a thread use the memory of its finished commands for the next. A pipeline frees more small blocks
//! at once than the allocator keeps at hand.

use std::cell::RefCell;

const MOST_COMMANDS: usize = 256;
const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 256;

struct Spares {
    commands: Vec<Vec<Vec<u8>>>,
    /// How many have been copied and not given back. A thread that copies none keeps none.
    lent: usize,
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { commands: Vec::new(), lent: 0 }) };
}

pub(crate) fn copy<'a>(words: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let mut command = SPARES.with_borrow_mut(|spares| {
        spares.lent = (spares.lent + 1).min(MOST_COMMANDS);
        spares.commands.pop().unwrap_or_default()
    });
    command.resize_with(words.len(), Vec::new);
    command.iter_mut().zip(words).for_each(|(own, word)| word.clone_into(own));
    command
}

pub(crate) fn give_back(command: Vec<Vec<u8>>) {
    // A command may run while its thread is ending.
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
