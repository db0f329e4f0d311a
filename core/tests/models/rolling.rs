//! Two rollers: the log stays one chain, whoever wins and wherever the other stops.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use loom::{sync::Mutex, thread};

use crate::{
    member::{bus, explore},
    shared::atomics,
};

#[test]
fn two_members_that_roll_at_once_lose_nothing() {
    explore(2, || {
        let (mut reader, [mut first, mut second]) = bus(3);
        let mut published = first.publish([1, 2]);
        let rival = thread::spawn(move || second.publish([3]));
        published.extend(first.publish([4]));
        published.extend(rival.join().unwrap());
        assert!(published.len() > 2, "neither roller got through");
        reader.drain();
        assert_eq!(reader.seen[..2], [1, 2]);
        reader.seen.sort_unstable();
        published.sort_unstable();
        assert_eq!(reader.seen, published);
        assert_eq!(first.publish([5, 6]), [5, 6]);
    });
}

#[test]
fn a_roller_that_stops_at_any_point_holds_no_one_up_and_spoils_nothing_later() {
    let points =
        ["roll.chosen", "roll.pinned", "roll.invalidated", "roll.cleared", "roll.prepared", "roll.published"];
    for point in points {
        let was_reached = Arc::new(AtomicBool::new(false));
        let witness = was_reached.clone();
        explore(1, move || {
            let (mut reader, [mut running, mut stopping]) = bus(4);
            running.publish([1, 2]);
            let gate = Arc::new(Mutex::new(()));
            let closed = gate.lock().unwrap();
            let stopping = thread::spawn({
                let (gate, witness) = (gate.clone(), witness.clone());
                move || {
                    atomics::stop_at((point, gate));
                    let committed = stopping.publish([9]);
                    witness.fetch_or(atomics::has_stopped(), Relaxed);
                    committed
                }
            });
            assert_eq!(running.publish([3, 4, 5]), [3, 4, 5]);
            reader.drain();
            drop(closed);
            let committed = stopping.join().unwrap();
            reader.drain();
            let (late, others): (Vec<u64>, Vec<u64>) = reader.seen.iter().partition(|&&value| value == 9);
            assert_eq!((late, others), (committed, vec![1, 2, 3, 4, 5]));
        });
        assert!(was_reached.load(Relaxed), "no schedule reached {point}");
    }
}
