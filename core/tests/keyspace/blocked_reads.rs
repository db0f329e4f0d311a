//! Blocked reads that are served by a write, and those that are cancelled, killed or short of room.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Wake, Waker},
};

use nearcast::{Client, Queue, Reply, Request, Result};

use crate::{
    fixture::{Bus, Child, run, text},
    servers::eventually,
};

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// A read that runs only when the test lets it. Dropping it cancels it.
struct Blocked(Queue<()>, Arc<Wakes>);

impl Blocked {
    fn new(client: &Client, line: &str) -> Self {
        let mut read = Self(Queue::new(client.clone()), Arc::default());
        read.0.push(Request::command(line.split(' ')), ());
        assert_eq!(read.advance(), None);
        read
    }

    fn member(client: &Client, name: &str) -> Self {
        let read = Self::new(client, &read_as(name));
        wait_for_member(client, name);
        read
    }

    fn advance(&mut self) -> Option<Result<Reply>> {
        let mut outcome = None;
        let waker = Waker::from(self.1.clone());
        // One that has found the store busy asks for a pause instead.
        self.0.advance(&waker, |(), reply| outcome = Some(reply)).inspect(|_| waker.wake());
        outcome
    }

    /// The strings in its reply, or its error.
    fn finish(mut self) -> String {
        let mut outcome = None;
        eventually("it is answered", || self.advance().map(|reply| outcome = Some(reply)).is_some());
        outcome.unwrap().map_or_else(|error| error.to_string(), strings)
    }
}

fn strings(reply: Reply) -> String {
    match reply {
        Reply::Array(items) => {
            items.into_iter().map(strings).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
        }
        Reply::Bulk(bytes) => text(&bytes),
        _ => String::new(),
    }
}

fn ask(client: &Client, line: &str) -> String {
    strings(run(client, line).unwrap())
}

fn read_as(name: &str) -> String {
    format!("XREADGROUP GROUP g {name} COUNT 1 BLOCK 0 STREAMS s >")
}

fn wait_for_member(client: &Client, name: &str) {
    eventually("it has blocked", || ask(client, "XINFO CONSUMERS s g").contains(&format!("name {name} ")));
}

fn with_group(bus: &Bus) -> Client {
    let client = bus.client();
    ask(&client, "XGROUP CREATE s g $ MKSTREAM");
    client
}

fn holders(client: &Client) -> String {
    ask(client, "XPENDING s g - + 10")
}

#[test]
fn a_reader_gets_an_entry_that_the_writers_next_command_deletes() {
    for bus in Bus::both() {
        let client = bus.client();
        let readers = [(); 2].map(|()| Blocked::new(&client, "XREAD BLOCK 0 STREAMS s $"));
        client.pipeline(["XADD s 1 a b", "DEL s"].map(|line| Request::command(line.split(' '))));
        assert_eq!(readers.map(Blocked::finish), ["s 1-0 a b"; 2]);
    }
}

#[test]
fn a_blocked_read_does_not_count_as_a_subscriber() {
    for bus in Bus::both() {
        let client = with_group(&bus);
        let (_subscriber, _member) = (client.subscriber().unwrap(), Blocked::member(&client, "m"));
        eventually("it counts one", || client.stats().unwrap()["processes"][0]["subscribers"] == 1);
    }
}

#[test]
fn an_add_wakes_only_the_member_that_has_waited_longest() {
    for bus in Bus::both() {
        let client = with_group(&bus);
        let mut members: Vec<_> = (0..40).map(|name| Blocked::member(&client, &format!("m{name}"))).collect();
        for id in 1..=40 {
            ask(&client, &format!("XADD s {id} a b"));
            let oldest = members.remove(0);
            eventually("it is woken", || oldest.1.0.load(SeqCst) > 0);
            assert_eq!(oldest.finish(), format!("s {id}-0 a b"));
            assert!(members.iter().all(|member| member.1.0.load(SeqCst) == 0));
        }
    }
}

