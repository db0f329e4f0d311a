//! Output that is sent from where it is, so that a large reply is not copied and a repeated value is held once.

use std::{collections::VecDeque, sync::Arc};

pub(super) type Piece = Arc<Vec<u8>>;

/// About what a place in the queue takes.
const PLACE_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct PieceQueue {
    pieces: VecDeque<Piece>,
    /// How much of the first piece has been sent.
    sent: usize,
    unsent: usize,
    /// The bytes of the distinct pieces.
    held: usize,
}

impl PieceQueue {
    /// The bytes that are still to be sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.unsent
    }

    pub fn memory(&self) -> usize {
        self.held + self.pieces.len() * PLACE_BYTES
    }

    /// A piece is not empty. It may be pushed again, if the caller drops its own handle before any is removed.
    pub fn push(&mut self, piece: Piece) -> &Piece {
        self.unsent += piece.len();
        self.held += if Arc::strong_count(&piece) == 1 { piece.len() } else { 0 };
        self.pieces.push_back_mut(piece)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().enumerate().map(|(index, piece)| &piece[if index == 0 { self.sent } else { 0 }..])
    }

    /// Returns how much of `length` lies beyond the queue.
    #[inline]
    pub fn consume(&mut self, length: usize) -> usize {
        let own = length.min(self.unsent);
        (self.unsent, self.sent) = (self.unsent - own, self.sent + own);
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= self.sent) {
            self.sent -= piece.len();
            self.release(piece);
        }
        length - own
    }

    /// Keeps at most the first `length` unsent bytes.
    pub fn truncate(&mut self, length: usize) {
        while self.unsent > length
            && let Some(piece) = self.pieces.pop_back()
        {
            let excess = self.unsent - length;
            let kept = piece[..piece.len().saturating_sub(excess)].to_vec();
            self.unsent -= piece.len();
            self.release(piece);
            if !kept.is_empty() {
                self.push(Arc::new(kept));
            }
        }
    }

    fn release(&mut self, piece: Piece) {
        self.held -= Arc::into_inner(piece).map_or(0, |bytes| bytes.len());
        if self.pieces.is_empty() {
            self.pieces = VecDeque::new();
        }
    }
}
