//! `nearcast copy`. It uses only Redis's own commands, so either side may be any address.
//!
//! It keeps no record of its progress. A key that is already the same on both sides is passed over, so a
//! copy that was interrupted is simply run again.

mod databases;
mod stream;
mod strings;
mod tally;

use std::io;

use self::{
    databases::{Databases, ask_of_each},
    tally::{Copied, Tally},
};
use super::{Outcome, buses::join_existing};
use crate::{
    Client, Error, ErrorKind, Lifetime, Reply, Result, SetOptions,
    client::entry::{bytes, items, pair},
};

const KEYS_PER_SCAN: &str = "500";
const PROBE_PREFIX: &str = "nearcast-copy-probe:";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The address to copy from
    from: String,
    /// The address to copy to
    to: String,
    /// Copy only the keys that match this glob pattern
    #[arg(long = "match", value_name = "PATTERN", default_value = "*")]
    pattern: std::ffi::OsString,
    /// Overwrite keys that exist and differ
    #[arg(long)]
    replace: bool,
}

pub(super) fn run(arguments: Arguments) -> Outcome {
    let (from, to) = (join_existing(&arguments.from)?, Client::connect(&arguments.to)?);
    let (pattern, mut tally) = (arguments.pattern.as_encoded_bytes(), Tally::new());
    let between = |from, to| Databases { from, to, may_replace: arguments.replace };
    if from.options().db != 0 || to.options().db != 0 {
        between(from, to).copy(pattern, &mut tally)?;
    } else {
        for db in 0.. {
            let databases = between(from.in_database(db), to.in_database(db));
            match databases.from.execute(["DBSIZE"]) {
                Err(error) if lacks_database(&error) => break,
                Ok(Reply::Integer(0)) if db > 0 => {}
                size => size.and_then(|_| databases.copy(pattern, &mut tally))?,
            }
        }
    }
    tally.finish()
}

/// A cluster has only database 0.
fn lacks_database(error: &Error) -> bool {
    ["out of range", "cluster mode"].iter().any(|cause| error.message().contains(cause))
}

impl Databases {
    fn copy(&self, pattern: &[u8], tally: &mut Tally) -> Result<()> {
        tally.db = self.from.options().db;
        let has_target = match self.check_that_they_differ() {
            Err(error) if lacks_database(&error) => false,
            outcome => outcome.map(|()| true)?,
        };
        let mut cursor = b"0".to_vec();
        loop {
            let scan = [b"SCAN", &*cursor, b"MATCH", pattern, b"COUNT", KEYS_PER_SCAN.as_bytes()];
            let [next, keys] = pair(self.from.execute(scan)?)?;
            let mut keys = items(keys)?.into_iter().map(bytes).collect::<Result<Vec<_>>>()?;
            keys.retain(|key| !key.starts_with(PROBE_PREFIX.as_bytes()));
            if has_target {
                self.copy_keys(&keys, tally)?;
            } else {
                let cause = format!("{} has no database {}", self.to.address(), self.to.options().db);
                keys.iter().for_each(|key| tally.count(key, Copied::Refused(cause.clone())));
            }
            cursor = bytes(next)?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }

    /// One store can have many addresses, and replacing a stream with itself would delete it.
    fn check_that_they_differ(&self) -> Result<()> {
        let number = getrandom::u64().map_err(|cause| Error::io("name a key", io::Error::other(cause)))?;
        let key = format!("{PROBE_PREFIX}{number:x}");
        let lifetime = Lifetime::For(std::time::Duration::from_secs(60));
        self.to.set_with(&key, "", SetOptions { lifetime, if_exists: None })?;
        let seen = self.from.exists([&key]);
        self.to.del([&key])?;
        if seen? == 0 {
            return Ok(());
        }
        let text = format!("{} and {} are the same store", self.from.address(), self.to.address());
        Err(Error::new(ErrorKind::Argument, text))
    }

    fn copy_keys(&self, keys: &[Vec<u8>], tally: &mut Tally) -> Result<()> {
        let mut string_keys = Vec::new();
        for (key, kind) in keys.iter().zip(ask_of_each(&self.from, "TYPE", keys)) {
            let Reply::Status(kind) = kind? else { continue };
            match &*kind {
                "none" => {}
                "string" => string_keys.push(key.as_slice()),
                "stream" => {
                    let copied = stream::copy(self, key, tally);
                    tally.settle(key, copied)?;
                }
                _ => {
                    tally.count(key, Copied::Refused(format!("it is a {kind}, and not a string or a stream")))
                }
            }
        }
        strings::copy(self, &string_keys, tally)
    }
}
