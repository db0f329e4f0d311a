//! `client-output-buffer-limit`: how far behind a client may fall before it is disconnected.

use std::{
    fmt,
    time::{Duration, Instant},
};

use crate::{limits::STALL_LIMIT_MS, number::memory_size};

/// The kinds of client that Redis tells apart. There are no replicas here.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClientClass {
    Normal,
    Replica,
    Pubsub,
}

impl ClientClass {
    pub fn named(name: &[u8]) -> Option<Self> {
        match &*name.to_ascii_lowercase() {
            b"normal" => Some(Self::Normal),
            b"slave" | b"replica" => Some(Self::Replica),
            b"pubsub" => Some(Self::Pubsub),
            _ => None,
        }
    }
}

/// Sizes are in bytes, and zero is no limit.
#[derive(Clone, Copy, Default)]
pub(super) struct OutputLimit {
    hard: usize,
    soft: usize,
    soft_seconds: u32,
}

impl OutputLimit {
    pub fn hard(self) -> usize {
        if self.hard == 0 { usize::MAX } else { self.hard }
    }
}

#[derive(Clone, Copy)]
pub(super) struct OutputLimits([OutputLimit; 3]);

impl OutputLimits {
    pub const NAME: &str = "client-output-buffer-limit";

    /// Redis's defaults, but for the subscribers' hard limit.
    pub fn new(mailbox_limit: usize) -> Self {
        let limit = |hard| OutputLimit { hard, soft: hard / 4, soft_seconds: 60 };
        Self([OutputLimit::default(), limit(256 << 20), limit(mailbox_limit)])
    }

    pub fn of(&self, class: ClientClass) -> OutputLimit {
        self.0[class as usize]
    }

    /// Applies a setting such as `pubsub 32mb 8mb 60`. The errors are Redis's.
    pub fn with(mut self, setting: &[u8]) -> Result<Self, &'static str> {
        let setting = String::from_utf8_lossy(setting).to_ascii_lowercase();
        let words: Vec<_> = setting.split_ascii_whitespace().collect();
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.");
        };
        for [class, hard, soft, seconds] in groups {
            let class = ClientClass::named(class.as_bytes())
                .ok_or("Invalid client class specified in buffer limit configuration.")?;
            let (Some(hard), Some(soft), Ok(soft_seconds)) = (size(hard), size(soft), seconds.parse()) else {
                return Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.");
            };
            self.0[class as usize] = OutputLimit { hard, soft, soft_seconds };
        }
        Ok(self)
    }
}

impl fmt::Display for OutputLimits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut classes = ["normal", " slave", " pubsub"].into_iter().zip(self.0);
        classes.try_for_each(|(class, OutputLimit { hard, soft, soft_seconds })| {
            write!(formatter, "{class} {hard} {soft} {soft_seconds}")
        })
    }
}

fn size(text: &str) -> Option<usize> {
    memory_size(text.as_bytes())?.try_into().ok()
}

/// How long a TCP client that has been sent `sent` bytes can read without any sign of it.
///
/// Its kernel asks for more only once a sixteenth of its buffer is free, and on Linux a fast reader's
/// buffer grows to as much as 32 MiB. The slowest promised reader takes 10,000 tiny frames a second.
pub(super) fn unobserved_read_time(sent: usize) -> Duration {
    const SLOWEST_BYTES_PER_MS: usize = 300;
    Duration::from_millis((sent.min(32 << 20) / 16 / SLOWEST_BYTES_PER_MS) as u64)
}

/// The history of a client whose socket is full.
///
/// Publishers are paced only once a reader is well behind, so being behind is not enough to be cut
/// off: the hard limit waits for a stall, and the soft one for a client that reads very little.
pub(super) struct Lag {
    /// Until this time the client is assumed to be reading, even if its socket shows no progress.
    pub grace_until: Instant,
    /// Since when the client has been over the soft limit, and what it has read since.
    over_soft: Option<(Instant, usize)>,
}

impl Lag {
    pub fn new(grace_until: Instant) -> Self {
        Self { grace_until, over_soft: None }
    }

    /// When to disconnect a client that has `backlog` bytes waiting, and has just taken `read` bytes.
    pub fn deadline(
        &mut self,
        limit: OutputLimit,
        backlog: usize,
        read: usize,
        now: Instant,
    ) -> Option<Instant> {
        self.over_soft = match self.over_soft {
            _ if limit.soft == 0 || backlog < limit.soft => None,
            Some((since, before)) if before + read < limit.soft => Some((since, before + read)),
            _ => Some((now, 0)),
        };
        let hard =
            (backlog >= limit.hard()).then(|| self.grace_until + Duration::from_millis(STALL_LIMIT_MS));
        let soft = self.over_soft.map(|(since, _)| since + Duration::from_secs(limit.soft_seconds.into()));
        hard.into_iter().chain(soft).min()
    }
}
