//! Replies that are larger than a listener or a process may hold.
//!
//! Each test runs in a forked child, whose allocations are its own.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use nearcast::{
    Client, ErrorKind, Reply, Request,
    listener::{Config, Listener},
};

use crate::{
    fixture::{Bus, Child, run},
    servers::{PATIENCE, Server},
};

const LIMIT: usize = 8 << 20;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let bytes = unsafe { System.alloc(layout) };
        if !bytes.is_null() {
            PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        }
        bytes
    }

    unsafe fn dealloc(&self, bytes: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(bytes, layout) }
    }
}

struct Wire(BufReader<TcpStream>);

impl Wire {
    fn to(listener: &Listener) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", listener.port().unwrap())).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, lines: &str) {
        self.0.get_mut().write_all(format!("{lines}\n").as_bytes()).unwrap();
    }

    /// Reads one reply and keeps none of it. Gives the bytes in its strings, and its first error.
    fn skim(&mut self) -> (usize, Option<String>) {
        let (mut values, mut bytes, mut error, mut line) = (1, 0, None, String::new());
        while values > 0 {
            line.clear();
            assert_ne!(self.0.read_line(&mut line).unwrap(), 0, "the connection was closed");
            match (line.as_bytes()[0], line[1..].trim().parse::<usize>()) {
                (b'*', Ok(length)) => values += length,
                (b'$', Ok(length)) => {
                    io::copy(&mut (&mut self.0).take(length as u64 + 2), &mut io::sink()).unwrap();
                    bytes += length;
                }
                (b'-', _) => _ = error.get_or_insert_with(|| line.clone()),
                _ => {}
            }
            values -= 1;
        }
        (bytes, error)
    }

    /// Skims the reply to each line, and checks that the listener stays within its limit meanwhile.
    fn call(&mut self, lines: &str) -> (usize, Option<String>) {
        let before = HELD.load(Relaxed);
        PEAK.store(before, Relaxed);
        self.send(lines);
        let add = |sum: (usize, Option<String>), (bytes, error)| (sum.0 + bytes, sum.1.or(error));
        let total = lines.lines().map(|_| self.skim()).fold((0, None), add);
        let peak = PEAK.load(Relaxed) - before;
        assert!(peak < LIMIT, "{peak} bytes for {:.40}", lines);
        total
    }

    #[track_caller]
    fn assert_refuses(&mut self, lines: &str) {
        let (_, error) = self.call(lines);
        assert!(error.as_ref().is_some_and(|error| error.contains("memory_limit")), "{lines:.40}: {error:?}");
    }
}

fn with_listener(test: impl Fn(&Client, &Listener, &mut Wire)) {
    for bus in Bus::both() {
        Child::fork(|| {
            let (client, config) =
                (bus.client(), Config { port: 0, memory_limit: LIMIT, ..Config::default() });
            let listener = Listener::start(&client, config).unwrap();
            test(&client, &listener, &mut Wire::to(&listener));
        })
        .succeeds();
    }
}

fn transaction(line: &str, times: usize) -> String {
    format!("MULTI\n{}EXEC", format!("{line}\n").repeat(times))
}

fn add_entries(client: &Client, key: &str, count: usize, value: &str) {
    let adds = (1..=count).map(|id| Request::command(["XADD", key, &id.to_string(), "f", value]));
    assert!(client.pipeline(adds).iter().all(Result::is_ok));
}

fn count(client: &Client, command: &str) -> usize {
    let Ok(Reply::Array(items)) = run(client, command) else { panic!("{command} failed") };
    items.len()
}

#[test]
fn a_listener_serves_one_large_value_many_times_in_little_memory() {
    with_listener(|client, _, wire| {
        client.set("k", vec![7; 1 << 20]).unwrap();
        for lines in
            [transaction("GET k", 100), format!("MGET{}", " k".repeat(100)), ["GET k"; 100].join("\n")]
        {
            assert_eq!(wire.call(&lines), (100 << 20, None));
        }
    });
}

