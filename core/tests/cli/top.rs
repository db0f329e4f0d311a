//! `top`.

use std::{
    fs,
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use nearcast::{Client, Options, VERSION};
use rustix::process::Signal;

use crate::{
    program::{Bus, Running, payloads},
    servers::eventually,
};

/// The first screen with a row that `is_wanted`, by its words. On a loaded machine a process may
/// look paused for a screen.
fn screen_with(bus: &Bus, is_wanted: impl Fn(&[&str]) -> bool) -> String {
    let mut screen = String::new();
    eventually("top shows the row", || {
        screen = bus.run(&["top"]);
        println!("{screen}");
        screen.lines().any(|line| is_wanted(&line.split_whitespace().collect::<Vec<_>>()))
    });
    screen
}

#[test]
fn top_names_the_slow_reader_with_its_backlog_and_losses() {
    let bus = Bus::new();
    let options = Options { mailbox_limit: 10_000, pacing: false, ..Options::default() };
    let mut slow = Client::connect_with(&bus.url, options).unwrap().subscriber().unwrap();
    slow.subscribe(["slow\x1b", "z"]).unwrap();
    while slow.try_receive().unwrap().is_some() {}
    let _idle = bus.subscriber("idle");
    (0..25).for_each(|_| assert_eq!(bus.client.publish("z", [0; 990]), Ok(1)));
    let pid = std::process::id().to_string();
    let screen = screen_with(&bus, |row| row.starts_with(&[&pid, "10", "9900", "15"]));
    assert!(
        screen.contains(": slow\\x1b and 1 more\n") && !screen.contains(": idle") && !screen.contains('\x1b')
    );
    assert_eq!(slow.backlog().unwrap().messages, 10);
}

#[test]
fn top_metrics_and_stats_say_which_reader_holds_which_publisher_back() {
    let bus = Bus::new();
    // No one reads its output, so it falls behind.
    let _idle = bus.subscribe(&["subscribe", "idle"]);
    let mut recorder = Running::start(bus.command(&["subscribe", "frames"]).stdout(Stdio::piped()));
    recorder.remark();
    let (own_pid, recorder_pid) = (std::process::id(), recorder.child.id());
    let holder = || {
        let stats = bus.client.stats().unwrap();
        let own = stats["processes"].as_array().unwrap().iter().find(|one| one["pid"] == own_pid).unwrap();
        assert_eq!(own["waited_seconds"].as_f64().unwrap() > 0.0, !own["held_back_by"].is_null());
        own["held_back_by"].clone()
    };
    assert!(holder().is_null());
    (0..24).for_each(|_| assert_eq!(bus.client.publish("frames", vec![b'x'; 1 << 20]), Ok(1)));
    let holder = holder();
    assert_eq!((&holder["pid"], &holder["first_subscription"]), (&recorder_pid.into(), &"frames".into()));
    let metrics = bus.run(&["metrics"]);
    let sample = metrics.lines().find(|line| line.starts_with("nearcast_process_held_back{")).unwrap();
    assert!(sample.contains(&format!(",pid=\"{own_pid}\"")), "{sample}");
    assert!(sample.contains(&format!(",by_pid=\"{recorder_pid}\"")), "{sample}");
    let [own_pid, recorder_pid] = [own_pid, recorder_pid].map(|pid| pid.to_string());
    screen_with(
        &bus,
        |row| matches!(row, [pid, _, _, by, .., "nearcast", "subscribe:", "frames"] if [*pid, *by] == [&own_pid, &recorder_pid]),
    );
}

#[test]
fn top_shows_a_paused_process_and_one_that_only_publishes() {
    let bus = Bus::new();
    let reader = bus.subscribe(&["subscribe", "a"]);
    let publisher = Running::start(&mut bus.command(&["publish", "a"]));
    let (reader_pid, publisher_pid) = (reader.child.id().to_string(), publisher.child.id().to_string());
    screen_with(&bus, |row| {
        row == [&publisher_pid, "publisher", "-", "-", "-", "-", VERSION, "nearcast", "publish"]
    });
    reader.signal(Signal::STOP);
    screen_with(&bus, |row| {
        row == [&reader_pid, "paused", "-", "-", "-", "-", VERSION, "nearcast", "subscribe"]
    });
    reader.signal(Signal::CONT);
    screen_with(&bus, |row| {
        row == [&reader_pid, "running", "1", "0", "0", "0", VERSION, "nearcast", "subscribe"]
    });
}

#[test]
fn top_measures_rates_and_changes_no_count() {
    let bus = Bus::new();
    let (mut subscriber, is_over) = (bus.subscriber("busy"), AtomicBool::new(false));
    let sent = thread::scope(|scope| {
        let publisher = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_over.load(Relaxed)).inspect(|_| {
                assert_eq!(
                    [bus.client.publish("busy", "1234"), bus.client.publish("unheard", "x")],
                    [Ok(1), Ok(0)]
                );
                thread::sleep(Duration::from_millis(2));
            });
            rounds.count()
        });
        let screen = scope.spawn(|| {
            screen_with(&bus, |row| match row {
                ["channel", "1", messages, bytes, holder, "busy"]
                    if *holder == std::process::id().to_string() =>
                {
                    let [messages, bytes] = [messages, bytes].map(|rate| rate.parse::<u64>().unwrap_or(0));
                    messages > 0 && messages == bytes.div_ceil(4)
                }
                _ => false,
            })
        });
        let screen = screen.join();
        is_over.store(true, Relaxed);
        screen.unwrap();
        publisher.join().unwrap()
    });
    assert_eq!(payloads(&mut subscriber).len(), sent);
}

