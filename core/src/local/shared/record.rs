//! The bytes of one record in the log.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 4 | the data's length, then four flags, and the record's kind in the top four bits |
//! | 4 | the channel's length, and the number of recipients in the top 12 bits |
//! | 8 each | the recipients: a member slot, and the version of its subscriptions that was counted |
//! | | the channel |
//! | 8 | for a message from the outbox only: its stamp |
//! | | the data: the payload, or 16 bytes that name its block and give its length |
//!
//! Kind 0 is a message. The others are for later releases: they have this shape, and name no block.

use std::num::NonZeroU64;

use super::layout::BlockUse;
use crate::{Message, Publication};

const SHARDED: u32 = 1 << 24;
const PACED: u32 = 1 << 25;
const IN_BLOCK: u32 = 1 << 26;
const STAMPED: u32 = 1 << 27;
pub(crate) const KIND_SHIFT: u32 = 28;
const CHANNEL_BITS: u32 = 20;
const SLOT_BITS: u32 = 10;
pub(crate) const HEADER_BYTES: usize = 8;
/// A larger payload always goes in a block.
pub(crate) const LARGEST_IN_LOG: usize = 64 << 10;

/// The length of the record that begins with `header`.
#[inline(always)]
pub(crate) fn length(mut header: &[u8]) -> usize {
    let (Some(opening), Some(lengths)) = (take_word(&mut header), take_word(&mut header)) else { return 0 };
    let stamp = if opening & STAMPED == 0 { 0 } else { 8 };
    let envelope = 8 * (lengths >> CHANNEL_BITS) + (lengths & ((1 << CHANNEL_BITS) - 1));
    HEADER_BYTES + (envelope + stamp + (opening & (SHARDED - 1))) as usize
}

/// A member slot and a subscription version, in one word.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Addressee(u64);

impl Addressee {
    #[inline]
    pub fn new(slot: usize, version: u64) -> Self {
        Self(version << SLOT_BITS | slot as u64)
    }

    #[inline]
    fn slot(self) -> usize {
        (self.0 & ((1 << SLOT_BITS) - 1)) as usize
    }
}

/// Numbers a message from the store's outbox, so that it is delivered once even if it is published twice in a row.
pub(crate) type Stamp = Option<NonZeroU64>;

/// The first word, which differs from message to message.
#[inline]
pub(crate) fn opening(
    publication: &Publication<'_>,
    stamp: Stamp,
    data_length: usize,
    is_in_block: bool,
) -> [u8; 4] {
    let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
    let flags = flag(publication.sharded, SHARDED)
        | flag(publication.paced, PACED)
        | flag(is_in_block, IN_BLOCK)
        | flag(stamp.is_some(), STAMPED);
    (data_length as u32 | flags).to_ne_bytes()
}

/// Writes what follows the first word and is the same for every message of a route.
/// The recipients come in the order of their slots.
pub(crate) fn envelope(
    bytes: &mut Vec<u8>,
    recipients: impl ExactSizeIterator<Item = Addressee>,
    channel: &[u8],
) {
    bytes.clear();
    bytes
        .extend_from_slice(&(channel.len() as u32 | (recipients.len() as u32) << CHANNEL_BITS).to_ne_bytes());
    recipients.for_each(|recipient| bytes.extend_from_slice(&recipient.0.to_ne_bytes()));
    bytes.extend_from_slice(channel);
}

/// Appends a record that has been parsed, with `only` as its one recipient.
pub(crate) fn copy_for(only: Addressee, mut record: &[u8], copy: &mut Vec<u8>) {
    let (Some(opening), Some(lengths)) = (take_word(&mut record), take_word(&mut record)) else { return };
    let own_lengths = 1 << CHANNEL_BITS | lengths & ((1 << CHANNEL_BITS) - 1);
    copy.extend_from_slice([opening, own_lengths].map(u32::to_ne_bytes).as_flattened());
    copy.extend_from_slice(&only.0.to_ne_bytes());
    copy.extend_from_slice(&record[8 * (lengths >> CHANNEL_BITS) as usize..]);
}

/// Appends a record that has been parsed, with a block that does not exist in place of its payload. Its
/// reader counts one message as lost.
pub(crate) fn copy_as_lost(mut record: &[u8], copy: &mut Vec<u8>) {
    let Some(opening) = take_word(&mut record) else { return };
    let nowhere = block_data(BlockUse { index: u32::MAX as usize, generation: 0 }, 0);
    copy.extend_from_slice(
        &(opening & !(SHARDED - 1) | IN_BLOCK | size_of_val(&nowhere) as u32).to_ne_bytes(),
    );
    copy.extend_from_slice(&record[..record.len() - (opening & (SHARDED - 1)) as usize]);
    copy.extend_from_slice(nowhere.as_flattened());
}

/// The data of a record whose payload is in a block.
#[inline]
pub(crate) fn block_data(block: BlockUse, length: usize) -> [[u8; 8]; 2] {
    [block.generation, (block.index as u64) << 32 | length as u64].map(u64::to_ne_bytes)
}

pub(crate) struct Record<'a> {
    pub message: Message<&'a [u8]>,
    /// A reader passes over any other kind, and a side file keeps it.
    pub is_message: bool,
    is_in_block: bool,
    pub stamp: Option<&'a [u8; 8]>,
    pub is_paced: bool,
    recipients: &'a [[u8; 8]],
}

impl<'a> Record<'a> {
    /// `None` unless `bytes` is exactly one record.
    #[inline(always)]
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let (opening, lengths) = (take_word(&mut bytes)?, take_word(&mut bytes)?);
        let recipients = bytes.split_off(..8 * (lengths >> CHANNEL_BITS) as usize)?.as_chunks().0;
        let channel = bytes.split_off(..(lengths & ((1 << CHANNEL_BITS) - 1)) as usize)?;
        let stamp = if opening & STAMPED == 0 { None } else { bytes.split_off(..8)?.first_chunk() };
        let data = Some(bytes).filter(|rest| rest.len() == (opening & (SHARDED - 1)) as usize)?;
        let message = Message { channel, data, pattern: None, sharded: opening & SHARDED != 0 };
        Some(Self {
            message,
            is_message: opening >> KIND_SHIFT == 0,
            is_in_block: opening & IN_BLOCK != 0,
            stamp,
            is_paced: opening & PACED != 0,
            recipients,
        })
    }

    /// The block that has the payload, and the payload's length. `None` if the record has it.
    #[inline]
    pub fn block(&self) -> Option<(BlockUse, usize)> {
        let words = self.is_in_block.then(|| self.message.data.as_chunks().0.first_chunk())??;
        let [generation, place] = words.map(u64::from_ne_bytes);
        Some((BlockUse { index: (place >> 32) as usize, generation }, place as u32 as usize))
    }

    #[inline]
    pub fn fan_out(&self) -> usize {
        self.recipients.len()
    }

    /// How the record names the member in `slot`, if it does. `place` is where the last record did,
    /// which spares a search while the recipients stay the same.
    #[inline]
    pub fn recipient(&self, slot: usize, place: &mut usize) -> Option<Addressee> {
        let read = |bytes: &[u8; 8]| Addressee(u64::from_ne_bytes(*bytes));
        if let Some(same) = self.recipients.get(*place).map(read).filter(|named| named.slot() == slot) {
            return Some(same);
        }
        *place = self.recipients.binary_search_by_key(&slot, |bytes| read(bytes).slot()).ok()?;
        Some(read(&self.recipients[*place]))
    }
}

#[inline]
fn take_word(bytes: &mut &[u8]) -> Option<u32> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_ne_bytes(*word))
}
