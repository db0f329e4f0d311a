//! Work in Rust: `nearcast-bench LIBRARY WORK ADDRESS SECONDS`. Prints the figure.
//!
//! WORK is a name and a number, such as `subscribers:1000`.

mod crowds;
mod services;
mod worker;

use std::{
    env, fs,
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use nearcast::{Client, Event, Result, Subscriber};

const PAYLOAD: [u8; 64] = [b'x'; 64];
/// Messages published before each subscriber reads them all.
const BLOCK: usize = 32;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [library, work, address, seconds] = &arguments[..] else {
        match &*arguments[0] {
            "services" => services::play(&arguments[1..]),
            _ => worker::play(&arguments),
        }
        return Ok(());
    };
    let time = Duration::from_secs_f64(seconds.parse().expect("a number of seconds"));
    let (work, count) = work.split_once(':').expect("WORK is NAME:NUMBER");
    let count = count.parse().expect("WORK is NAME:NUMBER");
    let client = || Client::connect(address);
    let figure = match work {
        "subscribers" if library == "tokio" => tokio_fan_out(count, time),
        "subscribers" => fan_out(&client()?, count, &names("orders:", 1), &[], time)?,
        "channels" => fan_out(&client()?, 1, &names("orders:", count), &[], time)?,
        "idle-patterns" => fan_out(&client()?, 1, &names("orders:", 1), &patterns(count), time)?,
        "idle-patterns-rotating" => fan_out(&client()?, 1, &names("orders:", 1000), &patterns(count), time)?,
        "add-and-remove" => add_and_remove(&client()?, count)?,
        "bytes" => bytes_each(&client()?, count)?,
        "churn" => churn(&client()?, time)?,
        "member" => crowds::obey(address)?,
        "workers-memory" => crowds::workers(address, count, 10_000).0,
        "workers-first-publish" => crowds::workers(address, count, 10_000).1,
        "channels-memory" => crowds::workers(address, 30, count).0,
        "joins" => crowds::joins(address, count),
        "waiters" => crowds::waiters(address, count)?,
        "camera" => crowds::camera(&client()?, count)?,
        "burst" => crowds::burst(&client()?, count)?,
        _ => panic!("unknown work {work}"),
    };
    println!("{figure}");
    Ok(())
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

/// Patterns of the common shapes, and for each a channel that only it matches.
fn pattern_and_channel(number: usize) -> (String, String) {
    match number % 4 {
        0 => (format!("user:{number}:*"), format!("user:{number}:seen")),
        1 => (format!("*:device{number}"), format!("alarm:device{number}")),
        2 => (format!("room:*:{number}:chat"), format!("room:east:{number}:chat")),
        _ => (format!("job{number}:[ab]?"), format!("job{number}:a1")),
    }
}

fn patterns(count: usize) -> Vec<String> {
    (0..count).map(|number| pattern_and_channel(number).0).collect()
}

/// How many times a second `run` does what it counts.
fn rate(time: Duration, mut run: impl FnMut() -> Result<usize>) -> Result<f64> {
    let (mut done, start) = (0, Instant::now());
    while start.elapsed() < time {
        done += run()?;
    }
    Ok(done as f64 / start.elapsed().as_secs_f64())
}

/// Reads until `messages` have come. A gap fails the run.
fn read(subscriber: &mut Subscriber, mut messages: usize) -> Result<()> {
    while messages > 0 {
        match subscriber.receive(Some(Duration::from_secs(30)))?.expect("a message in time") {
            Event::Message(message) => {
                black_box(message);
                messages -= 1;
            }
            Event::Gap { lost } => panic!("lost {lost:?} messages"),
            _ => {}
        }
    }
    Ok(())
}

/// Deliveries a second, publishing to the channels in turn.
fn fan_out(
    client: &Client,
    count: usize,
    channels: &[String],
    idle: &[String],
    time: Duration,
) -> Result<f64> {
    let bystander = client.subscriber()?;
    if !idle.is_empty() {
        bystander.psubscribe(idle)?;
    }
    let mut subscribers = (0..count).map(|_| client.subscriber()).collect::<Result<Vec<_>>>()?;
    subscribers.iter().try_for_each(|subscriber| subscriber.subscribe(channels))?;
    let mut in_turn = channels.iter().cycle();
    let mut run_block = || {
        for channel in in_turn.by_ref().take(BLOCK) {
            client.publish(channel, black_box(&PAYLOAD))?;
        }
        subscribers.iter_mut().try_for_each(|subscriber| read(subscriber, BLOCK))?;
        Ok(BLOCK * count)
    };
    run_block()?;
    rate(time, run_block)
}

fn tokio_fan_out(count: usize, time: Duration) -> f64 {
    let sender = tokio::sync::broadcast::Sender::new(BLOCK);
    let mut receivers: Vec<_> = (0..count).map(|_| sender.subscribe()).collect();
    let run_block = || {
        for _ in 0..BLOCK {
            sender.send(black_box(PAYLOAD)).expect("a receiver");
        }
        for receiver in &mut receivers {
            for _ in 0..BLOCK {
                black_box(receiver.try_recv().expect("a message"));
            }
        }
        Ok(BLOCK * count)
    };
    rate(time, run_block).expect("cannot fail")
}

/// Subscriptions a second, each added and later removed by a call of its own.
fn add_and_remove(client: &Client, count: usize) -> Result<f64> {
    let (mut subscriber, patterns) = (client.subscriber()?, patterns(count));
    let start = Instant::now();
    for pattern in &patterns {
        subscriber.psubscribe([pattern])?;
        subscriber.receive(None)?;
    }
    for pattern in &patterns {
        subscriber.punsubscribe([pattern])?;
        subscriber.receive(None)?;
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

/// Resident bytes for each pattern once all have matched, in a process that also publishes.
fn bytes_each(client: &Client, count: usize) -> Result<f64> {
    let mut subscriber = client.subscriber()?;
    let before = status_bytes("self", "VmRSS:");
    for number in 0..count {
        let (pattern, channel) = pattern_and_channel(number);
        subscriber.psubscribe([pattern])?;
        client.publish(channel, PAYLOAD)?;
        read(&mut subscriber, 1)?;
    }
    Ok((status_bytes("self", "VmRSS:") - before) / count as f64)
}

fn status_bytes(process: &str, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("the field");
    line.trim_end_matches("kB").trim().parse::<f64>().expect("a number") * 1024.0
}

/// Subscribe and unsubscribe pairs a second, while another thread floods the bus.
fn churn(client: &Client, time: Duration) -> Result<f64> {
    let (mut reader, mut churner, stop) =
        (client.subscriber()?, client.subscriber()?, AtomicBool::new(false));
    reader.subscribe(["flood"])?;
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            while !stop.load(Relaxed) {
                (0..BLOCK).try_for_each(|_| client.publish("flood", PAYLOAD).map(drop))?;
                read(&mut reader, BLOCK)?;
            }
            Ok(())
        });
        let pairs = rate(time, || {
            churner.subscribe(["churn"])?;
            churner.unsubscribe(["churn"])?;
            while churner.try_receive()?.is_some() {}
            Ok(1)
        });
        stop.store(true, Relaxed);
        flood.join().expect("the flood ends").and(pairs)
    })
}
