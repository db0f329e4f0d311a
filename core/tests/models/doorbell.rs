//! Sleep against ring: a reader never sleeps through a publish that has returned.

use std::sync::{
    Arc,
    atomic::{
        AtomicBool,
        Ordering::{AcqRel, Acquire, Relaxed},
    },
};

use loom::{sync::Mutex, thread};

use crate::{
    member::{READER, Reader, Writer, bus, explore},
    shared::atomics::{self, AtomicU32},
};

/// The number of bytes in the reader's FIFO.
type Fifo = Arc<AtomicU32>;

fn publish_and_ring(writer: &mut Writer, fifo: &Fifo, value: u64) {
    assert_eq!(writer.publish([value]), [value]);
    writer.log.member(READER).bell.ring(|| {
        fifo.fetch_add(1, AcqRel);
        true
    });
}

fn prepare_to_sleep(reader: &mut Reader, fifo: &Fifo) {
    reader.log.member(READER).bell.arm(|| _ = fifo.swap(0, AcqRel));
    reader.drain();
}

fn assert_is_told(reader: &Reader, fifo: &Fifo, value: u64) {
    assert!(reader.seen.contains(&value) || fifo.load(Acquire) > 0, "the reader sleeps through {value}");
}

#[test]
fn a_reader_on_its_way_to_sleep_sees_the_record_or_is_rung() {
    explore(4, || {
        let (mut reader, [mut writer, _]) = bus(2);
        let fifo = Fifo::default();
        let ringer = thread::spawn({
            let fifo = fifo.clone();
            move || [1, 2].map(|value| publish_and_ring(&mut writer, &fifo, value))
        });
        prepare_to_sleep(&mut reader, &fifo);
        if fifo.load(Acquire) > 0 {
            prepare_to_sleep(&mut reader, &fifo);
        }
        ringer.join().unwrap();
        assert_is_told(&reader, &fifo, 2);
    });
}

#[test]
fn a_ringer_that_dies_at_any_point_leaves_the_bell_working() {
    for point in ["append.addressed", "commit.checked", "commit.swapped", "bell.written", "bell.cleared"] {
        let was_reached = Arc::new(AtomicBool::new(false));
        let witness = was_reached.clone();
        explore(2, move || {
            let (mut reader, [mut doomed, mut survivor]) = bus(2);
            let (fifo, gate) = (Fifo::default(), Arc::new(Mutex::new(())));
            prepare_to_sleep(&mut reader, &fifo);
            let closed = gate.lock().unwrap();
            let doomed = thread::spawn({
                let (fifo, gate, witness) = (fifo.clone(), gate.clone(), witness.clone());
                move || {
                    atomics::stop_at((point, gate));
                    publish_and_ring(&mut doomed, &fifo, 1);
                    witness.fetch_or(atomics::has_stopped(), Relaxed);
                }
            });
            let survivor = thread::spawn({
                let fifo = fifo.clone();
                move || publish_and_ring(&mut survivor, &fifo, 2)
            });
            if fifo.load(Acquire) > 0 {
                prepare_to_sleep(&mut reader, &fifo);
            }
            survivor.join().unwrap();
            assert_is_told(&reader, &fifo, 2);
            drop(closed);
            doomed.join().unwrap();
            assert_is_told(&reader, &fifo, 1);
        });
        assert!(was_reached.load(Relaxed), "no schedule reached {point}");
    }
}
