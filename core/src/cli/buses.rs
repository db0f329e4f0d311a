//! `nearcast buses`, and joining a bus only if it exists.

use std::io::Write;

use serde_json::{Value, json};

use super::{
    Outcome,
    terminal::{Escaped, print_notice, write_json},
};
use crate::{
    Client, Error, ErrorKind, Result,
    client::{host_buses, missing_bus, named},
    snapshot::{BusListing, Directory},
    sys::terminal::StandardStream,
};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub(super) fn run(url: &str, arguments: Arguments) -> Outcome {
    let (directory, mut output) = (host_buses(url)?, StandardStream::output());
    if arguments.json {
        write_json(&mut output, &directory.buses.iter().map(to_json).collect())?;
        writeln!(output)?;
    } else {
        for bus in &directory.buses {
            let members = match bus.members.len() {
                0 => "no process".to_owned(),
                1 => "1 process".to_owned(),
                count => format!("{count} processes"),
            };
            writeln!(output, "{}\t{members}", Escaped::text(&title(bus)))?;
            for (pid, program) in &bus.members {
                writeln!(
                    output,
                    "{:>9}  {}",
                    pid.map_or("?".to_owned(), |pid| pid.to_string()),
                    Escaped(program)
                )?;
            }
        }
    }
    output.flush()?;
    if directory.buses.is_empty() {
        print_notice("this user has no bus with a name");
    }
    others_notice(&directory).inspect(|notice| print_notice(notice));
    Ok(())
}

fn title(bus: &BusListing) -> String {
    bus.user.as_ref().map_or(bus.address.clone(), |user| format!("{} (of user {user})", bus.address))
}

fn to_json(bus: &BusListing) -> Value {
    let processes = bus.members.iter().map(|(pid, program)| named("program", program, json!({ "pid": pid })));
    json!({ "address": bus.address, "other_user": bus.user, "processes": Value::from_iter(processes) })
}

fn others_notice(directory: &Directory) -> Option<String> {
    let users = Some(directory.unreadable_users.join(", ")).filter(|users| !users.is_empty())?;
    Some(format!(
        "each user has buses of their own, and those of user {users} can be listed only by them or by root"
    ))
}

/// Looking at a bus never creates it.
pub(super) fn join_existing(url: &str) -> Result<Client> {
    let Some(address) = missing_bus(url)? else { return Client::connect(url) };
    let directory = host_buses(url)?;
    let mut text = match directory.buses.iter().map(title).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => format!("there is no bus {address}"),
        titles => format!("there is no bus {address}; these exist: {titles}"),
    };
    text.extend(others_notice(&directory).map(|notice| format!("; {notice}")));
    Err(Error::new(ErrorKind::Address, text))
}
