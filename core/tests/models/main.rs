//! Loom models of the host bus's log: every interleaving of a few members, under weak memory.
//!
//! `log`, `block_table`, `layout` and `ticket` are the real code. They take all else from `atomics` and `memory`,
//! which here are tiny and made of loom's types. A thread stands for a process.

mod atomics;
#[expect(dead_code, reason = "the models use a part of the table")]
#[path = "../../src/local/block_table.rs"]
mod block_table;
#[path = "../../src/local/layout.rs"]
mod layout;
#[expect(dead_code, reason = "the models use a part of the log")]
#[path = "../../src/local/log/mod.rs"]
mod log;
mod memory;
#[path = "../../src/local/ticket.rs"]
mod ticket;

mod blocks;
mod copying;
mod doorbell;
mod member;
mod recycling;
mod rolling;
mod subscribing;
