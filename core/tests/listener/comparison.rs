//! Seeded random commands over several connections give the bytes that a real Redis gives.
//!
//! Two things are evened out: what `HELLO` says of the server, and orders that Redis takes from a
//! randomly seeded hash table.

use fastrand::Rng;
use nearcast::{
    Client,
    listener::{Config, Listener},
};

use crate::{
    servers::{IS_OLDER, Server, comparable},
    wire::{Served, Wire, array},
};

const CONNECTIONS: usize = 4;
const STEPS: usize = 400;
const CHANNELS: &[&[u8]] = &[b"a", b"b", b"news:1", b"news:2", b"", b"\xff\0\r\n", b"*"];
const PATTERNS: &[&[u8]] = &[b"*", b"news:*", b"[ab]", b"news:?", b"", b"\\*", b"a"];

/// `C` stands for a channel, `P` for a pattern, and `D` for any bytes.
const COMMON: &str = "publish C D|spublish C D|subscribe C|subscribe C C C|psubscribe P|psubscribe P P|ssubscribe C|\
    ssubscribe C C|unsubscribe C|unsubscribe C C|punsubscribe P|sunsubscribe C|unsubscribe|punsubscribe|sunsubscribe|\
    publish C D|publish C D|publish C D|pubsub numsub C C|pubsub shardnumsub C|pubsub numpat|pubsub channels|\
    pubsub channels P|pubsub shardchannels|ping|ping D|echo D";
const RARE: &str = "pubsub|pubsub numsub|pubsub numpat x|pubsub nope|pubsub channels a b|publish C|subscribe|ping a b|\
    echo|nope|nope a b|select 1|select 0|select 16|select x|select 01|select 99999999999|client|client nope|\
    client getname|client setname one|client setname C|client setname|client setinfo lib-name x|client setinfo x y|\
    client setinfo lib-ver C|client list nope|client list type x|client list id x|client kill id 0|\
    client kill id 99999|client kill x y|client kill id 1 x|client kill nowhere:1|client kill user x|\
    client kill maxage x|config|config nope|config get|config set a|config get client-output-buffer-limit|\
    config get client-out*|config get databases|config set client-output-buffer-limit x|command nope|\
    command info nope|info nope|auth secret|auth default secret|auth a b c|auth|get|set C|\
    config get notify-*|config set notify-keyspace-events KEA";
const KEYS: &str = "set C D|set C D nx get|get C|del C C|exists C|incr C|ttl C|psubscribe __key*";
/// Redis 8 leaves out its answer to a wrong password while earlier replies are unsent.
const ALONE: &str = "auth x|auth a b|hello 2 auth default x";
/// These end a transaction or change the protocol, so they stay out of one.
const OUTSIDE: &str = "hello 3|hello 3|hello 2|hello|hello 4|hello x|hello 3 nope|hello 3 setname two|hello 3 auth a|\
    hello 3 auth default secret|reset|reset x|exec|discard|multi x";
const NEWER: &[&str] = &["setinfo", "maxage"];

/// What one connection sends at once.
#[derive(Default)]
struct Step {
    bytes: Vec<u8>,
    is_unordered: bool,
    has_reset: bool,
}

impl Step {
    fn random(random: &mut Rng, has_password: bool) -> Self {
        let mut step = Self::default();
        if random.u8(..30) == 0 {
            step.add(random, ALONE);
            return step;
        }
        for _ in 0..random.usize(1..4) {
            match random.u8(..11) {
                0 => step.add_transaction(random),
                1 => step.add(random, OUTSIDE),
                2 | 3 => step.add(random, RARE),
                4 => step.add(random, KEYS),
                _ => step.add(random, COMMON),
            }
        }
        // Redis hangs up on a client that is logged out while a list such as `PUBSUB CHANNELS` is unsent.
        if has_password && step.has_reset {
            step = Self::default();
            step.add(random, "reset");
        }
        step
    }

