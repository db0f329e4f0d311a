//! Scripts and the commands on strings give the bytes that a real Redis gives, in RESP2 and RESP3.

use fastrand::Rng;

use crate::{
    servers::{IS_OLDER, Server, comparable},
    wire::{Served, Wire, array},
};

const STEPS: usize = 1_500;

/// A capital letter stands for a random word: see [`word`].
const COMMANDS: &str = "set K V|set K V pxat T|get K|del K|incr K|getset K V|append K V|strlen K|getrange K N N|\
    setrange K N V|incrbyfloat K F|incrbyfloat n F|msetnx K V K V|msetnx K V K|rename K K|renamenx K K|copy K K|\
    copy K K replace|copy K K db N replace|copy K K db|touch K K|expireat K T|pexpireat K T C|expiretime K|\
    pexpiretime K|set K V ifeq V|set K V ifeq V get pxat T|set K V ifne V|set K V nx ifeq V|delex K|delex K ifeq V|\
    delex K ifne V|delex K ifeq|xadd K 1-* a V|xrange K - +|xgroup create K g 0|xreadgroup group g c streams K >|\
    xpending K g|mget K K|type K|dbsize|publish K V";
const NEWER: &[&str] = &["ifeq", "ifne", "delex"];
/// `E` stands for another of these, `S` for a command's words and `V` for a value.
const EXPRESSIONS: &str = "redis.call(S)|redis.call(S)|redis.pcall(S)|redis.pcall(S)|{E, E}|{E, E, E}|{ok = E}|\
    {err = E}|{map = {a = E}}|{pcall(redis.call, S)}|E or E|E and E|not E|(E) == (E)|type(E)|tonumber((E))|(E) .. V|\
    (E) + 0.5|#(E)|cjson.encode({E})|cjson.decode(cjson.encode({E}))|redis.sha1hex((E))|redis.status_reply((E))|\
    ARGV[1]|KEYS[1]|V|-7.9|true|false|nil";

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(comparable(choices, NEWER)).unwrap()
}

fn word<'a>(random: &mut Rng, template: &'a str) -> &'a str {
    let choices = match template {
        "K" => "a|a|b|c|n|",
        "V" => "1|1|10|-2.5|text|a b|é|",
        "N" => "0|0|1|2|5|-1|-3|-100|16|x",
        "F" => "1|0.1|0.2|-0.3|5000.1|3.0e3|-1e-18|.5|7e-17|1e25|-1e25|inf|nan|x| 1|1e|1e5000|",
        "T" => "4000000000001|4000000000999|5000000000500|9000000000000|1|-1|x|9223372036854775807",
        "C" => "nx|xx|gt|lt|no",
        _ => template,
    };
    pick(random, choices)
}

fn command(random: &mut Rng) -> Vec<String> {
    pick(random, COMMANDS).split(' ').map(|template| word(random, template).to_owned()).collect()
}

fn expression(random: &mut Rng, depth: usize) -> String {
    let template =
        std::iter::repeat_with(|| pick(random, EXPRESSIONS)).find(|one| depth < 3 || !one.contains('E'));
    let template = template.unwrap();
    if template.ends_with("[1]") {
        return template.to_owned();
    }
    let expand = |letter| match letter {
        'E' => expression(random, depth + 1),
        'S' => format!("'{}'", command(random).join("', '")),
        'V' => format!("'{}'", word(random, "V")),
        other => other.into(),
    };
    template.chars().map(expand).collect()
}

struct Rivals {
    wires: [Wire; 2],
    _ends: (Served, Server),
}

impl Rivals {
    fn new(protocol: u8) -> Self {
        let (served, server) = (Served::start(), Server::start());
        let mut wires = [served.connect(), Wire::to_port(server.port)];
        wires.iter_mut().for_each(|wire| _ = wire.call(&format!("HELLO {protocol}")));
        Self { wires, _ends: (served, server) }
    }

    #[track_caller]
    fn compare(&mut self, words: &[impl AsRef<[u8]> + std::fmt::Debug]) -> String {
        let [ours, theirs] = self.wires.each_mut().map(|wire| {
            wire.send(array(words));
            wire.frame().escape_ascii().to_string()
        });
        assert_eq!(ours, theirs, "{words:?}");
        ours
    }
}

#[test]
fn listed_scripts_give_the_bytes_of_redis() {
    for protocol in [2, 3] {
        let mut rivals = Rivals::new(protocol);
        for line in
            include_str!("scripts.txt").lines().filter(|line| !(*IS_OLDER && line.ends_with("-- newer")))
        {
            match line.strip_prefix('!') {
                Some(command) => rivals.compare(&command.split(' ').collect::<Vec<_>>()),
                None => rivals.compare(&["EVAL", &line.replace("\\N", "\n"), "0"]),
            };
        }
    }
}

#[test]
fn random_scripts_and_commands_give_the_bytes_of_redis() {
    for (seed, protocol) in (0..4).zip([2, 3].into_iter().cycle()) {
        let (mut rivals, mut random) = (Rivals::new(protocol), Rng::with_seed(seed));
        let (mut shas, mut errors) = (vec!["0".repeat(40)], 0);
        for _ in 0..STEPS {
            let start = pick(&mut random, "|||redis.setresp(3)");
            let script = format!(
                "{start} local _ = {}\nreturn {}",
                expression(&mut random, 1),
                expression(&mut random, 0)
            );
            let sha = random.choice(&shas).unwrap().clone();
            let (key, value) = (word(&mut random, "K"), word(&mut random, "V"));
            let reply = match random.u8(..100) {
                0 => rivals.compare(&["SCRIPT", "FLUSH"]),
                1..4 => rivals.compare(&["SCRIPT", "EXISTS", &sha, "x"]),
                4..8 => {
                    shas.push(rivals.compare(&["SCRIPT", "LOAD", &script])[7..47].to_owned());
                    continue;
                }
                8..18 => rivals.compare(&[pick(&mut random, "EVALSHA|evalsha_ro"), &sha, "1", key, value]),
                18..22 => {
                    rivals.compare(&["MULTI"]);
                    rivals.compare(&["EVAL", &script, "1", key, value]);
                    rivals.compare(&["GET", key]);
                    rivals.compare(&["EXEC"])
                }
                22..60 => {
                    rivals.compare(&[pick(&mut random, "EVAL|eval|EVAL|EVAL_RO"), &script, "1", key, value])
                }
                _ => rivals.compare(&command(&mut random)),
            };
            errors += usize::from(reply.starts_with('-'));
        }
        assert!((STEPS / 10..STEPS * 2 / 3).contains(&errors), "{errors} errors");
    }
}
