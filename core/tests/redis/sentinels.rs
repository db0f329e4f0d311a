//! A primary and two replicas, which three Sentinels watch.

use std::array;

use crate::servers::{Server, eventually};

pub const NAME: &str = "Main";

pub struct Sentinels {
    pub servers: [Server; 3],
    pub sentinels: [Server; 3],
}

pub fn start_replica(primary: &Server, settings: &[&str]) -> Server {
    let port = primary.port.to_string();
    Server::start_with(
        &[&["--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", &port], settings].concat(),
    )
}

pub fn is_in_step(replica: &Server) -> bool {
    replica.cli(&["INFO", "replication"]).contains("master_link_status:up")
}

/// A Sentinel that does in a second what would take it ten.
pub fn start_sentinel(primary: &Server, quorum: u32, settings: &[&str]) -> Server {
    let configuration = format!(
        "sentinel monitor {NAME} 127.0.0.1 {} {quorum}\n\
         sentinel down-after-milliseconds {NAME} 2000\n\
         sentinel failover-timeout {NAME} 3000\n",
        primary.port
    );
    let sentinel = Server::start_sentinel(&configuration, settings);
    hurry(&sentinel);
    sentinel
}

pub fn hurry(sentinel: &Server) {
    let periods = "SENTINEL DEBUG info-period 500 publish-period 500 tilt-period 1000";
    sentinel.cli(&periods.split(' ').collect::<Vec<_>>());
}

impl Sentinels {
    pub fn start() -> Self {
        let primary = Server::start_with(&["--repl-diskless-sync-delay", "0"]);
        let [second, third] = array::from_fn(|_| start_replica(&primary, &[]));
        let sentinels = array::from_fn(|_| start_sentinel(&primary, 2, &[]));
        let all = Self { servers: [primary, second, third], sentinels };
        all.wait_until_healthy();
        all
    }

    pub fn url(&self) -> String {
        let hosts = self.sentinels.each_ref().map(|sentinel| format!("127.0.0.1:{}", sentinel.port));
        format!("redis+sentinel://{}/{NAME}", hosts.join(","))
    }

    /// The index of the server that the last Sentinel names.
    pub fn primary(&self) -> usize {
        self.named_by(&self.sentinels[2])
    }

    fn named_by(&self, sentinel: &Server) -> usize {
        let address = sentinel.cli(&["SENTINEL", "get-master-addr-by-name", NAME]);
        self.servers.iter().position(|server| address.ends_with(&format!("\n{}", server.port))).unwrap()
    }

    /// Has the Sentinels promote a replica, and returns when they have.
    pub fn fail_over(&self) {
        let old = self.primary();
        eventually("a failover has begun", || self.sentinels[2].cli(&["SENTINEL", "FAILOVER", NAME]) == "OK");
        eventually("there is a new primary", || self.primary() != old);
    }

    pub fn wait_until_healthy(&self) {
        eventually("the Sentinels agree, and both replicas follow", || {
            let primary = self.primary();
            let is_ready = |sentinel: &Server| {
                let (replicas, state) = (
                    sentinel.cli(&["SENTINEL", "REPLICAS", NAME]),
                    sentinel.cli(&["SENTINEL", "MASTER", NAME]),
                );
                self.named_by(sentinel) == primary
                    && replicas.matches("flags\nslave\n").count() == 2
                    && state.contains("flags\nmaster\n")
                    && state.contains("num-other-sentinels\n2")
            };
            self.servers[primary].cli(&["INFO", "replication"]).matches("state=online").count() == 2
                && self.sentinels.iter().all(is_ready)
        });
    }
}
