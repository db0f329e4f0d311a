//! A burst loses nothing for a reader that keeps reading, and a stuck reader stops no one.
//!
//! The first holds only if the reader never falls two seconds behind the promised pace, which a busy
//! machine can make it do. So readers measure that, and a run in which it happened is run again.

use std::{
    thread,
    time::{Duration, Instant},
};

use nearcast::{Client, limits::MAX_PAYLOAD};

use crate::{
    harness::{Bus, Process, QUARTER_SEGMENT, own_heap_kib, two_laps},
    journal::{UNKNOWN, channel_name},
    ordering::{data_of, subscribed},
};

const STALL_MS: u64 = 2_000;
const GIGABYTE_IN_PAGES: u32 = 1 << 18;

/// `run` checks the history, which holds in any case. It says whether the readers got what they are
/// promised, and how far each fell behind.
pub fn unless_stalled(mut run: impl FnMut() -> (bool, Vec<u64>)) {
    for _ in 0..5 {
        let (is_as_promised, lags_ms) = run();
        if is_as_promised {
            return;
        }
        assert!(lags_ms.iter().any(|&lag| lag >= STALL_MS), "a loss, with lags of only {lags_ms:?} ms");
        println!("the machine held the readers up for {lags_ms:?} ms");
    }
    panic!("this machine is too busy to keep a reader running");
}

pub fn reading_at(rate: u32, bus: &Bus) -> Process {
    bus.spawn().after("subscribe 0").after(&format!("listen-at {rate}"))
}

/// For [`unless_stalled`]: whether the reader got all of `messages`.
pub fn got_all(bus: &Bus, reader: &mut Process, messages: u32) -> (bool, Vec<u64>) {
    reader.run("drain");
    let summary = bus.check();
    let is_whole = summary.gaps[&reader.number].is_empty();
    (is_whole && summary.received[&reader.number] == messages as usize, reader.run("lag"))
}

#[test]
fn a_gigabyte_burst_reaches_a_slow_reader_whole_and_one_that_never_reads_learns_its_exact_loss() {
    unless_stalled(|| {
        let bus = Bus::stock();
        let mut reader = reading_at(50_000, &bus);
        let mut deaf = bus.spawn().after("subscribe 0").after("watch-the-clock");
        assert_eq!(bus.member().publish(0, GIGABYTE_IN_PAGES, 4096), 2);
        let lags = [reader.run("lag"), deaf.run("lag")].concat();
        reader.run("drain");
        deaf.run("drain");
        let summary = bus.check();
        let unread = u64::from(GIGABYTE_IN_PAGES) - summary.received[&deaf.number] as u64;
        println!("{summary:?}, lags {lags:?} ms");
        (summary.gaps[&reader.number].is_empty() && summary.gaps[&deaf.number] == [unread], lags)
    });
}

#[test]
fn a_stall_inside_a_read_is_not_blamed_on_the_machine() {
    let bus = Bus::strict();
    let (mut reader, mut publisher) = (reading_at(20_000, &bus), bus.member());
    reader.run(&format!("hold-up-reads {STALL_MS}"));
    publisher.publish(0, 1, 100);
    reader.await_last_of(&publisher);
    assert!(reader.run("lag")[0] < STALL_MS - 10);
}

#[test]
fn a_process_that_is_frozen_for_a_second_in_a_burst_loses_nothing() {
    // Twice what the mailbox and the log hold, at sizes for the log and for the pool.
    for (messages, bytes) in [(130_000, 1_000), (8_000, 16 << 10), (128, 1 << 20)] {
        unless_stalled(|| {
            let bus = Bus::stock();
            let (mut reader, mut publisher) = (bus.listener_holding(0, 48 << 20), bus.member());
            let began = Instant::now();
            reader.pause();
            publisher.start_publishing(0, messages, bytes);
            thread::sleep(Duration::from_secs(1));
            reader.resume();
            let frozen_ms = began.elapsed().as_millis() as u64;
            publisher.finish();
            (got_all(&bus, &mut reader, messages).0, vec![frozen_ms])
        });
    }
}

