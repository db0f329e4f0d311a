//! The key commands as methods. Each is [`Client::execute`] with its reply converted.

use std::time::Duration;

use super::Client;
use crate::{Error, ErrorKind, Reply, Result};

/// The options of [`Client::set_with`] and [`Client::set_get`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetOptions {
    /// How long the key lives.
    pub lifetime: Lifetime,
    /// `Some(true)` sets only a key that exists (`XX`), and `Some(false)` only a new one (`NX`).
    pub if_exists: Option<bool>,
}

/// How long a key lives once it is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifetime {
    /// Until it is deleted or evicted.
    #[default]
    Unlimited,
    /// This long, rounded up to a millisecond (`PX`).
    For(Duration),
    /// Until the deadline that it already has (`KEEPTTL`).
    Unchanged,
}

impl Client {
    /// A key's value.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.execute([b"GET", key.as_ref()]).and_then(optional_bytes)
    }

    /// Sets a key, and clears any deadline that it had.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.set_with(key, value, SetOptions::default()).map(drop)
    }

    /// Sets a key that expires after `seconds`.
    pub fn setex(&self, key: impl AsRef<[u8]>, seconds: u64, value: impl AsRef<[u8]>) -> Result<()> {
        self.execute([b"SETEX", key.as_ref(), seconds.to_string().as_bytes(), value.as_ref()]).map(drop)
    }

    /// Sets a key if the options allow, and says whether it did.
    pub fn set_with(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: SetOptions,
    ) -> Result<bool> {
        self.set_command(key.as_ref(), value.as_ref(), options, None).map(|reply| reply != Reply::Nil)
    }

    /// Like [`Client::set_with`], but returns the value that the key had.
    pub fn set_get(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        options: SetOptions,
    ) -> Result<Option<Vec<u8>>> {
        self.set_command(key.as_ref(), value.as_ref(), options, Some("GET")).and_then(optional_bytes)
    }

    /// Deletes keys, and returns how many existed.
    pub fn del(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<u64> {
        self.count_keys("DEL", keys)
    }

    /// How many of these keys exist.
    pub fn exists(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<u64> {
        self.count_keys("EXISTS", keys)
    }

    /// Adds one to a key, which starts at zero, and returns the result.
    pub fn incr(&self, key: impl AsRef<[u8]>) -> Result<i64> {
        self.ask("INCR", key.as_ref(), None)
    }

    /// Like [`Client::incr`], subtracting one.
    pub fn decr(&self, key: impl AsRef<[u8]>) -> Result<i64> {
        self.ask("DECR", key.as_ref(), None)
    }

    /// Like [`Client::incr`], adding `amount`.
    pub fn incrby(&self, key: impl AsRef<[u8]>, amount: i64) -> Result<i64> {
        self.ask("INCRBY", key.as_ref(), Some(amount))
    }

    /// Like [`Client::incr`], subtracting `amount`.
    pub fn decrby(&self, key: impl AsRef<[u8]>, amount: i64) -> Result<i64> {
        self.ask("DECRBY", key.as_ref(), Some(amount))
    }

    /// Has a key expire after `seconds`, or deletes it if they are not positive. False if it is missing.
    pub fn expire(&self, key: impl AsRef<[u8]>, seconds: i64) -> Result<bool> {
        Ok(self.ask("EXPIRE", key.as_ref(), Some(seconds))? == 1)
    }

    /// Like [`Client::expire`], in milliseconds.
    pub fn pexpire(&self, key: impl AsRef<[u8]>, milliseconds: i64) -> Result<bool> {
        Ok(self.ask("PEXPIRE", key.as_ref(), Some(milliseconds))? == 1)
    }

    /// The seconds that a key has left: -1 if it has no deadline, and -2 if it is missing.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<i64> {
        self.ask("TTL", key.as_ref(), None)
    }

    /// Like [`Client::ttl`], in milliseconds.
    pub fn pttl(&self, key: impl AsRef<[u8]>) -> Result<i64> {
        self.ask("PTTL", key.as_ref(), None)
    }

    /// Clears a key's deadline, and says whether it had one.
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.ask("PERSIST", key.as_ref(), None)? == 1)
    }

    /// The keys that match a glob, in no particular order.
    pub fn keys(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>> {
        self.execute([b"KEYS", pattern.as_ref()]).and_then(list)
    }

    /// Deletes every key of this client's database, with no events.
    pub fn flushdb(&self) -> Result<()> {
        self.execute(["FLUSHDB"]).map(drop)
    }

    /// The names and values of the settings that match a glob.
    pub fn config_get(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        let words = self.execute(["CONFIG", "GET", pattern]).and_then(list)?;
        let text = |word: &[u8]| String::from_utf8_lossy(word).into_owned();
        Ok(words.as_chunks().0.iter().map(|[name, value]| (text(name), text(value))).collect())
    }

    /// Changes a setting, such as `notify-keyspace-events`, for the whole bus.
    pub fn config_set(&self, name: &str, value: &str) -> Result<()> {
        self.execute(["CONFIG", "SET", name, value]).map(drop)
    }

    fn set_command(
        &self,
        key: &[u8],
        value: &[u8],
        options: SetOptions,
        last: Option<&str>,
    ) -> Result<Reply> {
        let milliseconds;
        let lifetime = match options.lifetime {
            Lifetime::Unlimited => [None, None],
            Lifetime::Unchanged => [Some("KEEPTTL"), None],
            Lifetime::For(time) => {
                milliseconds = time.as_nanos().div_ceil(1_000_000).to_string();
                [Some("PX"), Some(&*milliseconds)]
            }
        };
        let condition = options.if_exists.map(|must_exist| if must_exist { "XX" } else { "NX" });
        let words = lifetime.into_iter().chain([condition, last]).flatten().map(str::as_bytes);
        self.execute([b"SET", key, value].into_iter().chain(words))
    }

    fn ask(&self, command: &str, key: &[u8], number: Option<i64>) -> Result<i64> {
        let number = number.map(|number| number.to_string());
        self.execute([command.as_bytes(), key].into_iter().chain(number.as_deref().map(str::as_bytes)))
            .and_then(integer)
    }

    fn count_keys(&self, command: &str, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<u64> {
        let mut words = vec![command.as_bytes().to_vec()];
        words.extend(keys.into_iter().map(|key| key.as_ref().to_vec()));
        self.run(words.into()).and_then(integer).map(|count| count as u64)
    }
}

fn integer(reply: Reply) -> Result<i64> {
    if let Reply::Integer(number) = reply { Ok(number) } else { Err(unexpected()) }
}

fn optional_bytes(reply: Reply) -> Result<Option<Vec<u8>>> {
    match reply {
        Reply::Nil => Ok(None),
        Reply::Bulk(bytes) => Ok(Some(bytes)),
        _ => Err(unexpected()),
    }
}

fn list(reply: Reply) -> Result<Vec<Vec<u8>>> {
    let Reply::Array(items) = reply else { return Err(unexpected()) };
    items.into_iter().map(|item| optional_bytes(item)?.ok_or_else(unexpected)).collect()
}

fn unexpected() -> Error {
    Error::new(ErrorKind::Response, "ERR the server's reply is not of the type that the command has")
}
