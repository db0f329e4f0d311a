//! A paused process loses nothing until its own messages pass its limit.

use std::{env, fs, thread, time::Duration};

use crate::{
    harness::{Bus, QUARTER_SEGMENT, two_laps},
    journal::UNKNOWN,
};

/// `NEARCAST_PAUSE_SECONDS` spreads the traffic over that long.
#[test]
fn ten_megabytes_beside_a_gigabyte_of_other_traffic_are_kept_and_no_one_waits() {
    let seconds = env::var("NEARCAST_PAUSE_SECONDS").map_or(1, |seconds| seconds.parse().unwrap());
    let bus = Bus::stock().filling_the_log();
    let (mut paused, _other, mut publisher) = (bus.listener(1), bus.listener(0), bus.member());
    paused.pause();
    for _ in 0..100 {
        assert_eq!(publisher.run("interleave 100 1000 50000"), [0], "the microseconds that it waited");
        // It has been paused for longer than a stall by the time that it has 8 MiB unread.
        thread::sleep(Duration::from_secs(seconds) / 100);
    }
    paused.resume();
    assert_eq!(bus.check_whole([&mut paused]).received[&paused.number], 10_000);
    assert_eq!([bus.files("side0"), bus.files("side1")].concat().len(), 0);
}

#[test]
fn tiny_messages_that_each_hold_a_segment_take_no_more_space_than_their_size() {
    let bus = Bus::small();
    let (mut paused, _other, mut publisher) = (bus.listener(1), bus.listener(0), bus.member());
    paused.pause();
    assert_eq!(publisher.run("interleave 500 20 65000"), [0]);
    assert!(fs::metadata(&bus.files("side1")[0]).unwrap().len() < 500 * 100);
    paused.resume();
    assert_eq!(bus.check_whole([&mut paused]).received[&paused.number], 500);
}

#[test]
fn more_paused_members_than_segments_all_keep_their_messages_of_every_size() {
    let bus = Bus::small();
    let (mut paused, mut publisher) = ([(); 10].map(|()| bus.listener(0)), bus.member());
    paused.iter().for_each(|member| member.pause());
    for bytes in [20, QUARTER_SEGMENT, 1 << 20].repeat(4) {
        publisher.publish(0, 2, bytes);
    }
    paused.iter().for_each(|member| member.resume());
    assert!(bus.check_whole(&mut paused).received.values().all(|&received| [0, 24].contains(&received)));
}

#[test]
fn a_side_file_that_is_deleted_or_damaged_is_a_gap() {
    for contents in [None, Some(vec![]), Some(vec![0xa5; 8 << 20])] {
        let bus = Bus::small();
        let (mut paused, mut publisher) = (bus.listener(0), bus.member());
        paused.pause();
        two_laps(&mut publisher, &mut []);
        let file = &bus.files("side1")[0];
        contents.map_or_else(|| fs::remove_file(file), |contents| fs::write(file, contents)).unwrap();
        paused.resume();
        publisher.publish(0, 1, 100);
        paused.await_last_of(&publisher);
        paused.run("drain");
        assert_eq!(bus.check().gaps[&paused.number], [UNKNOWN]);
    }
}
