//! Loom models of the host bus: every interleaving of a few members, under weak memory.
//!
//! `log`, `pool::table`, `store::words`, `layout` and `ticket` are the real code. They take all else from `atomics` and `memory`,
//! which here are tiny and made of loom's types. A thread stands for a process.

#[expect(dead_code, reason = "the models use a part of the log")]
#[path = "../../src/local/log/mod.rs"]
mod log;
mod pool;
mod shared;
mod store;

mod blocks;
mod copying;
mod doorbell;
mod member;
mod recycling;
mod rolling;
mod subscribing;
mod taking_over;
