//! `nearcast copy`. It uses only Redis's own commands, so either side may be any address.
//!
//! It keeps no record of its progress. A key that is already the same on both sides is passed over, so a
//! copy that was interrupted is simply run again.

mod databases;
mod settings;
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
    let of = |side: &'static str| move |error: Error| Error::new(error.kind(), format!("{side}: {error}"));
    let from = join_existing(&arguments.from).map_err(of("the source"))?;
    let to = Client::connect(&arguments.to).map_err(of("the target"))?;
    if to.address().starts_with("memory://") {
        return Err("the target: memory:// would end with this command".into());
    }
    let mut tally = Tally::new();
    let copied = copy_databases(&from, &to, &arguments, &mut tally);
    if copied.is_ok() {
        settings::report_differences(&from, &to, &mut tally);
    }
    tally.finish(copied)
}

fn copy_databases(from: &Client, to: &Client, arguments: &Arguments, tally: &mut Tally) -> Result<()> {
    let (from_db, to_db) = (from.options().db, to.options().db);
    let pattern = arguments.pattern.as_encoded_bytes();
    let run_id = getrandom::u64().map_err(|cause| Error::io("make an id", io::Error::other(cause)))?;
    let between = |from_db, to_db| Databases {
        from: from.in_database(from_db),
        to: to.in_database(to_db),
        may_replace: arguments.replace,
        run_id,
    };
    between(from_db, to_db).copy(pattern, tally)?;
    if from_db != 0 {
        return Ok(());
    }
    for db in 1.. {
        match from.in_database(db).execute(["DBSIZE"]) {
            Err(error) if lacks_database(&error) => break,
            Err(error) => return Err(error),
            Ok(Reply::Integer(0)) => {}
            Ok(_) if to_db == 0 => between(db, db).copy(pattern, tally)?,
            Ok(_) => between(db, db).refuse_all(pattern, "the target's address names one database", tally)?,
        }
    }
    Ok(())
}

/// A cluster has only database 0.
fn lacks_database(error: &Error) -> bool {
    ["out of range", "cluster mode"].iter().any(|cause| error.message().contains(cause))
}

impl Databases {
    fn copy(&self, pattern: &[u8], tally: &mut Tally) -> Result<()> {
        match self.check_that_they_differ() {
            Err(error) if lacks_database(&error) => {
                let cause = format!("{} has no database {}", self.to.address(), self.to.options().db);
                return self.refuse_all(pattern, &cause, tally);
            }
            outcome => outcome?,
        }
        self.scan(pattern, tally, |keys, tally| self.copy_keys(keys, tally))?;
        if settings::may_evict(&self.to) {
            self.scan(pattern, tally, |keys, tally| self.report_missing(keys, tally))?;
        }
        Ok(())
    }

    fn refuse_all(&self, pattern: &[u8], cause: &str, tally: &mut Tally) -> Result<()> {
        self.scan(pattern, tally, |keys, tally| {
            keys.iter().for_each(|key| tally.count(key, Copied::Refused(cause.to_owned())));
            Ok(())
        })
    }

    /// Shows `visit` the source's keys, some hundreds at a time.
    fn scan(
        &self,
        pattern: &[u8],
        tally: &mut Tally,
        visit: impl Fn(&[Vec<u8>], &mut Tally) -> Result<()>,
    ) -> Result<()> {
        tally.db = self.from.options().db;
        let mut cursor = b"0".to_vec();
        loop {
            let scan = [b"SCAN", &*cursor, b"MATCH", pattern, b"COUNT", KEYS_PER_SCAN.as_bytes()];
            let [next, keys] = pair(self.from.execute(scan)?)?;
            let mut keys = items(keys)?.into_iter().map(bytes).collect::<Result<Vec<_>>>()?;
            keys.retain(|key| !key.starts_with(PROBE_PREFIX.as_bytes()));
            visit(&keys, tally)?;
            cursor = bytes(next)?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }

    /// A target that evicts accepts every write, and so may drop what was copied earlier.
    fn report_missing(&self, keys: &[Vec<u8>], tally: &mut Tally) -> Result<()> {
        let in_target = ask_of_each(&self.to, "EXISTS", keys);
        // The source is asked last, so that a key that has just expired on both sides is not missed.
        for ((key, in_target), kind) in keys.iter().zip(in_target).zip(ask_of_each(&self.from, "TYPE", keys))
        {
            let is_copyable =
                matches!(&kind?, Reply::Status(kind) if ["string", "stream"].contains(&&**kind));
            if is_copyable && in_target? == Reply::Integer(0) {
                tally.count(key, Copied::Missing);
            }
        }
        Ok(())
    }

    /// One store can have many addresses, and replacing a stream with itself would delete it.
    fn check_that_they_differ(&self) -> Result<()> {
        let key = format!("{PROBE_PREFIX}{:x}", self.run_id);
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
