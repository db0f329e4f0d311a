//! Shards, moved slots and failover.

use std::{thread, time::Duration};

use nearcast::{
    ErrorKind, Publication,
    Reply::{Array, Integer},
    Request,
    Scope::{Channel, Pattern, Shard},
    ServerOptions,
};

use crate::{
    UNKNOWN_GAP, assert_fails,
    blocking::{begin, wait_until_blocked},
    connect, connect_with,
    fixture::*,
    servers::{PATIENCE, eventually},
    three_shards::{CHANNELS, ThreeShards, order},
};

fn spublish_all(channel: &str, numbers: std::ops::Range<u64>) -> impl Iterator<Item = Request> {
    numbers.map(move |number| {
        Request::publish(&Publication::new(channel.as_bytes(), &numbered(number, 8), true))
    })
}

// Making a cluster takes seconds, so the checks that leave it as it was share one.
#[test]
fn a_healthy_cluster_works_through_any_one_address() {
    let cluster = ThreeShards::start();
    shard_channels_go_to_their_owners(&cluster);
    a_first_pipeline_keeps_its_order_while_it_learns_the_slots(&cluster);
    plain_channels_reach_every_node_and_count_on_one(&cluster);
    keys_and_transactions_find_their_shard(&cluster);
    a_blocking_command_waits_on_the_node_of_its_key(&cluster);
    a_denied_channel_takes_back_the_rest_of_its_call(&cluster);
    a_user_who_may_not_list_the_slots_learns_them_from_redirections(&cluster);
}

fn shard_channels_go_to_their_owners(cluster: &ThreeShards) {
    let client = connect(&cluster.replicas[1].url());
    let mut subscriber = listen(&connect(&cluster.url()), Shard, &CHANNELS);
    client.ping().unwrap();
    for (channel, owner) in CHANNELS.into_iter().zip(&cluster.primaries) {
        assert_eq!(owner.cli(&["PUBSUB", "SHARDCHANNELS"]), channel);
        assert_eq!((client.shard_numsub(channel), client.spublish(channel, "x")), (Ok(1), Ok(1)));
        assert_eq!(drain(&mut subscriber), [smessage(channel, "x")]);
    }
    subscriber.sunsubscribe(ALL).unwrap();
    let left =
        CHANNELS.into_iter().zip([2, 1, 0]).map(|(channel, count)| unsubscribed(Shard, channel, count));
    assert_eq!(drain(&mut subscriber), left.collect::<Vec<_>>());
    assert_eq!(CHANNELS.map(|channel| client.spublish(channel, "x")), [const { Ok(0) }; 3]);
}

fn a_first_pipeline_keeps_its_order_while_it_learns_the_slots(cluster: &ThreeShards) {
    let mut subscriber = listen(&connect(&cluster.url()), Shard, &["a"]);
    let replies = connect(&cluster.primaries[1].url()).pipeline(spublish_all("a", 0..10_000));
    assert_eq!(replies, vec![Ok(Integer(1)); 10_000]);
    assert!(drain(&mut subscriber).into_iter().map(number_of).eq(0..10_000));
    subscriber.sunsubscribe(ALL).unwrap();
}

fn plain_channels_reach_every_node_and_count_on_one(cluster: &ThreeShards) {
    let mut subscriber = listen(&connect(&cluster.url()), Pattern, &["news*"]);
    for (node, count) in cluster.primaries.iter().zip([1, 0, 0]) {
        assert_eq!(connect(&node.url()).publish("news", "x"), Ok(count));
        assert_eq!(next(&mut subscriber), pmessage("news*", "news", "x"));
    }
}