    fn add_transaction(&mut self, random: &mut Rng) {
        self.add(random, "multi");
        for _ in 0..random.usize(..5) {
            let choices = [RARE, "multi", KEYS, COMMON, COMMON, COMMON][random.usize(..6)];
            self.add(random, choices);
        }
        self.add(random, "exec|exec|exec|exec|discard|reset|exec x");
    }

    fn add(&mut self, random: &mut Rng, choices: &str) {
        let template = random.choice(comparable(choices, NEWER)).unwrap();
        self.is_unordered |= template.ends_with("unsubscribe") || template.contains("channels");
        self.has_reset |= template == "reset";
        let mut words: Vec<Vec<u8>> = Vec::new();
        for word in template.split(' ') {
            words.push(match word {
                "C" => random.choice(CHANNELS).unwrap().to_vec(),
                "P" => random.choice(PATTERNS).unwrap().to_vec(),
                "D" => {
                    (0..random.choice([0, 1, 9, 10, 99, 100, 1000]).unwrap()).map(|_| random.u8(..)).collect()
                }
                _ if words.is_empty() && random.bool() => word.to_uppercase().into(),
                _ => word.into(),
            });
        }
        if random.u8(..4) > 0 {
            return self.bytes.extend(array(&words));
        }
        for word in words {
            self.bytes.extend(format!(" \"{}\"", word.escape_ascii()).bytes());
        }
        self.bytes.extend(random.choice(["\r\n", "\n", " \r\n\r\n"]).unwrap().bytes());
    }
}

/// All that the connection has been sent so far.
fn transcript(wire: &mut Wire, is_unordered: bool) -> Vec<String> {
    // Refused or not, this is answered, and the reply names it.
    wire.send("end-of-step\r\n");
    let (mut frames, mut messages) = (Vec::new(), Vec::new());
    loop {
        let frame = if *IS_OLDER { without_messages(&wire.frame(), &mut messages) } else { wire.frame() };
        let mut frame = frame.escape_ascii().to_string();
        if *IS_OLDER {
            frame =
                frame.replace(", with args beginning with: \\r", "\\r").replace("HELLO <proto> ", "HELLO ");
        }
        if frame.contains("end-of-step") {
            break;
        }
        frames.push(match frame.split_once("proto").filter(|(start, _)| start.contains("server")) {
            Some((start, rest)) => format!("{} {}", &start[..3], &rest[..6]),
            None => frame,
        });
    }
    if *IS_OLDER {
        frames = [vec![frames.concat()], messages].concat();
    }
    for matches in frames.chunk_by_mut(|one, next| one.contains("pmessage") && next.contains("pmessage")) {
        matches.sort();
    }
    if is_unordered {
        frames = frames.iter().flat_map(|frame| frame.split("\\r\\n")).map(String::from).collect();
        frames.sort();
    }
    frames
}

/// Moves the messages out of a frame. Redis 7.0 sends a client its own message ahead of the reply,
/// even inside the reply to `EXEC`, so there the replies are held to their order and the messages to theirs.
fn without_messages(mut frame: &[u8], messages: &mut Vec<String>) -> Vec<u8> {
    let number = |line: &[u8]| str::from_utf8(&line[1..]).unwrap().trim().parse::<usize>().ok();
    let mut values = Vec::new();
    while let Some(line) = frame.split_inclusive(|&byte| byte == b'\n').next() {
        let body = if b"$=".contains(&line[0]) { number(line).map_or(0, |length| length + 2) } else { 0 };
        values.push(frame.split_off(..line.len() + body).unwrap());
    }
    while let Some(word) = values.iter().position(|value| value.ends_with(b"message\r\n")) {
        let end = word + number(values[word - 1]).unwrap();
        messages.push(values.drain(word - 1..end).collect::<Vec<_>>().concat().escape_ascii().to_string());
    }
    values.concat()
}

