//! However a stream goes and comes back, its follower reports a gap and gives what is new.

use nearcast::{Client, FollowOptions, Followed, Follower};

use crate::{
    fixture::*,
    servers::{PATIENCE, eventually},
};

on_every_bus!(
    a_stream_that_is_made_again_gives_a_gap_and_then_all_its_entries,
    a_waiting_follower_gets_the_lower_ids_of_a_stream_that_is_made_again,
    a_member_reports_a_gap_when_another_has_made_the_group_again,
    resuming_after_the_stream_has_expired_begins_with_a_gap,
    resuming_past_the_end_of_a_stream_that_counts_anew_gives_all_of_it,
    a_stream_that_keeps_only_its_last_entry_has_no_gaps,
);
#[cfg(unix)]
on_buses!([local]: deleting_the_buses_folder_gives_a_gap);

const GAP: &str = "gap";

/// Each entry is `ID=VALUE`.
fn add(client: &Client, entries: &str) {
    for (id, value) in entries.split(' ').filter_map(|entry| entry.split_once('=')) {
        client.execute(["XADD", "s", id, "v", value]).unwrap();
    }
}

fn follow(bus: &Bus, after: &str, group: Option<&str>) -> Follower {
    let options =
        FollowOptions { after: Some(after.into()), group: group.map(Vec::from), ..Default::default() };
    bus.client().follow("s", options).unwrap()
}

#[track_caller]
fn assert_gives(follower: &mut Follower, expected: &[&str]) {
    for (index, wanted) in expected.iter().enumerate() {
        let given = match follower.receive(Some(PATIENCE)).unwrap().expect("an item in time") {
            Followed::Entry(entry) => String::from_utf8(entry.fields[0].1.clone()).unwrap(),
            Followed::Gap { lost: None } => GAP.to_owned(),
            counted => format!("{counted:?}"),
        };
        assert_eq!(given, *wanted, "item {index} of {expected:?}");
    }
}

fn a_stream_that_is_made_again_gives_a_gap_and_then_all_its_entries(bus: &Bus) {
    let client = bus.client();
    for group in [None, Some("g")] {
        for [first, missed, anew] in [
            ["*=a", "*=b *=c", "*=x *=y *=z"],
            ["5=a", "6=b", "7=x 8=y 9=z"],
            ["5=a", "", "1=x 2=y 3=z"],
            ["5=a", "", "4=x 5=y 6=z"],
            ["5=a", "", "5=x 6=y 7=z"],
        ] {
            client.del(["s"]).unwrap();
            add(&client, first);
            let mut follower = follow(bus, "0", group);
            assert_gives(&mut follower, &["a"]);
            add(&client, missed);
            client.del(["s"]).unwrap();
            add(&client, anew);
            assert_gives(&mut follower, &[GAP, "x", "y", "z"]);
        }
    }
}

fn a_waiting_follower_gets_the_lower_ids_of_a_stream_that_is_made_again(bus: &Bus) {
    let client = bus.client();
    add(&client, "100=a");
    let mut follower = follow(bus, "$", None);
    assert_eq!(follower.receive(Some(std::time::Duration::from_millis(50))), Ok(None));
    client.flushdb().unwrap();
    add(&client, "1=x");
    assert_gives(&mut follower, &[GAP, "x"]);
}

fn a_member_reports_a_gap_when_another_has_made_the_group_again(bus: &Bus) {
    let client = bus.client();
    add(&client, "1=a 2=b");
    let mut member = follow(bus, "0", Some("g"));
    assert_gives(&mut member, &["a"]);
    client.del(["s"]).unwrap();
    add(&client, "3=x 4=y 5=z");
    client.execute(words("XGROUP CREATE s g 0")).unwrap();
    assert_gives(&mut member, &[GAP, "x", "y", "z"]);
}

fn resuming_after_the_stream_has_expired_begins_with_a_gap(bus: &Bus) {
    let client = bus.client();
    let seen = client.xadd("s", [("v", "a")]).unwrap();
    add(&client, "*=b");
    client.pexpire("s", 5).unwrap();
    eventually("it has expired", || client.exists(["s"]) == Ok(0));
    let early = follow(bus, &seen, None);
    add(&client, "*=x *=y");
    for mut follower in [early, follow(bus, &seen, None), follow(bus, &seen, Some("g"))] {
        assert_gives(&mut follower, &[GAP, "x", "y"]);
    }
}

fn resuming_past_the_end_of_a_stream_that_counts_anew_gives_all_of_it(bus: &Bus) {
    add(&bus.client(), "1=x 2=y");
    assert_gives(&mut follow(bus, "40", None), &[GAP, "x", "y"]);
}

fn a_stream_that_keeps_only_its_last_entry_has_no_gaps(bus: &Bus) {
    let (client, mut follower) = (bus.client(), follow(bus, "$", None));
    for value in ["a", "b", "c"] {
        client.execute(["XADD", "s", "MAXLEN", "1", "*", "v", value]).unwrap();
        assert_gives(&mut follower, &[value]);
    }
}

#[cfg(unix)]
fn deleting_the_buses_folder_gives_a_gap(bus: &Bus) {
    let client = bus.client();
    add(&client, "1=0");
    let mut follower = follow(bus, "0", None);
    assert_gives(&mut follower, &["0"]);
    add(&client, "2=1 3=2");
    std::fs::remove_dir_all(bus.address.strip_prefix("local://").unwrap()).unwrap();
    eventually("the store has gone", || client.exists(["s"]) == Ok(0));
    add(&client, "4=3 5=4 6=5");
    assert_gives(&mut follower, &[GAP, "3", "4", "5"]);
}