#[test]
fn expiry_ends_a_members_read_and_other_reads_wait_for_a_new_stream() {
    for bus in Bus::both() {
        let client = with_group(&bus);
        let (member, reader) =
            (Blocked::member(&client, "m"), Blocked::new(&client, "XREAD BLOCK 0 STREAMS s $"));
        ask(&client, "PEXPIRE s 50");
        assert!(member.finish().starts_with("NOGROUP"));
        ask(&client, "XADD s 1 a b");
        assert_eq!(reader.finish(), "s 1-0 a b");
    }
}

#[test]
fn a_member_that_is_killed_takes_nothing() {
    let bus = Bus::local();
    let client = with_group(&bus);
    let [mut paused, dead] = ["paused", "dead"].map(|name| {
        let child = Child::fork(|| _ = run(&client, &read_as(name)));
        wait_for_member(&client, name);
        child
    });
    let live = Blocked::member(&client, "live");
    paused.signal(libc::SIGSTOP);
    paused.wait_until_stopped();
    drop(dead);
    ask(&client, "XADD s 1 a b");
    ask(&client, "XADD s 2 a b");
    assert_eq!((holders(&client), live.finish()), ("1-0 paused 2-0 live".into(), "s 2-0 a b".into()));
    // It never collected what it was served, so a later write finds that and gives it back.
    drop(paused);
    eventually("the entry is back", || client.incr("n").is_ok() && holders(&client) == "2-0 live");
    assert_eq!(ask(&client, &read_as("live")), "s 1-0 a b");
}

#[test]
fn a_cancelled_members_entry_goes_to_the_next_though_the_group_has_read_on() {
    for bus in Bus::both() {
        let client = with_group(&bus);
        let [first, second, third] = ["first", "second", "third"].map(|name| Blocked::member(&client, name));
        ask(&client, "XADD s 1 a b");
        ask(&client, "XADD s 2 a b");
        drop(first);
        assert_eq!([second.finish(), third.finish()], ["s 2-0 a b", "s 1-0 a b"]);
        assert_eq!(holders(&client), "1-0 third 2-0 second");
        assert_eq!(ask(&client, "XREADGROUP GROUP g third STREAMS s >"), "");
    }
}

#[test]
fn a_read_of_a_durable_store_takes_nothing_whenever_it_is_cancelled() {
    // Another test counts the syncs of this process.
    let bus = Bus::on_disk();
    Child::fork(|| cancel_at_random(&bus)).succeeds();
}

fn cancel_at_random(bus: &Bus) {
    let mut random = fastrand::Rng::with_seed(1);
    let (other, client) =
        (with_group(bus), Client::connect(&format!("{}?durable=true", bus.address)).unwrap());
    for id in 1..=60 {
        let add = || ask(&other, &format!("XADD s {id} a b"));
        let is_there_already = random.bool().then(add).is_some();
        let mut read = Blocked(Queue::new(client.clone()), Arc::default());
        read.0.push(Request::command(read_as("gone").split(' ')), ());
        let mut has_reply = read.advance().is_some();
        if !is_there_already {
            add();
        }
        // Each wake-up is a step: a turn at the store has ended, or the read has been served.
        for _ in 0..random.u8(..3) {
            eventually("it is woken", || has_reply || read.1.0.swap(0, SeqCst) > 0);
            has_reply |= read.advance().is_some();
        }
        drop(read);
        let expected = if has_reply { String::new() } else { format!("s {id}-0 a b") };
        assert_eq!(ask(&client, "XREADGROUP GROUP g other STREAMS s >"), expected);
    }
}

#[test]
fn a_read_blocks_and_is_served_with_no_room_for_a_file_or_a_key() {
    let bus = Bus::local();
    let client = with_group(&bus);
    client.config_set("maxmemory", "1").unwrap();
    let child = Child::fork(|| {
        client.xlen("s").unwrap();
        let limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: plain system calls, which change only this child.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
        assert_eq!(run(&client, "XREAD BLOCK 1 STREAMS s $"), Ok(Reply::Nil));
        assert_eq!(ask(&client, &read_as("m")), "s 1-0 a b");
    });
    wait_for_member(&client, "m");
    client.config_set("maxmemory", "0").unwrap();
    ask(&client, "XADD s 1 a b");
    child.succeeds();
}
