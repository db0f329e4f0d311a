//! A file that other processes write to, mapped. Every access checks its bounds.

use std::{io, slice, sync::atomic::AtomicU32};

use crate::sys::{File, Mapping};

/// It needs no descriptor, and outlasts the file's name.
pub(crate) struct MappedFile(Mapping);

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        match file.status()?.length {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            length => file.map(length as usize).map(Self),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn start_of(&self, offset: usize, length: usize) -> Option<*const u8> {
        (offset.checked_add(length)? <= self.len()).then(|| self.0.as_ptr().wrapping_add(offset))
    }

    #[inline]
    pub fn words<const COUNT: usize>(&self, offset: usize) -> Option<&[AtomicU32; COUNT]> {
        let start = self.start_of(offset, 4 * COUNT).filter(|_| offset.is_multiple_of(4))?;
        // SAFETY: the words are in the mapping and aligned, and any bits are a valid value.
        Some(unsafe { &*start.cast() })
    }

    /// Only for bytes that their writer has finished with.
    #[inline]
    pub fn bytes(&self, offset: usize, length: usize) -> Option<&[u8]> {
        // SAFETY: the range is in the mapping, and no member changes it again.
        self.start_of(offset, length).map(|start| unsafe { slice::from_raw_parts(start, length) })
    }
}
