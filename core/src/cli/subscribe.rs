//! `nearcast subscribe` and `nearcast psubscribe`.

use std::{
    ffi::OsString,
    io::{self, IsTerminal, Write},
    num::NonZeroUsize,
};

use super::{
    Outcome,
    terminal::{Escaped, print_notice, write_json},
};
use crate::{
    Client, Event, Message, Poller, Request, Scope,
    snapshot::hex,
    sys::terminal::{self, StandardStream},
};

#[derive(clap::Args)]
pub(super) struct Channels {
    /// The channels to subscribe to
    #[arg(required = true)]
    pub channels: Vec<OsString>,
    /// Subscribe to shard channels
    #[arg(long)]
    pub shard: bool,
    #[command(flatten)]
    pub options: PrintOptions,
}

#[derive(clap::Args)]
pub(super) struct Patterns {
    /// The patterns to subscribe to, such as 'orders:*'
    #[arg(required = true)]
    pub patterns: Vec<OsString>,
    #[command(flatten)]
    pub options: PrintOptions,
}

#[derive(clap::Args)]
pub(super) struct PrintOptions {
    /// Print each message and each gap as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print only payloads, each followed by a newline, and unescaped except on a terminal
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Exit after this many messages
    #[arg(long, short = 'n')]
    count: Option<u64>,
    /// When output falls behind, keep only the newest N messages of each channel
    #[arg(long, value_name = "N")]
    keep_latest: Option<NonZeroUsize>,
}

pub(super) fn run(client: &Client, scope: Scope, names: &[OsString], options: PrintOptions) -> Outcome {
    let (mut output, is_terminal) = (StandardStream::output(), io::stdout().is_terminal());
    // Someone who is only watching must not slow the bus down.
    let client = client.adjusted(|own| {
        own.pacing &= !is_terminal;
        own.keep_latest = options.keep_latest.map(usize::from).or(own.keep_latest);
    });
    let mut subscriber = client.subscriber()?;
    client.run(Request::subscribe(&subscriber, scope, names.iter().map(|name| name.as_encoded_bytes())))?;
    let poller = Poller::new()?;
    let watch = poller.watch(0);
    let mut left = options.count.unwrap_or(u64::MAX);
    while left > 0 {
        match subscriber.poll_receive(&watch)? {
            Some(Event::Message(message)) => {
                left -= 1;
                if options.json {
                    write_message(&mut output, message)?;
                } else if !options.raw {
                    writeln!(output, "{}\t{}", Escaped(message.channel), Escaped(message.data))?;
                } else if is_terminal {
                    writeln!(output, "{}", Escaped(message.data))?;
                } else {
                    output.write_all(message.data).and_then(|()| output.write_all(b"\n"))?;
                }
            }
            Some(Event::Gap { lost }) => {
                if options.json {
                    writeln!(output, r#"{{"type":"gap","lost":{}}}"#, serde_json::Value::from(lost))?;
                }
                output.flush()?;
                print_notice(&lost.map_or("messages may have been lost".to_owned(), |lost| {
                    format!("{lost} messages were lost")
                }));
            }
            Some(Event::Subscribed { name, .. }) => print_notice(&format!("subscribed to {}", Escaped(name))),
            Some(_) => {}
            None => {
                output.flush()?;
                // This also watches standard output, so that `| head -1` ends without waiting for one more
                // message.
                terminal::wait_while_output_is_read(&poller)?;
                poller.turn(&mut Vec::new())?;
            }
        }
    }
    Ok(output.flush()?)
}

fn write_message(output: &mut impl Write, message: Message<&[u8]>) -> io::Result<()> {
    write!(output, r#"{{"type":"{}""#, Event::Message(message).word())?;
    for (key, bytes) in
        [("pattern", message.pattern), ("channel", Some(message.channel)), ("data", Some(message.data))]
    {
        match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
            Some(Ok(text)) => {
                write!(output, r#","{key}":"#)?;
                write_json(output, &text.into())?;
            }
            Some(Err(bytes)) => write!(output, r#","{key}_hex":"{}""#, hex(bytes))?,
            None => {}
        }
    }
    output.write_all(b"}\n")
}
