//! Seeded random stream commands give the bytes that a real Redis gives, in RESP2 and RESP3.
//!
//! Evened out: clock readings, the sizes of Redis's own tree, and the fields of `XINFO` that came after Redis 7.4.

use fastrand::Rng;

use crate::{
    servers::{IS_OLDER, Server, comparable, eventually},
    wire::{Served, Wire, array},
};

const STEPS: usize = 2_500;

/// A capital letter stands for a random word: see [`Script::word`]. A word after `?` comes half of the time.
const COMMANDS: &str = "xadd K A F|xadd K A F|xadd K A F|xadd K A F|xadd K A F|xadd K A F|xadd K A F F|\
    xadd K nomkstream A F|xadd K maxlen ?= L A F|xadd K minid ?= I A F|xlen K|xrange K R R|xrange K - + count N|\
    xrevrange K R R|xrevrange K + - count N|xdel K I|xdel K I I I|xtrim K maxlen ?= L|xtrim K minid I|\
    xread streams K I|xread count N streams K K I I|xread streams K $|xread count 2 streams K +|\
    xgroup create K G S ?mkstream|xgroup create K G 0 mkstream|xgroup create K G S entriesread N|\
    xgroup setid K G S|xgroup setid K G S entriesread N|xgroup createconsumer K G C|xgroup delconsumer K G C|\
    xreadgroup group G C count N ?noack streams K >|xreadgroup group G C count 2 streams K >|\
    xreadgroup group G C count 1 streams K >|xreadgroup group G C streams K K > >|\
    xreadgroup group G C streams K 0|xreadgroup group G C count N streams K I|xack K G I|xack K G I I I|\
    xpending K G|xpending K G R R N|xpending K G - + 10 C|xpending K G idle T - + 10|\
    xclaim K G C T I I I ?justid|xclaim K G C 0 I I ?force idle 3000000|xclaim K G C 0 I retrycount N lastid I|\
    xclaim K G C 0 I I time 1|xautoclaim K G C T R ?justid|xautoclaim K G C 0 0 count N|\
    xdelex K P ids 2 I I|xdelex K ids 1 I ?acked|xackdel K G P ids 3 I I I|xackdel K G ids 1 I|xtrim K P maxlen L|\
    xtrim K minid I P|xadd K P maxlen L A F|xreadgroup group G C claim 9000000000000 count N ?noack streams K >|\
    xinfo stream K|xinfo stream K full|xinfo stream K full count N|xinfo groups K|xinfo groups K|xinfo consumers K G";
const RARE: &str = "xgroup destroy K G|xsetid K I|xsetid K A entriesadded N maxdeletedid I|del K|unlink K K|type K|\
    set K 1|get K|incr K|mget K K|getdel K|getex K persist|setnx K 1|mset text 1 other 2|psetex text 9999999 1|\
    expire K 99999|persist K|exists K K|dbsize|scan 0 match s count 1000 type stream|scan x|scan 0 count 0|\
    xadd K maxlen 1 limit 5 A F|xadd K maxlen ~ 9999 limit N A F|xtrim K maxlen ~ 9999|xtrim K maxlen 1 minid 1|\
    xadd K 0-0 F|xadd K A odd|xread block 1 streams K $|xreadgroup group G C block 1 streams K >|xread block -1 streams K 0|\
    xread streams K >|xreadgroup group G C streams K $|xread group G C streams K 0|xread noack streams K 0|\
    xreadgroup count 1 noack streams K K > >|xdelex K P P ids N I|\
    xackdel K G ids N I I|xtrim K P P maxlen 1|xread claim 1 streams K 0|xreadgroup group G C claim N streams K 0|\
    xgroup nope K G|xinfo nope K|xgroup|xinfo";
/// Redis 7.0 lacks these, or answers them differently.
const NEWER: &[&str] = &[
    "K +",
    "xinfo",
    "K $",
    "xread streams K >",
    "xsetid",
    "entriesread",
    " P ",
    " I P",
    " ids ",
    "C claim",
    "xread claim",
];
const NEWER_FIELDS: [&str; 5] = ["idmp-", "pids-", "iids-", "radix-tree-", "nacked-"];

struct Script {
    random: Rng,
    /// The ids that are added hover around this.
    clock: u64,
}

impl Script {
    fn pick(&mut self, choices: &str) -> String {
        self.random.choice(choices.split('|').collect::<Vec<_>>()).unwrap().to_owned()
    }

