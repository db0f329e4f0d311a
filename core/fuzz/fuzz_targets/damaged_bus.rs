//! Damages a live bus's arena and subscription file, and uses the bus.

#![no_main]

#[path = "../../tests/faults/vandal.rs"]
mod vandal;

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let parent = std::env::temp_dir().join("nearcast-fuzz");
    std::fs::create_dir_all(&parent).unwrap();
    vandal::damage_and_use(&parent, edits);
});
