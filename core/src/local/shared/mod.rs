//! What lies in the arena: its words, its records, and safe access to its mapping.

pub(super) mod atomics;
pub(super) mod layout;
pub(super) mod memory;
pub(super) mod record;
pub(super) mod ticket;
