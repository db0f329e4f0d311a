//! Idle is free, and the library is a good guest: seen from outside, in `/proc`.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::harness::{Bus, Process, QUARTER_SEGMENT};

/// How often any of its threads has gone to sleep.
fn sleeps(process: &Process) -> u64 {
    process.status("voluntary_ctxt_switches").iter().map(|count| count.parse::<u64>().unwrap()).sum()
}

#[test]
fn an_idle_subscriber_wakes_once_in_two_seconds_whatever_others_publish() {
    let bus = Bus::stock();
    let (mut idle, _busy) = (bus.listener(0), bus.listener(1));
    let (mut quiet, mut noisy) = (bus.member(), bus.member());
    quiet.publish(0, 10, 100);
    idle.await_last_of(&quiet);
    idle.await_sleep();
    quiet.await_sleep();
    let (began, before) = (Instant::now(), [sleeps(&idle), sleeps(&quiet)]);
    noisy.publish(1, 100, QUARTER_SEGMENT);
    thread::sleep(Duration::from_millis(4_100));
    idle.await_sleep();
    let wakes = sleeps(&idle) - before[0];
    assert!(wakes <= began.elapsed().as_secs() / 2 + 1, "{wakes} wake-ups in {:?}", began.elapsed());
    assert_eq!(sleeps(&quiet), before[1], "a process that only publishes woke up");
}

#[test]
fn there_is_no_thread_before_the_first_subscribe_and_one_after() {
    let bus = Bus::stock();
    let _other = bus.listener(0);
    let mut process = bus.member();
    let threads = |process: &Process| process.status("Pid").len();
    process.publish(0, 20, 100_000);
    process.run("numsub 0");
    // This makes a subscriber, and reads from it.
    process.run("drain");
    assert_eq!(threads(&process), 1);
    for command in ["subscribe 0", "subscribe 3", "unsubscribe 0", "unsubscribe 3", "subscribe 1"] {
        process.run(command);
        assert_eq!(threads(&process), 2);
    }
}

/// Each thread's set of the 31 standard signals. The C library has some later ones for itself.
fn signals(process: &Process, set: &str) -> Vec<u64> {
    process.status(set).iter().map(|bits| u64::from_str_radix(bits, 16).unwrap() & 0x7fff_ffff).collect()
}

#[test]
fn signals_are_left_as_the_program_set_them_and_go_to_its_own_threads() {
    let bus = Bus::stock();
    let mut process = bus.spawn().after("mailbox 1000000");
    let main_thread = |process: &Process| ["SigCgt", "SigIgn", "SigBlk"].map(|set| signals(process, set)[0]);
    let before = main_thread(&process);
    assert_eq!(before[1] & 1 << (libc::SIGPIPE - 1), 0, "a SIGPIPE would go unnoticed");
    process.run("subscribe 1");
    // Its bell is rung, and then has no reader.
    let mut doomed = bus.listener(0);
    process.publish(0, 1, 100);
    doomed.await_last_of(&process);
    doomed.await_sleep();
    process.run("stop-at commit.swapped 0");
    process.start_publishing(0, 1, 100);
    process.await_stop();
    doomed.kill();
    process.resume();
    process.finish();
    assert_eq!(main_thread(&process), before);
    let unblockable = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
    assert_eq!(signals(&process, "SigBlk")[1] | unblockable, 0x7fff_ffff);
}

#[test]
fn a_killed_subscriber_is_not_counted_100_ms_later() {
    let bus = Bus::strict();
    let (doomed, mut publisher) = (bus.listener(0), bus.member());
    assert_eq!(publisher.publish(0, 1, 100), 1);
    doomed.kill();
    thread::sleep(Duration::from_millis(100));
    assert_eq!(publisher.publish(0, 1, 100), 0);
}
