//! The limit on processes, and what is left after very many have come and gone.

use std::{
    io::{Read, Write, pipe},
    time::Duration,
};

use nearcast::{Client, ErrorKind, Publication, Step, limits::MAX_PROCESSES};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::{
    harness::{Bus, files_in},
    journal::channel_name,
    ordering::{data_of, subscribed},
    worker::system,
};

/// Forks a child that does `work`, and then stays as it is. Returns once the work is done.
fn child_that_has_done<T>(work: impl FnOnce() -> T) -> Pid {
    let (mut reader, mut writer) = pipe().unwrap();
    let child = system::fork(move || {
        system::die_with_parent();
        let _kept = work();
        writer.write_all(&[0]).unwrap();
        std::thread::sleep(Duration::MAX);
    });
    reader.read_exact(&mut [0]).unwrap();
    child
}

fn kill(child: Pid) {
    kill_process(child, Signal::KILL).unwrap();
    waitpid(Some(child), WaitOptions::empty()).unwrap();
}

#[test]
fn the_process_after_the_1024th_is_refused_until_one_dies() {
    Bus::strict().spawn().run("solo fill_the_bus");
}

pub fn fill_the_bus() {
    let join = || Client::connect("").unwrap();
    let mut members: Vec<Pid> = (1..MAX_PROCESSES).map(|_| child_that_has_done(join)).collect();
    // In the very last slot.
    members.push(child_that_has_done(|| subscribed(&join())));
    let refusal = Client::connect("").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert!(refusal.message().contains("limit of 1024 processes"), "{refusal}");
    kill(members.swap_remove(0));
    assert_eq!(join().publish(channel_name(0), "to the last"), Ok(1));
    members.into_iter().for_each(kill);
}

#[test]
fn ten_thousand_joins_and_kills_leave_files_mappings_and_descriptors_flat() {
    let bus = Bus::strict();
    let mut elder = bus.listener(1).after("turnover 100");
    let (before, files) = (elder.usage(), files_in(&bus.folder).len());
    for _ in 0..99 {
        elder.run("turnover 100");
    }
    let after = elder.usage();
    assert_eq!(files_in(&bus.folder).len(), files);
    assert_eq!((after.descriptors, after.mappings), (before.descriptors, before.mappings));
    assert!(after.heap_kib < before.heap_kib + 512, "from {before:?} to {after:?}");
}

pub fn join_and_kill(times: u32) {
    let client = Client::connect("").unwrap();
    for _ in 0..times {
        let child = child_that_has_done(|| subscribed(&client));
        assert_eq!(client.publish(channel_name(0), "ring"), Ok(1));
        kill(child);
    }
    assert_eq!(client.numsub(channel_name(0)), Ok(0));
}

#[test]
fn a_large_message_that_its_publisher_abandons_is_never_seen_and_blocks_no_other() {
    Bus::small().spawn().run("solo abandon_a_large_message");
}

pub fn abandon_a_large_message() {
    let client = Client::connect("").unwrap();
    let mut subscriber = subscribed(&client);
    let frozen = child_that_has_done(|| subscribed(&client));
    kill_process(frozen, Signal::STOP).unwrap();
    waitpid(Some(frozen), WaitOptions::UNTRACED).unwrap();
    let (name, abandoned, next) = (channel_name(0), vec![1; 1 << 20], vec![2; 100_000]);
    while let Step::Done(_) =
        client.try_publish(&mut Publication::new(name.as_bytes(), &abandoned, false)).unwrap()
    {
        assert_eq!(data_of(subscriber.try_receive().unwrap().unwrap()), abandoned);
    }
    kill(frozen);
    client.publish(&name, &next).unwrap();
    assert_eq!(data_of(subscriber.try_receive().unwrap().unwrap()), next);
    assert_eq!(subscriber.try_receive(), Ok(None));
}
