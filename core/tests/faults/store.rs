//! The key store is taken from a process that stands still at each step, and that process then goes on or dies.

use tempfile::TempDir;

use crate::harness::{Bus, Process};

/// Where a command has the store, each with whether its commit counts by then.
const HOLDING: [(&str, bool); 5] = [
    ("keys.locked", false),
    ("keys.opening", false),
    ("keys.written", false),
    ("keys.uncounted", false),
    ("keys.committed", true),
];
const TAKING: [&str; 7] = [
    "taking.reserved",
    "taking.taken",
    "taking.reading",
    "taking.filled",
    "taking.offered",
    "taking.placing",
    "taking.placed",
];
const SYNCING: [&str; 3] = ["journal.leading", "journal.written", "journal.synced"];
const REWRITING: [&str; 4] = ["journal.snapshot", "journal.drafted", "journal.placing", "journal.placed"];
/// A rename takes several steps there.
const RENAMING: &[&str] = if cfg!(windows) { &["rename.staged", "rename.discarded"] } else { &[] };

fn impatient() -> Bus {
    Bus::stock().with("NEARCAST_TEST_PATIENCE_MS", 30)
}

/// The temporary folder may be in memory, and the build's is not.
fn durable() -> (Bus, TempDir) {
    let disk = TempDir::new_in(std::path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap()).unwrap();
    let folder = disk.path().join("bus");
    let mut bus = impatient().with("NEARCAST_URL", format!("local://{}?durable=true", folder.display()));
    bus.folder = folder;
    (bus, disk)
}

fn number(answer: Result<String, String>) -> u64 {
    answer.unwrap().trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap()
}

fn count(process: &mut Process) -> u64 {
    number(process.attempt("execute INCR n"))
}

fn counting_until(process: Process, point: &str) -> Process {
    let mut process = process.after(&format!("stop-at {point} 0"));
    process.start("execute INCR n");
    process.await_stop();
    process
}

/// Gives its count, if it lives.
fn end(mut process: Process, is_killed: bool) -> Option<u64> {
    (!is_killed).then(|| {
        process.resume();
        number(process.outcome())
    })
}

#[test]
fn a_holder_that_stands_still_is_taken_over_and_its_write_is_made_once() {
    for ((point, has_counted), is_killed) in
        HOLDING.into_iter().flat_map(|point| [(point, false), (point, true)])
    {
        let bus = impatient();
        let mut survivor = bus.member();
        assert_eq!(count(&mut survivor), 1);
        let holder = counting_until(bus.member(), point);
        let first = 2 + u64::from(has_counted);
        assert_eq!([(); 3].map(|()| count(&mut survivor)), [first, first + 1, first + 2], "{point}");
        let (own, is_again) = (end(holder, is_killed), !is_killed && !has_counted);
        assert_eq!(own, (!is_killed).then_some(if has_counted { 2 } else { first + 3 }), "{point}");
        assert_eq!(count(&mut survivor), first + 3 + u64::from(is_again), "{point}");
    }
}

#[test]
fn a_taker_that_stands_still_is_taken_over_too() {
    for (point, is_killed) in TAKING.iter().chain(RENAMING).flat_map(|point| [(point, false), (point, true)])
    {
        let bus = impatient();
        let mut survivor = bus.member();
        assert_eq!(count(&mut survivor), 1);
        let holder = counting_until(bus.member(), "keys.uncounted");
        let taker = counting_until(bus.member(), point);
        let mut taker = Some(taker).filter(|_| !is_killed);
        assert_eq!([(); 3].map(|()| count(&mut survivor)), [2, 3, 4], "{point}");
        // The taker wakes to a file that has been replaced twice.
        let second_holder = counting_until(bus.member(), "keys.written");
        assert_eq!(count(&mut survivor), 5, "{point}");
        assert_eq!([holder, second_holder].map(|holder| end(holder, false)), [Some(6), Some(7)], "{point}");
        assert_eq!(taker.take().and_then(|taker| end(taker, false)), (!is_killed).then_some(8), "{point}");
        assert_eq!(count(&mut survivor), 9 - u64::from(is_killed), "{point}");
        assert_eq!((bus.files("keys").len(), bus.files("keyscopy").len()), (1, 0), "{point}");
    }
}

#[test]
fn a_holder_that_wakes_while_it_is_being_taken_over_waits_for_the_copy() {
    for point in &TAKING[1..] {
        let bus = impatient();
        assert_eq!(count(&mut bus.member()), 1);
        let holder = counting_until(bus.member(), "keys.written");
        let taker = counting_until(bus.member(), point);
        assert_eq!([holder, taker].map(|process| end(process, false)), [Some(2), Some(3)], "{point}");
    }
}

#[test]
fn the_journal_has_every_write_though_a_holder_or_a_syncer_stands_still() {
    let points = HOLDING[2..].iter().copied().chain(SYNCING.map(|point| (point, true)));
    for ((point, has_counted), is_killed) in points.flat_map(|point| [(point, false), (point, true)]) {
        let (bus, _disk) = durable();
        let mut survivor = bus.member();
        assert_eq!(count(&mut survivor), 1);
        let stopped = counting_until(bus.member(), point);
        let last = [(); 3].map(|()| count(&mut survivor))[2];
        assert_eq!(last, 4 + u64::from(has_counted), "{point}");
        let last = last.max(end(stopped, is_killed).unwrap_or(0));
        survivor.kill();
        assert_eq!(count(&mut bus.member()), last + 1, "{point}");
    }
}

#[test]
fn a_rewrite_that_stands_still_loses_none_of_the_writes_made_meanwhile() {
    for (point, is_killed) in
        REWRITING.iter().chain(RENAMING).flat_map(|point| [(point, false), (point, true)])
    {
        let (bus, _disk) = durable();
        let mut survivor = bus.member();
        assert_eq!(count(&mut survivor), 1);
        let bus = bus.with("NEARCAST_TEST_JOURNAL_SLACK", 1);
        let mut rewriter = bus.spawn().after(&format!("stop-at {point} 0"));
        rewriter.start("join");
        rewriter.start("execute SET other 1");
        rewriter.await_stop();
        assert_eq!([(); 3].map(|()| count(&mut survivor)), [2, 3, 4], "{point}");
        if !is_killed {
            rewriter.resume();
            rewriter.outcome().unwrap();
            rewriter.attempt("execute SET other 2").unwrap();
        }
        drop([rewriter, survivor]);
        assert_eq!(count(&mut bus.member()), 5, "{point}");
    }
}

#[test]
fn a_load_that_stands_still_is_finished_by_another_process() {
    for (point, is_killed) in
        ["journal.begun", "journal.loading"].into_iter().flat_map(|point| [(point, false), (point, true)])
    {
        let (bus, _disk) = durable();
        assert_eq!(count(&mut bus.member()), 1);
        let loader = counting_until(bus.spawn(), point);
        let mut survivor = bus.member();
        assert_eq!(count(&mut survivor), 2, "{point}");
        assert_eq!(end(loader, is_killed), (!is_killed).then_some(3), "{point}");
    }
}
