//! The checker can fail: it is shown a sound history, and that history spoilt in each way.

use crate::{
    history::{Journals, check},
    journal::{Entry, Kind, Kind::*, UNKNOWN},
};

fn entries(entries: &[(Kind, u64, u64)]) -> Vec<Entry> {
    entries.iter().map(|&(kind, number, time)| Entry { kind, topic: 0, number, time }).collect()
}

fn subscriber(stream: &[(Kind, u64)]) -> Vec<Entry> {
    let stream = stream.iter().map(|&(kind, number)| (kind, number, 90));
    let before = [(Subscribing, 0, 10), (Subscribed, 0, 11), (Draining, 0, 80)];
    entries(&before.into_iter().chain(stream).chain([(Drained, 0, 99)]).collect::<Vec<_>>())
}

/// Message 1 comes before anyone subscribes, 2 and 3 overlap, and 4 follows them.
fn verdict(stream: &[(Kind, u64)], last_count: u64) -> Result<(), String> {
    let early = entries(&[(Publishing, 1, 1), (Published, 0, 2), (Publishing, 2, 20), (Published, 2, 30)]);
    let late = [(Publishing, 3, 21), (Published, 2, 31), (Publishing, 4, 40), (Published, last_count, 41)];
    let journals = [early, entries(&late), subscriber(&SOUND), subscriber(stream)];
    check(&Journals::from_iter((0..).zip(journals))).map(drop)
}

const SOUND: [(Kind, u64); 3] = [(Received, 2), (Received, 3), (Received, 4)];

#[test]
fn accepts_a_whole_stream_and_losses_that_are_reported_in_place() {
    verdict(&SOUND, 2).unwrap();
    verdict(&[(Gap, 2), (Received, 4)], 2).unwrap();
    verdict(&[(Received, 2), (Gap, UNKNOWN)], 2).unwrap();
}

#[test]
fn rejects_each_broken_promise() {
    let cases: [(&[(Kind, u64)], &str); 10] = [
        (&[(Received, 2), (Torn, 0)], "torn"),
        (&[(Received, 9)], "no one published"),
        (&[(Received, 2), (Received, 2)], "repeat"),
        (&[(Received, 3), (Received, 2), (Received, 4)], "no one order"),
        (&[(Received, 2), (Received, 4), (Received, 3)], "overtook"),
        (&[(Received, 1), (Received, 2), (Received, 3), (Received, 4)], "not subscribed"),
        (&[(Received, 2), (Received, 4)], "silently lost"),
        (&[(Received, 2), (Received, 3)], "silently lost"),
        (&[(Received, 2), (Received, 4), (Gap, UNKNOWN)], "silently lost"),
        (&[(Gap, 1), (Received, 4)], "gaps add up to 1"),
    ];
    for (stream, complaint) in cases {
        let found = verdict(stream, 2).unwrap_err();
        assert!(found.contains(complaint), "{stream:?}: {found}");
    }
    for count in [1, 3] {
        assert!(verdict(&SOUND, count).unwrap_err().contains("wrong count"));
    }
}
