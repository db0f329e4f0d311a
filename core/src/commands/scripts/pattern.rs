//! A dry run of Lua's pattern matching, under the script's limits.
//!
//! Lua's own matcher cannot be interrupted, and a short pattern can keep it for years or overflow the stack.
//! So the same steps are taken here first, and Lua's then runs only if they ended in time.

use mlua::{Lua, Value};

use super::meter;

const MOST_CAPTURES: usize = 32;
const STEPS_BETWEEN_CHECKS: usize = 4096;

/// The limits have stopped the script, or Lua will refuse the pattern at this point.
struct Ended;

/// Where a match ends, if there is one.
type Outcome = Result<Option<usize>, Ended>;

#[derive(Clone, Copy, PartialEq)]
enum CaptureEnd {
    Open,
    /// It captures only its position.
    Position,
    At(usize),
}

struct DryRun<'a> {
    text: &'a [u8],
    captures: Vec<(usize, CaptureEnd)>,
    steps: usize,
}

/// The guard of `string.find`, `match`, `gmatch` or `gsub`, by its name.
pub(super) fn rehearse(lua: &Lua, name: &str, arguments: (Value, Value, Value, Value)) -> mlua::Result<()> {
    let (text, pattern, third, fourth) = arguments;
    let (Some(text), Some(pattern)) = (lua.coerce_string(text)?, lua.coerce_string(pattern)?) else {
        return Ok(());
    };
    let (text, whole_pattern) = (text.as_bytes(), pattern.as_bytes());
    let pattern = whole_pattern.split(|&byte| byte == 0).next().unwrap_or_default();
    let mut run = DryRun { text: &text, captures: Vec::new(), steps: 0 };
    if name == "gmatch" {
        run.count_matches(0, pattern, false, usize::MAX);
        return meter::check();
    }
    let (is_anchored, items) = pattern.strip_prefix(b"^").map_or((false, pattern), |items| (true, items));
    if name == "gsub" {
        let most = lua.coerce_number(fourth)?.map_or(usize::MAX, |most| (most as i64 as i32).max(0) as usize);
        // Lua reads the whole replacement for each match.
        let replacement = third.as_string().map_or(0, |text| text.as_bytes().len());
        return meter::check_size(run.count_matches(0, items, is_anchored, most).saturating_mul(replacement));
    }
    let start = match lua.coerce_number(third)?.map_or(1, |start| start as isize) {
        start @ 0.. => start.unsigned_abs().saturating_sub(1).min(text.len()),
        back => text.len().saturating_sub(back.unsigned_abs()),
    };
    let asks_for_plain = !matches!(fourth, Value::Nil | Value::Boolean(false));
    if name == "find" && (asks_for_plain || !pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte))) {
        let first = whole_pattern.first().copied().unwrap_or(0);
        memchr::memchr_iter(first, &text[start..]).any(|at| {
            run.spend(whole_pattern.len()).is_err() || text[start + at..].starts_with(&whole_pattern)
        });
    } else {
        run.count_matches(start, items, is_anchored, 1);
    }
    meter::check()
}

