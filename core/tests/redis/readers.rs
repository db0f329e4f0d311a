//! Readers and the background thread share the work of reading the sockets.

use std::{thread, time::Duration};

use nearcast::{Client, Event, Options, Publication, Scope::Channel, Subscriber};

use crate::{
    connect,
    fixture::*,
    servers::{Server, eventually},
};

/// Reads so often, for so long, that the background thread leaves the sockets to this reader.
fn read_busily(client: &Client, channel: &str, subscriber: &mut Subscriber) {
    for number in 0..2_000 {
        client.publish(channel, numbered(number, 8)).unwrap();
        assert_eq!(number_of(next(subscriber)), number);
    }
}

#[test]
fn a_reader_that_keeps_reading_loses_nothing_to_a_tiny_mailbox() {
    let server = Server::start();
    let client =
        Client::connect_with(&server.url(), Options { mailbox_limit: 4_000, ..Options::default() }).unwrap();
    let mut subscriber = listen(&client, Channel, &["c"]);
    for number in 0..500 {
        drop(client.try_publish(&mut Publication::new(b"c", &numbered(number, 100), false)));
    }
    (0..500).for_each(|number| assert_eq!(number_of(next(&mut subscriber)), number));
}

#[test]
fn messages_do_not_pile_up_in_the_server_when_a_busy_reader_stops() {
    let server = Server::start();
    let client = connect(&server.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    read_busily(&client, "c", &mut subscriber);
    // More than the kernel buffers, and sent by a path that does not touch our sockets.
    let flood = "for _ = 1, 20 do redis.call('PUBLISH', 'c', string.rep('x', 1000000)) end";
    server.cli(&["EVAL", flood, "0"]);
    eventually("the server has sent it all", || {
        server.cli(&["CLIENT", "LIST", "TYPE", "pubsub"]).contains(" oll=0 ")
    });
    (0..20).for_each(|_| assert_eq!(payload(next(&mut subscriber)).len(), 1_000_000));
}

#[test]
fn readers_that_come_and_go_strand_no_other_thread() {
    let server = Server::start();
    let client = connect(&server.url());
    thread::scope(|scope| {
        for channel in ["a", "b", "c"] {
            let client = &client;
            scope.spawn(move || {
                let mut subscriber = listen(client, Channel, &[channel]);
                for _ in 0..2 {
                    read_busily(client, channel, &mut subscriber);
                    subscriber.ping(b"").unwrap();
                    assert_eq!(next(&mut subscriber), Event::Pong(Vec::new()));
                    thread::sleep(Duration::from_millis(15));
                }
            });
        }
    });
}
