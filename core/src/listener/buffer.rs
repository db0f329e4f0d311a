//! A queue of bytes that holds no memory while it is empty.

use std::mem;

/// A spare that a large command or reply has grown past this is freed.
const LARGEST_SPARE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    is_borrowed: bool,
}

impl Buffer {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The caller may only append to it.
    #[inline]
    pub fn end(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.start += length;
        if self.is_empty() {
            self.clear();
        }
    }

    /// Keeps the first `length` unread bytes.
    pub fn truncate(&mut self, length: usize) {
        self.bytes.truncate(self.start + length);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.start = 0;
    }

    /// An empty buffer works in the loop's `spare`, which is allocated once and stays in the cache.
    pub fn borrow(&mut self, spare: &mut Vec<u8>) {
        self.is_borrowed = self.is_empty();
        if self.is_borrowed {
            self.bytes = mem::take(spare);
        }
    }

    /// Returns what was borrowed, and keeps little more memory than the unread bytes need.
    pub fn give_back(&mut self, spare: &mut Vec<u8>) {
        let is_borrowed = mem::take(&mut self.is_borrowed);
        if is_borrowed || self.start >= self.len() {
            let unread = self.unread().to_vec();
            self.clear();
            let emptied = mem::replace(&mut self.bytes, unread);
            if is_borrowed && emptied.capacity() <= LARGEST_SPARE {
                *spare = emptied;
            }
        }
    }
}