    fn word(&mut self, template: &str) -> Vec<String> {
        let (ms, sequence) = (self.clock.saturating_sub(self.random.u64(..12)), self.random.u8(..5) / 3);
        let is_odd = self.random.u8(..40) == 0;
        let word = match template {
            "A" | "I" | "R" | "S" if is_odd => {
                self.pick("0|0-0|-|+|$|>||x|1-x|1-2-3|-1|(|(+|18446744073709551616|(18446744073709551615-18446744073709551615")
            }
            "N" | "L" | "T" if is_odd => self.pick("-1|-2|x||1.5|9223372036854775808"),
            "K" => self.pick("s|s|s|s|s|s|t|t|text"),
            "G" => self.pick("g|g|g|g|h|block"),
            "C" => self.pick("ann|bob|streams|"),
            "P" => self.pick("keepref|DELREF|delref|ACKED|acked"),
            "N" => self.pick("0|1|1|2|3|5|100"),
            "L" => self.pick("0|5|10|20|30|30|30"),
            "T" => self.pick("0|0|2000000"),
            "F" => return vec![self.pick("name|n||é\r\n"), "v".repeat(self.random.choice([0, 1, 9, 3_000]).unwrap())],
            "A" => {
                self.clock += self.random.u64(..2);
                let choices = format!("{0}-*|{0}-*|{0}-*|{0}-*|{0}|{0}-{sequence}", self.clock);
                self.pick(&choices)
            }
            "I" => self.pick(&format!("{ms}|{ms}-{sequence}")),
            "R" => self.pick(&format!("-|+|{ms}|{ms}-{sequence}|({ms}|({ms}-{sequence}")),
            "S" => self.pick(&format!("0|$|{ms}")),
            _ => match template.strip_prefix('?') {
                Some(word) => return Vec::from_iter(self.random.bool().then(|| word.to_owned())),
                None if template.len() > 1 && !"text other".contains(template) && self.random.bool() => template.to_uppercase(),
                None => template.to_owned(),
            },
        };
        vec![word]
    }

    fn command(&mut self) -> Vec<String> {
        let choices = if self.random.u8(..8) == 0 { RARE } else { COMMANDS };
        let template = self.random.choice(comparable(choices, NEWER)).unwrap();
        let mut words: Vec<_> = template.split(' ').flat_map(|word| self.word(word)).collect();
        match self.random.u8(..60) {
            0 if words.len() > 1 && !*IS_OLDER => _ = words.pop(),
            1 if !*IS_OLDER => words.push("extra".into()),
            _ => {}
        }
        words
    }
}

/// One value of a frame: its first line, with a string's bytes, and the values inside it.
#[derive(Debug, PartialEq)]
struct Value(String, Vec<Value>);

impl Value {
    fn parse(frame: &mut &[u8]) -> Self {
        let line = frame.split_inclusive(|&byte| byte == b'\n').next().unwrap();
        let length = str::from_utf8(&line[1..]).unwrap().trim().parse::<usize>().ok();
        let body = if line[0] == b'$' { length.map_or(0, |length| length + 2) } else { 0 };
        let inside = length.unwrap_or(0)
            * [b'*', b'%'].iter().position(|&kind| kind == line[0]).map_or(0, |at| at + 1);
        let own = frame.split_off(..line.len() + body).unwrap().escape_ascii().to_string();
        Self(own, (0..inside).map(|_| Self::parse(frame)).collect())
    }

    fn has_word(&self, word: &str) -> bool {
        self.0.starts_with('$') && self.0.contains(&format!("\\n{word}"))
    }

    fn even_out(&mut self) {
        while let Some(at) =
            self.1.iter().position(|value| NEWER_FIELDS.iter().any(|name| value.has_word(name)))
        {
            self.1.drain(at..at + 2);
        }
        if !self.1.is_empty() {
            self.0.truncate(1);
        }
        // The third value of a pending entry, and the one after `idle`, are times. Only those that were set count.
        let is_pending = self.1.len() == 4 && self.1[0].0.starts_with('$') && self.1[2].0.starts_with(':');
        for at in 0..self.1.len() {
            let is_idle = at > 0 && ["idle", "inactive"].iter().any(|name| self.1[at - 1].has_word(name));
            match self.1[at]
                .0
                .strip_prefix(':')
                .and_then(|text| text.trim_end_matches("\\r\\n").parse::<u64>().ok())
            {
                Some(1_000_000_000_000..) => self.1[at].0 = "a time".into(),
                Some(ms) if is_idle || is_pending && at == 2 => self.1[at].0 = format!("{}", ms / 1_000_000),
                _ => self.1[at].even_out(),
            }
        }
    }
}

/// The replies to `commands`, and then the events that they caused.
fn ask([wire, events]: &mut [Wire; 2], commands: &[Vec<String>]) -> (Vec<Value>, Vec<String>) {
    wire.send(commands.iter().flat_map(|words| array(words)).collect::<Vec<_>>());
    let mut replies: Vec<_> = commands.iter().map(|_| Value::parse(&mut &wire.frame()[..])).collect();
    replies.iter_mut().for_each(Value::even_out);
    events.send("PING\r\n");
    let frames = std::iter::repeat_with(|| events.frame().escape_ascii().to_string());
    (replies, frames.take_while(|frame| !frame.contains("pong")).collect())
}

