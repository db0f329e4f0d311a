//! Nodes of a cluster that are down, frozen, demoted or removed.

use std::{fs, net::TcpListener};

use nearcast::{
    ErrorKind,
    Scope::{Channel, Shard},
};

use crate::{
    UNKNOWN_GAP, assert_fails, connect,
    fixture::*,
    relay::Relay,
    servers::{Server, eventually, free_port},
    three_shards::{CHANNELS, ThreeShards, order},
};

fn hosts(nodes: &[&Server]) -> String {
    nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect::<Vec<_>>().join(",")
}

#[test]
fn a_process_starts_with_any_one_node_of_its_address_and_counts_the_others_subscribers() {
    let mut cluster = ThreeShards::start();
    let all = hosts(&[&cluster.primaries[0], &cluster.replicas[1], &cluster.primaries[2]]);
    let mut subscriber = listen(&connect(&all), Channel, &["news"]);
    let (single, lonely) =
        (Server::start(), Server::start_with(&["--cluster-enabled", "yes", "--cluster-port", "{port}"]));
    let awkward = format!(
        "redis://:{}, {}",
        free_port(),
        hosts(&[&single, &lonely, &cluster.replicas[0], &cluster.primaries[2]])
    );
    cluster.replicas[0].while_paused(|| assert_eq!(connect(&awkward).publish("news", "first"), Ok(1)));
    assert_eq!(next(&mut subscriber), message("news", "first"));
    assert_fails(connect(&hosts(&[&single, &lonely])).ping(), ErrorKind::Connection, "knows of no slots");

    // No failover has happened yet.
    cluster.primaries[0].stop();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    let newcomer = connect(&format!("redis://{all}?client_name=newcomer"));
    eventually("the two are on one node", || newcomer.publish("news", "second") == Ok(1));
    assert_eq!(next(&mut subscriber), message("news", "second"));
    assert_eq!(newcomer.spublish("a", "x"), Ok(0));
}

#[test]
fn a_frozen_node_is_left_as_soon_as_its_replica_has_taken_over() {
    let cluster = ThreeShards::start();
    // No connection would give up on the node by itself in the time that the test waits.
    let client = connect(&format!("{}?health_check_interval=50", cluster.url()));
    let [mut plain, mut shard] =
        [(Channel, "news"), (Shard, "b")].map(|(scope, name)| listen(&client, scope, &[name]));
    assert_eq!(client.publish("other", "x"), Ok(0));
    cluster.primaries[0].while_paused(|| {
        order(&cluster.replicas[0], &["CLUSTER", "FAILOVER", "TAKEOVER"]);
        assert_fails(client.publish("other", "x"), ErrorKind::Connection, "no longer the primary");
        assert_eq!((next(&mut plain), next(&mut shard)), (UNKNOWN_GAP, UNKNOWN_GAP));
        assert_eq!((client.publish("news", "x"), client.spublish("b", "y")), (Ok(1), Ok(1)));
        assert_eq!((next(&mut plain), next(&mut shard)), (message("news", "x"), smessage("b", "y")));
    });
}

#[test]
fn subscribers_leave_a_node_that_is_removed_and_so_does_a_user_with_only_pubsub() {
    let cluster = ThreeShards::start();
    connect(&cluster.url()).execute(words("ACL SETUSER narrow on nopass +@pubsub &*")).unwrap();
    let clients = ["default", "narrow"]
        .map(|user| connect(&format!("{}?username={user}&health_check_interval=2", cluster.url())));
    let mut subscribers = clients
        .each_ref()
        .map(|client| [(Channel, "news"), (Shard, "b")].map(|(scope, name)| listen(client, scope, &[name])));
    cluster.promote(&cluster.replicas[0]);
    cluster.remove(&cluster.primaries[0], &cluster.primaries[1]);
    subscribers.iter_mut().flatten().for_each(|subscriber| assert_eq!(next(subscriber), UNKNOWN_GAP));
    let heir = &cluster.replicas[0];
    eventually("all are on the new primary", || {
        heir.cli(&["PUBSUB", "NUMSUB", "news"]) == "news\n2"
            && heir.cli(&["PUBSUB", "SHARDNUMSUB", "b"]) == "b\n2"
    });
    for client in &clients {
        assert_eq!((client.publish("news", "x"), client.spublish("b", "y")), (Ok(2), Ok(2)));
    }
}

