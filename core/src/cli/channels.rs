//! `nearcast channels`.

use std::{ffi::OsString, io::Write};

use super::{
    Outcome,
    terminal::{Escaped, print_notice},
};
use crate::{Client, Scope, limits, patterns::Pattern, snapshot::Topic, sys::terminal::StandardStream};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// List only the names that match this glob pattern, and the patterns that match it as a channel
    pattern: Option<OsString>,
    /// List shard channels
    #[arg(long)]
    shard: bool,
}

pub(super) fn run(client: &Client, arguments: Arguments) -> Outcome {
    let wanted = arguments.pattern.as_ref().map(|pattern| pattern.as_encoded_bytes());
    let filter = wanted
        .map(|glob| limits::check_name(Scope::Pattern, glob).map(|()| Pattern::new(glob)))
        .transpose()?;
    let mut output = StandardStream::output();
    for Topic { scope, name, subscribers, .. } in client.topics()? {
        let hears_it = |channel| Pattern::new(&name).matches(channel);
        let is_wanted = filter.as_ref().is_none_or(|filter| filter.matches(&name))
            || scope == Scope::Pattern && wanted.is_some_and(hears_it);
        if is_wanted && (scope == Scope::Shard) == arguments.shard {
            let kind = if scope == Scope::Pattern { "\tpattern" } else { "" };
            writeln!(output, "{}\t{subscribers}{kind}", Escaped(&name))?;
        }
    }
    output.flush()?;
    if !client.is_embedded()
        && !arguments.shard
        && let Ok(count @ 1..) = client.numpat()
    {
        print_notice(&format!("the server also has patterns, which it cannot list: {count}"));
    }
    Ok(())
}
