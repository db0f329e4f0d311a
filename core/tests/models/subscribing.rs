//! A subscription change against a commit. Each record here is the version that its publisher counted.

use loom::thread;

use crate::member::{FIRST_VERSION, READER, Writer, bus, explore};

const NEW_VERSION: u64 = FIRST_VERSION + 1;

fn count_and_publish(writer: &mut Writer) -> Option<u64> {
    writer.publish_with(&[READER], |log| log.listener(READER).unwrap().1)
}

#[test]
fn no_record_names_the_old_version_once_the_change_has_been_drained() {
    // With more records ahead of it, the change meets the end of the segment.
    for earlier in 0..=2 {
        explore(3, move || {
            let (mut reader, [mut writer, _]) = bus(3);
            writer.publish(vec![FIRST_VERSION; earlier]);
            let writer = thread::spawn(move || count_and_publish(&mut writer));
            reader.log.announce(READER, NEW_VERSION).unwrap();
            reader.drain();
            let settled = reader.seen.len();
            let counted = writer.join().unwrap();
            reader.drain();
            assert_eq!(reader.seen[earlier..], [counted.unwrap()]);
            assert!(!reader.seen[settled..].contains(&FIRST_VERSION), "a stale count was committed");
        });
    }
}

#[test]
fn once_one_publisher_has_counted_the_new_version_no_other_counts_the_old() {
    explore(2, || {
        let (reader, [mut first, mut second]) = bus(3);
        let copy = (reader.log.epoch(), FIRST_VERSION);
        let changing = thread::spawn(move || reader.log.announce(READER, NEW_VERSION).unwrap());
        let by_first = count_and_publish(&mut first);
        // This one looks at the versions only if the epoch has risen, as real publishers do.
        let by_second = second.publish_with(&[READER], |log| match copy {
            (epoch, version) if epoch == log.epoch() => version,
            _ => log.listener(READER).unwrap().1,
        });
        assert!(by_first.unwrap() <= by_second.unwrap());
        changing.join().unwrap();
    });
}
