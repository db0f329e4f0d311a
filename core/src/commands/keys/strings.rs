//! Reading and writing values.

use super::expiry::{self, MILLISECONDS, SECONDS};
use crate::{
    Error, Reply, Result,
    commands::{
        replies::value_reply,
        syntax::{integer, is, ok, syntax_error, wrong_arity},
    },
    keyspace::Keys,
    limits,
};

#[derive(Default)]
struct SetArguments<'a> {
    /// `XX` is true and `NX` is false.
    must_exist: Option<bool>,
    /// `IFEQ` is true and `IFNE` is false.
    must_equal: Option<bool>,
    expected: &'a [u8],
    returns_old: bool,
    lifetime: Option<Expiry>,
    time: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Expiry {
    /// `KEEPTTL`.
    Keep,
    /// `PERSIST`.
    Clear,
    /// With the unit, in milliseconds.
    For(i64),
    Until(i64),
}

const LIFETIMES: [(&str, Expiry); 6] = [
    ("keepttl", Expiry::Keep),
    ("persist", Expiry::Clear),
    ("ex", Expiry::For(SECONDS)),
    ("px", Expiry::For(MILLISECONDS)),
    ("exat", Expiry::Until(SECONDS)),
    ("pxat", Expiry::Until(MILLISECONDS)),
];

impl<'a> SetArguments<'a> {
    /// An option may be repeated, but not contradicted.
    fn parse(words: &'a [Vec<u8>], is_set: bool) -> Option<Self> {
        fn choose<T: Copy + PartialEq>(choice: &mut Option<T>, value: T) -> Option<()> {
            (*choice.get_or_insert(value) == value).then_some(())
        }
        let (mut options, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            if is_set && (is(word, "nx") || is(word, "xx")) {
                choose(&mut options.must_exist, is(word, "xx"))?;
            } else if is_set && (is(word, "ifeq") || is(word, "ifne")) {
                choose(&mut options.must_equal, is(word, "ifeq"))?;
                options.expected = words.next()?;
            } else if is_set && is(word, "get") {
                options.returns_old = true;
            } else {
                let &(_, lifetime) = LIFETIMES.iter().find(|(name, _)| is(word, name))?;
                choose(&mut options.lifetime, lifetime)?;
                match lifetime {
                    Expiry::Keep | Expiry::Clear => (is_set == (lifetime == Expiry::Keep)).then_some(())?,
                    _ => options.time = words.next()?,
                }
            }
        }
        options.must_exist.and(options.must_equal).is_none().then_some(options)
    }

    fn deadline(&self, now_ms: u64, command: &str) -> Result<Option<u64>> {
        let (unit, base_ms) = match self.lifetime {
            Some(Expiry::For(unit)) => (unit, now_ms),
            Some(Expiry::Until(unit)) => (unit, 0),
            Some(Expiry::Keep | Expiry::Clear) | None => return Ok(None),
        };
        match integer(self.time)? {
            ..=0 => Err(expiry::invalid_time(command)),
            time => expiry::deadline(time, unit, base_ms, command).map(|deadline| Some(deadline as u64)),
        }
    }

    fn store(&self, keys: &mut Keys<'_>, name: &[u8], new: &[u8], command: &str) -> Result<Reply> {
        let deadline = self.deadline(keys.now_ms, command)?;
        let mut key = if self.returns_old { keys.find_to_read(name)? } else { keys.find(name)? };
        let old = self.returns_old.then(|| value_reply(keys, &key)).transpose()?;
        let (existed, was_stream) = (key.exists(), key.is_stream());
        let is_equal = self.must_equal.is_some() && keys.value(&key)? == Some(self.expected);
        if self.must_exist == Some(!existed) || self.must_equal == Some(!is_equal) {
            return Ok(old.unwrap_or(Reply::Nil));
        }
        if deadline.is_some_and(|deadline| deadline <= keys.now_ms) {
            keys.delete(&mut key)?;
        } else {
            let kept = key.deadline().filter(|_| self.lifetime == Some(Expiry::Keep));
            keys.write(&mut key, new, deadline.or(kept))?;
            if existed {
                keys.notify(b'o', "overwritten", &key)?;
            }
            if was_stream {
                keys.notify(b'c', "type_changed", &key)?;
            }
            keys.notify(b'$', "set", &key)?;
            if deadline.is_some() {
                keys.notify(b'g', "expire", &key)?;
            }
        }
        Ok(old.unwrap_or_else(ok))
    }
}

