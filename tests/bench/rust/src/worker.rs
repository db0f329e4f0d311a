//! One side of a throughput run: `nearcast-bench LIBRARY ROLE ADDRESS CHANNEL SIZE SECONDS SENDERS`.
//!
//! A reader polls, and looks at both ends of each payload, in place. A loan is written at both ends only.

use std::{
    hint::black_box,
    io::{self, Read},
    thread,
    time::{Duration, Instant},
};

use iceoryx2::prelude::*;
use nearcast::{Client, Event};
use rustix::time::{ClockId, clock_gettime};

const END: &[u8] = b".";

fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn wait_for_go() {
    println!("ready");
    io::stdin().read_line(&mut String::new()).expect("a line");
}

fn send(size: usize, time: Duration, mut publish: impl FnMut(&[u8])) {
    let (payload, block) = (vec![b'x'; size], ((1 << 20) / size).clamp(16, 1000));
    wait_for_go();
    // iceoryx2 discards what does not fit for a reader that has not looked yet.
    thread::sleep(Duration::from_millis(20));
    let (start, began, mut sent) = (now(), Instant::now(), 0);
    while began.elapsed() < time {
        (0..block).for_each(|_| publish(black_box(&payload)));
        sent += block;
    }
    publish(END);
    println!(r#"{{"sent": {sent}, "start": {start}}}"#);
    io::stdin().read_to_end(&mut Vec::new()).expect("the input's end");
}

/// `poll` gives what [`look_at`] says of the next payload, if there is one.
fn receive(mut poll: impl FnMut() -> Option<bool>) {
    wait_for_go();
    let (mut received, mut misses) = (0u64, 0u64);
    loop {
        match poll() {
            Some(true) => (received, misses) = (received + 1, 0),
            Some(false) => break,
            // There may be more processes than cores.
            None if misses == 64 => {
                misses = 0;
                thread::yield_now();
            }
            None => misses += 1,
        }
    }
    println!(r#"{{"received": {received}, "end": {}}}"#, now());
    io::stdin().read_to_end(&mut Vec::new()).expect("the input's end");
}

/// False at the end of the run.
fn look_at(payload: &[u8]) -> bool {
    assert_eq!(payload[0], payload[payload.len() - 1]);
    payload != END
}

pub fn play(arguments: &[String]) {
    let [library, role, address, channel, size, seconds, _] = arguments else {
        panic!("bad arguments: {arguments:?}")
    };
    let (size, time) =
        (size.parse().expect("a size"), Duration::from_secs_f64(seconds.parse().expect("seconds")));
    let sending = (role == "send").then_some((library.ends_with("loans"), time));
    match library.starts_with("nearcast") {
        true => with_nearcast(address, channel, size, sending).expect("nearcast works"),
        false => with_iceoryx2(channel, size, sending).expect("iceoryx2 works"),
    }
}

fn with_nearcast(
    address: &str,
    channel: &str,
    size: usize,
    sending: Option<(bool, Duration)>,
) -> nearcast::Result<()> {
    let client = Client::connect(address)?;
    match sending {
        Some((false, time)) => {
            send(size, time, |payload| _ = client.publish(channel, payload).expect("a count"))
        }
        Some((true, time)) => send(size, time, |payload| {
            let mut loan = client.loan(payload.len()).expect("a loan");
            let bytes = &mut *loan;
            (bytes[0], bytes[payload.len() - 1]) = (payload[0], payload[0]);
            client.publish_loan(channel, loan).expect("a count");
        }),
        None => {
            let mut subscriber = client.subscriber()?;
            subscriber.subscribe([channel])?;
            subscriber.receive(None)?;
            receive(|| match subscriber.try_receive() {
                Ok(Some(Event::Message(message))) => Some(look_at(message.data)),
                Ok(None) => None,
                other => panic!("read {other:?}"),
            });
        }
    }
    Ok(())
}

fn with_iceoryx2(
    channel: &str,
    size: usize,
    sending: Option<(bool, Duration)>,
) -> Result<(), Box<dyn std::error::Error>> {
    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new().create::<ipc::Service>()?;
    let service = (node.service_builder(&channel.try_into()?).publish_subscribe::<[u8]>())
        .enable_safe_overflow(false)
        .history_size(0)
        .max_subscribers(4)
        .subscriber_max_buffer_size(((32 << 20) / size).min(4096))
        .open_or_create()?;
    let Some((loans, time)) = sending else {
        let subscriber = service.subscriber_builder().create()?;
        receive(|| subscriber.receive().expect("a sample, or none").map(|sample| look_at(sample.payload())));
        return Ok(());
    };
    let publisher = (service.publisher_builder().initial_max_slice_len(size))
        .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
        .create()?;
    send(size, time, |payload| {
        let mut sample = publisher.loan_slice_uninit(payload.len()).expect("a loan");
        let sample = if loans {
            sample.payload_mut()[0].write(payload[0]);
            sample.payload_mut()[payload.len() - 1].write(payload[0]);
            // SAFETY: shared memory begins as zeros.
            unsafe { sample.assume_init() }
        } else {
            sample.write_from_slice(payload)
        };
        sample.send().expect("a count");
    });
    Ok(())
}