fn compare(redis: &Server, listener: &Listener, seeds: std::ops::Range<u64>, has_password: bool) {
    // The listener's own limit for subscribers is its client's mailbox limit.
    let mut admin = Wire::to_port(redis.port);
    if has_password {
        admin.call("AUTH secret");
    }
    assert_eq!(admin.call("CONFIG SET client-output-buffer-limit 'pubsub 128mb 32mb 60'"), "+OK\r\n");
    drop(admin);
    let connect = |port| [(); CONNECTIONS].map(|()| Wire::to_port(port));
    let mut sides = [connect(redis.port), connect(listener.port().unwrap())];
    let mut messages = [0, 0];
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        for number in 0..STEPS {
            let actor = random.usize(..CONNECTIONS);
            let mut step = Step::random(&mut random, has_password);
            // Left to chance, a connection is mostly logged out, or a RESP2 subscriber.
            if step.has_reset && actor > 0 {
                let greeting = ["hello 2 auth default secret", "hello 3 auth default secret"][actor % 2];
                step.add(&mut random, greeting);
            }
            let [theirs, ours] = sides.each_mut().map(|wires| {
                wires[actor].send(&step.bytes);
                // The actor is first, so that the step is over before the others are asked.
                let order = (0..CONNECTIONS).map(|offset| (actor + offset) % CONNECTIONS);
                order
                    .map(|index| transcript(&mut wires[index], step.is_unordered && index == actor))
                    .collect::<Vec<_>>()
            });
            assert_eq!(ours, theirs, "seed {seed}, step {number}: {}", step.bytes.escape_ascii());
            for frame in ours.iter().flatten().filter(|frame| frame.contains("message")) {
                messages[usize::from(frame.starts_with('>'))] += 1;
            }
        }
    }
    assert!(messages.iter().all(|&count| count > 50), "too few messages in RESP2 and RESP3: {messages:?}");
}

#[test]
fn the_host_bus_answers_as_redis_does() {
    compare(&Server::start(), &Served::start().listener, 0..4, false);
}

#[test]
fn the_memory_bus_answers_as_redis_does() {
    let client = Client::connect("memory://comparison").unwrap();
    let listener = Listener::start(&client, Config { port: 0, ..Config::default() }).unwrap();
    compare(&Server::start(), &listener, 10..14, false);
}

#[test]
fn a_listener_with_a_password_answers_as_redis_does() {
    let served =
        Served::with(Default::default(), Config { password: Some("secret".into()), ..Config::default() });
    compare(&Server::start_with(&["--requirepass", "secret"]), &served.listener, 20..24, true);
}

#[test]
fn malformed_frames_and_odd_quoting_are_answered_as_redis_does() {
    let (redis, served) = (Server::start(), Served::start());
    let requests: &[&[u8]] = &[
        b"*x\r\n",
        b"*01\r\n",
        b"*+1\r\n",
        b"*\r\n",
        b"*99999999999999999999\r\n",
        b"*1\r\n+a\r\n",
        b"*1\r\n*1\r\n*1\r\n",
        b"*1\r\n$x\r\n",
        b"*1\r\n$-1\r\n",
        b"*0\r\n*-1\r\n\r\n \nping\n",
        b"ping\r\n\"a\r\n",
        b"echo \"a\"b\r\n",
        b"echo 'a\r\n",
        b"echo a\"b c\"\r\necho 'a\\'b\\n'\r\necho \"\\x41\\n\\q\\xz\\a\\b\\\\\"\necho\t''\n",
        b"POST / HTTP/1.1\r\n",
        b"Host: localhost\r\n",
    ];
    for request in requests {
        let [theirs, ours] = [Wire::to_port(redis.port), served.connect()].map(|mut wire| {
            wire.send([request, &b"quit\r\n"[..]].concat());
            wire.rest().escape_ascii().to_string()
        });
        assert_eq!(ours, theirs, "{}", request.escape_ascii());
    }
}