#[test]
fn a_repeated_value_is_the_one_that_each_command_saw() {
    with_listener(|client, _, wire| {
        let [old, new] = ["a", "b"].map(|letter| letter.repeat(20_000));
        client.set("k", &old).unwrap();
        wire.send(&format!(
            "CLIENT REPLY SKIP\nMGET k k\nMULTI\nGETEX k EX 0\nGET k\nSET k {new} GET\nMGET k no k\nEXEC"
        ));
        let [old, new] = [old, new].map(|value| format!("$20000\r\n{value}\r\n"));
        let (queued, error) = ("+QUEUED\r\n".repeat(4), "-ERR invalid expire time in 'getex' command\r\n");
        let expected = format!("+OK\r\n{queued}*4\r\n{error}{old}{old}*3\r\n{new}$-1\r\n{new}");
        let mut replies = vec![0; expected.len()];
        wire.0.read_exact(&mut replies).unwrap();
        assert!(replies == expected.as_bytes());
    });
}

#[test]
fn a_listener_serves_many_small_entries_in_about_their_size() {
    with_listener(|client, _, wire| {
        add_entries(client, "s", 60_000, "v");
        for command in ["XRANGE s - +", "XREVRANGE s + -", "XREAD STREAMS s 0", "XINFO STREAM s FULL COUNT 0"]
        {
            assert!(matches!(wire.call(command), (500_000.., None)), "{command}");
        }
    });
}

#[test]
fn a_reply_past_the_listeners_limit_is_an_error_and_the_connection_goes_on() {
    with_listener(|client, _, wire| {
        let long = "x".repeat(30_000);
        add_entries(client, "s", 400, &long);
        (0..400).for_each(|key| client.set(format!("{long}{key}"), "").unwrap());
        (0..400).for_each(|key| client.set(key.to_string(), &long).unwrap());
        client.set("small", [7; 10_000]).unwrap();
        let _subscriber = crate::fixture::Listener::new(client, &long);
        run(client, "XGROUP CREATE s g 0").unwrap();
        run(client, &format!("XREADGROUP GROUP g {long} STREAMS s >")).unwrap();
        for lines in [
            "XRANGE s - +",
            "XREAD STREAMS s 0",
            "XINFO STREAM s FULL COUNT 0",
            "XPENDING s g - + 1000",
            &format!("XREADGROUP GROUP g {long} STREAMS s 0"),
            "KEYS *",
            "SCAN 0 COUNT 10000",
            &(0..400).fold("MGET".to_owned(), |line, key| format!("{line} {key}")),
            &transaction("GET small", 2_000),
            &transaction("XINFO CONSUMERS s g", 1_000),
            &transaction("XINFO STREAM s", 1_000),
            &transaction("EXISTS s\nPUBSUB CHANNELS", 1_000),
        ] {
            wire.assert_refuses(lines);
        }
        let swaps: Vec<_> = (0..400).map(|key| format!("SET {key} new GET")).collect();
        assert_eq!(wire.call(&swaps.join("\n")), (400 * long.len(), None));
    });
}

#[test]
fn a_group_is_given_only_the_entries_that_its_reply_has() {
    with_listener(|client, _, wire| {
        add_entries(client, "large", 100, &"x".repeat(100_000));
        add_entries(client, "small", 1, "v");
        ["large", "small"]
            .iter()
            .for_each(|key| _ = run(client, &format!("XGROUP CREATE {key} g 0")).unwrap());
        wire.assert_refuses("XREADGROUP GROUP g me STREAMS large >");
        assert_eq!(wire.call("XREADGROUP GROUP g me STREAMS small large > >"), ("small1-0fv".len(), None));
        assert_eq!(count(client, "XPENDING large g - + 1000"), 0);
        run(client, "XREADGROUP GROUP g me STREAMS large >").unwrap();
        let ids = (1..=100).fold(String::new(), |ids, id| format!("{ids} {id}"));
        for (name, claim) in
            [("a", "XAUTOCLAIM large g a 0 0".into()), ("b", format!("XCLAIM large g b 0{ids}"))]
        {
            let (bytes, error) = wire.call(&claim);
            let claimed = count(client, &format!("XPENDING large g - + 1000 {name}"));
            assert!(error.is_none() && claimed == bytes / 100_000 && claimed > 0, "{claimed} {error:?}");
        }
    });
}

#[test]
fn a_pipeline_whose_replies_are_not_sent_lets_other_clients_in() {
    with_listener(|client, listener, wire| {
        client.set("k", vec![7; 4 << 20]).unwrap();
        let mut other = Wire::to(listener);
        other.call("PING");
        // It is one read's worth, which only the other client's write can keep from ending in a large reply.
        wire.send(&format!(
            "CLIENT REPLY OFF\nINCR begun\n{}CLIENT REPLY ON\nGET k",
            "GET k\n".repeat(5_000)
        ));
        crate::servers::eventually("it has begun", || client.exists(["begun"]) == Ok(1));
        other.send("SET k short");
        assert_eq!([wire.skim(), wire.skim()], [(0, None), (5, None)]);
    });
}

