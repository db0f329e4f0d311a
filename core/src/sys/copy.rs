//! Copies payloads at the processor's full speed.
//!
//! From about 2 KiB on, glibc may copy with `rep movsb`. On AMD's Zen 3 that can run at less than
//! half the speed of its vector loop, depending on alignment, so there a payload goes in pieces.
//! On Zen 5, pieces are slower.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PIECE: usize = 2 << 10;

/// Gives `copy` all of `bytes`, in order.
#[inline(always)]
pub(crate) fn in_pieces(bytes: &[u8], mut copy: impl FnMut(&[u8])) {
    if bytes.len() <= PIECE { copy(bytes) } else { bytes.chunks(piece_length()).for_each(copy) }
}

#[inline(always)]
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.reserve(bytes.len());
    in_pieces(bytes, |piece| buffer.extend_from_slice(piece));
}

fn piece_length() -> usize {
    // Not a `LazyLock`, which a fork could leave locked.
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        KNOWN.store(if is_amd_before_zen_5() { PIECE } else { usize::MAX }, Relaxed);
    }
    KNOWN.load(Relaxed)
}

fn is_amd_before_zen_5() -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::__cpuid;
            __cpuid(0).ebx.to_le_bytes() == *b"Auth" && __cpuid(1).eax >> 20 & 0xff < 0xb
        }
        _ => false,
    }
}
