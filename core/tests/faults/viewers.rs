//! With `keep_latest`, or with pacing off, no one waits for a frozen process.

use std::fs;

use crate::{
    harness::{Bus, Process, QUARTER_SEGMENT},
    places::confine,
};

const FRAME: usize = 1920 * 1080 * 3;

/// It subscribes to channels 0 and 1, and is then paused.
fn frozen(bus: &Bus, settings: &[&str]) -> Process {
    let commands = settings.iter().chain(&["subscribe 0", "subscribe 1"]);
    let process = commands.fold(bus.spawn(), |process, command| process.after(command));
    process.pause();
    process
}

#[track_caller]
fn publish_without_waiting(publisher: &mut Process, channel: u32, messages: u32, bytes: usize) {
    publisher.start_publishing(channel, messages, bytes);
    assert_eq!(publisher.finish(), [1, 0], "the count and the wait, for {bytes} bytes");
}

fn resume_and_read(mut viewer: Process) -> Vec<u64> {
    viewer.resume();
    viewer.run("read-serials")
}

#[test]
fn a_frozen_viewer_holds_no_camera_up_and_resumes_at_the_newest_frame_of_each_channel() {
    for size in ["64m", "1g"] {
        let mut bus = Bus::stock();
        let _container = confine(&mut bus, size);
        let (viewer, mut camera) = (frozen(&bus, &["keep-latest 1"]), bus.member());
        publish_without_waiting(&mut camera, 1, 1, FRAME);
        publish_without_waiting(&mut camera, 0, 30, FRAME);
        assert!(bus.files("block").len() <= 4);
        assert_eq!(resume_and_read(viewer), [1, 31]);
    }
}

#[test]
fn a_frozen_viewer_keeps_a_quiet_channel_through_any_amount_of_a_busy_one_in_little_space() {
    for (messages, bytes) in [(40_000, 1_000), (1_000, QUARTER_SEGMENT)] {
        let bus = Bus::small();
        let (viewer, mut publisher) = (frozen(&bus, &["keep-latest 2", "mailbox 200000"]), bus.member());
        publish_without_waiting(&mut publisher, 0, messages / 2, bytes);
        publish_without_waiting(&mut publisher, 1, 3, 100);
        publish_without_waiting(&mut publisher, 0, messages / 2, bytes);
        let side_files = [bus.files("side0"), bus.files("side1")].concat();
        assert!(side_files.iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>() < 4 << 20);
        let expected = [messages / 2 + 2, messages / 2 + 3, messages + 2, messages + 3];
        assert_eq!(resume_and_read(viewer), expected.map(u64::from));
    }
}

#[test]
fn a_frozen_viewer_that_asks_for_more_than_its_limit_loses_the_oldest() {
    for (messages, bytes) in [(30, 1 << 20), (500, QUARTER_SEGMENT)] {
        let bus = Bus::small();
        let (viewer, mut publisher) = (frozen(&bus, &["keep-latest 1000", "mailbox 3000000"]), bus.member());
        publish_without_waiting(&mut publisher, 1, 1, bytes);
        publish_without_waiting(&mut publisher, 0, messages, bytes);
        let (read, last) = (resume_and_read(viewer), u64::from(messages) + 1);
        assert_eq!(read[..2], [1, 0], "the quiet channel's message, then a gap");
        assert!(read[2..].iter().copied().eq(read[2]..=last), "{read:?}");
    }
}

#[test]
fn with_pacing_off_on_either_side_no_one_waits_for_a_frozen_process() {
    for [subscribers, publishers] in [["pacing false", "pacing true"], ["pacing true", "pacing false"]] {
        let bus = Bus::small();
        let mut reader = frozen(&bus, &[subscribers, "mailbox 3000000"]);
        let mut publisher = bus.spawn().after(publishers);
        publish_without_waiting(&mut publisher, 0, 10, 1 << 20);
        publish_without_waiting(&mut publisher, 0, 200, QUARTER_SEGMENT);
        reader.resume();
        reader.run("drain");
        assert!(!bus.check().gaps[&reader.number].is_empty());
    }
}