#[test]
fn a_reply_past_a_limit_on_the_process_is_an_error() {
    for bus in Bus::both() {
        Child::fork(|| {
            let client = bus.client();
            add_entries(&client, "s", 3_000, &"x".repeat(1_000));
            client.set("k", vec![7; 100_000]).unwrap();
            let words = |line: &str| line.split(' ').map(Vec::from).collect::<Vec<_>>();
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let size = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
            let bytes = (size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10) + (16 << 20);
            // Unlike `ulimit -v`, this also counts the heap that a thread has reserved but not used.
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
            // SAFETY: it changes only this child.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
            let is_refusal = |text: &str| text.contains("ulimit -v");
            for line in [
                format!("XREAD STREAMS{}{}", " s".repeat(100), " 0".repeat(100)),
                format!("MGET{}", " k".repeat(3_000)),
            ] {
                let error = run(&client, &line).unwrap_err();
                assert!(error.kind() == ErrorKind::TooLarge && is_refusal(error.message()), "{error}");
            }
            let Ok(Reply::Array(replies)) =
                client.run(Request::transaction(vec![words("XRANGE s - +"); 100]))
            else {
                panic!()
            };
            assert!(matches!(&replies[99], Reply::Error(text) if is_refusal(text)));
            drop(replies);
            let replies = client.pipeline((0..3_000).map(|_| Request::from(words("GET k"))));
            assert!(
                replies[0].is_ok() && replies[2_999].as_ref().is_err_and(|error| is_refusal(error.message()))
            );
            drop(replies);
            assert_eq!(count(&client, "XRANGE s - + COUNT 500"), 500);
        })
        .succeeds();
    }
}

#[test]
fn a_transaction_of_many_tiny_commands_stays_within_the_limit() {
    with_listener(|_, listener, _| {
        let mut most_answered = 0;
        for commands in (1..=10).map(|step| step * 8_000) {
            let request = format!("MULTI\n{}EXEC\nQUIT\n", "INCR n\n".repeat(commands));
            let (mut wire, before) = (Wire::to(listener), HELD.load(Relaxed));
            PEAK.store(before, Relaxed);
            // One that is too long is disconnected, perhaps while it is still being sent.
            let _ = wire.0.get_mut().write_all(request.as_bytes());
            if wire.0.lines().map_while(Result::ok).any(|line| line == format!("*{commands}")) {
                most_answered = commands;
            }
            let peak = PEAK.load(Relaxed).saturating_sub(before);
            assert!(peak < LIMIT + LIMIT / 8, "{peak} bytes for {commands} commands");
        }
        assert!((16_000..80_000).contains(&most_answered), "{most_answered}");
    });
}

#[test]
fn a_listener_in_front_of_a_server_keeps_to_its_limit() {
    let server = Server::start();
    Child::fork(|| {
        let client = Client::connect(&server.url()).unwrap();
        let listener = Listener::start(&client, Config { port: 0, memory_limit: LIMIT, ..Config::default() }).unwrap();
        let mut wire = Wire::to(&listener);
        client.set("k", vec![7; 1 << 20]).unwrap();
        client.execute(["SETRANGE", "large", &LIMIT.to_string(), "x"]).unwrap();
        add_entries(&client, "s", 60_000, "v");
        for lines in ["GET large", "XRANGE s - +", &transaction("GET k", 100), &format!("MGET{}", " k".repeat(100))] {
            wire.assert_refuses(lines);
            assert_eq!(wire.call("MGET k no k k k k k"), (6 << 20, None));
        }
        assert_eq!(wire.call(&["GET k"; 30].join("\n")), (30 << 20, None));
        // One that is decoded as it comes has the bytes that the server sent.
        let lines = "MULTI\nXRANGE s - + COUNT 9000\nGET no\nDECR n\nINCR k\nTYPE k\nXRANGE no - +\nDEL n\nEXEC\nQUIT\n";
        let [theirs, ours] = [server.port, listener.port().unwrap()].map(|port| {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            stream.write_all(lines.as_bytes()).and_then(|()| io::read_to_string(stream)).unwrap()
        });
        assert!(ours.len() > 200_000 && ours == theirs);
    })
    .succeeds();
}