#[test]
fn a_report_exists_only_once_asked_for_and_goes_with_its_process() {
    let bus = Bus::new();
    let reports = || {
        let files = fs::read_dir(bus.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "report")).count()
    };
    let reader = bus.subscribe(&["subscribe", "a"]);
    assert_eq!((bus.client.publish("a", "x"), reports()), (Ok(1), 0));
    screen_with(&bus, |row| row.contains(&"running"));
    assert_eq!(reports(), 1);
    drop(reader);
    assert_eq!((bus.client.numsub("a"), reports()), (Ok(0), 0));
}

#[test]
fn top_metrics_and_stats_list_each_service_with_its_responders() {
    let bus = Bus::new();
    let _responders = ["a:b", "a:b", "odd\x1b"].map(|name| bus.client.requests(name).unwrap());
    // The later dispatches find that a responder has left.
    for responder in [(); 2].map(|()| bus.client.requests("a:b").unwrap()) {
        (0..4).for_each(|_| bus.client.dispatch("a:b", "x").unwrap());
        drop(responder);
    }
    let pid = std::process::id();
    let screen =
        screen_with(&bus, |row| matches!(row, ["2", _, _, "a:b:", pids] if *pids == pid.to_string()));
    assert!(screen.contains(&format!("odd\\x1b: {pid}\n")) && !screen.contains("nearcast:"), "{screen}");
    let metrics = String::from_utf8(bus.feed(&["metrics"], b"").stdout).unwrap();
    assert!(metrics.contains(r#"service="a:b"} 2"#), "{metrics}");
    let service = &bus.client.stats().unwrap()["services"][0];
    assert!(service["name"] == "a:b" && service["responders"] == 2 && service["pids"][0] == pid, "{service}");
}

#[test]
fn top_and_metrics_count_a_queues_jobs() {
    let bus = Bus::new();
    (0..10).for_each(|_| _ = bus.client.xadd("jobs", [("a", "b")]).unwrap());
    bus.client.xadd("jobs:dead", [("a", "b")]).unwrap();
    let mut worker = bus.client.jobs("jobs", Default::default()).unwrap();
    let taken: Vec<_> = worker.by_ref().take(5).collect();
    for item in &taken[..3] {
        let Ok(nearcast::Followed::Entry(job)) = item else { panic!("expected a job, not {item:?}") };
        job.retry(Some(Duration::MAX)).unwrap();
    }
    // A worker that has died is no member, and its job waits for another attempt.
    let read = "XREADGROUP GROUP workers nearcast-1-dead-100ms COUNT 1 STREAMS jobs >";
    bus.client.execute(read.split(' ')).unwrap();
    // One that was read ahead and given back has had no attempt.
    let Ok(nearcast::Followed::Entry(job)) = &taken[4] else { panic!("expected a job") };
    let give_back =
        format!("XCLAIM jobs workers nearcast-returned 0 {} TIME 1 RETRYCOUNT 0 JUSTID", job.id());
    bus.client.execute(give_back.split(' ')).unwrap();
    screen_with(&bus, |row| row == ["10", "1", "5", "1", "4", "1", "jobs:", "workers"]);
    let metrics = String::from_utf8(bus.feed(&["metrics"], b"").stdout).unwrap();
    for (state, count) in [("waiting", 5), ("running", 1), ("retrying", 4), ("dead", 1)] {
        let sample = format!(r#"stream="jobs",group="workers",state="{state}"}} {count}"#);
        assert!(
            metrics.lines().any(|line| line.starts_with("nearcast_jobs{") && line.ends_with(&sample)),
            "{metrics}"
        );
    }
}

#[test]
fn looking_at_a_bus_does_not_make_it() {
    let bus = Bus::new();
    let missing = bus.folder.path().join("missing");
    for command in ["top", "channels", "metrics"] {
        let output = bus.feed(&[command, "--url", &format!("local://{}", missing.display())], b"");
        assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"nearcast: there is no bus "));
    }
    assert!(!missing.exists());
}

#[test]
fn top_and_metrics_show_the_key_stores_memory() {
    let bus = Bus::new();
    bus.client.config_set("maxmemory", "9000").unwrap();
    bus.client.set("key", [7; 837]).unwrap();
    screen_with(&bus, |row| row == ["1", "1000", "9000", "524.3k", "all", "databases"]);
    let metrics = bus.run(&["metrics"]);
    for (name, value) in [("keys", 1), ("used_bytes", 1000), ("max_bytes", 9000), ("file_bytes", 512 << 10)] {
        let start = format!("nearcast_store_{name}{{");
        assert!(metrics.lines().any(|line| line.starts_with(&start) && line.ends_with(&format!(" {value}"))));
    }
}

#[test]
fn a_damaged_store_is_named() {
    let bus = Bus::new();
    assert!(!bus.run(&["metrics"]).contains("nearcast_store_failing{"));
    fs::write(bus.folder.path().join("durable.keys"), [7; 8192]).unwrap();
    screen_with(&bus, |row| row.starts_with(&["keys", "cannot"]) && row.concat().contains("durable.keys"));
    eventually("metrics show it", || bus.run(&["metrics"]).contains("nearcast_store_failing{"));
}