pub fn get(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut key = keys.find_to_read(&words[0])?;
    keys.touch(&mut key)?;
    value_reply(keys, &key)
}

pub fn set(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    SetArguments::parse(&words[2..], true).ok_or_else(syntax_error)?.store(keys, &words[0], &words[1], "set")
}

pub fn set_for(keys: &mut Keys<'_>, words: &[Vec<u8>], command: &str, unit: i64) -> Result<Reply> {
    let options = SetArguments { lifetime: Some(Expiry::For(unit)), time: &words[1], ..Default::default() };
    options.store(keys, &words[0], &words[2], command)
}

pub fn setnx(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let options = SetArguments { must_exist: Some(false), ..Default::default() };
    Ok(Reply::Integer((options.store(keys, &words[0], &words[1], "setnx")? != Reply::Nil).into()))
}

pub fn getset(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    SetArguments { returns_old: true, ..Default::default() }.store(keys, &words[0], &words[1], "getset")
}

pub fn mset(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (pairs, []) = words.as_chunks() else { return Err(wrong_arity(b"mset")) };
    // No refusal may come after the first write.
    pairs.iter().try_for_each(|[name, value]| limits::check_key(name).and(limits::check_value(value)))?;
    keys.promise_room(words.iter().map(Vec::len).sum())?;
    pairs.iter().try_fold(ok(), |_, [name, value]| SetArguments::default().store(keys, name, value, "mset"))
}

pub fn msetnx(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (pairs, []) = words.as_chunks() else { return Err(wrong_arity(b"msetnx")) };
    for [name, _] in pairs {
        if keys.find(name)?.exists() {
            return Ok(Reply::Integer(0));
        }
    }
    mset(keys, words).map(|_| Reply::Integer(1))
}

pub fn delex(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    if !matches!(words.len(), 1 | 3) {
        return Err(wrong_arity(b"delex"));
    }
    let mut key = keys.find(&words[0])?;
    let goes = match words {
        [_, _, _] if key.is_stream() => {
            return Err(Error::response("ERR Key should be of string type if conditions are specified"));
        }
        [_, condition, expected] if key.exists() => {
            if !is(condition, "ifeq") && !is(condition, "ifne") {
                return Err(Error::response("ERR Invalid condition. Use IFEQ or IFNE"));
            }
            (keys.value(&key)? == Some(expected)) == is(condition, "ifeq")
        }
        _ => true,
    };
    Ok(Reply::Integer((goes && keys.delete(&mut key)?).into()))
}

pub fn mget(keys: &mut Keys<'_>, names: &[Vec<u8>]) -> Result<Reply> {
    let mut get = |name: &Vec<u8>| {
        let mut key = keys.find_to_read(name)?;
        keys.touch(&mut key)?;
        if key.is_stream() { Ok(Reply::Nil) } else { value_reply(keys, &key) }
    };
    names.iter().map(&mut get).collect::<Result<_>>().map(Reply::Array)
}

pub fn getdel(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut key = keys.find_to_read(&words[0])?;
    value_reply(keys, &key).and_then(|value| keys.delete(&mut key).map(|_| value))
}

pub fn getex(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let options = SetArguments::parse(&words[1..], false).ok_or_else(syntax_error)?;
    let mut key = keys.find_to_read(&words[0])?;
    let value = value_reply(keys, &key)?;
    if key.exists() {
        match options.deadline(keys.now_ms, "getex")? {
            Some(deadline) => expiry::set_deadline(keys, &mut key, deadline)?,
            None if options.lifetime.is_some() => _ = expiry::clear_deadline(keys, &mut key)?,
            None => keys.touch(&mut key)?,
        }
    }
    Ok(value)
}
