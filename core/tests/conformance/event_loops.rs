//! The ways to wait that never block: `Stream`, `Poller` and `Queue`.

use std::{
    pin::Pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};

use futures_core::Stream;
use nearcast::{
    ErrorKind, Event, Poller, Publication, Queue, Reply, Request, Scope::Channel, Subscriber, Watch,
    bindings::wait,
};

use crate::{fixture::*, servers::PATIENCE};

on_every_bus!(
    a_stream_wakes_its_task_and_ends_when_closed,
    a_stream_that_is_never_empty_lets_other_tasks_run,
    a_closure_that_copies_an_event_may_call_the_bus,
    a_poller_reports_only_the_subscribers_with_news,
    a_poller_reports_a_subscriber_that_subscribes_later,
    a_poller_reports_a_closed_subscriber,
    a_queue_and_a_reader_on_one_loop_lose_nothing,
    a_loop_that_stays_awake_for_answers_falls_asleep_and_is_woken_again,
);

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// One turn of an event loop, after at most `timeout` asleep.
fn turn(poller: &Poller, timeout: Duration) -> Vec<u64> {
    let [is_ready] = wait([poller], Some(timeout)).unwrap();
    assert!(is_ready || timeout < PATIENCE, "the poller stayed silent");
    let mut tokens = Vec::new();
    poller.turn(&mut tokens).unwrap();
    tokens
}

fn next_tokens(poller: &Poller) -> Vec<u64> {
    std::iter::repeat_with(|| turn(poller, PATIENCE)).find(|tokens| !tokens.is_empty()).unwrap()
}

fn read_all(subscriber: &mut Subscriber, watch: &Watch) -> Vec<Event> {
    std::iter::from_fn(|| subscriber.poll_receive(watch).unwrap().map(Event::into_owned)).collect()
}

fn a_stream_wakes_its_task_and_ends_when_closed(bus: &Bus) {
    let mut stream = bus.listen(Channel, &["c"]).into_stream();
    let handle = stream.handle();
    let (signal, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(signal)));
    let mut poll = || Pin::new(&mut stream).poll_next(&mut Context::from_waker(&waker));
    for data in ["1", "2", "3"] {
        assert_eq!(poll(), Poll::Pending);
        bus.client().publish("c", data).unwrap();
        woken.recv_timeout(PATIENCE).unwrap();
        assert_eq!(poll(), Poll::Ready(Some(Ok(message("c", data)))));
    }
    assert_eq!(poll(), Poll::Pending);
    handle.close();
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(poll(), Poll::Ready(None));
}

fn a_stream_that_is_never_empty_lets_other_tasks_run(bus: &Bus) {
    let (client, mut stream) = (bus.client(), bus.listen(Channel, &["c"]).into_stream());
    (0..20).for_each(|number| _ = client.publish("c", numbered(number, 8)).unwrap());
    stream.ping("").unwrap();
    let (signal, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(signal)));
    let (mut read, mut yields) = (Vec::new(), 0);
    while read.len() < 20 {
        match Pin::new(&mut stream).poll_next(&mut Context::from_waker(&waker)) {
            Poll::Ready(event) => read.push(number_of(event.unwrap().unwrap())),
            Poll::Pending => yields += woken.try_recv().map(|()| 1).expect("a task that yields wakes itself"),
        }
        // The task's own work on each event.
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(read.into_iter().eq(0..20) && yields >= 9, "it yielded {yields} times");
}

fn a_closure_that_copies_an_event_may_call_the_bus(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    let (other, (done, finished)) = (bus.subscriber().into_stream(), mpsc::channel());
    std::thread::spawn(move || {
        for (number, size) in (0..).zip([100, 20_000, 20_000, 20_000]) {
            client.publish("c", numbered(number, size)).unwrap();
            let copy = |event: Event<&[u8]>| {
                other.subscribe([number.to_string()]).unwrap();
                assert_eq!(client.numsub(number.to_string()), Ok(1));
                event.into_owned()
            };
            let event =
                std::iter::repeat_with(|| subscriber.try_receive_with(copy).unwrap()).flatten().next();
            assert_eq!(event, Some(message("c", numbered(number, size))));
        }
        done.send(()).unwrap();
    });
    finished.recv_timeout(PATIENCE).unwrap();
}

