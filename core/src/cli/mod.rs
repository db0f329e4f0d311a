//! The `nearcast` command.

use std::ffi::OsString;

use clap::Parser;

/// Redis Pub/Sub with no server.
#[derive(Parser)]
#[command(name = "nearcast", version, no_binary_name = true, arg_required_else_help = true)]
struct Arguments {}

/// Runs the command with `args`, which leave out the program's name, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> i32 {
    Arguments::try_parse_from(args)
        .map_or_else(|usage| usage.print().map_or(1, |()| usage.exit_code()), |_| 0)
}
