//! `serve`, and what the listener does with a process's memory and descriptors.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    program::{Bus, Running},
    servers::PATIENCE,
};

struct Serving {
    running: Running,
    address: String,
}

impl Serving {
    fn start(bus: &Bus, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut running = Running::start(adjust(&mut bus.command(&["serve", "--port", "0"])));
        let line = running.line();
        let port = line.trim().strip_prefix(&format!("serving {} at redis://127.0.0.1:", bus.url)).unwrap();
        Self { running, address: format!("127.0.0.1:{port}") }
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// A size from the kernel's account of the process, in MiB.
    #[cfg(target_os = "linux")]
    fn size(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.running.child.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix(" kB"));
        kilobytes.unwrap().trim().parse::<u64>().unwrap() >> 10
    }
}

#[track_caller]
fn expect(mut stream: &TcpStream, reply: &str) {
    let mut bytes = vec![0; reply.len()];
    stream.read_exact(&mut bytes).unwrap();
    assert_eq!(String::from_utf8(bytes).unwrap(), reply);
}

const SUBSCRIBED: &str = "*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n";

#[test]
fn the_password_can_come_from_the_environment_and_is_never_shown() {
    let bus = Bus::new();
    let serving = Serving::start(&bus, |command| command.env("NEARCAST_PASSWORD", "secret"));
    let replies = "-NOAUTH Authentication required.\r\n+OK\r\n+PONG\r\n";
    expect(&serving.send("PING\r\nAUTH secret\r\nPING\r\n"), replies);
    let help = bus.command(&["serve", "--help"]).env("NEARCAST_PASSWORD", "secret").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(help.contains("NEARCAST_PASSWORD") && !help.contains("secret"));
}

#[test]
fn ten_thousand_subscribers_are_held_and_each_gets_a_message() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(10_300));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).expect("`ulimit -Hn` allows 10,300 descriptors");
    let bus = Bus::new();
    let serving = Serving::start(&bus, |command| command);
    let mut streams = Vec::new();
    for _ in 0..100 {
        let wave: Vec<_> = (0..100).map(|_| serving.send("SUBSCRIBE a\r\n")).collect();
        wave.iter().for_each(|stream| expect(stream, SUBSCRIBED));
        streams.extend(wave);
    }
    assert_eq!(bus.client.publish("a", "all"), Ok(10_000));
    streams.iter().for_each(|stream| expect(stream, "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$3\r\nall\r\n"));
    #[cfg(target_os = "linux")]
    assert!(serving.size("VmHWM:") < 100);
}

#[cfg(target_os = "linux")]
#[test]
fn neither_declared_lengths_nor_stalled_subscribers_multiply_memory() {
    let bus = Bus::new();
    let serving = Serving::start(&bus, |command| command);
    let stalled: Vec<_> = (0..30).map(|_| serving.send("SUBSCRIBE a\r\n")).collect();
    stalled.iter().for_each(|stream| expect(stream, SUBSCRIBED));
    let before = serving.size("VmData:");
    let half_sent: Vec<_> =
        (0..100).map(|_| serving.send("PING\r\n*1000000\r\n$33554432\r\nstart")).collect();
    half_sent.iter().for_each(|stream| expect(stream, "+PONG\r\n"));
    assert_eq!(bus.client.publish("a", vec![0; 20_000_000]), Ok(30));
    stalled.iter().for_each(|stream| expect(stream, "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$20000000\r\n"));
    assert!(serving.size("VmData:") < before + 100);
}

#[cfg(target_os = "linux")]
#[test]
fn out_of_descriptors_clients_wait_for_their_turn() {
    let bus = Bus::new();
    let serving = Serving::start(&bus, |command| command);
    let few = Rlimit { current: Some(32), maximum: Some(32) };
    let pid = rustix::process::Pid::from_child(&serving.running.child);
    rustix::process::prlimit(Some(pid), Resource::Nofile, few).unwrap();
    let streams: Vec<_> = (0..60).map(|_| serving.send("PING\r\n")).collect();
    streams.into_iter().for_each(|stream| expect(&stream, "+PONG\r\n"));
}
