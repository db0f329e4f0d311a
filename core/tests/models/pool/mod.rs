//! Stands in for the folder of this name in `local`.

#[expect(dead_code, reason = "the models use a part of the table")]
#[path = "../../../src/local/pool/table.rs"]
pub mod table;