#[test]
fn users_with_only_pubsub_follow_the_death_of_any_primary() {
    let mut cluster = ThreeShards::start();
    let mut users = [("any", "&*"), ("some", "&a* &b* &c*"), ("few", "&a &b &c")].map(|(user, channels)| {
        let rights = format!("ACL SETUSER {user} on nopass +@pubsub {channels}");
        connect(&cluster.url()).execute(words(&rights)).unwrap();
        let client = connect(&format!("{}?username={user}&socket_connect_timeout=60", cluster.url()));
        (CHANNELS.map(|channel| listen(&client, Shard, &[channel])), client)
    });
    // These two have met no redirect, so they know the other nodes only from their samples.
    let mut plain = ["any", "some"].map(|user| {
        let client = connect(&format!("{}?username={user}", cluster.url()));
        (listen(&client, Channel, &["breaking"]), client)
    });
    for shard in [2, 0] {
        cluster.primaries[shard].stop();
        order(&cluster.replicas[shard], &["CLUSTER", "FAILOVER", "TAKEOVER"]);
        let channel = CHANNELS[shard];
        users.iter_mut().for_each(|(subscribers, _)| assert_eq!(next(&mut subscribers[shard]), UNKNOWN_GAP));
        for (_, client) in &users {
            eventually("all three are counted", || client.spublish(channel, "x") == Ok(3));
        }
    }
    for (subscriber, client) in &mut plain {
        assert_eq!(next(subscriber), UNKNOWN_GAP);
        eventually("both are counted", || client.publish("breaking", "x") == Ok(2));
    }
}

#[test]
fn a_primary_that_is_cut_off_from_its_cluster_is_left() {
    let mut cluster = ThreeShards::start_with(&["--cluster-node-timeout".into(), "2000".into()]);
    let id = cluster.primaries[0].cli(&["CLUSTER", "MYID"]);
    order(&cluster.primaries[0], &["CLUSTER", "SAVECONFIG"]);
    cluster.primaries[0].stop();
    order(&cluster.replicas[0], &["CLUSTER", "FAILOVER", "TAKEOVER"]);
    // The others forget it, and it looks for them on a port that never answers.
    let (file, silent) = (
        cluster.primaries[0].socket().with_file_name("nodes.conf"),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mut peers = fs::read_to_string(&file).unwrap();
    for node in cluster.nodes().skip(1) {
        eventually("a node has forgotten it", || {
            node.cli(&["CLUSTER", "FORGET", &id]) == "OK" || !node.cli(&["CLUSTER", "NODES"]).contains(&id)
        });
        peers = peers.replace(
            &format!("@{}", node.setting("--cluster-port")),
            &format!("@{}", silent.local_addr().unwrap().port()),
        );
    }
    fs::write(&file, peers).unwrap();
    cluster.primaries[0].restart();

    let mut subscriber =
        listen(&connect(&format!("{}?health_check_interval=2", cluster.url())), Channel, &["news"]);
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert!(cluster.primaries[0].is_primary());
    assert_eq!(cluster.replicas[0].cli(&["PUBLISH", "news", "x"]), "1");
    assert_eq!(next(&mut subscriber), message("news", "x"));
}

#[test]
fn a_node_that_can_be_reached_only_by_the_address_is_used_that_way() {
    let announced = free_port().to_string();
    let node = Server::start_with(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        "{port}",
        "--cluster-announce-port",
        &announced,
    ]);
    order(&node, &["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    eventually("the cluster is up", || node.cli(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    let tunnel = Relay::to(&node);
    let client = connect(&tunnel.url());
    let _subscribers = [Channel, Shard].map(|scope| listen(&client, scope, &["c"]));
    assert_eq!(
        (client.publish("c", "x"), client.spublish("c", "x"), client.numsub("c")),
        (Ok(1), Ok(1), Ok(1))
    );
}
