//! Holds a message once for all the mailboxes that get it.
//!
//! Small messages that follow each other on one channel share a page, so a mailbox counts one
//! reference for many. They have the same readers, so none keeps another's memory for long.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const MAX_MESSAGES: usize = 64;
/// A message larger than this has a page to itself.
const SMALL: usize = 256;

/// The allocator hands buffers of this size back to the kernel, and faulting in new pages for the
/// next message costs more than copying it. So some are kept.
const LARGE: usize = 64 << 10;
const MAX_SPARE_BYTES: usize = 12 << 20;

/// What all pages share.
#[derive(Default)]
struct PagePool {
    bytes: AtomicUsize,
    /// Only ever tried: a forked child drops pages too, and may find it locked for good.
    spares: Mutex<Vec<Vec<u8>>>,
}

impl PagePool {
    fn keep(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() > LARGE
            && let Ok(mut spares) = self.spares.try_lock()
            && spares.iter().chain([&buffer]).map(Vec::capacity).sum::<usize>() <= MAX_SPARE_BYTES
        {
            buffer.clear();
            spares.push(buffer);
        }
    }
}

pub(super) struct Page {
    /// Each is a payload, then its channel.
    messages: Box<[OnceLock<Vec<u8>>]>,
    pool: Arc<PagePool>,
}

impl Page {
    fn new(messages: usize, pool: &Arc<PagePool>) -> Arc<Self> {
        Arc::new(Self { messages: (0..messages).map(|_| OnceLock::new()).collect(), pool: pool.clone() })
    }

    #[inline]
    pub fn message(&self, index: u8) -> &[u8] {
        self.messages[usize::from(index)].get().map_or(&[], Vec::as_slice)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut freed = 0;
        for bytes in self.messages.iter_mut().filter_map(OnceLock::take) {
            freed += bytes.len();
            self.pool.keep(bytes);
        }
        self.pool.bytes.fetch_sub(freed, Relaxed);
    }
}

/// A message's place on a page.
#[derive(Clone)]
pub(super) struct PagePlace {
    pub page: Arc<Page>,
    pub index: u8,
}

#[derive(Default)]
pub(super) struct Pages {
    /// The last small message, and the length of its payload.
    last: Option<(PagePlace, usize)>,
    pool: Arc<PagePool>,
}

impl Pages {
    /// The bytes on all pages.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.pool.bytes.load(Relaxed)
    }

    /// An empty buffer for a message of `size`, unless the process has no memory for one.
    pub fn buffer(&self, size: usize) -> Option<Vec<u8>> {
        let spare = || {
            let mut spares = self.pool.spares.try_lock().ok()?;
            let fitting =
                spares.iter().rposition(|spare| (size..size + size / 4).contains(&spare.capacity()));
            // With none that fits, the sizes have changed.
            fitting.map(|index| spares.remove(index)).or_else(|| spares.pop().and(None))
        };
        let mut buffer = (size > LARGE).then(spare).flatten().unwrap_or_default();
        // The allocator aligns to 8 bytes from that size on.
        buffer.try_reserve_exact(size.max(8)).ok().map(|()| buffer)
    }

    pub fn free_spares(&self) {
        if let Ok(mut spares) = self.pool.spares.try_lock() {
            spares.clear();
        }
    }

    /// `bytes` is a payload of `length`, then its channel.
    pub fn add(&mut self, bytes: Vec<u8>, length: usize) -> PagePlace {
        let is_small = bytes.len() <= SMALL;
        let on_this_channel = self.last.take().filter(|(last, last_length)| {
            is_small && last.page.message(last.index)[*last_length..] == bytes[length..]
        });
        let (page, index) = match on_this_channel.map(|(last, _)| (last.page, last.index + 1)) {
            Some((page, next)) if usize::from(next) < page.messages.len() => (page, next),
            Some((full, _)) => (Page::new((full.messages.len() * 4).min(MAX_MESSAGES), &self.pool), 0),
            None => (Page::new(1, &self.pool), 0),
        };
        self.pool.bytes.fetch_add(bytes.len(), Relaxed);
        page.messages[usize::from(index)].get_or_init(|| bytes);
        let shared = PagePlace { page, index };
        self.last = is_small.then(|| (shared.clone(), length));
        shared
    }
}
