//! The same commands, sent to a real Redis, give the same replies and notifications.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
};

use fastrand::Rng;
use nearcast::{Client, Options, Reply};

use crate::{
    fixture::{Bus, Listener, text},
    servers::{PATIENCE, Server, comparable},
};

/// A connection that shares no code with the library.
struct Redis(BufReader<UnixStream>);

impl Redis {
    fn connect(server: &Server, first_command: &[&str]) -> Self {
        let stream = UnixStream::connect(server.socket()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut redis = Self(BufReader::new(stream));
        redis.ask(first_command);
        redis
    }

    fn ask(&mut self, command: &[impl AsRef<str>]) -> Reply {
        let words = command.iter().map(|word| format!("${}\r\n{}\r\n", word.as_ref().len(), word.as_ref()));
        let request = format!("*{}\r\n{}", command.len(), words.collect::<String>());
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        self.read()
    }

    fn read(&mut self) -> Reply {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        match line.strip_suffix("\r\n").unwrap().split_at(1) {
            ("+", status) => Reply::Status(status.to_owned()),
            ("-", error) => Reply::Error(error.to_owned()),
            (":", number) => Reply::Integer(number.parse().unwrap()),
            ("$", "-1") => Reply::Nil,
            ("$", length) => {
                let mut bytes = vec![0; length.parse::<usize>().unwrap() + 2];
                self.0.read_exact(&mut bytes).unwrap();
                Reply::Bulk(bytes[..bytes.len() - 2].to_vec())
            }
            (_, count) => Reply::Array((0..count.parse().unwrap()).map(|_| self.read()).collect()),
        }
    }

    /// As [`Listener::arrived`].
    fn arrived(&mut self) -> Vec<String> {
        let (mut lines, mut reply) = (Vec::new(), self.ask(&["PING"]));
        while let Reply::Array(items) = reply
            && let [_, _, Reply::Bulk(channel), Reply::Bulk(data)] = &items[..]
        {
            lines.push(format!("{} {}", text(channel), text(data)));
            reply = self.read();
        }
        lines
    }
}

/// Two databases on each side, and a listener to everything.
struct Rivals {
    ours: ([Client; 2], Listener),
    theirs: ([Redis; 2], Redis),
    errors: usize,
    events: usize,
}

impl Rivals {
    fn new(bus: &Bus, server: &Server) -> Self {
        let clients = [0, 15].map(|db| bus.client_with(Options { db, ..Options::default() }));
        let connections = ["0", "15"].map(|db| Redis::connect(server, &["SELECT", db]));
        Self {
            ours: (clients, Listener::new(&bus.client(), "*")),
            theirs: (connections, Redis::connect(server, &["PSUBSCRIBE", "*"])),
            errors: 0,
            events: 0,
        }
    }

