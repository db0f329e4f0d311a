//! The pool of blocks, in which large payloads lie: who holds each block, and its file.

pub(super) mod files;
pub(super) mod table;
