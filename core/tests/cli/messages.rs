//! `publish`, `subscribe`, `psubscribe` and `channels`.

use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::{ffi::OsStrExt, process::ExitStatusExt},
    process::Stdio,
    thread,
    time::Duration,
};

use nearcast::{Publication, Step, limits::MAX_PAYLOAD};
use rustix::{
    process::Signal,
    pty::{OpenptFlags, openpt, ptsname, unlockpt},
};

use crate::{
    program::{Bus, Running, payloads},
    servers::eventually,
};

#[test]
fn publish_sends_its_argument_as_it_is_and_prints_the_count() {
    let bus = Bus::new();
    let mut subscriber = bus.subscriber("a");
    assert_eq!(bus.run(&[&b"publish"[..], b"a", b" \xff\r\n"].map(OsStr::from_bytes)), "1\n");
    assert_eq!(bus.run(&["publish", "a", "-1.5"]), "1\n");
    assert_eq!(bus.run(&["publish", "a", ""]), "1\n");
    assert_eq!(bus.run(&["publish", "--shard", "a", "x"]), "0\n");
    assert_eq!(bus.run(&["publish", "a", "x", "--url", "memory://"]), "0\n");
    assert_eq!(payloads(&mut subscriber), [&b" \xff\r\n"[..], b"-1.5", b""]);
}

#[test]
fn publish_sends_lines_without_their_endings() {
    let bus = Bus::new();
    let mut subscriber = bus.subscriber("a");
    assert_eq!(
        bus.feed(&["publish", "a"], b"\xef\xbb\xbfone\r\n\n t\rwo \r\r\n\xff\0\nlast\r").stdout,
        b"5\n"
    );
    assert_eq!(payloads(&mut subscriber), [&b"one"[..], b"", b" t\rwo ", b"\xff\0", b"last"]);
    assert_eq!(bus.feed(&["publish", "a"], b"").stdout, b"0\n");
    assert_eq!(bus.feed(&["publish", "a", "--whole"], b"one\r\ntwo\n").stdout, b"1\n");
    assert_eq!(payloads(&mut subscriber), [b"one\r\ntwo\n"]);
}

#[test]
fn publish_sends_each_line_as_it_comes() {
    let bus = Bus::new();
    let mut subscriber = bus.subscriber("a");
    let mut publisher = Running::start(&mut bus.command(&["publish", "a"]));
    publisher.child.stdin.as_mut().unwrap().write_all(b"one\ntw").unwrap();
    eventually("the first line has come", || payloads(&mut subscriber) == [b"one"]);
}

#[test]
fn publish_names_the_line_that_is_too_long() {
    let bus = Bus::new();
    let mut subscriber = bus.subscriber("a");
    let output = bus.feed(&["publish", "a"], &[&b"one\n"[..], &vec![b'x'; MAX_PAYLOAD + 100]].concat());
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        output.stderr,
        b"nearcast: line 2 of standard input is over the limit of 32 MiB for a message\n"
    );
    assert_eq!(payloads(&mut subscriber), [b"one"]);
}

#[test]
fn subscribe_escapes_what_a_terminal_would_act_on() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["psubscribe", "*"]);
    bus.client
        .publish(b"a\x1b]0;x\x07\t", [&b"\xff\r\n"[..], "é\u{9b}\u{202e}".as_bytes()].concat())
        .unwrap();
    assert_eq!(reader.line(), "a\\x1b]0;x\\x07\\t\t\\xff\\r\\né\\xc2\\x9b\\xe2\\x80\\xae\n");
}

#[test]
fn json_keeps_every_byte() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["psubscribe", "--json", "a*"]);
    bus.client.publish("aé", "\"\n\x7f\u{9b}.").unwrap();
    bus.client.publish(b"a\xff", b"\0\xfe").unwrap();
    assert_eq!(
        reader.line().trim(),
        r#"{"type":"pmessage","pattern":"a*","channel":"aé","data":"\"\n\u007f\u009b."}"#
    );
    assert_eq!(
        reader.line().trim(),
        r#"{"type":"pmessage","pattern":"a*","channel_hex":"61ff","data_hex":"00fe"}"#
    );
}

#[test]
fn subscribe_can_print_bare_payloads_and_stop_at_a_count() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["subscribe", "--shard", "--raw", "-n", "2", "a"]);
    for data in ["one\t", "two", "three"] {
        bus.client.spublish("a", data).unwrap();
    }
    assert_eq!([reader.line(), reader.line(), reader.line()], ["one\t\n", "two\n", ""]);
    assert!(reader.status().success());
}