fn a_poller_reports_only_the_subscribers_with_news(bus: &Bus) {
    let poller = Poller::new().unwrap();
    let channels = ["a", "b", "c"];
    let mut watched =
        [0, 1, 2].map(|token| (bus.listen(Channel, &[channels[token]]), poller.watch(token as u64)));
    for (subscriber, watch) in &mut watched {
        assert_eq!(read_all(subscriber, watch), []);
    }
    for token in [2, 0, 2, 1] {
        bus.client().publish(channels[token], "x").unwrap();
        assert_eq!(next_tokens(&poller), [token as u64]);
        let (subscriber, watch) = &mut watched[token];
        assert_eq!(read_all(subscriber, watch), [message(channels[token], "x")]);
    }
    assert!(turn(&poller, Duration::ZERO).is_empty());
    assert_eq!(wait([&poller], Some(Duration::ZERO)), Some([false]));
}

fn a_poller_reports_a_subscriber_that_subscribes_later(bus: &Bus) {
    let poller = Poller::new().unwrap();
    let (mut subscriber, watch) = (bus.subscriber(), poller.watch(7));
    assert_eq!(read_all(&mut subscriber, &watch), []);
    subscriber.subscribe(["c"]).unwrap();
    assert_eq!(next_tokens(&poller), [7]);
    assert_eq!(read_all(&mut subscriber, &watch), [subscribed(Channel, "c", 1)]);
    bus.client().publish("c", "x").unwrap();
    assert_eq!(next_tokens(&poller), [7]);
    assert_eq!(read_all(&mut subscriber, &watch), [message("c", "x")]);
}

fn a_poller_reports_a_closed_subscriber(bus: &Bus) {
    let poller = Poller::new().unwrap();
    let (mut subscriber, watch) = (bus.listen(Channel, &["c"]), poller.watch(7));
    assert_eq!(read_all(&mut subscriber, &watch), []);
    subscriber.close();
    assert_eq!(next_tokens(&poller), [7]);
    assert_eq!(subscriber.poll_receive(&watch).unwrap_err().kind(), ErrorKind::Closed);
}

fn a_queue_and_a_reader_on_one_loop_lose_nothing(bus: &Bus) {
    const MESSAGES: u64 = 5_000;
    let poller = Poller::new().unwrap();
    let (reading, sending) = (poller.watch(0), poller.watch(1));
    let mut subscriber = bus.listen(Channel, &["c"]);
    let mut queue = Queue::new(bus.client());
    let (mut reported, mut received) = (Vec::new(), Vec::new());
    for number in 0..MESSAGES {
        if let Some(count) = queue.publish(Publication::new(b"c", &numbered(number, 100), false), || number) {
            reported.push((number, count.map(|count| Reply::Integer(count as i64))));
        }
    }
    queue.push(Request::command(["PUBSUB", "NUMPAT"]), MESSAGES);
    loop {
        let pause = queue.advance_watched(&sending, |tag, reply| reported.push((tag, reply)));
        received.extend(read_all(&mut subscriber, &reading).into_iter().map(number_of));
        if queue.is_empty() && received.len() as u64 == MESSAGES {
            break;
        }
        turn(&poller, pause.unwrap_or(PATIENCE));
    }
    assert!(received.into_iter().eq(0..MESSAGES));
    assert_eq!(reported.pop(), Some((MESSAGES, Ok(Reply::Integer(0)))));
    assert!(reported.into_iter().eq((0..MESSAGES).map(|number| (number, Ok(Reply::Integer(1))))));
}

fn a_loop_that_stays_awake_for_answers_falls_asleep_and_is_woken_again(bus: &Bus) {
    let (poller, client) = (Poller::new().unwrap(), bus.client());
    let (mut subscriber, watch) = (bus.listen(Channel, &["c"]), poller.watch(1));
    assert_eq!(read_all(&mut subscriber, &watch), []);
    let mut next_events = || loop {
        assert_eq!(wait([&poller], Some(PATIENCE)), Some([true]), "the poller stayed silent");
        let mut tokens = Vec::new();
        poller.turn_eagerly(&mut tokens).unwrap();
        let events: Vec<_> = tokens.iter().flat_map(|_| read_all(&mut subscriber, &watch)).collect();
        if !events.is_empty() {
            break events;
        }
    };
    for _ in 0..20 {
        for data in (0..50).map(|number| number.to_string()) {
            client.publish("c", &data).unwrap();
            assert_eq!(next_events(), [message("c", &data)]);
        }
        client.publish("unanswered", "").unwrap();
        let began = Instant::now();
        while wait([&poller], Some(Duration::ZERO)) == Some([true]) {
            assert!(began.elapsed() < PATIENCE, "the loop never falls asleep");
            poller.turn_eagerly(&mut Vec::new()).unwrap();
        }
    }
}
