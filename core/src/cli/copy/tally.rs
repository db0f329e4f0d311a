//! Counts what a copy has done, and tells the user.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use crate::{
    Error, ErrorKind, Result,
    cli::{
        outcome::Outcome,
        terminal::{Escaped, print_notice},
    },
    sys::terminal::StandardStream,
};

const REDRAW_AFTER: Duration = Duration::from_millis(200);

/// What became of one key.
pub(super) enum Copied {
    Written,
    AlreadyThere,
    /// It was deleted, or expired, while it was read.
    Gone,
    /// The target has a different key of that name.
    InTheWay,
    /// The target lacks it when the copy is over.
    Missing,
    Refused(String),
}

#[derive(Default)]
pub(super) struct Tally {
    /// The source's database that is being copied.
    pub db: u32,
    written: u64,
    entries: u64,
    already_there: u64,
    refused: u64,
    /// When to redraw the line of progress. There is none unless standard error is a terminal.
    next_redraw: Option<Instant>,
    shown_width: usize,
}

impl Tally {
    pub fn new() -> Self {
        Self { next_redraw: io::stderr().is_terminal().then(Instant::now), ..Self::default() }
    }

    /// An error that is not about this key alone ends the copy.
    pub fn settle(&mut self, key: &[u8], copied: Result<Copied>) -> Result<()> {
        match copied {
            Ok(copied) => self.count(key, copied),
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                self.count(key, Copied::Refused(error.to_string()))
            }
            Err(error) => {
                let hint = if error.message().starts_with("OOM") { ", since the target is full" } else { "" };
                return Err(Error::new(
                    error.kind(),
                    format!("stopped at {}{hint}: {error}", self.describe(key)),
                ));
            }
        }
        Ok(())
    }

    pub fn count(&mut self, key: &[u8], copied: Copied) {
        match copied {
            Copied::Written => self.written += 1,
            Copied::AlreadyThere => self.already_there += 1,
            Copied::Gone => {}
            Copied::InTheWay => self.refuse(key, "the target has a different one; --replace overwrites it"),
            Copied::Missing => {
                self.refused += 1;
                self.remark(key, "is not in the target: it was evicted there, or is new in the source");
            }
            Copied::Refused(cause) => self.refuse(key, &cause),
        }
        self.redraw();
    }

    pub fn count_entries(&mut self, entries: u64) {
        self.entries += entries;
        self.redraw();
    }

    fn refuse(&mut self, key: &[u8], cause: &str) {
        self.refused += 1;
        self.remark(key, &format!("was not copied: {cause}"));
    }

    pub fn remark(&mut self, key: &[u8], text: &str) {
        self.notice(&format!("{} {text}", self.describe(key)));
    }

    pub fn notice(&mut self, text: &str) {
        self.erase();
        print_notice(text);
    }

    fn describe(&self, key: &[u8]) -> String {
        let database = if self.db == 0 { String::new() } else { format!(" of database {}", self.db) };
        format!("'{}'{database}", Escaped(key))
    }

    fn summary(&self) -> String {
        let Self { written, entries, already_there, .. } = self;
        format!("keys copied: {written}   stream entries: {entries}   keys already there: {already_there}")
    }

    fn redraw(&mut self) {
        if self.next_redraw.is_some_and(|due| due <= Instant::now()) {
            let line = self.summary();
            let _ = write!(io::stderr(), "\r{line}");
            (self.shown_width, self.next_redraw) = (line.len(), Some(Instant::now() + REDRAW_AFTER));
        }
    }

    fn erase(&mut self) {
        if self.shown_width > 0 {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(std::mem::take(&mut self.shown_width)));
        }
    }

    pub fn finish(mut self, copied: Result<()>) -> Outcome {
        self.erase();
        let mut output = StandardStream::output();
        writeln!(output, "{}", self.summary())?;
        output.flush()?;
        copied?;
        match self.refused {
            0 => Ok(()),
            count => Err(Error::new(ErrorKind::Argument, format!("keys not copied: {count}")).into()),
        }
    }
}
