//! Holds a message once for all the mailboxes that get it.
//!
//! Small messages that follow each other on one channel share a page, so a mailbox counts one
//! reference for many. They have the same readers, so none keeps another's memory for long.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const MAX_MESSAGES: usize = 64;
/// A message larger than this has a page to itself.
const SMALL: usize = 256;

pub(super) struct Page {
    /// Each is a payload, then its channel.
    messages: Box<[OnceLock<Vec<u8>>]>,
    meter: Arc<AtomicUsize>,
}

impl Page {
    fn new(messages: usize, meter: &Arc<AtomicUsize>) -> Arc<Self> {
        Arc::new(Self { messages: (0..messages).map(|_| OnceLock::new()).collect(), meter: meter.clone() })
    }

    #[inline]
    pub fn message(&self, index: u8) -> &[u8] {
        self.messages[usize::from(index)].get().map_or(&[], Vec::as_slice)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.meter.fetch_sub(self.messages.iter().filter_map(OnceLock::get).map(Vec::len).sum(), Relaxed);
    }
}

/// A message's place on a page.
#[derive(Clone)]
pub(super) struct Shared {
    pub page: Arc<Page>,
    pub index: u8,
}

#[derive(Default)]
pub(super) struct Pages {
    /// The last small message, and the length of its payload.
    last: Option<(Shared, usize)>,
    meter: Arc<AtomicUsize>,
}

impl Pages {
    /// The bytes on all pages.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.meter.load(Relaxed)
    }

    /// `bytes` is a payload of `length`, then its channel.
    pub fn add(&mut self, bytes: Vec<u8>, length: usize) -> Shared {
        let is_small = bytes.len() <= SMALL;
        let on_this_channel = self.last.take().filter(|(last, last_length)| {
            is_small && last.page.message(last.index)[*last_length..] == bytes[length..]
        });
        let (page, index) = match on_this_channel.map(|(last, _)| (last.page, last.index + 1)) {
            Some((page, next)) if usize::from(next) < page.messages.len() => (page, next),
            Some((full, _)) => (Page::new((full.messages.len() * 4).min(MAX_MESSAGES), &self.meter), 0),
            None => (Page::new(1, &self.meter), 0),
        };
        self.meter.fetch_add(bytes.len(), Relaxed);
        page.messages[usize::from(index)].get_or_init(|| bytes);
        let shared = Shared { page, index };
        self.last = is_small.then(|| (shared.clone(), length));
        shared
    }
}
