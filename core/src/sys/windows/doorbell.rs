//! Wakes a thread that sleeps in [`wait`](super::wait()), or an event loop. A ring stays until it is cleared.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::Wake,
};

use memmap2::MmapRaw;

use super::{event::Event, file::File, wait::waitable};
use crate::{Error, Result};

/// An event within one process, or a named one that has a file in a [`Folder`](super::Folder).
pub(crate) struct Doorbell {
    event: Event,
    /// The file's one byte, since an event carries nothing. Only the owner keeps it mapped.
    bits: Option<MmapRaw>,
}

impl Doorbell {
    pub fn new() -> Result<Self> {
        Ok(Self { event: Event::new().map_err(|cause| Error::io("create an event", cause))?, bits: None })
    }

    /// `name` holds a member's random id, which tells it from those of all other buses.
    pub(super) fn create(name: &str, file: &File) -> io::Result<Self> {
        file.set_length(1)?;
        Ok(Self { event: Event::create(&event_name(name))?, bits: Some(MmapRaw::map_raw(file.as_std())?) })
    }

    pub(super) fn open(name: &str) -> io::Result<Self> {
        Ok(Self { event: Event::open(&event_name(name))?, bits: None })
    }

    /// Leaves `bits` for the next [`Doorbell::clear`] of the doorbell that `file` belongs to.
    pub(super) fn leave_bits(file: &File, bits: u8) -> io::Result<()> {
        byte_of(&MmapRaw::map_raw(file.as_std())?).inspect(|byte| _ = byte.fetch_or(bits, SeqCst));
        Ok(())
    }

    /// No program closes handles that are not its own.
    pub fn is_ours(&self) -> bool {
        true
    }

    /// Returns whether it rang.
    pub fn ring(&self) -> bool {
        self.event.set()
    }

    /// Returns the bits that it was rung with, all together.
    pub fn clear(&self) -> u8 {
        self.event.reset();
        self.bits.as_ref().and_then(byte_of).map_or(0, |byte| byte.swap(0, SeqCst))
    }
}

/// Global, so that services, scheduled tasks and every login of the user meet. Events need no privilege for that.
fn event_name(name: &str) -> String {
    format!(r"Global\nearcast-{name}")
}

fn byte_of(mapping: &MmapRaw) -> Option<&AtomicU8> {
    // SAFETY: the byte is in the mapping, and every process treats it as atomic.
    (mapping.len() > 0).then(|| unsafe { AtomicU8::from_ptr(mapping.as_mut_ptr()) })
}

waitable!(Doorbell, |doorbell| doorbell.event);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
