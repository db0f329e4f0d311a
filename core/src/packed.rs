//! Streams' entries as runs of bytes, which spares each of their words an allocation.

use std::{iter, ops::Range, sync::Arc};

use crate::stream_id::StreamId;

/// An entry's field names and values in turn, each after its length. The key store keeps them so.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn pack(words: &[Vec<u8>]) -> Vec<u8> {
        let mut packed = Vec::with_capacity(words.iter().map(|word| 4 + word.len()).sum());
        words.iter().for_each(|word| put_word(&mut packed, word));
        packed
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = &'a [u8]> {
        iter::from_fn(move || take_word(&mut self.0))
    }

    #[cfg(feature = "keyspace")]
    pub fn take_word(&mut self) -> Option<&'a [u8]> {
        take_word(&mut self.0)
    }

    /// The entries of a run.
    #[cfg(feature = "keyspace")]
    pub fn all_in(mut run: &'a [u8]) -> impl Iterator<Item = (StreamId, Self)> {
        iter::from_fn(move || {
            let id = StreamId(u128::from_be_bytes(*run.split_off(..16)?.first_chunk()?));
            Some((id, Self(take_word(&mut run)?)))
        })
    }

    /// Adds the entry to a run, for [`PackedEntry::all_in`].
    pub fn add_to(self, run: &mut Vec<u8>, id: StreamId) {
        run.extend_from_slice(&id.0.to_be_bytes());
        put_word(run, self.0);
    }
}

/// An entry that shares its bytes with those that were read with it.
#[derive(Clone)]
pub struct PackedEntry {
    pub(crate) id: StreamId,
    run: Arc<Vec<u8>>,
    pub(crate) place: Range<usize>,
}

impl PackedEntry {
    pub(crate) fn all_in(run: Vec<u8>) -> impl Iterator<Item = Self> {
        let (run, mut end) = (Arc::new(run), 0);
        iter::from_fn(move || {
            let (id, mut rest) = run[end..].split_first_chunk()?;
            let length = take_word(&mut rest)?.len();
            end = run.len() - rest.len();
            Some(Self { id: StreamId(u128::from_be_bytes(*id)), run: run.clone(), place: end - length..end })
        })
    }

    /// Shows `read` the id as text.
    #[inline]
    pub fn with_id<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.id.with_text(read)
    }

    /// Its names and values.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut words = Fields(&self.run[self.place.clone()]).iter();
        iter::from_fn(move || words.next().zip(words.next()))
    }
}

fn put_word(packed: &mut Vec<u8>, word: &[u8]) {
    packed.extend_from_slice(&(word.len() as u32).to_be_bytes());
    packed.extend_from_slice(word);
}

#[inline]
fn take_word<'a>(packed: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(*packed.split_off(..4)?.first_chunk()?);
    packed.split_off(..length as usize)
}

debug_as_name!(PackedEntry);
