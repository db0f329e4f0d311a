//! The limits of the script that this thread is running. Once it has passed one, every later check fails.

use std::cell::Cell;

use crate::{
    Error,
    keyspace::progress::show_progress,
    sys::{self, clock},
};

/// Processor time, so that a script is not stopped because its process was paused or starved.
const TIME_MS: u64 = 500;
/// For Lua's heap, and again for what the script sends to commands and returns.
const MEMORY: usize = 128 << 20;
const LEAST_MEMORY: usize = 1 << 20;
const STACK: usize = 512 << 10;
/// Lua's compiler recurses between two checks.
const STACK_MARGIN: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Time,
    Memory,
    Depth,
}

struct Meter {
    passed: Cell<Option<Limit>>,
    checked_ms: Cell<u64>,
    /// Reading the thread's time is a system call, so it starts at the first tick of the coarse clock.
    thread_began_ms: Cell<Option<u64>>,
    memory: Cell<usize>,
    charged: Cell<usize>,
    least_stack: Cell<usize>,
}

thread_local! {
    static METER: Meter = const {
        Meter {
            passed: Cell::new(None),
            checked_ms: Cell::new(0),
            thread_began_ms: Cell::new(None),
            memory: Cell::new(0),
            charged: Cell::new(0),
            least_stack: Cell::new(0),
        }
    };
}

/// Runs `work` under fresh limits, on a larger stack if the caller's is short.
/// If it passes one, the error undoes the transaction.
pub(super) fn limited<T>(work: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    // Lua's allocator aborts when the system refuses, so the limit has to come first.
    let mut memory = MEMORY;
    while !sys::has_memory_for(3 * memory) {
        memory /= 2;
        if memory < LEAST_MEMORY {
            return Err(Error::undone("this process has no memory left (ulimit -v, ulimit -d)"));
        }
    }
    let outcome = stacker::maybe_grow(STACK + STACK_MARGIN, STACK + 2 * STACK_MARGIN, || {
        METER.with(|meter| {
            meter.passed.set(None);
            meter.checked_ms.set(clock::coarse_ms());
            meter.thread_began_ms.set(None);
            meter.memory.set(memory);
            meter.charged.set(0);
            meter.least_stack.set(stacker::remaining_stack().unwrap_or(0).saturating_sub(STACK));
        });
        work()
    });
    Err(Error::undone(&match METER.with(|meter| meter.passed.get()) {
        None => return outcome,
        Some(Limit::Time) => format!("it ran for more than {TIME_MS} ms"),
        Some(Limit::Memory) => format!("it needs more than {} MiB of memory", memory >> 20),
        Some(Limit::Depth) => "its calls or tables are nested too deeply".to_owned(),
    }))
}

/// The limit, which is lower in a process that is short of memory.
pub(super) fn memory() -> usize {
    METER.with(|meter| meter.memory.get())
}

pub(super) fn stop(limit: Limit) -> mlua::Error {
    METER.with(|meter| meter.passed.set(meter.passed.get().or(Some(limit))));
    stopped()
}

fn stopped() -> mlua::Error {
    mlua::Error::runtime("stopped")
}

#[inline]
pub(super) fn may_go_on() -> bool {
    METER.with(|meter| {
        let now_ms = clock::coarse_ms();
        if meter.checked_ms.replace(now_ms) != now_ms {
            show_progress();
            let thread_ms = clock::thread_time_ms();
            match meter.thread_began_ms.get() {
                Some(began_ms) if thread_ms > began_ms + TIME_MS => drop(stop(Limit::Time)),
                Some(_) => {}
                None => meter.thread_began_ms.set(Some(thread_ms)),
            }
        }
        if stacker::remaining_stack().is_some_and(|left| left < meter.least_stack.get()) {
            stop(Limit::Depth);
        }
        meter.passed.get().is_none()
    })
}

pub(super) fn check() -> mlua::Result<()> {
    if may_go_on() { Ok(()) } else { Err(stopped()) }
}

/// Checks that so many bytes could be held at once.
pub(super) fn check_size(bytes: usize) -> mlua::Result<()> {
    if bytes > memory() { Err(stop(Limit::Memory)) } else { check() }
}

/// Call before copying a value out of Lua.
pub(super) fn charge(bytes: usize) -> mlua::Result<()> {
    check_size(METER.with(|meter| {
        meter.charged.update(|charged| charged + bytes + size_of::<crate::Reply>());
        meter.charged.get()
    }))
}

/// Lua raises two of the limits as ordinary errors, which a script could catch.
pub(super) fn note_error(text: &[u8]) {
    if text.ends_with(b"not enough memory") {
        stop(Limit::Memory);
    } else if text.ends_with(b"stack overflow") {
        stop(Limit::Depth);
    }
}
