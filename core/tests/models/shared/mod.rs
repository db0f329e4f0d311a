//! Stands in for the folder of this name in `local`.

pub mod atomics;
#[path = "../../../src/local/shared/layout.rs"]
pub mod layout;
pub mod memory;
#[path = "../../../src/local/shared/ticket.rs"]
pub mod ticket;
