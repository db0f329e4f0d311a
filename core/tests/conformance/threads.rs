//! Blocking reads, and several threads on one bus.

use std::{thread, time::Duration};

use nearcast::{ErrorKind, Scope::Channel, Wake};

use crate::{fixture::*, servers::PATIENCE};

on_every_bus!(
    a_read_with_nothing_to_read_times_out,
    an_interrupt_ends_one_blocked_read,
    closing_ends_a_blocked_read_and_all_later_calls,
    another_thread_subscribes_for_a_blocked_reader,
    each_of_several_blocked_threads_gets_its_own_messages,
    several_threads_wait_on_one_subscriber,
    the_iterator_ends_when_the_subscriber_is_closed,
    all_subscribers_see_one_order,
);

/// Makes it likely that another thread is asleep. No outcome depends on it.
fn let_others_block() {
    thread::sleep(Duration::from_millis(20));
}

fn a_read_with_nothing_to_read_times_out(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    assert_eq!(subscriber.try_receive(), Ok(None));
    assert_eq!(subscriber.receive(Some(Duration::ZERO)), Ok(None));
    assert_eq!(subscriber.receive(Some(Duration::from_millis(10))), Ok(None));
    bus.client().publish("c", "x").unwrap();
    assert_eq!(subscriber.receive(Some(Duration::MAX)).unwrap().unwrap().into_owned(), message("c", "x"));
}

fn an_interrupt_ends_one_blocked_read(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    let handle = subscriber.handle();
    thread::spawn(move || {
        let_others_block();
        handle.interrupt();
    });
    assert_eq!(subscriber.receive(Some(PATIENCE)).unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(subscriber.receive(Some(Duration::from_millis(1))), Ok(None));

    subscriber.interrupt();
    assert_eq!(subscriber.receive(Some(PATIENCE)).unwrap_err().kind(), ErrorKind::Interrupted);
    bus.client().publish("c", "x").unwrap();
    assert_eq!(next(&mut subscriber), message("c", "x"));
}

fn closing_ends_a_blocked_read_and_all_later_calls(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    let handle = subscriber.handle();
    thread::spawn(move || {
        let_others_block();
        handle.close();
    });
    assert_eq!(subscriber.receive(Some(PATIENCE)).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(subscriber.try_receive().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(subscriber.subscribe(["c"]).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(subscriber.ping("").unwrap_err().kind(), ErrorKind::Closed);
    subscriber.close();
}

fn another_thread_subscribes_for_a_blocked_reader(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    let handle = subscriber.handle();
    let reader = thread::spawn(move || [(); 2].map(|()| next(&mut subscriber)));
    let_others_block();
    handle.subscribe(["c"]).unwrap();
    let_others_block();
    assert_eq!(bus.client().publish("c", "x"), Ok(1));
    assert_eq!(reader.join().unwrap(), [subscribed(Channel, "c", 1), message("c", "x")]);
}

fn each_of_several_blocked_threads_gets_its_own_messages(bus: &Bus) {
    let channels = ["a", "b", "c", "d", "e", "f"];
    let readers = channels.map(|channel| {
        let mut subscriber = bus.listen(Channel, &[channel]);
        thread::spawn(move || next(&mut subscriber))
    });
    let_others_block();
    // One at a time, so that whichever thread listens for the others has to hand that over.
    for (channel, reader) in channels.into_iter().zip(readers) {
        bus.client().publish(channel, channel).unwrap();
        assert_eq!(reader.join().unwrap(), message(channel, channel));
    }
}

fn several_threads_wait_on_one_subscriber(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    assert_eq!(subscriber.try_receive(), Ok(None));
    assert_eq!(subscriber.idle().wait(Some(Duration::from_millis(1))), Ok(Wake::TimedOut));
    let waiters =
        [(); 4].map(|()| subscriber.idle()).map(|idle| thread::spawn(move || idle.wait(Some(PATIENCE))));
    let_others_block();
    bus.client().publish("c", "x").unwrap();
    assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [const { Ok(Wake::News) }; 4]);
}

fn the_iterator_ends_when_the_subscriber_is_closed(bus: &Bus) {
    let subscriber = bus.listen(Channel, &["c"]);
    let handle = subscriber.handle();
    bus.client().publish("c", "x").unwrap();
    let events: Vec<_> = subscriber.inspect(|_| handle.close()).collect();
    assert_eq!(events, [Ok(message("c", "x"))]);
}

fn all_subscribers_see_one_order(bus: &Bus) {
    const EACH: u64 = 2_000;
    let channels = ["a", "b", "c", "d"];
    let [first, second, third] = thread::scope(|scope| {
        let readers = [(); 3].map(|()| {
            let mut subscriber = bus.listen(Channel, &channels);
            scope.spawn(move || (0..4 * EACH).map(|_| number_of(next(&mut subscriber))).collect::<Vec<_>>())
        });
        for (channel, sender) in channels.into_iter().zip(0..) {
            let client = bus.client();
            let publish = move |number| assert_eq!(client.publish(channel, numbered(number, 8)), Ok(3));
            scope.spawn(move || (sender * EACH..(sender + 1) * EACH).for_each(publish));
        }
        readers.map(|reader| reader.join().unwrap())
    });
    assert!(first == second && second == third);
    let mut by_sender = first;
    by_sender.sort_by_key(|number| number / EACH);
    assert!(by_sender.into_iter().eq(0..4 * EACH));
}
