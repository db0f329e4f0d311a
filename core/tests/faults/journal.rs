//! What each process did and saw, in a file that outlives it. Also the messages that tests send.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    sync::LazyLock,
};

/// The channels are `channel:0` and so on.
pub const CHANNELS: u32 = 3;
/// A topic is a channel's number, or this, which stands for a pattern that matches them all.
pub const EVERY_CHANNEL: u32 = CHANNELS;
pub const PATTERN: &str = "channel:*";
/// The number in a gap whose size is not known.
pub const UNKNOWN: u64 = u64::MAX;

pub fn channel_name(channel: u32) -> String {
    format!("channel:{channel}")
}

/// Nanoseconds on a clock that all processes share.
pub fn now() -> u64 {
    cfg_select! {
        unix => {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
            time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
        }
        windows => {
            use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
            let (mut count, mut per_second) = (0, 0);
            // SAFETY: each only fills its number in.
            unsafe { (QueryPerformanceCounter(&mut count), QueryPerformanceFrequency(&mut per_second)) };
            (count as u128 * 1_000_000_000 / per_second as u128) as u64
        }
    }
}

/// A message's name: its publisher's number in the high half, and a serial number in the low.
pub fn message_id(publisher: u32, serial: u32) -> u64 {
    u64::from(publisher) << 32 | u64::from(serial)
}

const HEADER_BYTES: usize = 16;
/// A prime, so that a part out of place does not line up with it.
const NOISE_BYTES: usize = 8191;

/// The filling of a message's payload, which repeats.
fn noise(id: u64) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; 2 * NOISE_BYTES];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        noise
    });
    &NOISE[(id % NOISE_BYTES as u64) as usize..][..NOISE_BYTES]
}

/// Every byte follows from the id and the length, so a reader can check them all.
pub fn payload(id: u64, length: usize) -> Vec<u8> {
    let length = length.max(HEADER_BYTES);
    let mut bytes = Vec::with_capacity(length);
    bytes.extend_from_slice([id, length as u64].map(u64::to_le_bytes).as_flattened());
    while bytes.len() < length {
        bytes.extend_from_slice(&noise(id)[..NOISE_BYTES.min(length - bytes.len())]);
    }
    bytes
}

/// The id of a payload that is whole.
pub fn verify(payload: &[u8]) -> Option<u64> {
    let (id, rest) = payload.split_first_chunk()?;
    let (length, filling) = rest.split_first_chunk()?;
    let id = u64::from_le_bytes(*id);
    let is_whole = u64::from_le_bytes(*length) == payload.len() as u64
        && filling.chunks(NOISE_BYTES).all(|chunk| noise(id).starts_with(chunk));
    is_whole.then_some(id)
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Kind { $($(#[$doc])* $kind),+ }
        const KINDS: &[Kind] = &[$(Kind::$kind),+];
    };
}

kinds! {
    /// `number` is the message's id.
    Publishing,
    /// `number` is the count that the publish returned.
    Published,
    Subscribing,
    Subscribed,
    Unsubscribing,
    Unsubscribed,
    /// `number` is the message's id.
    Received,
    /// `number` is how many were lost, or [`UNKNOWN`].
    Gap,
    /// A message's bytes were not those that any publisher sent.
    Torn,
    /// The subscriber was then read to its end.
    Draining,
    Drained,
    /// Written by the test: the time before it kills the process, and after it has seen it end.
    Dying,
    Dead,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub topic: u32,
    pub number: u64,
    pub time: u64,
}

/// It divides a page, so that a kill cannot leave part of an entry.
const ENTRY_BYTES: usize = 32;

pub struct Journal(File);

impl Journal {
    pub fn open(folder: &Path, process: u32) -> Self {
        Self(File::options().create(true).append(true).open(folder.join(process.to_string())).unwrap())
    }

    pub fn note(&self, kind: Kind, topic: u32, number: u64) {
        // Under Wine, two threads that append at once may write to the same place. A fork would leave this locked.
        #[cfg(windows)]
        let _one_at_a_time = {
            static APPENDING: std::sync::Mutex<()> = std::sync::Mutex::new(());
            APPENDING.lock()
        };
        self.write(kind, topic, number, now());
    }

    /// For the test, once the process has ended, which it began to do at `began`.
    pub fn note_death(&self, began: u64) {
        self.write(Kind::Dying, 0, 0, began);
        self.write(Kind::Dead, 0, 0, now());
    }

    fn write(&self, kind: Kind, topic: u32, number: u64, time: u64) {
        let words = [kind as u64, topic.into(), number, time].map(u64::to_le_bytes);
        (&self.0).write_all(words.as_flattened()).unwrap();
    }
}

pub fn read(path: &Path) -> Vec<Entry> {
    let decode = |bytes: &[u8; ENTRY_BYTES]| {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Entry { kind: KINDS[word(0) as usize], topic: word(1) as u32, number: word(2), time: word(3) }
    };
    fs::read(path).unwrap().as_chunks().0.iter().map(decode).collect()
}
