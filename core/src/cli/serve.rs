//! `nearcast serve`.

use std::{io::Write, path::PathBuf, thread};

use super::{Outcome, terminal::Escaped};
use crate::{
    Client,
    listener::{Config, Listener},
    sys::{self, terminal::StandardStream},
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
    /// Who can connect to the Unix socket, as for chmod: 660 admits its group
    #[arg(long, value_name = "MODE", requires = "unix_socket", default_value = "600", value_parser = parse_mode)]
    unix_socket_mode: u32,
    /// The password that clients must give. Other users can see arguments, so prefer the variable. With none, only this user is admitted
    #[arg(long, env = "NEARCAST_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The most connections at once
    #[arg(long, value_name = "COUNT", default_value_t = Config::default().max_clients)]
    max_clients: usize,
}

fn parse_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text.trim().trim_start_matches("0o"), 8);
    mode.ok().filter(|&mode| mode <= 0o777).ok_or("a mode is three octal digits, such as 660")
}

pub(super) fn run(client: &Client, arguments: Arguments) -> Outcome {
    let Arguments { port, bind, unix_socket, unix_socket_mode, password, max_clients } = arguments;
    // If the limit cannot be raised, clients past it wait until a descriptor is free.
    sys::allow_descriptors(OWN_DESCRIPTORS.saturating_add(max_clients as u64));
    let config =
        Config { port, bind, unix_socket, unix_socket_mode, password, max_clients, ..Config::default() };
    let listener = Listener::start(client, config)?;
    let mut output = StandardStream::output();
    let (bus, address) = (client.address(), listener.address());
    // Serving goes on whether or not anyone reads this.
    let _ = writeln!(output, "serving {} at {address}", Escaped::text(&bus)).and_then(|()| output.flush());
    loop {
        thread::park();
    }
}
