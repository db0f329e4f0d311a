//! Holds the bus's format to `format.txt`, which is what released processes expect of it.

use std::{mem::offset_of, num::NonZeroU64};

use super::{
    log::SegmentCopy,
    members::{
        arena::FORMAT_VERSION,
        folder::{self, MemberFile},
        side_file,
        subscription_table::{HashedName, SubscriptionTable},
    },
    shared::{layout::*, memory::*, record},
};
use crate::{Publication, Scope, broker::Demand};

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// A line for each structure's size, and one for each field's offset and size.
macro_rules! places {
    ($($name:ident: $($field:ident)*;)*) => {
        vec![$(
            format!("{} {}", stringify!($name), size_of::<$name>()),
            $(format!(
                "{}.{} {} {}",
                stringify!($name),
                stringify!($field),
                offset_of!($name, $field),
                size_of_field(|whole: &$name| &whole.$field),
            ),)*
        )*]
    };
}

fn places() -> Vec<String> {
    places! {
        Tables: stamp header segments members counts buckets unheard spare;
        Header: head epoch reserved slots_used made_ms last_sequence keys pool turns;
        KeyWords: store alarm published knows_store stalled_member stalled_ms;
        PoolWords: name reserved extent bytes removals tidied_ms is_short_of_space;
        SegmentWords: state recipients;
        MemberWords: id version bell helper_bell paces_until_ms copied_through overrun stuck_at reading write_pin
            headroom hears_keys_since side_file unread_copies copy_limit awaited_channels empty_version
            thinned_length awaited_keys signals;
        Reading: pin cursor;
        PublishCounts: heard unheard waits;
        UnheardWords: hash shape at_ms pid name;
        SpareWords: bus members;
        SpareMemberWords: features words;
        BlockWords: state file capacity length used_ms channel place holders;
    }
}

fn packed_words() -> Vec<(&'static str, u64)> {
    let side_file = SideFile(0).next().with_length(9);
    vec![
        ("version", FORMAT_VERSION),
        ("first segment", segment_offset(0) as u64),
        ("length with 8 segments", file_length(8) as u64),
        ("segment data", DATA_BYTES as u64),
        ("listening", LISTENING),
        ("unannounced", UNANNOUNCED),
        ("cursor bits", CURSOR_SLOT_BITS.into()),
        ("pin", pin_word(5)),
        ("position", Position { sequence: 3, index: 5 }.pack()),
        ("fresh segment", SegmentState::fresh(3).0),
        ("segment being reset", SegmentState::being_reset(3).0),
        ("side file", side_file.0),
        ("index slot", entry::record(24, entry::filter(19)).into()),
        ("barrier", entry::BARRIER.into()),
        ("end", entry::END.into()),
        ("name hash", HashedName::new(Scope::Channel, b"news").hash),
    ]
}

fn byte_strings() -> Vec<(&'static str, Vec<u8>)> {
    let mut envelope = Vec::new();
    record::envelope(
        &mut envelope,
        [(1, 7), (900, 8)].map(|(slot, at)| record::Addressee::new(slot, at)).into_iter(),
        b"ab",
    );
    let opening = |sharded, paced, stamp, is_in_block| {
        let mut publication = Publication::new(b"ab", b"", sharded);
        publication.paced = paced;
        record::opening(&publication, NonZeroU64::new(stamp), 3, is_in_block).to_vec()
    };
    let table_entry = |scope, demand| {
        let mut bytes = Vec::new();
        SubscriptionTable::encode(&mut bytes, HashedName::new(scope, b"abcde"), 2, demand, 5);
        bytes
    };
    vec![
        ("record of a shard", opening(true, false, 0, false)),
        ("record that is paced", opening(false, true, 0, false)),
        ("record with a stamp", opening(false, false, 1, false)),
        ("record in a block", opening(false, false, 0, true)),
        ("envelope", envelope),
        ("block's name", record::block_data(BlockUse { index: 2, generation: 3 }, 4).concat()),
        ("trailer", side_file::trailer(1, 2, SegmentCopy { sequence: 3, overrun: 4 }).concat()),
        ("subscription table", SubscriptionTable::opening(1 << 40 | 6, 64, 8)),
        ("channel entry", table_entry(Scope::Channel, Demand::Paced)),
        ("pattern entry", table_entry(Scope::Pattern, Demand::Unpaced)),
        ("shard entry", table_entry(Scope::Shard, Demand::Latest(3))),
    ]
}

#[test]
fn the_format_is_what_earlier_releases_expect() {
    let mut lines = places();
    lines.extend(packed_words().into_iter().map(|(name, word)| format!("{name} {word:#x}")));
    lines.extend(byte_strings().into_iter().map(|(name, bytes)| format!("{name} {}", hex::encode(bytes))));
    let files =
        MemberFile::ALL.map(|file| file.of(0xab)).into_iter().chain([1, 0xcd].map(folder::store_name));
    lines.extend(files.map(|name| format!("file {name}")));
    let recorded: Vec<_> = include_str!("format.txt").lines().collect();
    let changed: Vec<_> = recorded.iter().filter(|&line| !lines.iter().any(|now| now == line)).collect();
    assert!(changed.is_empty(), "released processes rely on {changed:#?}; see docs/protocol.md");
    lines.retain(|line| !recorded.contains(&&**line));
    assert!(lines.is_empty(), "add these lines to format.txt:\n{}", lines.join("\n"));
}
