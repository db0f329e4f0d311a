//! The log's atomics in loom's types, and failpoints at which a model's thread stops.

use std::{
    cell::Cell,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use loom::sync::Mutex;
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

pub const MEMBERS: usize = 3;

pub fn fence_beside_swap() {
    fence(SeqCst);
}

/// A failpoint's name, and a gate that keeps the thread there for as long as it is locked.
type Stop = (&'static str, Arc<Mutex<()>>);

loom::thread_local! {
    static STOP: Cell<Option<Stop>> = Cell::new(None);
}

/// To the others, a member that stays at a point until they are done is one that died there.
pub fn stop_at(stop: Stop) {
    STOP.with(|own| own.set(Some(stop)));
}

pub fn has_stopped() -> bool {
    STOP.with(Cell::take).is_none()
}

pub fn failpoint(name: &'static str) {
    match STOP.with(Cell::take) {
        Some((point, gate)) if point == name => drop(gate.lock()),
        other => STOP.with(|own| own.set(other)),
    }
}
