//! A process forks while its other threads hold every lock that the library has.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::Duration,
};

use futures_core::Stream;
use nearcast::{Client, Event, Subscriber};

use crate::{
    harness::{Bus, wait_until},
    journal::channel_name,
    ordering::{data_of, subscribed},
    worker::system,
};

#[test]
fn a_child_takes_up_its_parents_subscriptions_and_leaves_the_parent_whole() {
    let bus = Bus::strict();
    let (mut parent, mut other) = (bus.listener(0).after("subscribe 3").after("stream 1"), bus.listener(3));
    let children = [(); 20].map(|()| bus.next_number());
    children.iter().for_each(|child| _ = parent.run(&format!("fork {child}")));
    parent.run("hush");
    assert_eq!(other.publish(0, 1, 100), 3);
    parent.await_last_of(&other);
    let summary = bus.check_whole([&mut parent, &mut other]);
    assert!(children.iter().all(|child| summary.received[child] >= 4 && summary.gaps[child].len() == 1));
}

#[test]
fn a_child_does_not_keep_its_killed_parent_on_the_bus() {
    let bus = Bus::strict();
    let parent = bus.listener(0).after("orphan");
    let mut observer = bus.member();
    assert_eq!(observer.run("numsub 0"), [1]);
    let _keeps_the_child_alive = parent.kill_but_keep_input();
    assert_eq!(observer.run("numsub 0"), [0]);
}

#[test]
fn a_child_forked_under_contention_can_use_all_that_it_inherited() {
    Bus::strict().spawn().run("solo fork_under_contention");
}

pub fn fork_under_contention() {
    let client = Client::connect("").unwrap();
    let (mut inherited, mut waiting) = (Some(subscribed(&client)), client.subscriber().unwrap());
    let changing = waiting.handle();
    changing.subscribe(["noise"]).unwrap();
    let chores: [&mut (dyn FnMut() + Send); 5] = [
        &mut || _ = client.publish("noise", "x").unwrap(),
        &mut || _ = waiting.receive(Some(Duration::from_millis(1))).unwrap(),
        &mut || changing.psubscribe(["n*"]).and_then(|()| changing.punsubscribe(["n*"])).unwrap(),
        &mut || _ = Client::connect("").unwrap().subscriber().unwrap().client().numpat().unwrap(),
        &mut || thread::spawn(|| {}).join().unwrap(),
    ];
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for chore in chores {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    chore();
                    thread::yield_now();
                }
            });
        }
        for _ in 0..100 {
            system::expect_success(system::fork(|| {
                system::die_with_parent();
                changing.unsubscribe(["noise"]).unwrap();
                use_inherited(&client, inherited.take().unwrap());
            }));
        }
        is_done.store(true, SeqCst);
    });
    let mut subscriber = inherited.unwrap();
    while subscriber.try_receive().unwrap().is_some() {}
    assert_eq!(client.numsub(channel_name(0)), Ok(1));
    assert_eq!(client.publish(channel_name(0), "parent"), Ok(1));
    assert_eq!(data_of(subscriber.try_receive().unwrap().unwrap()), b"parent");
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Waits as a stream does, since that relies on the child's own helper thread.
fn use_inherited(client: &Client, mut subscriber: Subscriber) {
    assert_eq!(subscriber.try_receive(), Ok(Some(Event::Gap { lost: None })));
    subscriber.unsubscribe([channel_name(0)]).unwrap();
    subscriber.subscribe(["own"]).unwrap();
    while subscriber.try_receive().unwrap().is_some() {}
    let (mut stream, woken) = (subscriber.into_stream(), Arc::new(Woken::default()));
    let mut poll = || Pin::new(&mut stream).poll_next(&mut Context::from_waker(&Waker::from(woken.clone())));
    assert!(poll().is_pending());
    assert_eq!(client.publish("own", "child"), Ok(1));
    wait_until("the helper wakes the stream", || woken.0.load(SeqCst));
    assert!(matches!(poll(), Poll::Ready(Some(Ok(Event::Message(message)))) if message.data == b"child"));
}

#[test]
fn a_fork_amid_the_first_calls_does_not_hang() {
    let bus = Bus::strict();
    for seed in 0..100 {
        let mut process = bus.spawn();
        for command in ["subscribe 0", "listen", &format!("stream {seed}")] {
            process.start(command);
        }
        process.run(&format!("fork {}", bus.next_number()));
    }
}