#[test]
fn a_reader_that_never_reads_delays_a_gigabyte_burst_for_a_moment_only() {
    let bus = Bus::stock();
    let (_deaf, mut publisher) = (bus.spawn().after("subscribe 0"), bus.member());
    publisher.start_publishing(0, (1 << 30) / QUARTER_SEGMENT as u32, QUARTER_SEGMENT);
    let asked_to_wait_ms = publisher.finish()[1];
    println!("the publisher was asked to wait for {asked_to_wait_ms} ms");
    // Pacing throughout would ask for 26 seconds.
    assert!(asked_to_wait_ms < 10_000);
}

#[test]
fn a_burst_within_one_process_reaches_a_slow_reader_whole() {
    unless_stalled(|| {
        let bus = Bus::stock().with("NEARCAST_URL", "memory://");
        let mut process = reading_at(20_000, &bus);
        process.publish(0, 25_000, 4096);
        got_all(&bus, &mut process, 25_000)
    });
}

#[test]
fn small_messages_right_behind_the_largest_one_are_not_lost() {
    for is_in_memory in [true, false] {
        unless_stalled(|| {
            let bus =
                if is_in_memory { Bus::stock().with("NEARCAST_URL", "memory://") } else { Bus::stock() };
            let mut reader = reading_at(20_000, &bus);
            let mut other = bus.member();
            let publisher = if is_in_memory { &mut reader } else { &mut other };
            publisher.start_publishing(0, 1, MAX_PAYLOAD);
            publisher.publish(0, 2_000, 100);
            got_all(&bus, &mut reader, 2_001)
        });
    }
}

#[test]
fn large_messages_from_many_publishers_that_end_together_are_not_lost() {
    unless_stalled(|| {
        let bus = Bus::stock();
        let reader = bus.spawn().after(&format!("mailbox {}", 32 << 20));
        let mut reader = reader.after("subscribe 0").after("watch-the-clock");
        // Twice what the mailbox holds, each stopped just before its commit.
        let mut publishers = [(); 8].map(|()| {
            let mut publisher = bus.member().after("stop-at block.filled 0");
            publisher.start_publishing(0, 1, 8 << 20);
            publisher.await_stop();
            publisher
        });
        publishers.iter().for_each(Process::resume);
        publishers.iter_mut().for_each(|publisher| _ = publisher.finish());
        // This brings in all that is in the log.
        reader.run("subscribe 1");
        got_all(&bus, &mut reader, 8)
    });
}

#[test]
fn a_reader_that_was_stuck_once_is_waited_for_again() {
    let bus = Bus::small();
    let (mut reader, mut publisher) = (bus.listener_holding(0, 1 << 20), bus.member());
    for _ in 0..2 {
        reader.pause();
        // The second is past the reader's limit, so it waits until the reader is given up.
        publisher.start_publishing(0, 2, 2 << 20);
        assert_ne!(publisher.finish()[1], 0, "the publisher did not wait");
        publisher.start_publishing(0, 2, 2 << 20);
        assert_eq!(publisher.finish()[1], 0, "the publisher still waits");
        reader.resume();
        reader.run("drain");
    }
    assert_eq!(bus.check().gaps[&reader.number].iter().sum::<u64>(), 6);
}

#[test]
fn when_one_of_three_freezes_past_its_limit_the_others_get_everything_and_it_gets_a_gap() {
    let bus = Bus::small();
    let (mut frozen, mut second, mut third) =
        (bus.listener_holding(0, 3 << 20), bus.listener(0), bus.listener(0));
    frozen.pause();
    (0..2).for_each(|_| two_laps(&mut bus.member(), &mut [&mut second, &mut third]));
    frozen.resume();
    // With no later message to prompt it.
    frozen.run("await-gap");
    frozen.run("drain");
    let gaps = &bus.check_whole([&mut second, &mut third]).gaps[&frozen.number];
    // What was kept fills its mailbox, which may then drop some of the rest and count them.
    assert_eq!(gaps.iter().filter(|&&gap| gap == UNKNOWN).count(), 1);
}

#[test]
fn readers_that_freeze_together_are_waited_for_together() {
    let bus = Bus::small();
    let frozen = [(); 8].map(|()| bus.listener(0));
    frozen.iter().for_each(Process::pause);
    let mut publisher = bus.member();
    publisher.start_publishing(0, 100, QUARTER_SEGMENT);
    let asked_to_wait_ms = publisher.finish()[1];
    assert!(asked_to_wait_ms < 500, "asked to wait for {asked_to_wait_ms} ms");
}

