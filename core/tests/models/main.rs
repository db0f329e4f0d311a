//! Loom models of the host bus's log: every interleaving of a few members, under weak memory.
//!
//! `log` is the real code. It takes all that it needs from its sibling `memory`, which here is tiny
//! and made of loom's types. A thread stands for a process.

#[expect(dead_code, reason = "the models use a part of the log")]
#[path = "../../src/local/log/mod.rs"]
mod log;
mod memory;

mod doorbell;
mod member;
mod recycling;
mod rolling;
mod subscribing;
