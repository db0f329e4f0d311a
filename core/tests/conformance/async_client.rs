//! `AsyncClient`, on one thread of tokio and with no runtime at all.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use nearcast::{
    AsyncClient, AsyncSubscriber, ErrorKind, Event, FollowOptions, Followed, Options, Publication, Reply,
    Request,
    Scope::{Channel, Pattern},
};

use crate::{fixture::*, servers::PATIENCE};

on_every_bus!(
    a_follower_is_a_stream_and_stats_sees_its_group,
    every_kind_of_call_works_with_no_runtime,
    a_burst_and_its_reader_share_one_thread_and_lose_nothing,
    a_task_that_never_has_to_wait_lets_a_timer_fire,
);

on_buses!([memory, local]: a_task_that_waits_is_woken_only_for_its_own_news);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Asks for `Send`, which a runtime with many threads needs.
fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn on_one_thread(future: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).unwrap();
}

async fn next(subscriber: &mut AsyncSubscriber) -> Event {
    subscriber.receive().await.unwrap().unwrap()
}

fn every_kind_of_call_works_with_no_runtime(bus: &Bus) {
    block_on(async {
        let client = AsyncClient::connect(&bus.address).await.unwrap();
        let mut subscriber = client.subscriber().await.unwrap();
        subscriber.subscribe(["c"]).await.unwrap();
        subscriber.handle().psubscribe(["c*"]).await.unwrap();
        assert_eq!(client.publish("c", "x").await, Ok(2));
        subscriber.unsubscribe_all().await.unwrap();
        subscriber.ping("end").await.unwrap();
        for expected in [
            subscribed(Channel, "c", 1),
            subscribed(Pattern, "c*", 2),
            message("c", "x"),
            pmessage("c*", "c", "x"),
            unsubscribed(Channel, "c", 1),
            pong("end"),
        ] {
            assert_eq!(next(&mut subscriber).await, expected);
        }
        assert_eq!((client.numpat().await, client.channels(None).await), (Ok(1), Ok(Vec::new())));
        let waited = client.wait_for_subscribers("c", 1, Some(Duration::from_millis(30))).await;
        assert_eq!(waited.unwrap_err().kind(), ErrorKind::Timeout);
        let requests =
            [Request::publish(&Publication::new(b"c", b"y", false)), Request::command(["ECHO", "z"])];
        assert_eq!(client.pipeline(requests).await, [Ok(Reply::Integer(1)), Ok(bulk("z"))]);
        #[cfg(feature = "keyspace")]
        assert_eq!((client.incrby("n", 5).await, client.get("n").await), (Ok(5), Ok(Some(b"5".to_vec()))));
        subscriber.close();
        assert_eq!(subscriber.receive().await, None);
    });
}

fn a_burst_and_its_reader_share_one_thread_and_lose_nothing(bus: &Bus) {
    const MESSAGES: u64 = 3_000;
    on_one_thread(async {
        let client =
            AsyncClient::from(bus.client_with(Options { mailbox_limit: 4 << 20, ..Options::default() }));
        let mut subscriber = client.subscriber().await.unwrap();
        let (publisher, handle) = (client.clone(), subscriber.handle());
        let burst = tokio::spawn(async move {
            assert_eq!(publisher.wait_for_subscribers("c", 1, None).await, Ok(1));
            for number in 0..MESSAGES {
                assert_eq!(publisher.publish("c", numbered(number, 4_000)).await, Ok(1));
            }
        });
        tokio::task::yield_now().await;
        handle.subscribe(["c"]).await.unwrap();
        next(&mut subscriber).await;
        for number in 0..MESSAGES {
            assert_eq!(number_of(next(&mut subscriber).await), number);
        }
        burst.await.unwrap();
    });
}

fn a_task_that_never_has_to_wait_lets_a_timer_fire(bus: &Bus) {
    on_one_thread(async {
        let (client, blocking) = (AsyncClient::from(bus.client()), bus.client());
        let mut subscriber = client.subscriber().await.unwrap();
        subscriber.subscribe(["c"]).await.unwrap();
        let timer = || tokio::spawn(tokio::time::sleep(Duration::from_millis(5)));
        let while_publishing = timer();
        while !while_publishing.is_finished() {
            client.publish("unheard", "").await.unwrap();
        }
        let while_reading = timer();
        while !while_reading.is_finished() {
            blocking.publish("c", "").and_then(|_| blocking.ping()).unwrap();
            next(&mut subscriber).await;
        }
    });
}

fn a_follower_is_a_stream_and_stats_sees_its_group(bus: &Bus) {
    let client = AsyncClient::from(bus.client());
    block_on(async {
        let options = FollowOptions { group: Some("g".into()), ..Default::default() };
        let mut entries = client.follow("s", options).await.unwrap();
        let writer = bus.client();
        let adder = thread::spawn(move || {
            thread::sleep(Duration::from_millis(20));
            writer.xadd("s", [("a", "b")]).unwrap()
        });
        let Some(Ok(Followed::Entry(entry))) = entries.receive().await else { panic!("no entry") };
        assert_eq!(entry.id, adder.join().unwrap());
        assert_eq!(client.stats().await.unwrap()["streams"][0]["groups"][0]["pending"], 1);
        entries.close().await.unwrap();
    });
}

#[derive(Default)]
struct CountedWakes(AtomicU32);

impl Wake for CountedWakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn a_task_that_waits_is_woken_only_for_its_own_news(bus: &Bus) {
    let client = AsyncClient::from(bus.client());
    let mut follower = block_on(client.follow("s", FollowOptions::default())).unwrap();
    let mut waits: [std::pin::Pin<Box<dyn Future<Output = ()>>>; 3] = [
        Box::pin(async { drop(follower.receive().await) }),
        Box::pin(async { drop(client.execute(words("XREAD BLOCK 3600000 STREAMS s $")).await) }),
        Box::pin(async { drop(client.wait_for_subscribers("c", 1, None).await) }),
    ];
    let wakes = Arc::new(CountedWakes::default());
    let waker = Waker::from(wakes.clone());
    // An executor may poll at any time, and none of those polls may leave a timer behind.
    for _ in 0..100 {
        for wait in &mut waits {
            assert!(wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        thread::sleep(Duration::from_millis(5));
    }
    while wakes.0.swap(0, SeqCst) > 0 {
        waits.iter_mut().for_each(|wait| _ = wait.as_mut().poll(&mut Context::from_waker(&waker)));
    }
    thread::sleep(Duration::from_millis(2_200));
    assert_eq!(wakes.0.load(SeqCst), 0);
    bus.client().xadd("s", [("a", "b")]).unwrap();
    crate::servers::eventually("the entry wakes the task", || wakes.0.load(SeqCst) > 0);
}
