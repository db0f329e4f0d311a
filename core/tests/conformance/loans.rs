//! Payloads that are written in place, and the alignment of those that are read in place.

use nearcast::{ErrorKind, Event, Publication, Scope::Channel, limits::MAX_PAYLOAD};

use crate::{
    fixture::{Bus, drain, message, next, numbered, payload},
    servers::PATIENCE,
};

on_every_bus!(
    a_loan_of_any_size_arrives,
    a_write_after_the_publish_changes_no_message,
    a_loan_past_the_limit_is_refused_and_one_that_is_dropped_sends_nothing,
    a_loan_of_another_bus_is_copied,
    every_borrowed_payload_is_aligned,
);

fn a_loan_of_any_size_arrives(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    for (number, size) in (1..).zip([8, 100, 64 << 10, (64 << 10) + 1, 3 << 20, 2 << 20, 9]) {
        let mut loan = client.loan(size).unwrap();
        loan.copy_from_slice(&numbered(number, size));
        assert_eq!(client.publish_loan("c", loan), Ok(1));
        assert!(payload(next(&mut subscriber)) == numbered(number, size));
    }
    assert_eq!(client.publish_loan("c", client.loan(0).unwrap()), Ok(1));
    assert_eq!(next(&mut subscriber), message("c", ""));
}

fn a_write_after_the_publish_changes_no_message(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    let mut loan = client.loan(1 << 20).unwrap();
    for byte in [1, 2] {
        loan.fill(byte);
        (0..2).for_each(|_| assert_eq!(client.send(Publication::loaned(b"c", &loan, false)), Ok(1)));
    }
    assert!([1, 1, 2, 2].into_iter().all(|byte| payload(next(&mut subscriber)) == vec![byte; 1 << 20]));
}

fn a_loan_past_the_limit_is_refused_and_one_that_is_dropped_sends_nothing(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    assert_eq!(client.loan(MAX_PAYLOAD + 1).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(client.loan(MAX_PAYLOAD).unwrap().len(), MAX_PAYLOAD);
    assert_eq!(drain(&mut subscriber), []);
}

fn a_loan_of_another_bus_is_copied(bus: &Bus) {
    let (elsewhere, mut subscriber) = (Bus::local(), bus.listen(Channel, &["c"]));
    let mut loan = elsewhere.client().loan(1 << 20).unwrap();
    loan.fill(7);
    assert_eq!(bus.client().publish_loan("c", loan), Ok(1));
    assert!(payload(next(&mut subscriber)) == vec![7; 1 << 20]);
}

fn every_borrowed_payload_is_aligned(bus: &Bus) {
    // So many that some share what others copy.
    let (client, mut subscribers) = (bus.client(), [(); 6].map(|()| bus.listen(Channel, &["odd"])));
    let sizes = (1..40).chain([257, 20_001, 70_001]);
    sizes.clone().for_each(|size| _ = client.publish("odd", vec![1; size]).unwrap());
    for (subscriber, size) in (0..6).flat_map(|subscriber| sizes.clone().map(move |size| (subscriber, size)))
    {
        let Ok(Some(Event::Message(message))) = subscribers[subscriber].receive(Some(PATIENCE)) else {
            panic!("no message of {size} bytes");
        };
        assert_eq!((message.data.len(), message.data.as_ptr().addr() % 8), (size, 0));
    }
}
