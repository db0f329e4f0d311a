//! Every way of matching, held to Redis's recorded answers and to a naive matcher.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::syntax::Parsed;
use super::{Pattern, PatternIndex, segments};

const MAX_PATTERN: usize = 16 * 1024;
const MAX_CHANNEL: usize = 64 * 1024;

fn redis_cases() -> impl Iterator<Item = (Vec<u8>, Vec<u8>, bool)> {
    include_str!("../../../tests/data/glob-cases.jsonl").lines().map(|line| {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let bytes = |field: &str| hex::decode(case[field].as_str().unwrap()).unwrap();
        (bytes("pattern"), bytes("channel"), case["match"].as_bool().unwrap())
    })
}

fn matching<V>(index: &mut PatternIndex<V>, channel: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    index.for_each_match(channel, |pattern, _| found.push(pattern.to_vec()));
    found.sort();
    found
}

#[track_caller]
fn assert_answer(pattern: &[u8], channel: &[u8], expected: bool) {
    let mut index = PatternIndex::default();
    index.get_or_insert_with(pattern, || ());
    let answers = (Pattern::new(pattern).matches(channel), matching(&mut index, channel).len());
    let case = format_args!("{} on {}", pattern.escape_ascii(), channel.escape_ascii());
    assert_eq!(answers, (expected, usize::from(expected)), "{case}");
}

/// Shares no code with the module. `reachable[i]` says that the pattern so far matches `i` bytes.
fn naive_matches(pattern: &[u8], channel: &[u8]) -> bool {
    if channel.is_empty() {
        return pattern.is_empty();
    }
    let mut reachable = vec![false; channel.len() + 1];
    reachable[0] = true;
    let mut at = 0;
    while at < pattern.len() && reachable.contains(&true) {
        if pattern[at] == b'*' {
            (1..=channel.len()).for_each(|i| reachable[i] |= reachable[i - 1]);
            at += 1;
            continue;
        }
        for i in (0..channel.len()).rev() {
            reachable[i + 1] = reachable[i] && naive_step(&pattern[at..], channel[i]).0;
        }
        reachable[0] = false;
        at += naive_step(&pattern[at..], 0).1;
    }
    reachable[channel.len()]
}

/// Whether the pattern's first item accepts `byte`, and how long that item is.
fn naive_step(pattern: &[u8], byte: u8) -> (bool, usize) {
    match pattern[0] {
        b'?' => return (true, 1),
        b'\\' if pattern.len() > 1 => return (pattern[1] == byte, 2),
        b'[' => {}
        literal => return (literal == byte, 1),
    }
    let negated = pattern.get(1) == Some(&b'^');
    let (mut at, mut found) = (1 + usize::from(negated), false);
    while at < pattern.len() && pattern[at] != b']' {
        let (from, to, width) = if pattern[at] == b'\\' && at + 1 < pattern.len() {
            (pattern[at + 1], pattern[at + 1], 2)
        } else if at + 2 < pattern.len() && pattern[at + 1] == b'-' {
            (pattern[at], pattern[at + 2], 3)
        } else {
            (pattern[at], pattern[at], 1)
        };
        let [from, to, byte] = [from, to, byte].map(u8::cast_signed);
        found |= (from..=to).contains(&byte) || (to..=from).contains(&byte);
        at += width;
    }
    (found != negated, at + 1)
}

fn random_bytes(rng: &mut Rng, alphabet: &[u8], max_len: usize) -> Vec<u8> {
    (0..rng.usize(..=max_len)).map(|_| *rng.choice(alphabet).unwrap()).collect()
}

#[test]
fn every_matcher_gives_redis_answers() {
    for (pattern, channel, expected) in redis_cases() {
        assert_answer(&pattern, &channel, expected);
        assert_eq!(segments::matches(&Parsed::new(&pattern), &channel), expected);
        assert_eq!(naive_matches(&pattern, &channel), expected);
    }
}