fn keys_and_transactions_find_their_shard(cluster: &ThreeShards) {
    let client = connect(&cluster.url());
    let increments = [(); 3].map(|()| Request::command(["INCR", "a"]));
    assert_eq!(client.pipeline(increments), [1, 2, 3].map(|count| Ok(Integer(count))));
    let transaction = |commands: [&str; 2]| client.run(Request::transaction(commands.map(words).to_vec()));
    assert_eq!(transaction(["INCR a", "GET a"]), Ok(Array(vec![Integer(4), bulk("4")])));
    assert_eq!(cluster.primaries[2].cli(&["GET", "a"]), "4");
    assert_fails(client.execute(words("MGET a b")), ErrorKind::Response, "CROSSSLOT");
}

fn a_blocking_command_waits_on_the_node_of_its_key(cluster: &ThreeShards) {
    let client = connect(&format!("{}?client_name=new", cluster.url()));
    for (tag, owner) in CHANNELS.into_iter().zip(&cluster.primaries).rev() {
        let list = format!("{{{tag}}}.list");
        let waiting = begin(&client, &format!("BLMPOP 0 1 {list} LEFT"));
        wait_until_blocked(owner, 1);
        owner.cli(&["RPUSH", &list, "x"]);
        assert_eq!(waiting.wait(), Ok(Array(vec![bulk(list), Array(vec![bulk("x")])])));
    }
}

fn a_denied_channel_takes_back_the_rest_of_its_call(cluster: &ThreeShards) {
    cluster
        .primaries
        .iter()
        .for_each(|node| order(node, &["ACL", "SETUSER", "few", "on", "nopass", "+@all", "&b"]));
    let mut subscriber = connect(&format!("{}?username=few", cluster.url())).subscriber().unwrap();
    assert_fails(subscriber.ssubscribe(["b", "a"]), ErrorKind::Response, "NOPERM");
    assert_eq!(drain(&mut subscriber), []);
    assert_eq!(connect(&cluster.url()).spublish("b", "x"), Ok(0));
}

fn a_user_who_may_not_list_the_slots_learns_them_from_redirections(cluster: &ThreeShards) {
    let user = ["ACL", "SETUSER", "blind", "on", "nopass", "+@pubsub", "allchannels"];
    cluster.primaries.iter().for_each(|node| order(node, &user));
    let client = connect(&format!("{}?username=blind", cluster.url()));
    let mut subscriber = listen(&client, Shard, &CHANNELS);
    for channel in CHANNELS {
        assert_eq!(client.spublish(channel, "x"), Ok(1));
        assert_eq!(next(&mut subscriber), smessage(channel, "x"));
    }
}

#[test]
fn subscriptions_and_publishes_follow_a_slot_that_moves() {
    let cluster = ThreeShards::start();
    let client = connect(&cluster.url());
    let mut subscriber = listen(&client, Shard, &["a", "b"]);
    assert_eq!(client.spublish("a", "before"), Ok(1));

    let waiting = begin(&client, "BLPOP {a}.list 0");
    wait_until_blocked(&cluster.primaries[2], 1);
    let finish_move = cluster.begin_move("a", 2, 1);
    assert_eq!(client.spublish("a", "during"), Ok(1));
    assert_eq!(client.execute(words("INCR {a}.new")), Ok(Integer(1)));
    finish_move();
    assert_eq!(client.execute(words("RPUSH {a}.list x")), Ok(Integer(1)));
    assert_eq!(waiting.wait(), Ok(Array(vec![bulk("{a}.list"), bulk("x")])));
    let expected = [smessage("a", "before"), smessage("a", "during"), UNKNOWN_GAP];
    assert_eq!([(); 3].map(|()| next(&mut subscriber)), expected);
    assert_eq!(cluster.primaries[1].cli(&["PUBSUB", "SHARDCHANNELS"]), "a");
    assert_eq!((client.spublish("a", "after"), client.spublish("b", "stayed")), (Ok(1), Ok(1)));
    let events = drain(&mut subscriber);
    assert!(events.len() == 2 && events.contains(&smessage("a", "after")), "{events:?}");

    // Under traffic: whatever was counted arrives, once and in order.
    let finish_move = cluster.begin_move("b", 0, 1);
    let (mut counted, mut sent) = (Vec::new(), 0);
    thread::scope(|scope| {
        let mover = scope.spawn(finish_move);
        while !mover.is_finished() || counted.last() != Some(&(sent - 1)) {
            let replies = client.pipeline(spublish_all("b", sent..sent + 100));
            for reply in replies {
                counted.extend((reply.unwrap() == Integer(1)).then_some(sent));
                sent += 1;
            }
        }
    });
    let (gaps, messages): (Vec<_>, Vec<_>) =
        drain(&mut subscriber).into_iter().partition(|event| *event == UNKNOWN_GAP);
    assert_eq!(gaps.len(), 1);
    let received: Vec<_> = messages.into_iter().map(number_of).collect();
    assert!(received.is_sorted_by(|earlier, later| earlier < later));
    assert!(counted.iter().all(|number| received.binary_search(number).is_ok()));
}

