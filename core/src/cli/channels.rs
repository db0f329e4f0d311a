//! `nearcast channels`.

use std::{ffi::OsString, io::Write};

use super::{
    Outcome,
    terminal::{Escaped, Standard},
};
use crate::{Client, Reply};

/// How many channels one query asks about.
const BATCH: usize = 1024;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// List only the channels that match this glob pattern
    pattern: Option<OsString>,
    /// List shard channels
    #[arg(long)]
    shard: bool,
}

pub(super) fn run(client: &Client, arguments: Arguments) -> Outcome {
    let pattern = arguments.pattern.as_ref().map(|pattern| pattern.as_encoded_bytes());
    let (mut names, query) = match arguments.shard {
        true => (client.shard_channels(pattern)?, "SHARDNUMSUB"),
        false => (client.channels(pattern)?, "NUMSUB"),
    };
    names.sort_unstable();
    let mut output = Standard::output();
    for names in names.chunks(BATCH) {
        let command = ["PUBSUB", query].map(str::as_bytes).into_iter().chain(names.iter().map(Vec::as_slice));
        let Reply::Array(items) = client.execute(command)? else { continue };
        for pair in items.chunks(2) {
            if let [Reply::Bulk(name), Reply::Integer(count @ 1..)] = pair {
                writeln!(output, "{}\t{count}", Escaped(name))?;
            }
        }
    }
    Ok(output.flush()?)
}
