//! Garbage in a bus's files: a clear error or a fresh start, never a crash.

use std::{
    env,
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    thread,
};

use crate::{
    harness::Bus,
    places::assert_reunited,
    vandal::{self, EDIT_BYTES},
    worker,
};

type Spoil = fn(&Path);

fn garbage(bytes: usize) -> Vec<u8> {
    let mut garbage = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut garbage);
    garbage
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

#[test]
fn a_newcomer_refuses_an_arena_that_is_garbage_or_of_another_version_only_while_it_is_in_use() {
    let cases: [(Spoil, &str); 5] = [
        (|arena| fs::write(arena, "").unwrap(), "is damaged"),
        (|arena| fs::write(arena, garbage(100_000)).unwrap(), "is damaged"),
        (|arena| overwrite(arena, 0, &garbage(100_000)), "is damaged"),
        (|arena| overwrite(arena, 16, &garbage(100_000)), "is damaged"),
        (|arena| overwrite(arena, 8, &99u64.to_ne_bytes()), "format version 99"),
    ];
    for (spoil, complaint) in cases {
        let bus = Bus::small();
        let elder = bus.listener(0);
        elder.pause();
        let arena = bus.folder.join("arena");
        spoil(&arena);
        let mut newcomer = bus.spawn();
        let error = newcomer.attempt("join").unwrap_err();
        assert!(error.starts_with("Format: ") && error.contains(complaint), "{error}");
        assert!(error.contains(arena.to_str().unwrap()), "{error}");
        // What the error advises.
        elder.kill();
        newcomer.run("join");
    }
}

/// A member that touched the missing part first would get SIGBUS, so these are at rest.
#[test]
fn members_at_rest_start_afresh_when_the_arena_is_overwritten_or_cut_short() {
    let cases: [Spoil; 3] = [
        |arena| overwrite(arena, 0, &garbage(1 << 20)),
        |arena| fs::write(arena, "garbage").unwrap(),
        |arena| fs::write(arena, "").unwrap(),
    ];
    let spoil_and_recover = |spoil: Spoil| {
        let bus = Bus::stock();
        let (mut elder, mut publisher) = (bus.listener(0), bus.member());
        publisher.publish(0, 1, 100);
        elder.await_last_of(&publisher);
        elder.await_sleep();
        elder.pause();
        spoil(&bus.folder.join("arena"));
        assert_eq!(publisher.run("numsub 0"), [0]);
        elder.resume();
        assert_reunited(&mut publisher, &mut elder, &mut bus.listener(0));
    };
    thread::scope(|scope| cases.map(|spoil| _ = scope.spawn(move || spoil_and_recover(spoil))));
}

/// `NEARCAST_DAMAGE_SEEDS` sets how many buses are damaged.
#[test]
fn seeded_damage_to_a_live_bus_never_crashes_or_hangs_a_member() {
    let seeds = env::var("NEARCAST_DAMAGE_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let bus = Bus::small();
    let mut worker = bus.member();
    for first in (0..seeds).step_by(10) {
        worker.run(&format!("damage {} {first} {}", bus.folder.display(), first + 10));
    }
}

pub fn try_seeds(parent: &Path, seeds: Range<u64>) {
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut edits = vec![0; random.usize(1..8) * EDIT_BYTES];
        random.fill(&mut edits);
        vandal::damage_and_use(parent, &edits);
    }
}

#[test]
fn segments_that_all_seem_to_be_held_and_newer_than_the_head_do_not_stop_a_publisher_for_good() {
    Bus::small().spawn().run("solo overwrite_the_segment_table");
}

pub fn overwrite_the_segment_table() {
    let parent = env::var(worker::JOURNALS).unwrap();
    // From just past each of the arena's first words: a long run of a high sequence, with low bits set.
    for word in 0..16 {
        vandal::damage_and_use(parent.as_ref(), &[0, word, 225, 254, 3, 9, 0, 0, 0, 0x80, 0xff, 0xff]);
    }
}
