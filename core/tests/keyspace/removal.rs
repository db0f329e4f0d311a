//! What is too large to delete in one transaction is gone at once all the same, and its room comes back.

use std::fs;

use nearcast::{Client, Reply, Request};

use crate::{
    fixture::{Bus, Child, EXPIRED, Listener, run},
    servers::{Server, eventually},
};

fn fill(client: &Client, lines: impl Iterator<Item = String>) {
    assert!(client.pipeline(lines.map(|line| Request::command(line.split(' ')))).iter().all(Result::is_ok));
}

/// Nothing is swept between the commands of a transaction.
fn at_once(client: &Client, lines: &str) -> Vec<Reply> {
    let commands = lines.split('|').map(|line| line.split(' ').map(Vec::from).collect()).collect();
    let Ok(Reply::Array(replies)) = client.run(Request::transaction(commands)) else { panic!("{lines}") };
    replies
}

#[test]
fn large_removals_answer_as_redis_does() {
    let (server, buses, mut random) = (Server::start(), Bus::both(), fastrand::Rng::with_seed(3));
    let clients = [Client::connect(&server.url()).unwrap(), buses[0].client(), buses[1].client()];
    let mut last = 0;
    for round in 0..12 {
        let (first, least) = (last + 1, last + random.u32(2_500..12_000));
        last += 13_000;
        let hole = random.u32(first..last);
        let removal = match round % 12 {
            0 | 1 | 7 => format!("XTRIM s MAXLEN {}", random.u32(..11_000)),
            2 | 3 | 8 => format!("XTRIM s MINID {least}"),
            4 => format!("XTRIM s MAXLEN 0|XSETID s {hole}|XADD s {least}-1 a b|XADD s {last}-1 a b"),
            5 => {
                "XGROUP CREATE s g 0|XREADGROUP GROUP g m STREAMS s >|XGROUP DESTROY s g|XGROUP CREATE s g 0"
                    .into()
            }
            6 => "UNLINK s|XADD s 1 a b".into(),
            9 => "SET s 1|DEL s".into(),
            10 => "FLUSHDB|SET 7 new".into(),
            _ => "EXPIRE s 0".into(),
        };
        let lines = format!(
            "XDEL s {hole}|{removal}|XDEL s {first} {least}|XLEN s|XRANGE s - + COUNT 2|XREVRANGE s {least} - COUNT 2|\
             XREAD COUNT 1 STREAMS s 0|XPENDING s g|DBSIZE|MGET 7 8|KEYS 9?"
        );
        let [theirs, ours @ ..] = clients.each_ref().map(|client| {
            fill(client, (first..=last).map(|id| format!("XADD s {id} a {}", "v".repeat(id as usize % 7))));
            fill(
                client,
                (100..if round == 10 { 600 } else { 0 })
                    .chain([7, 8, 90])
                    .map(|key| format!("SETEX {key} 999 v")),
            );
            at_once(client, &lines)
        });
        assert!(ours.iter().all(|ours| *ours == theirs), "{lines}");
    }
}

#[test]
fn what_was_trimmed_or_flushed_leaves_exactly_its_room() {
    for bus in Bus::both() {
        let client = bus.client();
        client.config_set("maxmemory", "1mb").unwrap();
        let fill_stream = || (1..).find(|_| run(&client, "XADD s * a b").is_err()).unwrap() - 1;
        let fill_keys = || (10_000..).find(|key| client.set(key.to_string(), "v").is_err()).unwrap();
        let entries = fill_stream();
        assert_eq!(client.xtrim("s", 100), Ok(entries - 100));
        assert_eq!(fill_stream(), entries - 100);
        client.flushdb().unwrap();
        let keys = fill_keys();
        run(&client, "FLUSHDB ASYNC").unwrap();
        assert_eq!(fill_keys(), keys);
    }
}

#[test]
fn a_flushed_key_has_no_event_and_other_databases_keep_theirs() {
    for bus in Bus::both() {
        let client = bus.announcing("Ex");
        let (mut listener, other) = (Listener::new(&client, EXPIRED), client.in_database(1));
        other.set("0", "kept").unwrap();
        let sets: String = (0..2_000).map(|key| format!("PSETEX {key} 1 v|")).collect();
        at_once(&client, &format!("{sets}FLUSHDB|PSETEX last 2 v"));
        assert_eq!(listener.next(), "last");
        assert_eq!(
            (run(&client, "DBSIZE"), other.get("0")),
            (Ok(Reply::Integer(0)), Ok(Some("kept".into())))
        );
    }
}

#[test]
fn the_file_shrinks_after_the_reply_though_the_remover_has_ended() {
    let bus = Bus::local();
    let client = bus.client();
    let size = || {
        bus.stores().iter().filter_map(|store| fs::metadata(store).ok()).map(|file| file.len()).sum::<u64>()
    };
    for has_ended in [false, true] {
        fill(&client, (0..40_000).map(|_| format!("XADD s * a {}", "v".repeat(300))));
        let full = size();
        if has_ended {
            Child::fork(|| assert_eq!(client.del(["s"]), Ok(1))).succeeds();
        } else {
            assert_eq!(client.del(["s"]), Ok(1));
        }
        eventually("the room is back", || (!has_ended || client.incr("n").is_ok()) && size() < full / 2);
    }
}

#[test]
fn a_lower_cap_is_reached_in_steps_and_a_write_meanwhile_evicts_only_for_itself() {
    for bus in Bus::both() {
        let client = bus.client();
        client.config_set("maxmemory-policy", "allkeys-lru").unwrap();
        fill(&client, (10_000..15_000).map(|key| format!("SET {key} v")));
        // Each key counts as 166 bytes, so a thousand fit.
        let replies = at_once(&client, "CONFIG SET maxmemory 166000|SET 15000 v|DBSIZE");
        assert!(matches!(replies[..], [_, Reply::Status(_), Reply::Integer(4_900..5_000)]), "{replies:?}");
        client.set("15001", "v").unwrap();
        eventually("the rest has gone", || run(&client, "DBSIZE") == Ok(Reply::Integer(1_000)));
        assert_eq!((client.exists(["14001"]), client.exists(["14002", "15001"])), (Ok(0), Ok(2)));
    }
}
