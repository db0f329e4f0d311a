//! A bus for one test, and short ways to say what a subscriber should read.

// The tests of the server back end include this file too, and use a part of it.
#![allow(dead_code)]

use std::{
    any::Any,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use nearcast::{Client, Event, Message, Options, Reply, Scope, Subscriber};
use tempfile::TempDir;

use crate::servers::{PATIENCE, Server};

pub const ALL: [&str; 0] = [];

pub struct Bus {
    pub address: String,
    _home: Box<dyn Any + Send + Sync>,
}

impl Bus {
    pub fn memory() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self { address: format!("memory://bus-{}", NEXT.fetch_add(1, Relaxed)), _home: Box::new(()) }
    }

    pub fn local() -> Self {
        let folder = TempDir::new().unwrap();
        Self { address: format!("local://{}/bus", folder.path().display()), _home: Box::new(folder) }
    }

    pub fn redis() -> Self {
        let server = Server::start();
        Self::at(server.url(), server)
    }

    /// `home` keeps the bus alive.
    pub fn at(address: String, home: impl Any + Send + Sync) -> Self {
        Self { address, _home: Box::new(home) }
    }

    /// Another name for a host bus's folder, by which this process joins as a second member.
    pub fn alias(&self) -> String {
        let Some(folder) = self.address.strip_prefix("local://") else { return self.address.clone() };
        cfg_select! {
            unix => {
                let alias = format!("{folder}-alias");
                if std::fs::symlink_metadata(&alias).is_err() {
                    std::os::unix::fs::symlink(folder, &alias).unwrap();
                }
                format!("local://{alias}")
            }
            windows => format!("local://{}", folder.to_ascii_uppercase()),
        }
    }

    pub fn client(&self) -> Client {
        self.client_with(Options::default())
    }

    pub fn client_with(&self, options: Options) -> Client {
        Client::connect_with(&self.address, options).unwrap()
    }

    pub fn subscriber(&self) -> Subscriber {
        self.client().subscriber().unwrap()
    }

    pub fn listen(&self, scope: Scope, names: &[impl AsRef<[u8]>]) -> Subscriber {
        listen(&self.client(), scope, names)
    }
}

/// A subscriber that has read its confirmations.
pub fn listen(client: &Client, scope: Scope, names: &[impl AsRef<[u8]>]) -> Subscriber {
    let mut subscriber = client.subscriber().unwrap();
    match scope {
        Scope::Channel => subscriber.subscribe(names),
        Scope::Pattern => subscriber.psubscribe(names),
        Scope::Shard => subscriber.ssubscribe(names),
    }
    .unwrap();
    for (name, count) in names.iter().zip(1..) {
        assert_eq!(next(&mut subscriber), subscribed(scope, name, count));
    }
    subscriber
}

#[track_caller]
pub fn next(subscriber: &mut Subscriber) -> Event {
    subscriber.receive(Some(PATIENCE)).unwrap().expect("an event in time").into_owned()
}

/// Everything up to now. A ping marks the end, so that proving an absence takes no waiting.
#[track_caller]
pub fn drain(subscriber: &mut Subscriber) -> Vec<Event> {
    subscriber.ping("drained").unwrap();
    std::iter::repeat_with(|| next(subscriber)).take_while(|event| *event != pong("drained")).collect()
}

fn bytes(text: impl AsRef<[u8]>) -> Vec<u8> {
    text.as_ref().to_vec()
}

fn plain(channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Message {
    Message { channel: bytes(channel), data: bytes(data), pattern: None, sharded: false }
}

pub fn message(channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Event {
    Event::Message(plain(channel, data))
}

pub fn pmessage(pattern: impl AsRef<[u8]>, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Event {
    Event::Message(Message { pattern: Some(bytes(pattern)), ..plain(channel, data) })
}

pub fn smessage(channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Event {
    Event::Message(Message { sharded: true, ..plain(channel, data) })
}

pub fn subscribed(scope: Scope, name: impl AsRef<[u8]>, count: u64) -> Event {
    Event::Subscribed { scope, name: bytes(name), count }
}

pub fn unsubscribed(scope: Scope, name: impl AsRef<[u8]>, count: u64) -> Event {
    Event::Unsubscribed { scope, name: Some(bytes(name)), count }
}

pub fn pong(data: impl AsRef<[u8]>) -> Event {
    Event::Pong(bytes(data))
}

pub fn bulk(text: impl AsRef<[u8]>) -> Reply {
    Reply::Bulk(bytes(text))
}

pub fn words(line: &str) -> Vec<Vec<u8>> {
    line.split(' ').map(bytes).collect()
}

#[track_caller]
pub fn payload(event: Event) -> Vec<u8> {
    match event {
        Event::Message(message) => message.data,
        other => panic!("expected a message, not {other:?}"),
    }
}

/// A payload of `size` bytes that starts with `number`.
pub fn numbered(number: u64, size: usize) -> Vec<u8> {
    let mut payload = vec![number as u8; size];
    payload[..8].copy_from_slice(&number.to_le_bytes());
    payload
}

#[track_caller]
pub fn number_of(event: Event) -> u64 {
    u64::from_le_bytes(payload(event)[..8].try_into().unwrap())
}
