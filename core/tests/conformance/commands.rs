//! Introspection, commands, pipelines and transactions.

use std::{thread, time::Duration};

use nearcast::{
    ErrorKind, Publication,
    Reply::{Array, Integer, Nil, Status},
    Request,
    Scope::{Channel, Pattern, Shard},
};

use crate::{fixture::*, servers::PATIENCE};

on_every_bus!(
    channels_lists_those_with_a_subscriber,
    numsub_counts_exact_subscribers_only,
    numpat_counts_different_patterns,
    ping_and_echo_answer,
    command_names_may_be_in_any_case,
    bad_commands_get_the_errors_of_redis,
    subscription_commands_need_a_subscriber,
    waiting_for_subscribers_ends_when_they_come,
    waiting_for_subscribers_times_out_with_the_count,
    a_pipeline_answers_in_order_and_survives_an_error,
    a_pipeline_keeps_publishes_and_subscriptions_in_order,
    a_long_pipeline_is_delivered_in_order,
    a_transaction_gives_each_reply,
);

fn sorted(names: nearcast::Result<Vec<Vec<u8>>>) -> Vec<Vec<u8>> {
    let mut names = names.unwrap();
    names.sort();
    names
}

fn channels_lists_those_with_a_subscriber(bus: &Bus) {
    let first = bus.listen(Channel, &["b", "a1"]);
    let _others =
        [bus.listen(Channel, &["a1", "a2"]), bus.listen(Pattern, &["p*"]), bus.listen(Shard, &["s", "t"])];
    let client = bus.client();
    assert_eq!(sorted(client.channels(None)), words("a1 a2 b"));
    assert_eq!(sorted(client.channels(Some(b"a*"))), words("a1 a2"));
    assert_eq!(sorted(client.shard_channels(None)), words("s t"));
    assert_eq!(sorted(client.shard_channels(Some(b"[t-z]"))), words("t"));
    first.unsubscribe(ALL).unwrap();
    assert_eq!(sorted(client.channels(None)), words("a1 a2"));
}

fn numsub_counts_exact_subscribers_only(bus: &Bus) {
    let _subscribers = [Channel, Channel, Pattern, Shard].map(|scope| bus.listen(scope, &["c"]));
    let client = bus.client();
    assert_eq!((client.numsub("c"), client.shard_numsub("c"), client.numsub("d")), (Ok(2), Ok(1), Ok(0)));
    let counts = vec![bulk("d"), Integer(0), bulk("c"), Integer(2)];
    assert_eq!(client.execute(words("PUBSUB NUMSUB d c")), Ok(Array(counts)));
    assert_eq!(client.execute(words("PUBSUB SHARDNUMSUB")), Ok(Array(vec![])));
}

fn numpat_counts_different_patterns(bus: &Bus) {
    assert_eq!(bus.client().numpat(), Ok(0));
    let _subscribers = [bus.listen(Pattern, &["a*", "b*"]), bus.listen(Pattern, &["a*"])];
    assert_eq!(bus.client().numpat(), Ok(2));
}

fn ping_and_echo_answer(bus: &Bus) {
    let client = bus.client();
    assert_eq!(client.ping(), Ok(()));
    assert_eq!(client.execute(["PING"]), Ok(Status("PONG".into())));
    assert_eq!(client.execute(["PING", "x"]), Ok(bulk("x")));
    assert_eq!(client.execute(["ECHO", ""]), Ok(bulk("")));
}

fn command_names_may_be_in_any_case(bus: &Bus) {
    let _subscribers = [Channel, Shard].map(|scope| bus.listen(scope, &["c"]));
    for command in ["PuBlIsH c x", "spublish c x"] {
        assert_eq!(bus.client().execute(words(command)), Ok(Integer(1)));
    }
    assert_eq!(bus.client().execute(words("pubSUB NumPat")), Ok(Integer(0)));
}

