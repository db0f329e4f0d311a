//! A buffer that is filled in the place from which it will be read.

use std::{
    any::Any,
    ops::{Deref, DerefMut},
};

/// A back end leaves this many bytes free behind a loan, for a service's envelope.
pub(crate) const ROOM_FOR_SUFFIX: usize = 64;

/// Memory that a back end lends, and can publish where it lies.
pub(crate) trait SharedBuffer: Any + Send + Sync {
    fn bytes(&self) -> &[u8];

    /// False once it has been published, or the process has forked.
    fn is_writable(&self) -> bool;

    fn bytes_mut(&mut self) -> &mut [u8];

    /// Its bytes and then `suffix`, where they lie. It works once, and only while this is writable.
    fn followed_by(&self, suffix: &[u8]) -> Option<&[u8]>;
}

/// A payload that is written in place, from [`Client::loan`](crate::Client::loan). It dereferences to its bytes,
/// which at first are those of some earlier message, or zeros.
///
/// On `local://` a large one lies in shared memory, and is published and read with no copy. Any other
/// is on the heap. A write after a publish or a `fork` goes to a private copy.
pub struct Loan(LoanMemory);

enum LoanMemory {
    Heap(Vec<u8>),
    Shared(Box<dyn SharedBuffer>),
}

impl Loan {
    pub(crate) fn on_heap(length: usize) -> Self {
        Self(LoanMemory::Heap(vec![0; length]))
    }

    pub(crate) fn of(shared: Box<dyn SharedBuffer>) -> Self {
        Self(LoanMemory::Shared(shared))
    }

    /// A private copy, if a write would have to go to one. Unlike a write, it leaves this loan where it is.
    #[inline]
    #[doc(hidden)]
    pub fn copy_for_writing(&self) -> Option<Self> {
        self.shared().filter(|shared| !shared.is_writable()).map(|_| Self(LoanMemory::Heap(self.to_vec())))
    }

    #[inline]
    pub(crate) fn shared(&self) -> Option<&dyn SharedBuffer> {
        if let LoanMemory::Shared(shared) = &self.0 { Some(&**shared) } else { None }
    }
}

impl Deref for Loan {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            LoanMemory::Heap(bytes) => bytes,
            LoanMemory::Shared(shared) => shared.bytes(),
        }
    }
}

impl DerefMut for Loan {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        if let Some(copy) = self.copy_for_writing() {
            *self = copy;
        }
        match &mut self.0 {
            LoanMemory::Heap(bytes) => bytes,
            LoanMemory::Shared(shared) => shared.bytes_mut(),
        }
    }
}

debug_as_name!(Loan);
