//! `nearcast serve`.

use std::{io::Write, path::PathBuf, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{
    Outcome,
    terminal::{Escaped, Standard},
};
use crate::{
    Client,
    listener::{Config, Listener},
};

/// Descriptors for the bus itself: two for each of its processes, and a few more.
const OWN_DESCRIPTORS: u64 = 4096;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The TCP port, or 0 for a free one
    #[arg(long, short, default_value_t = Config::default().port)]
    port: u16,
    /// The address to listen on. Any but loopback needs a password
    #[arg(long, default_value_t = Config::default().bind)]
    bind: String,
    /// Listen on this Unix socket in place of a port
    #[arg(long, value_name = "PATH", conflicts_with_all = ["port", "bind"])]
    unix_socket: Option<PathBuf>,
    /// The password that clients must give. Other users can see arguments, so prefer the variable
    #[arg(long, env = "NEARCAST_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The most connections at once
    #[arg(long, value_name = "COUNT", default_value_t = Config::default().max_clients)]
    max_clients: usize,
}

pub(super) fn run(client: &Client, arguments: Arguments) -> Outcome {
    let Arguments { port, bind, unix_socket, password, max_clients } = arguments;
    allow_descriptors(OWN_DESCRIPTORS.saturating_add(max_clients as u64));
    let config = Config { port, bind, unix_socket, password, max_clients, ..Config::default() };
    let listener = Listener::start(client, config)?;
    let mut output = Standard::output();
    let (bus, address) = (client.address(), listener.address());
    // Serving goes on whether or not anyone reads this.
    let _ = writeln!(output, "serving {} at {address}", Escaped::text(&bus)).and_then(|()| output.flush());
    loop {
        thread::park();
    }
}

/// The usual limit is 1,024. If it cannot be raised, clients past it wait for their turn.
fn allow_descriptors(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