    fn compare(&mut self, db: usize, command: &[String], context: &str) {
        let mut ours =
            self.ours.0[db].execute(command).unwrap_or_else(|error| Reply::Error(error.to_string()));
        let mut theirs = self.theirs.0[db].ask(command);
        match (&*command[0].to_uppercase(), &mut ours, &mut theirs) {
            ("KEYS", Reply::Array(ours), Reply::Array(theirs)) => {
                [ours, theirs].into_iter().for_each(|names| names.sort_by_key(|name| format!("{name:?}")));
            }
            // The two ran at different instants. Lifetimes differ by far more than this.
            (name @ ("TTL" | "PTTL"), Reply::Integer(ours @ 0..), Reply::Integer(theirs @ 0..))
                if ours.abs_diff(*theirs) < if name == "TTL" { 100 } else { 100_000 } =>
            {
                *ours = *theirs;
            }
            _ => {}
        }
        assert_eq!(ours, theirs, "{context}: {command:?}");
        let events = self.theirs.1.arrived();
        assert_eq!(self.ours.1.arrived(), events, "{context}: {command:?}");
        self.errors += usize::from(matches!(ours, Reply::Error(_)));
        self.events += events.len();
    }
}

const NUMBERS: &str =
    "0|1|-1|7|-40|007|+1|-0| 1|1 |1.5|text||9223372036854775807|-9223372036854775808|9223372036854775808";
const BAD_TIMES: &str = "0|-1|-1000|soon||1.5|9223372036854775807|-9223372036854775808|9223372036854775";
const NEWER: &[&str] = &["NOSUCH", "KEAnom", "Q", "STIV", "danK", "XAT", "policy a", "DELEX"];

fn pick(rng: &mut Rng, choices: &str) -> String {
    rng.choice(comparable(choices, NEWER)).unwrap().to_owned()
}

fn key(rng: &mut Rng) -> String {
    if rng.u8(..10) == 0 {
        "long".repeat(300) + &pick(rng, "a|b")
    } else {
        pick(rng, "a|b|job:1|job:2||é\r\n\0*")
    }
}

/// A bad time, or one that does not run out during the test.
fn time(rng: &mut Rng) -> String {
    if rng.u8(..5) == 0 { pick(rng, BAD_TIMES) } else { (rng.u64(1..1_000_000) * 1_000_000).to_string() }
}

fn command(rng: &mut Rng) -> Vec<String> {
    let names = "SET|set|SET|SET|SET|SETEX|GET|GET|DEL|EXISTS|INCR|Decr|INCRBY|DECRBY|EXPIRE|PEXPIRE|TTL|PTTL|PERSIST|KEYS|\
        GETSET|APPEND|STRLEN|GETRANGE|SETRANGE|INCRBYFLOAT|MSETNX|RENAME|RENAMENX|COPY|TOUCH|PEXPIREAT|DELEX|XADD";
    let mut words = match rng.u8(..100) {
        0 => vec!["FLUSHDB".to_owned()],
        1 | 2 => {
            // None is invalid, since Redis then loses the flags that `A` hides.
            let flags = pick(rng, "KEA|KEAnom|Eg|K$|E$n|KEm|A|KE|Elshzt|KEg$xe|");
            return ["CONFIG", "SET", "notify-keyspace-events", &flags].map(str::to_owned).into();
        }
        3 => return ["CONFIG", "GET", "notify-keyspace-events"].map(str::to_owned).into(),
        _ => vec![pick(rng, names), key(rng)],
    };
    match &*words[0].to_uppercase() {
        "SET" => {
            words.push(pick(rng, NUMBERS));
            for _ in 0..rng.u8(..4) {
                let option = pick(rng, "EX|px|EX|PX|NX|xx|GET|get|KEEPTTL|EXAT|PXAT|LATER");
                let takes_time = ["EX", "px", "PX", "EXAT", "PXAT"].contains(&&*option);
                words.push(option);
                words.extend(takes_time.then(|| time(rng)));
            }
        }
        "SETEX" => words.extend([time(rng), pick(rng, NUMBERS)]),
        "DEL" | "EXISTS" | "TOUCH" => (0..rng.u8(..3)).for_each(|_| words.push(key(rng))),
        "INCRBY" | "DECRBY" | "GETSET" | "APPEND" | "INCRBYFLOAT" | "MSETNX" => {
            words.push(pick(rng, NUMBERS))
        }
        "GETRANGE" | "SETRANGE" => words.extend([pick(rng, "0|2|-1"), pick(rng, NUMBERS)]),
        "RENAME" | "RENAMENX" => words.push(key(rng)),
        "COPY" => words.extend(
            [key(rng)]
                .into_iter()
                .chain(pick(rng, "REPLACE|DB 15|db 0 replace|").split_whitespace().map(Into::into)),
        ),
        "PEXPIREAT" => words.push(pick(rng, "1|4000000000000")),
        "XADD" => words.extend(["1-*", "a", "b"].map(Into::into)),
        "EXPIRE" | "PEXPIRE" => {
            words.push(time(rng));
            (0..rng.u8(..3)).for_each(|_| words.push(pick(rng, "NX|xx|GT|lt|XX|no")));
        }
        "KEYS" => words[1] = pick(rng, "*|**|job:*|?|[ab]||*a|job:[^1]"),
        _ => {}
    }
    match rng.u8(..50) {
        0 if words.len() > 1 => _ = words.pop(),
        1 => words.push(pick(rng, "extra|ASYNC")),
        _ => {}
    }
    words
}

#[test]
fn random_commands_give_the_replies_and_notifications_of_redis() {
    for seed in 0..3 {
        for bus in Bus::both() {
            let (server, mut rng) = (Server::start(), Rng::with_seed(seed));
            let mut rivals = Rivals::new(&bus, &server);
            for step in 0..2_000 {
                let context = format!("{}, seed {seed}, step {step}", bus.address);
                rivals.compare(usize::from(rng.u8(..4) == 0), &command(&mut rng), &context);
            }
            assert!(rivals.errors > 100 && rivals.events > 100, "the commands were too tame");
        }
    }
}

#[test]
fn settings_and_mistakes_are_answered_in_the_words_of_redis() {
    let commands = "NOSUCH|nosuch a b|PING a b|ECHO|PUBSUB|PUBSUB nosuch|PUBSUB HELP a|PUBSUB NumPat a|\
        PUBSUB CHANNELS a b|PUBSUB shardchannels a b|CONFIG|CONFIG nosuch|CONFIG GET|CONFIG SET|CONFIG SET a|\
        CONFIG HELP a|CONFIG SET nosuch 1|CONFIG GET nosuch|CONFIG SET maxmemory 1 a|\
        CONFIG SET maxmemory 1 MAXMEMORY 2|CONFIG SET maxmemory lots|CONFIG SET maxmemory -1|\
        CONFIG SET MAXMEMORY 1.5gb|CONFIG SET maxmemory 2GB|CONFIG GET maxmemory|CONFIG SET maxmemory 300m|\
        CONFIG GET MAXMEMORY maxmemory|CONFIG SET maxmemory 99999999999999999999|CONFIG GET maxmemory|\
        CONFIG GET MAXMEMORY-P*|CONFIG SET maxmemory-policy a|CONFIG SET maxmemory-policy ALLKEYS-LRU|\
        CONFIG SET maxmemory-policy volatile-ttl maxmemory lots|CONFIG GET maxmemory-policy|\
        CONFIG SET notify-keyspace-events Q|CONFIG SET notify-keyspace-events STIVmEKconadtexzhsl$|CONFIG GET notify-*|\
        CONFIG SET notify-keyspace-events g$lshzxetdanK|CONFIG GET notify-*";
    for bus in Bus::both() {
        let server = Server::start();
        let mut rivals = Rivals::new(&bus, &server);
        for command in comparable(commands, NEWER) {
            rivals.compare(0, &command.split(' ').map(str::to_owned).collect::<Vec<_>>(), &bus.address);
        }
    }
}
