//! What is particular to following a stream on a server.

use std::{io::Write, net::TcpStream, task::Waker, thread, time::Duration};

use nearcast::{AsyncClient, FollowOptions, Followed};
use tokio::task::JoinSet;

use crate::{
    connect,
    servers::{PATIENCE, Server, eventually},
};

#[track_caller]
fn id_of(item: Option<nearcast::Result<Followed>>) -> String {
    let Some(Ok(Followed::Entry(entry))) = item else { panic!("expected an entry, not {item:?}") };
    entry.id
}

#[test]
fn the_followers_of_one_stream_share_a_connection_and_its_reads() {
    const FOLLOWERS: u64 = 3_000;
    let server = Server::start();
    let client = AsyncClient::from(connect(&server.url()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let calls = || server.statistic("cmdstat_xread:calls=");
    // Each wait has a deadline of its own, since thousands of round trips can take a minute on a busy host.
    async fn in_time<T>(wait: impl Future<Output = T>) -> T {
        tokio::time::timeout(PATIENCE, wait).await.unwrap()
    }
    let scenario = async {
        client.execute(["XADD", "s", "1", "a", "b"]).await.unwrap();
        let mut followers = Vec::new();
        for _ in 0..FOLLOWERS {
            let options = FollowOptions { after: Some("0".into()), ..Default::default() };
            let mut follower = in_time(client.follow("s", options)).await.unwrap();
            assert_eq!(id_of(in_time(follower.receive()).await), "1-0");
            // Its read stays under way.
            let mut context = std::task::Context::from_waker(Waker::noop());
            (0..3).for_each(|_| assert!(std::pin::pin!(follower.receive()).poll(&mut context).is_pending()));
            followers.push(follower);
        }
        // The one that began the shared read is not needed for it.
        followers.remove(0);
        let (before, mut tasks) = (calls(), JoinSet::new());
        for mut follower in followers {
            tasks.spawn(async move { id_of(follower.receive().await) });
        }
        client.execute(["XADD", "s", "2", "a", "b"]).await.unwrap();
        assert_eq!(in_time(tasks.join_all()).await, vec!["2-0"; FOLLOWERS as usize - 1]);
        assert!(calls() - before < FOLLOWERS / 10, "{} reads", calls() - before);
    };
    runtime.block_on(scenario);
    let connections = server.statistic("total_connections_received:");
    assert!(connections < 30, "{connections} connections");
}

#[test]
fn a_follower_begins_and_goes_on_though_a_script_keeps_the_server_busy() {
    let server = Server::start_with(&["--busy-reply-threshold", "10"]);
    let client = connect(&format!("{}?socket_timeout=0.2", server.url()));
    server.cli(&["XADD", "s", "1", "a", "b"]);
    let mut script = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    script.write_all(b"EVAL \"while true do end\" 0\r\n").unwrap();
    eventually("the server is busy", || server.cli(&["GET", "k"]).starts_with("BUSY"));
    thread::scope(|scope| {
        let first_entries = [None, Some("g".into())].map(|group| {
            let options = FollowOptions { after: Some("0".into()), group, ..Default::default() };
            scope.spawn(|| id_of(client.follow("s", options).unwrap().next()))
        });
        // For longer than any one command waits.
        thread::sleep(Duration::from_secs(1));
        server.cli(&["SCRIPT", "KILL"]);
        assert_eq!(first_entries.map(|entry| entry.join().unwrap()), ["1-0"; 2]);
    });
}