fn compare(seed: u64, protocol: u8) {
    let (redis, served) = (Server::start(), Served::start());
    // A trim with `ACKED` may stop at the end of one of Redis's nodes.
    redis.cli(&["CONFIG", "SET", "stream-node-max-entries", "0", "stream-node-max-bytes", "0"]);
    let mut sides = [redis.port, served.listener.port().unwrap()].map(|port| {
        let [mut wire, mut events] = [(); 2].map(|()| Wire::to_port(port));
        wire.call(&format!("HELLO {protocol}"));
        wire.call("CONFIG SET notify-keyspace-events Egtn$");
        events.call("PSUBSCRIBE *");
        [wire, events]
    });
    let (mut script, mut errors, mut events) = (Script { random: Rng::with_seed(seed), clock: 1 }, 0, 0);
    for step in 0..STEPS {
        let mut commands: Vec<_> =
            (0..script.random.choice([1, 1, 1, 4]).unwrap()).map(|_| script.command()).collect();
        if commands.len() > 1 && script.random.bool() {
            commands = [vec![vec!["multi".into()]], commands, vec![vec!["exec".into()]]].concat();
        }
        let [theirs, ours] = sides.each_mut().map(|wires| ask(wires, &commands));
        let context = || format!("seed {seed}, step {step}: {commands:.30?}");
        for (ours, theirs) in ours.0.iter().zip(&theirs.0) {
            assert_eq!(ours, theirs, "{}", context());
        }
        assert!(*IS_OLDER || ours.1 == theirs.1, "{}: {:?} against {:?}", context(), ours.1, theirs.1);
        errors += ours.0.iter().filter(|reply| reply.0.starts_with('-')).count();
        events += ours.1.len();
    }
    assert!((100..STEPS).contains(&errors) && events > 300, "{errors} errors and {events} events");
}