#[test]
fn a_quiet_channel_loses_nothing_to_a_hot_one_even_while_its_reader_is_paused() {
    let bus = Bus::small();
    let (mut quiet, mut hot, mut publisher) = (bus.listener(1), bus.listener(0), bus.member());
    quiet.pause();
    for _ in 0..2 {
        publisher.publish(1, 1, 100);
        two_laps(&mut publisher, &mut [&mut hot]);
    }
    quiet.resume();
    assert_eq!(bus.check_whole([&mut quiet, &mut hot]).received[&quiet.number], 2);
}

#[test]
fn more_idle_members_than_segments_do_not_stop_the_log() {
    unless_stalled(|| {
        let bus = Bus::small();
        let (mut hot, mut publisher) = (bus.listener(0), bus.member());
        let mut idle = Vec::new();
        // Each is left holding the one segment that has its message.
        for _ in 0..12 {
            let member = bus.spawn().after("subscribe 1").after("watch-the-clock");
            publisher.publish(1, 1, 100);
            idle.push(member.after("unsubscribe 1").after("subscribe 2"));
            publisher.publish(0, 5, QUARTER_SEGMENT);
            hot.await_last_of(&publisher);
        }
        idle.iter_mut().for_each(|member| member.start("drain"));
        let lags = idle.iter_mut().flat_map(|member| member.run("lag")).collect();
        let summary = bus.check_whole([&mut hot]);
        assert!(idle.iter().all(|member| summary.received[&member.number] == 1));
        (summary.gaps.values().all(Vec::is_empty), lags)
    });
}

#[test]
fn a_stopped_publisher_has_no_one_wait() {
    let in_blocks =
        "block.claimed block.created block.addressed append.allocated commit.checked commit.swapped";
    let in_the_log = ["roll.invalidated", "roll.prepared"].map(|point| (point, 5, QUARTER_SEGMENT));
    for (point, messages, bytes) in in_blocks.split(' ').map(|point| (point, 1, 1 << 20)).chain(in_the_log) {
        let bus = Bus::strict();
        let (mut reader, mut stopped, mut publisher) = (bus.listener(0), bus.member(), bus.member());
        stopped.run(&format!("stop-at {point} 0"));
        stopped.start_publishing(0, messages, bytes);
        stopped.await_stop();
        let mut publish_without_waiting = || {
            for (messages, bytes) in [(2, 1 << 20), (10, QUARTER_SEGMENT)] {
                publisher.start_publishing(0, messages, bytes);
                assert_eq!(publisher.finish(), [1, 0], "the count and the wait, after {point}");
                reader.await_last_of(&publisher);
            }
        };
        publish_without_waiting();
        stopped.kill();
        publish_without_waiting();
        bus.check_whole([&mut reader]);
    }
}

#[test]
fn a_megabyte_to_a_thousand_stalled_subscribers_costs_about_a_megabyte() {
    Bus::strict().spawn().run("solo a_thousand_stalled_subscribers");
}

pub fn a_thousand_stalled_subscribers() {
    let client = Client::connect("").unwrap();
    let mut subscribers: Vec<_> = (0..1_000).map(|_| subscribed(&client)).collect();
    let payload = vec![7; 1 << 20];
    let before = own_heap_kib();
    assert_eq!(client.publish(channel_name(0), &payload).unwrap(), 1_000);
    assert!(subscribers.iter().all(|subscriber| subscriber.backlog().unwrap().messages == 1));
    let cost_kib = own_heap_kib() - before;
    assert!(cost_kib < 2 << 10, "it cost {cost_kib} KiB");
    assert_eq!(data_of(subscribers[999].try_receive().unwrap().unwrap()), payload);
}

#[test]
fn a_reader_far_below_the_pace_is_waited_for_only_briefly_and_again_once_it_has_caught_up() {
    let bus = Bus::stock();
    let slow = bus.spawn().after("mailbox 8000000").after("subscribe 0");
    let (mut slow, mut publisher) = (slow.after("listen-at 1000"), bus.member());
    for _ in 0..2 {
        // Waiting throughout would take 30 seconds.
        publisher.start_publishing(0, 300_000, 100);
        let asked_to_wait_ms = publisher.finish()[1];
        assert!((1..=3_000).contains(&asked_to_wait_ms), "asked to wait for {asked_to_wait_ms} ms");
        slow.run("drain");
    }
    assert!(!bus.check().gaps[&slow.number].contains(&UNKNOWN));
}