fn bad_commands_get_the_errors_of_redis(bus: &Bus) {
    let cases = [
        ("NOSUCH a b", "ERR unknown command 'NOSUCH', with args beginning with: 'a' 'b' "),
        ("PUBLISH c", "ERR wrong number of arguments for 'publish' command"),
        ("PUBSUB", "ERR wrong number of arguments for 'pubsub' command"),
        ("PUBSUB NUMPAT x", "ERR wrong number of arguments for 'pubsub|numpat' command"),
        ("PUBSUB nosuch", "ERR unknown subcommand 'nosuch'. Try PUBSUB HELP."),
        ("ECHO", "ERR wrong number of arguments for 'echo' command"),
    ];
    let client = bus.client();
    for (command, text) in cases {
        let error = client.execute(words(command)).unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::Response, text));
    }
    assert_eq!(client.execute(ALL).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(client.ping(), Ok(()));
}

fn subscription_commands_need_a_subscriber(bus: &Bus) {
    let error = bus.client().execute(words("SUBSCRIBE c")).unwrap_err();
    assert_eq!(error.message(), "ERR 'subscribe' needs a subscriber");
    assert_eq!(bus.client().publish("c", "x"), Ok(0));
}

fn waiting_for_subscribers_ends_when_they_come(bus: &Bus) {
    assert_eq!(bus.client().wait_for_subscribers("c", 0, Some(Duration::ZERO)), Ok(0));
    thread::scope(|scope| {
        let waiter = scope.spawn(|| bus.client().wait_for_subscribers("c", 2, Some(PATIENCE)));
        let _subscribers = [(); 2].map(|()| bus.listen(Channel, &["c"]));
        assert_eq!(waiter.join().unwrap(), Ok(2));
    });
}

fn waiting_for_subscribers_times_out_with_the_count(bus: &Bus) {
    let _subscriber = bus.listen(Channel, &["c"]);
    let error = bus.client().wait_for_subscribers("c", 2, Some(Duration::from_millis(30))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.message().contains("1 of 2 subscribers"), "{error}");
}

fn a_pipeline_answers_in_order_and_survives_an_error(bus: &Bus) {
    let _subscriber = bus.listen(Channel, &["c"]);
    let commands = ["PUBLISH c x", "NOSUCH", "ECHO e", "PUBLISH", "PUBLISH d x"];
    let replies = bus.client().pipeline(commands.map(|command| Request::from(words(command))));
    let replies: Vec<_> = replies.into_iter().map(|reply| reply.map_err(|error| error.kind())).collect();
    let refused = Err(ErrorKind::Response);
    assert_eq!(replies, [Ok(Integer(1)), refused.clone(), Ok(bulk("e")), refused, Ok(Integer(0))]);
    assert_eq!(bus.client().pipeline([]), []);
}

fn a_pipeline_keeps_publishes_and_subscriptions_in_order(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    let publish = |data: &str| Request::command(["PUBLISH", "c", data]);
    let replies = bus.client().pipeline([
        publish("early"),
        Request::subscribe(&subscriber, Channel, ["b", "c"]),
        publish("heard"),
        Request::ping(&subscriber, b"p"),
        Request::unsubscribe(&subscriber, Channel, ["c"]),
        publish("late"),
    ]);
    assert_eq!(replies, [Integer(0), Integer(2), Integer(1), Nil, Integer(1), Integer(0)].map(Ok));
    let expected = [message("c", "heard"), pong("p"), unsubscribed(Channel, "c", 1)];
    assert_eq!(drain(&mut subscriber)[2..], expected);
}

fn a_long_pipeline_is_delivered_in_order(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    let publish = |number| Request::publish(&Publication::new(b"c", &numbered(number, 8), false));
    assert_eq!(bus.client().pipeline((0..20_000).map(publish)), vec![Ok(Integer(1)); 20_000]);
    assert!(drain(&mut subscriber).into_iter().map(number_of).eq(0..20_000));
}

fn a_transaction_gives_each_reply(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    let commands = ["PUBLISH c 1", "ECHO e", "PUBLISH c 2"].map(words).to_vec();
    assert_eq!(
        client.run(Request::transaction(commands)),
        Ok(Array(vec![Integer(1), bulk("e"), Integer(1)]))
    );
    assert_eq!(client.run(Request::transaction(vec![])), Ok(Array(vec![])));
    for malformed in ["NOSUCH", "ECHO", "PUBLISH c"] {
        let commands = ["PUBLISH c never", malformed].map(words).to_vec();
        let alone = client.execute(words(malformed)).unwrap_err();
        assert_eq!(client.run(Request::transaction(commands)), Err(alone));
    }
    assert_eq!(drain(&mut subscriber), [message("c", "1"), message("c", "2")]);
}
