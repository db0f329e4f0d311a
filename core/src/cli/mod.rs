//! The `nearcast` command.

mod buses;
mod channels;
mod copy;
mod metrics;
mod outcome;
mod publish;
mod serve;
mod subscribe;
mod terminal;
mod top;

use std::{ffi::OsString, io};

use clap::{Parser, Subcommand};

use self::{outcome::Outcome, terminal::print_notice};
use crate::{Client, Error, Scope, sys::terminal::CommandSignals};

/// Redis Pub/Sub with no server.
#[derive(Parser)]
#[command(name = "nearcast", bin_name = "nearcast", version, no_binary_name = true)]
struct Arguments {
    /// The bus: local://name, local:///abs/dir or redis://host:6379 [default: $NEARCAST_URL, else local://]
    #[arg(long, global = true)]
    url: Option<String>,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Publish a message, or each line of standard input, and print the number of deliveries
    Publish(publish::Arguments),
    /// Print the messages of channels
    Subscribe(subscribe::Channels),
    /// Print the messages of the channels that match glob patterns
    Psubscribe(subscribe::Patterns),
    /// List the buses on this host, and the processes on each
    Buses(buses::Arguments),
    /// List the channels and patterns that have subscribers, and how many each has
    Channels(channels::Arguments),
    /// Watch the processes, channels, streams, backlogs and unheard publishes of a bus
    Top(top::Arguments),
    /// Print the numbers of a bus in the text format of Prometheus
    Metrics,
    /// Copy keys and streams from one address to another
    Copy(copy::Arguments),
    /// Let Redis clients join the bus
    Serve(serve::Arguments),
}

/// Runs the command with `args`, which leave out the program's name, and returns its exit status.
///
/// While it runs, Ctrl-C ends the process, whatever handler the calling program has.
pub fn main(args: impl IntoIterator<Item = OsString>) -> i32 {
    let Arguments { url, command } = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code();
        }
    };
    let _signals = CommandSignals::take();
    let Err(failure) = command.run(&url.unwrap_or_default()) else { return 0 };
    match failure.downcast::<io::Error>() {
        // The reader has closed the pipe, as `head` does, which is not a failure.
        Ok(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return 0,
        Ok(cause) => print_notice(Error::io("write to standard output", *cause).message()),
        Err(error) => print_notice(&error.to_string()),
    }
    1
}

impl CliCommand {
    fn run(self, url: &str) -> Outcome {
        let (join, look_at) = (|| Client::connect(url), || buses::join_existing(url));
        match self {
            Self::Publish(arguments) => publish::run(&join()?, arguments),
            Self::Subscribe(subscribe::Channels { channels, shard, options }) => subscribe::run(
                &join()?,
                if shard { Scope::Shard } else { Scope::Channel },
                &channels,
                options,
            ),
            Self::Psubscribe(subscribe::Patterns { patterns, options }) => {
                subscribe::run(&join()?, Scope::Pattern, &patterns, options)
            }
            Self::Buses(arguments) => buses::run(url, arguments),
            Self::Channels(arguments) => channels::run(&look_at()?, arguments),
            Self::Top(arguments) => top::run(&look_at()?, arguments),
            Self::Metrics => metrics::run(&look_at()?),
            Self::Copy(_) if !url.is_empty() => Err("copy takes its two addresses without --url".into()),
            Self::Copy(arguments) => copy::run(arguments),
            Self::Serve(arguments) => serve::run(&join()?, arguments),
        }
    }
}
