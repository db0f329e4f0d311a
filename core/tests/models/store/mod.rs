//! Stands in for the folder of this name in `local`.

#[expect(dead_code, reason = "the models use a part of the words")]
#[path = "../../../src/local/store/words.rs"]
pub mod words;