#[test]
fn subscribe_reports_a_gap() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["subscribe", "--json", "a"]);
    std::fs::remove_file(bus.folder.path().join("arena")).unwrap();
    assert_eq!(reader.line(), "{\"type\":\"gap\",\"lost\":null}\n");
    assert_eq!(reader.remark(), "nearcast: messages may have been lost\n");
}

#[test]
fn subscribe_ends_quietly_when_its_output_is_closed() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["subscribe", "a"]);
    reader.stdout = None;
    assert!(reader.status().success());
    assert_eq!(reader.remark(), "");
}

#[test]
fn ctrl_c_ends_a_subscriber_and_its_subscription() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["subscribe", "a"]);
    reader.signal(Signal::INT);
    assert_eq!(reader.status().signal(), Some(libc::SIGINT));
    assert_eq!(bus.client.numsub("a"), Ok(0));
}

#[test]
fn channels_lists_names_and_counts() {
    let bus = Bus::new();
    let subscribers = ["b", "a\n\x1b", "b"].map(|channel| bus.subscriber(channel));
    subscribers[0].ssubscribe(["s"]).unwrap();
    assert_eq!(bus.run(&["channels"]), "a\\n\\x1b\t1\nb\t2\n");
    assert_eq!(bus.run(&["channels", "[b-z]"]), "b\t2\n");
    assert_eq!(bus.run(&["channels", "--shard"]), "s\t1\n");
    subscribers[0].psubscribe(["c*"]).unwrap();
    assert!(bus.run(&["channels"]).ends_with("b\t2\nc*\t1\tpattern\n"));
    assert_eq!(bus.run(&["channels", "cat"]), "c*\t1\tpattern\n");
}

#[test]
fn mistakes_are_explained() {
    let bus = Bus::new();
    let output = bus.feed(&["--url", "ftp://user:secret@host", "channels"], b"");
    assert_eq!(output.status.code(), Some(1));
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(text.starts_with("nearcast: invalid address: unknown scheme 'ftp'") && !text.contains("secret"));
    let output = bus.feed(&["subscribe"], b"");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("Usage: nearcast subscribe <CHANNELS>..."));
    assert_eq!(bus.run(&["--version"]), format!("nearcast {}\n", nearcast::VERSION));
}

#[test]
fn a_file_size_limit_is_an_error_and_not_a_signal() {
    let folder = tempfile::tempdir().unwrap();
    let output = std::process::Command::new("sh")
        .args(["-c", "ulimit -f 1000 && exec \"$0\" publish c m", env!("CARGO_BIN_EXE_nearcast")])
        .env("NEARCAST_URL", format!("local://{}/bus", folder.path().display()))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ulimit -f"));
}

#[test]
fn keep_latest_prints_only_the_newest_of_what_came_while_it_could_not_print() {
    let bus = Bus::new();
    let mut reader = bus.subscribe(&["subscribe", "a", "--keep-latest", "2"]);
    reader.signal(Signal::STOP);
    eventually("it has stopped", || bus.run(&["top"]).contains("paused"));
    (0..100).for_each(|number| assert_eq!(bus.client.publish("a", number.to_string()), Ok(1)));
    reader.signal(Signal::CONT);
    assert_eq!([reader.line(), reader.line()], ["a\t98\n", "a\t99\n"]);
    eventually("top counts the rest", || bus.run(&["top"]).contains("(98 replaced by newer)"));
    assert!(!bus.feed(&["subscribe", "a", "--keep-latest", "0"], b"").status.success());
}

#[test]
fn a_subscriber_that_prints_to_a_terminal_paces_no_one() {
    let is_paced = |output: Stdio| {
        let bus = Bus::new();
        let mut reader = Running::start(bus.command(&["subscribe", "a"]).stdout(output));
        reader.remark();
        // No one reads its output, so its mailbox fills. Only pacing asks for a wait of exactly this length.
        (0..3_000).any(|_| {
            let step = bus.client.try_publish(&mut Publication::new(b"a", &[b'x'; 30_000], false)).unwrap();
            let Step::Wait(pause) = step else { return false };
            thread::sleep(pause);
            pause == Duration::from_millis(1)
        })
    };
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    unlockpt(&terminal).unwrap();
    let screen = File::options().write(true).open(ptsname(&terminal, Vec::new()).unwrap().to_str().unwrap());
    assert_eq!([is_paced(screen.unwrap().into()), is_paced(Stdio::piped())], [false, true]);
}