fn seeds(first: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("NEARCAST_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    (first..).step_by(2).take(count)
}

#[test]
fn streams_answer_as_redis_does_in_resp2() {
    seeds(0).for_each(|seed| compare(seed, 2));
}

#[test]
fn streams_answer_as_redis_does_in_resp3() {
    seeds(1).for_each(|seed| compare(seed, 3));
}

/// No two entries are as old as each other when they are claimed, since Redis would keep those in the order of delivery.
#[test]
fn a_read_claims_the_entries_that_have_been_idle_for_longest() {
    let commands = "xadd s 1 a 1|xadd s 2 a 2|xadd s 3 a 3|xadd s 4 a 4|xadd s 5 a 5|xadd s 6 a 6|xgroup create s g 0|\
        xreadgroup group g ann count 5 streams s >|xclaim s g ann 0 1 idle 3000000|xclaim s g ann 0 2 idle 9000000|\
        xclaim s g ann 0 3 idle 5000000 retrycount 7|xclaim s g ann 0 4 idle 7000000|xdel s 2|\
        xreadgroup group g bob claim 2000000 count 2 streams s >|xpending s g - + 9|\
        xreadgroup group g bob claim 2000000 streams s 0|xreadgroup group g cy claim 2000000 noack block 0 streams s >|\
        xpending s g - + 9|xreadgroup group g cy claim 2000000 block 1 streams s >|xinfo consumers s g|xack s g 1 3 4|\
        xclaim s g ann 0 5|xreadgroup group g dan claim 150 block 0 streams s >|xpending s g - + 9";
    let commands = commands.split('|').filter(|command| !(*IS_OLDER && command.contains(" claim ")));
    let commands: Vec<Vec<_>> =
        commands.map(|command| command.split(' ').map(Into::into).collect()).collect();
    for protocol in [2, 3] {
        let (redis, served) = (Server::start(), Served::start());
        let [theirs, ours] = [redis.port, served.listener.port().unwrap()].map(|port| {
            let [mut wire, mut events] = [(); 2].map(|()| Wire::to_port(port));
            wire.call(&format!("HELLO {protocol}"));
            events.call("PSUBSCRIBE *");
            ask(&mut [wire, events], &commands).0
        });
        for ((ours, theirs), command) in ours.iter().zip(&theirs).zip(&commands) {
            assert!(
                ours == theirs || *IS_OLDER && command[0] == "xinfo",
                "{command:?}: {ours:?} against {theirs:?}"
            );
        }
    }
}

/// The members of one group all wait on the same keys. Redis sends a member that it has nothing for to the back
/// of its other keys' queues, which would change the order among those that do not.
const BLOCKED_READS: &str = "xread block 0 streams s $|xread block 0 count 1 streams s t $ $|xread block 0 streams t I|\
    xreadgroup group g C block 0 ?noack streams s >|xreadgroup group g C count 1 block 0 streams s >|\
    xreadgroup group g C claim 2000000 block 0 streams s >|\
    xreadgroup group h C count 1 block 0 streams s t > >|xreadgroup group h C block 0 streams s t > >";
const WRITES: &str = "xadd s A F|xadd s A F|xadd s A F|xadd s A F|xadd t A F|xadd t A F|xadd s maxlen 0 A F|xdel s I|\
    xgroup create s g $ mkstream|xgroup create s h $ mkstream|xgroup create t h $ mkstream|xack s g I I I|\
    xreadgroup group g C count 1 streams s >|xgroup delconsumer s g C|xpending s g|xpending s h - + 100|xpending t h";
const ENDINGS: &str =
    "del s|unlink s t|set t 1|del t|del t|expire s 0|xgroup destroy s g|flushdb|xgroup setid s g I";

/// Which readers are blocked, by their names.
fn blocked_on_redis(wire: &mut Wire) -> Vec<usize> {
    let list = wire.call("CLIENT LIST");
    let names =
        list.lines().filter(|line| line.contains(" flags=b")).filter_map(|line| line.split_once(" name="));
    names.map(|(_, rest)| rest[..1].parse().unwrap()).collect()
}

fn compare_blocked(seed: u64, protocol: u8) {
    const READERS: usize = 8;
    let (redis, served) = (Server::start(), Served::start());
    let mut sides = [redis.port, served.listener.port().unwrap()].map(|port| {
        let connect = |name| {
            let mut wire = Wire::to_port(port);
            wire.call(&format!("HELLO {protocol} SETNAME {name}"));
            wire
        };
        (connect(READERS), Vec::from_iter((0..READERS).map(connect)))
    });
    let next = |wire: &mut Wire| {
        let mut value = Value::parse(&mut &wire.frame()[..]);
        value.even_out();
        value
    };
    let (mut script, mut blocked) = (Script { random: Rng::with_seed(seed), clock: 1 }, Vec::new());
    let (mut with_entries, mut with_errors) = (0, 0);
    for step in 0..STEPS / 2 {
        let (reader, length) = (script.random.usize(..READERS), script.random.choice([1, 1, 2, 4]).unwrap());
        let (is_read, is_transaction) = (!blocked.contains(&reader), script.random.u8(..4) == 0);
        let mut command = |choices| {
            let choices = if !is_read && script.random.u8(..25) == 0 { ENDINGS } else { choices };
            script
                .pick(&comparable(choices, &["C claim"]).join("|"))
                .split(' ')
                .flat_map(|word| script.word(word))
                .collect::<Vec<_>>()
        };
        let mut commands = match is_read {
            true => vec![command(BLOCKED_READS)],
            false => (0..length).map(|_| command(WRITES)).collect(),
        };
        if is_transaction && !is_read {
            commands = [vec![vec!["multi".into()]], commands, vec![vec!["exec".into()]]].concat();
        }
        let (bytes, context) = (
            Vec::from_iter(commands.iter().flat_map(|words| array(words))),
            format!("seed {seed}, step {step}, with {blocked:?} blocked: {commands:.30?}"),
        );
        if is_read {
            sides.iter_mut().for_each(|(_, readers)| readers[reader].send(&bytes));
            let (writer, readers) = &mut sides[0];
            while !readers[reader].has_input() && !blocked_on_redis(writer).contains(&reader) {}
            blocked.push(reader);
        } else {
            let [theirs, ours] = sides.each_mut().map(|(writer, _)| {
                writer.send(&bytes);
                Vec::from_iter(commands.iter().map(|_| next(writer)))
            });
            assert_eq!(ours, theirs, "{context}");
        }
        let still_blocked = blocked_on_redis(&mut sides[0].0);
        for answered in blocked.extract_if(.., |reader| !still_blocked.contains(reader)) {
            let [theirs, ours] = sides.each_mut().map(|(_, readers)| next(&mut readers[answered]));
            // An older server refuses in other words.
            let are_refusals = *IS_OLDER && ours.0.starts_with('-') && theirs.0.starts_with('-');
            assert!(
                ours == theirs || are_refusals,
                "reader {answered}, {context}: {ours:?} against {theirs:?}"
            );
            *(if ours.0.starts_with('-') { &mut with_errors } else { &mut with_entries }) +=
                usize::from(!is_read);
        }
        let count = format!("blocked_clients:{}\r", blocked.len());
        eventually(&context, || sides[1].0.call("INFO clients").contains(&count));
    }
    assert!(with_entries > 100 && with_errors > 5, "{with_entries} were served, and {with_errors} refused");
}

#[test]
fn blocked_reads_are_served_as_redis_serves_them() {
    seeds(0).zip([2, 3].into_iter().cycle()).for_each(|(seed, protocol)| compare_blocked(seed, protocol));
}