#[test]
fn a_changing_index_reports_what_a_naive_matcher_does() {
    let alphabets: [(&[u8], &[u8]); 3] =
        [(b"ab*", b"ab"), (b"aabb**?", b"aabbc"), (b"aab***?[[]]^-\\\xff", b"aaabb]^-\\\xff\0")];
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (pattern_bytes, channel_bytes) = alphabets[seed as usize % alphabets.len()];
        let mut index = PatternIndex::default();
        let mut model = BTreeMap::new();
        for round in 0..400 {
            let pattern = random_bytes(&mut rng, pattern_bytes, 9);
            assert_eq!(index.get_mut(&pattern), model.get_mut(&pattern));
            let value = *index.get_or_insert_with(&pattern[..], || round);
            assert_eq!(value, *model.entry(pattern).or_insert(round));
            if rng.usize(..100) < model.len() {
                let victim = rng.choice(model.keys()).unwrap().clone();
                assert_eq!(index.remove(&victim), model.remove(&victim));
                assert_eq!(index.remove(&victim), None);
            }
            let channel = random_bytes(&mut rng, channel_bytes, 10);
            let mut expected: Vec<_> = model.keys().cloned().collect();
            expected.retain(|pattern| naive_matches(pattern, &channel));
            assert_eq!(matching(&mut index, &channel), expected, "seed {seed}, round {round}");
        }
        let listed = index.iter().map(|(pattern, &value)| (pattern.to_vec(), value));
        assert_eq!(listed.collect::<BTreeMap<_, _>>(), model);
    }
}

#[test]
fn a_channel_that_matched_nothing_matches_a_pattern_added_later() {
    let mut index = PatternIndex::default();
    for n in 0..100 {
        index.get_or_insert_with(format!("*idle{n}*").as_bytes(), || ());
    }
    for channel in ["news".to_owned(), "n".repeat(119), "n".repeat(120), String::new()] {
        let channel = channel.as_bytes();
        assert!(matching(&mut index, channel).is_empty());
        index.get_or_insert_with(channel, || ());
        assert_eq!(matching(&mut index, channel), [channel]);
        assert_eq!(matching(&mut index, channel), [channel]);
    }
}

#[test]
fn patterns_longer_than_their_keys_match_as_a_naive_matcher_does() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..150 {
        let mut channel = random_bytes(&mut rng, b"aaab", 400);
        let star_odds = rng.usize(2..150);
        let mut pattern = Vec::new();
        for &byte in &channel {
            match rng.usize(..20) {
                _ if rng.usize(..star_odds) == 0 => pattern.push(b'*'),
                0 => pattern.push(b'?'),
                1 => pattern.extend(b"[ab]"),
                _ => pattern.push(byte),
            }
        }
        channel.insert(rng.usize(..=channel.len()), b'b');
        assert_answer(&pattern, &channel, naive_matches(&pattern, &channel));
    }
}

#[test]
fn the_largest_patterns_match_the_largest_channels() {
    let only_a = "a".repeat(MAX_CHANNEL);
    let ends_in_b = format!("{}b", &only_a[1..]);
    for (before, unit, after) in [
        ("", "*", "b"),
        ("", "*a", "*b*"),
        ("", "*?", "*b*"),
        ("", "?", "*b"),
        ("*", "?", "b"),
        ("*", "a", "b*"),
        ("*", "a?", "b*"),
        ("*", "[^b]", "b*"),
        ("*[", "b", "]*"),
    ] {
        let repeats = (MAX_PATTERN - before.len() - after.len()) / unit.len();
        let pattern = format!("{before}{}{after}", unit.repeat(repeats));
        assert_answer(pattern.as_bytes(), ends_in_b.as_bytes(), true);
        assert!(!Pattern::new(pattern.as_bytes()).matches(only_a.as_bytes()));
    }
}

#[test]
fn a_glob_answers_even_when_its_states_outgrow_its_cache() {
    let pattern = format!("*a{}", "?".repeat(40));
    let mut rng = Rng::with_seed(2);
    let compiled = Pattern::new(pattern.as_bytes());
    assert!(compiled.is_compiled());
    for _ in 0..8 {
        let name: Vec<u8> = (0..1000).map(|_| rng.u8(b'a'..=b'b')).collect();
        assert_eq!(compiled.matches(&name), name[name.len() - 41] == b'a');
    }
}

#[test]
fn deeply_nested_patterns_fit_a_small_stack() {
    let nest = || {
        for unit in ["a", "?", "*a"] {
            let patterns: Vec<_> = (1..=400).map(|depth| unit.repeat(depth) + "*").collect();
            let mut index = PatternIndex::default();
            for pattern in &patterns {
                index.get_or_insert_with(pattern.as_bytes(), || ());
            }
            assert_eq!(matching(&mut index, &[b'a'; 2000]).len(), patterns.len());
            assert!(index.remove(patterns[399].as_bytes()).is_some());
        }
    };
    let thread = std::thread::Builder::new().stack_size(256 * 1024);
    thread.spawn(nest).unwrap().join().unwrap();
}

#[test]
fn an_index_can_move_between_threads() {
    fn assert_send<T: Send>() {}
    assert_send::<PatternIndex<()>>();
}
