//! Scripts in processes that are short of time or memory, or are paused or killed.

#[path = "../support/runaway_scripts.rs"]
mod runaway_scripts;

use std::{ffi::CStr, fs, thread, time::Duration};

use nearcast::{Client, Options, Reply};

use self::runaway_scripts::{RUNAWAYS, assert_undone};
use crate::{
    fixture::{Bus, Child, set_test_setting},
    servers::eventually,
};

const NONE: [&str; 0] = [];

fn cap(resource: rustix::process::Resource, most: u64) {
    rustix::process::setrlimit(
        resource,
        rustix::process::Rlimit { current: Some(most), maximum: Some(most) },
    )
    .unwrap();
}

/// The kernel kills a child that passes either cap.
#[test]
fn each_runaway_is_stopped_within_two_seconds_of_processor_time_and_in_little_memory() {
    let bus = Bus::local();
    for &runaway in RUNAWAYS {
        let child = Child::fork(|| {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let size = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
            let bytes = size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10;
            cap(rustix::process::Resource::Data, bytes + (100 << 20));
            cap(rustix::process::Resource::Cpu, 2);
            assert_undone(&bus.client(), runaway);
        });
        println!("{}", runaway.0);
        child.succeeds();
    }
}

/// Runs `work` while another process writes, which takes the store from a holder that stands still for `patience_ms`.
fn beside_a_writer(patience_ms: &CStr, work: impl FnOnce(&Client)) {
    let bus = Bus::local();
    let (client, other) = (bus.client(), bus.client_with(Options { db: 1, ..Options::default() }));
    let writer = Child::fork(|| {
        set_test_setting(c"NEARCAST_TEST_PATIENCE_MS", patience_ms);
        for writes in (1..).take_while(|_| other.exists(["done"]) == Ok(0)) {
            assert_eq!(other.incr("writes"), Ok(writes));
            thread::sleep(Duration::from_micros(200));
        }
    });
    eventually("the writer has begun", || other.exists(["writes"]) == Ok(1));
    Child::fork(|| work(&client)).succeeds();
    other.set("done", "1").unwrap();
    writer.succeeds();
}

#[test]
fn a_runaway_is_undone_whether_or_not_the_store_is_taken_from_it() {
    for patience_ms in [c"200", c"0"] {
        beside_a_writer(patience_ms, |client| assert_undone(client, RUNAWAYS[0]));
    }
}

/// Nothing shows progress inside one of Lua's own functions.
#[test]
fn a_script_that_loses_the_store_in_a_long_call_gets_its_turn_and_takes_effect_once() {
    let script = "local runs = redis.call('incr', 'runs') string.rep('x', 4e6) return runs";
    beside_a_writer(c"1", |client| {
        (1..=5).for_each(|runs| assert_eq!(client.eval(script, NONE, NONE), Ok(Reply::Integer(runs))));
    });
}

const TRANSFER: &str = "redis.call('decr', 'from') for i = 1, 1e5 do end return redis.call('incr', 'to')";

#[test]
fn a_script_is_whole_though_its_process_is_killed_or_paused_for_longer_than_its_limit() {
    let bus = Bus::local();
    let client = bus.client();
    let number = |key| client.incrby(key, 0).unwrap();
    for round in 0..10 {
        let before = number("to");
        let mut child = Child::fork(|| {
            let mut last = before;
            loop {
                last += 1;
                assert_eq!(client.eval(TRANSFER, NONE, NONE), Ok(Reply::Integer(last)));
                // Lets the parent in.
                thread::sleep(Duration::from_micros(200));
            }
        });
        eventually("the child has run the script", || number("to") > before);
        if round < 3 {
            thread::sleep(Duration::from_millis(3));
            child.signal(libc::SIGSTOP);
            child.wait_until_stopped();
            thread::sleep(Duration::from_millis(700));
            child.signal(libc::SIGCONT);
            let resumed = number("to");
            eventually("the child has gone on", || number("to") > resumed + 1);
        }
        drop(child);
        assert_eq!(number("from"), -number("to"));
    }
}
