//! A task that waits under any executor is left asleep. `tests/interop/test_idle.py` counts for the other hosts.

use std::{
    pin::Pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread,
    time::{Duration, Instant},
};

use nearcast::{AsyncClient, FollowOptions, Request, Result};

use crate::{fixture::Bus, servers::PATIENCE};

/// It spans two of a process's checks of its bus.
const WINDOW: Duration = Duration::from_millis(4_100);

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

async fn wait(name: &str, client: AsyncClient) -> Result<()> {
    match name {
        "read" => client.run(Request::command(["XREAD", "BLOCK", "0", "STREAMS", "s", "0"])).await.map(drop),
        "subscribers" => client.wait_for_subscribers("c", 1, None).await.map(drop),
        _ => {
            let options =
                FollowOptions { group: (name == "member").then(|| "g".into()), ..Default::default() };
            client.follow("s", options).await?.receive().await.unwrap().map(drop)
        }
    }
}

/// Polls at each wake-up. Gives the result, or else the number of wake-ups in `time`.
fn drive(
    mut poll: impl FnMut() -> Poll<Result<()>>,
    woken: &mpsc::Receiver<()>,
    time: Duration,
) -> Result<Result<()>, u64> {
    let (end, mut wakes) = (Instant::now() + time, 0);
    while woken.recv_timeout(end.saturating_duration_since(Instant::now())).is_ok() {
        wakes += 1;
        if let Poll::Ready(outcome) = poll() {
            return Ok(outcome);
        }
    }
    Err(wakes)
}

fn check(name: &str, bus: &Bus) {
    let (client, (signal, woken)) = (bus.client(), mpsc::channel());
    let (mut task, waker) =
        (Box::pin(wait(name, client.clone().into())), Waker::from(Arc::new(Signal(signal))));
    let mut poll = || Pin::new(&mut task).poll(&mut Context::from_waker(&waker));
    // An executor may poll for no reason, and that must leave no timers behind.
    (0..20).for_each(|_| assert!(poll().is_pending()));

    // A wait's first moments may be busier.
    let deadline = Instant::now() + PATIENCE;
    drive(&mut poll, &woken, WINDOW / 4).unwrap_err();
    while let wakes @ 4.. = drive(&mut poll, &woken, WINDOW).unwrap_err() {
        assert!(Instant::now() < deadline, "{name} on {} woke {wakes} times", bus.address);
    }

    let subscriber = client.subscriber().unwrap();
    subscriber.subscribe(["c"]).unwrap();
    client.xadd("s", [("a", "b")]).unwrap();
    assert_eq!(drive(poll, &woken, PATIENCE), Ok(Ok(())), "{name} on {}", bus.address);
}

#[test]
fn an_idle_task_is_woken_at_most_once_in_two_seconds_and_then_by_its_news() {
    thread::scope(|scope| {
        for name in ["read", "follow", "member", "subscribers"] {
            for bus in Bus::both() {
                scope.spawn(move || check(name, &bus));
            }
        }
    });
}
