//! `nearcast top`.

mod causes;
mod screen;

use std::{
    io::{self, IsTerminal, Write},
    thread,
    time::{Duration, Instant},
};

use super::{Outcome, terminal::write_json};
use crate::{
    Client,
    client::to_json,
    snapshot::Snapshot,
    sys::terminal::{self, StandardStream},
};

const INTERVAL: Duration = Duration::from_secs(1);

// The terminal's modes are as they were after each write, so Ctrl-C leaves nothing to put back.
const CLEAR_SCREEN: &str = "\x1b[2J";
const HOME_WITHOUT_WRAPPING: &str = "\x1b[H\x1b[?7l";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_REST_AND_WRAP: &str = "\x1b[J\x1b[?7h";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Measure for a second, print everything once and exit. The default when not on a terminal
    #[arg(long)]
    once: bool,
    /// Like --once, as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(client: &Client, arguments: Arguments) -> Outcome {
    let draw = |snapshot, height| screen::draw(&client.address(), &snapshot, client.is_embedded(), height);
    let mut output = StandardStream::output();
    let mut next = Instant::now();
    let mut sample = || {
        thread::sleep(next.saturating_duration_since(Instant::now()));
        next = Instant::now() + INTERVAL;
        client.snapshot().map(Snapshot::of_others)
    };
    if arguments.json {
        sample()?;
        write_json(&mut output, &to_json(&client.address(), &sample()?))?;
        return Ok(writeln!(output).and_then(|()| output.flush())?);
    }
    if arguments.once || !io::stdout().is_terminal() {
        sample()?;
        draw(sample()?, usize::MAX).iter().try_for_each(|line| writeln!(output, "{line}"))?;
        return Ok(output.flush()?);
    }
    write!(output, "{CLEAR_SCREEN}")?;
    loop {
        let snapshot = sample()?;
        let [rows, columns] = terminal::size().unwrap_or([24, 80]);
        write!(output, "{HOME_WITHOUT_WRAPPING}")?;
        // The last row is left for the cursor.
        for line in draw(snapshot, rows - 1) {
            writeln!(output, "{CLEAR_LINE}{line:.columns$}")?;
        }
        write!(output, "{CLEAR_REST_AND_WRAP}")?;
        output.flush()?;
    }
}
