//! A set of bytes, one bit each.

#[derive(Clone, Copy, Default)]
pub(super) struct ByteSet([u64; 4]);

impl ByteSet {
    #[inline]
    pub(super) fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] & (1 << (byte % 64)) != 0
    }

    pub(super) fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
    }

    pub(super) fn remove(&mut self, byte: u8) {
        self.0[usize::from(byte / 64)] &= !(1 << (byte % 64));
    }

    pub(super) fn complement(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    pub(super) fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// How many members are less than `byte`.
    #[inline]
    pub(super) fn rank(&self, byte: u8) -> usize {
        let word = usize::from(byte / 64);
        let earlier: u32 = self.0[..word].iter().map(|word| word.count_ones()).sum();
        (earlier + (self.0[word] & ((1 << (byte % 64)) - 1)).count_ones()) as usize
    }

    pub(super) fn first(&self) -> Option<u8> {
        (0..=u8::MAX).find(|&byte| self.contains(byte))
    }
}