#[test]
fn everything_carries_on_when_the_primary_in_the_address_dies() {
    let mut cluster = ThreeShards::start();
    let patient = ServerOptions { connect_timeout: Some(PATIENCE), ..ServerOptions::default() };
    let hasty = ServerOptions { connect_timeout: Some(Duration::from_secs(1)), ..ServerOptions::default() };
    let [client, hasty] = [patient, hasty].map(|options| connect_with(&cluster.url(), options).unwrap());
    let [mut orphan, mut bystander] = ["b", "a"].map(|channel| listen(&client, Shard, &[channel]));
    let mut plain = listen(&client, Channel, &["news"]);
    assert_eq!(client.spublish("b", "before"), Ok(1));
    assert_eq!(drain(&mut orphan), [smessage("b", "before")]);
    eventually("the hasty client knows the cluster", || hasty.ping().is_ok());

    cluster.primaries[0].stop();
    let waiting = thread::spawn({
        let client = client.clone();
        move || client.spublish("{b}.other", "waits for the replica")
    });
    assert!(hasty.spublish("b", "gives up").is_err());
    assert_eq!(client.spublish("a", "unaffected"), Ok(1));
    order(&cluster.replicas[0], &["CLUSTER", "FAILOVER", "TAKEOVER"]);

    assert_eq!(waiting.join().unwrap(), Ok(0));
    assert_eq!((next(&mut orphan), next(&mut plain)), (UNKNOWN_GAP, UNKNOWN_GAP));
    assert_eq!((client.spublish("b", "after"), client.publish("news", "after")), (Ok(1), Ok(1)));
    assert_eq!(drain(&mut orphan), [smessage("b", "after")]);
    assert_eq!(drain(&mut plain), [message("news", "after")]);
    assert_eq!(drain(&mut bystander), [smessage("a", "unaffected")]);
}

#[test]
fn a_sharded_subscription_survives_a_planned_failover() {
    let cluster = ThreeShards::start();
    let mut subscriber = listen(&connect(&cluster.url()), Shard, &["a"]);
    order(&cluster.replicas[2], &["CLUSTER", "FAILOVER", "TAKEOVER"]);
    eventually("the old primary follows the new", || {
        cluster.primaries[2].cli(&["ROLE"]).starts_with("slave")
    });
    eventually("the new primary knows to pass messages on", || {
        let (new, old) = (&cluster.replicas[2], cluster.primaries[2].cli(&["CLUSTER", "MYID"]));
        new.cli(&["CLUSTER", "REPLICAS", &new.cli(&["CLUSTER", "MYID"])]).contains(&old)
    });
    // It may stay with the old primary, which hears its shard's messages, or be sent on with a gap.
    subscriber.ssubscribe(["a"]).unwrap();
    drain(&mut subscriber);
    assert!(connect(&cluster.replicas[2].url()).spublish("a", "after").is_ok());
    assert_eq!(next(&mut subscriber), smessage("a", "after"));
}