impl DryRun<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), Ended> {
        self.steps += steps;
        if self.steps < STEPS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.steps = 0;
        meter::check().map_err(|_| Ended)
    }

    fn count_matches(&mut self, mut at: usize, pattern: &[u8], is_anchored: bool, most: usize) -> usize {
        let mut count = 0;
        while count < most && at <= self.text.len() {
            self.captures.clear();
            let Ok(end) = self.rest(at, pattern) else { break };
            count += usize::from(end.is_some());
            at = if is_anchored { usize::MAX } else { end.unwrap_or(0).max(at + 1) };
        }
        count
    }

    /// Matches all of `pattern` from `at`. It recurses just where Lua does.
    fn rest(&mut self, mut at: usize, mut pattern: &[u8]) -> Outcome {
        // Costly enough that the depth is checked every few levels.
        self.spend(STEPS_BETWEEN_CHECKS / 32)?;
        loop {
            let end;
            (end, pattern) = match *pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', ..] => return self.open_capture(at, &pattern[2..], CaptureEnd::Position),
                [b'(', ..] => return self.open_capture(at, &pattern[1..], CaptureEnd::Open),
                [b')', ..] => return self.close_capture(at, &pattern[1..]),
                [b'%', b'b', open, close, ..] => (self.balanced(at, open, close)?, &pattern[4..]),
                [b'%', b'f', b'[', ..] => {
                    let (set, after) = split_item(&pattern[2..])?;
                    let byte = |at: usize| self.text.get(at).copied().unwrap_or(0);
                    let is_frontier = !is_in(byte(at.wrapping_sub(1)), set) && is_in(byte(at), set);
                    self.spend(set.len())?;
                    (is_frontier.then_some(at), after)
                }
                [b'%', b'b' | b'f', ..] => return Err(Ended),
                [b'%', digit @ b'0'..=b'9', ..] => (self.repeated(at, digit)?, &pattern[2..]),
                _ => match split_item(pattern)? {
                    (item, [b'?', after @ ..]) => {
                        if self.has(at, item)?
                            && let Some(end) = self.rest(at + 1, after)?
                        {
                            return Ok(Some(end));
                        }
                        (Some(at), after)
                    }
                    (item, [b'*', after @ ..]) => return self.longest(at, 0, item, after),
                    (item, [b'+', after @ ..]) => return self.longest(at, 1, item, after),
                    (item, [b'-', after @ ..]) => return self.shortest(at, item, after),
                    (item, after) => (self.has(at, item)?.then_some(at + 1), after),
                },
            };
            let Some(end) = end else { return Ok(None) };
            at = end;
        }
    }

    fn has(&mut self, at: usize, item: &[u8]) -> Result<bool, Ended> {
        self.spend(item.len()).map(|()| self.text.get(at).is_some_and(|&byte| is_in(byte, item)))
    }

    fn longest(&mut self, at: usize, least: usize, item: &[u8], after: &[u8]) -> Outcome {
        let mut last = at;
        while self.has(last, item)? {
            last += 1;
        }
        (at + least..=last).rev().find_map(|at| self.rest(at, after).transpose()).transpose()
    }

    fn shortest(&mut self, mut at: usize, item: &[u8], after: &[u8]) -> Outcome {
        loop {
            match self.rest(at, after)? {
                None if self.has(at, item)? => at += 1,
                end => return Ok(end),
            }
        }
    }

    fn open_capture(&mut self, at: usize, after: &[u8], end: CaptureEnd) -> Outcome {
        if self.captures.len() == MOST_CAPTURES {
            return Err(Ended);
        }
        self.captures.push((at, end));
        self.rest(at, after).inspect(|_| _ = self.captures.pop())
    }

    fn close_capture(&mut self, at: usize, after: &[u8]) -> Outcome {
        let index = self.captures.iter().rposition(|&(_, end)| end == CaptureEnd::Open).ok_or(Ended)?;
        self.captures[index].1 = CaptureEnd::At(at);
        self.rest(at, after).inspect(|_| self.captures[index].1 = CaptureEnd::Open)
    }

    /// `%1` to `%9`.
    fn repeated(&mut self, at: usize, digit: u8) -> Outcome {
        match *self.captures.get(usize::from(digit.wrapping_sub(b'1'))).ok_or(Ended)? {
            (_, CaptureEnd::Open) => Err(Ended),
            (_, CaptureEnd::Position) => Ok(None),
            (start, CaptureEnd::At(end)) => {
                self.spend(1 + end - start)?;
                Ok(self.text[at..].starts_with(&self.text[start..end]).then_some(at + end - start))
            }
        }
    }

    /// `%b`.
    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Outcome {
        let Some(inside) = self.text[at..].strip_prefix(&[open]) else { return Ok(None) };
        let mut depth = 1;
        let length = inside.iter().position(|&byte| {
            depth += if byte == close { -1 } else { isize::from(byte == open) };
            depth == 0
        });
        self.spend(1 + length.unwrap_or(inside.len())).map(|()| length.map(|length| at + length + 2))
    }
}

/// The first item, which matches one byte, and what follows it.
fn split_item(pattern: &[u8]) -> Result<(&[u8], &[u8]), Ended> {
    let mut length = 1 + usize::from(pattern[0] == b'%' || pattern.starts_with(b"[^"));
    if pattern[0] == b'[' {
        loop {
            length += if *pattern.get(length).ok_or(Ended)? == b'%' { 2 } else { 1 };
            if pattern.get(length) == Some(&b']') {
                return Ok(pattern.split_at(length + 1));
            }
        }
    }
    pattern.split_at_checked(length).ok_or(Ended)
}

fn is_in(byte: u8, item: &[u8]) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => is_in_class(byte, *class),
        [b'[', b'^', set @ .., _] => !is_in_set(byte, set),
        [b'[', set @ .., _] => is_in_set(byte, set),
        _ => item == [byte],
    }
}

fn is_in_set(byte: u8, mut set: &[u8]) -> bool {
    loop {
        let is_found;
        (is_found, set) = match set {
            [] => return false,
            [b'%', class, rest @ ..] => (is_in_class(byte, *class), rest),
            // What it escapes is the closing bracket.
            [b'%'] => return byte == b']',
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [one, rest @ ..] => (*one == byte, rest),
        };
        if is_found {
            return true;
        }
    }
}

fn is_in_class(byte: u8, class: u8) -> bool {
    let is_member = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return class == byte,
    };
    is_member == class.is_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dry run that took another path than Lua would bound nothing.
    #[test]
    fn it_ends_where_lua_does() {
        const PARTS: &str = "a b a b . % ( ) () * + - ? $ ^ [ ] [^ %a %A %d %s %1 %2 %bab %b() %f[a] a-c 1";
        let (lua, parts): (_, Vec<_>) = (Lua::new(), PARTS.split(' ').collect());
        let find: mlua::Function = lua.load("string.find").eval().unwrap();
        let (mut random, mut matches) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let pattern: String =
                (0..random.usize(1..7)).map(|_| random.choice(&parts).copied().unwrap()).collect();
            let text: String = (0..random.usize(..7))
                .map(|_| random.choice("aabb1 ()]%".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let ours =
                DryRun { text: text.as_bytes(), captures: Vec::new(), steps: 0 }.rest(0, pattern.as_bytes());
            matches += usize::from(matches!(ours, Ok(Some(_))));
            match find.call::<(Option<usize>, Option<usize>)>((&*text, format!("^{pattern}"))) {
                Ok((_, end)) => assert_eq!(ours.ok(), Some(end), "{pattern} in {text:?}"),
                // Lua finds this only once the match has ended.
                Err(error) if error.to_string().contains("unfinished capture") => {
                    assert!(matches!(ours, Ok(Some(_))))
                }
                Err(error) => assert!(ours.is_err(), "{pattern} in {text:?}: {error}"),
            }
        }
        assert!(matches > 2_000, "{matches}");
    }
}
