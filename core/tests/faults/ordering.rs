//! Many processes, threads and subscribers, and one order.

use std::{
    os::fd::AsFd,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
};

use futures_core::Stream;
use nearcast::{Client, Event, Poller, Subscriber};
use rustix::event::{PollFd, PollFlags, poll};

use crate::{
    harness::{Bus, Process},
    journal::{EVERY_CHANNEL, channel_name},
};

#[test]
fn three_subscribers_see_every_message_of_four_publishers_in_one_order() {
    let bus = Bus::strict();
    let mut subscribers = [0, 0, EVERY_CHANNEL].map(|topic| bus.listener(topic));
    let mut publishers = [(); 4].map(|()| bus.member());
    // In all, less than the log or a mailbox holds, so that no stall can cause a loss.
    for (publisher, bytes) in publishers.iter_mut().zip([16, 100, 500, 1_000]) {
        publisher.start_publishing(0, 5_000, bytes);
        publisher.start_publishing(0, 4, 300_000);
    }
    for publisher in &mut publishers {
        assert_eq!(publisher.finish()[0], 3);
        subscribers.iter_mut().for_each(|subscriber| subscriber.await_last_of(publisher));
    }
    let summary = bus.check_whole(&mut subscribers);
    assert!(subscribers.iter().all(|subscriber| summary.received[&subscriber.number] == 20_016));
}

#[test]
fn sixty_four_processes_all_hear_each_other() {
    let bus = Bus::strict();
    let mut all: Vec<Process> = (0..64).map(|_| bus.spawn()).collect();
    all.iter_mut().for_each(|process| process.start("subscribe 0"));
    all.iter_mut().for_each(|process| _ = process.run("listen"));
    all.iter_mut().for_each(|process| process.start_publishing(0, 10, 100));
    assert!(all.iter_mut().all(|process| process.finish()[0] == 64));
    let summary = bus.check_whole(&mut all);
    assert!(summary.received.values().all(|&received| received == 640));
}

#[test]
fn the_creator_and_its_joiners_may_leave_in_any_order() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for is_killed in [true, false] {
            let bus = Bus::small();
            let mut members = [(); 3].map(|()| Some(bus.listener(0)));
            for (gone, leaving) in (1..).zip(order) {
                let leaving = members[leaving].take().unwrap();
                if is_killed {
                    leaving.kill()
                } else {
                    leaving.exit()
                }
                let mut newcomer = bus.member();
                assert_eq!(newcomer.publish(0, 1, 100), 3 - gone);
                members.iter_mut().flatten().for_each(|member| member.await_last_of(&newcomer));
            }
            bus.check();
        }
    }
}

#[test]
fn one_process_may_have_ten_thousand_subscribers() {
    Bus::strict().spawn().run("solo ten_thousand_subscribers");
}

pub fn ten_thousand_subscribers() {
    let client = Client::connect("").unwrap();
    let mut subscribers: Vec<_> = (0..10_000).map(|_| subscribed(&client)).collect();
    for data in ["first", "second"] {
        assert_eq!(client.publish(channel_name(0), data).unwrap(), 10_000);
    }
    for subscriber in &mut subscribers {
        for data in ["first", "second"] {
            assert_eq!(data_of(subscriber.try_receive().unwrap().unwrap()), data.as_bytes());
        }
    }
}

/// On channel 0, with the confirmation read.
pub fn subscribed(client: &Client) -> Subscriber {
    let mut subscriber = client.subscriber().unwrap();
    subscriber.subscribe([channel_name(0)]).unwrap();
    assert!(matches!(subscriber.try_receive(), Ok(Some(Event::Subscribed { .. }))));
    subscriber
}

pub fn data_of<B: std::fmt::Debug>(event: Event<B>) -> B {
    let Event::Message(message) = event else { panic!("{event:?} in place of a message") };
    message.data
}

#[test]
fn threads_event_loops_and_streams_that_wait_in_one_process_are_all_woken() {
    Bus::strict().spawn().run("solo waiters_of_every_kind");
}

/// Each message is published only once every waiter has had the last, so none is woken by a later one.
pub fn waiters_of_every_kind() {
    let client = Client::connect("").unwrap();
    let (report, reports) = std::sync::mpsc::channel();
    let waiters: [fn(Subscriber, Report<'_>); 3] = [block, run_event_loop, poll_stream];
    for wait in waiters.repeat(2) {
        let (subscriber, report) = (subscribed(&client), report.clone());
        thread::spawn(move || wait(subscriber, &|data| report.send(data).unwrap()));
    }
    for round in 0..1_000u32 {
        assert_eq!(client.publish(channel_name(0), round.to_le_bytes()).unwrap(), 6);
        assert!(reports.iter().take(6).all(|data| data == round.to_le_bytes()));
    }
}

type Report<'a> = &'a dyn Fn(Vec<u8>);

fn block(subscriber: Subscriber, report: Report<'_>) {
    subscriber.for_each(|event| report(data_of(event.unwrap())));
}

fn run_event_loop(mut subscriber: Subscriber, report: Report<'_>) {
    let poller = Poller::new().unwrap();
    let (watch, mut tokens) = (poller.watch(1), Vec::new());
    loop {
        while let Some(event) = subscriber.poll_receive(&watch).unwrap() {
            report(data_of(event).to_vec());
        }
        while tokens.pop().is_none() {
            poll(&mut [PollFd::new(&poller.as_fd(), PollFlags::IN)], None).unwrap();
            poller.turn(&mut tokens).unwrap();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn poll_stream(subscriber: Subscriber, report: Report<'_>) {
    let (mut stream, waker) = (subscriber.into_stream(), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match Pin::new(&mut stream).poll_next(&mut Context::from_waker(&waker)) {
            Poll::Ready(event) => report(data_of(event.unwrap().unwrap())),
            Poll::Pending => thread::park(),
        }
    }
}
