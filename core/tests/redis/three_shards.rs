//! A cluster of three primaries, each with a replica.

use std::array;

use crate::{
    sentinels::is_in_step,
    servers::{Server, eventually},
};

/// Shard channels in the slots of the first, second and third primary.
pub const CHANNELS: [&str; 3] = ["b", "c", "a"];
const SLOTS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];

pub struct ThreeShards {
    pub primaries: [Server; 3],
    pub replicas: [Server; 3],
}

fn id(node: &Server) -> String {
    node.cli(&["CLUSTER", "MYID"])
}

#[track_caller]
pub fn order(node: &Server, command: &[&str]) {
    assert_eq!(node.cli(command), "OK", "{command:?}");
}

fn meet(node: &Server, other: &Server) {
    order(node, &["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string(), other.setting("--cluster-port")]);
}

fn follow(replica: &Server, primary: &Server) {
    eventually("a replica follows", || replica.cli(&["CLUSTER", "REPLICATE", &id(primary)]) == "OK");
}

impl ThreeShards {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(more: &[String]) -> Self {
        let settings = "--cluster-enabled yes --cluster-port {port} --repl-diskless-sync-delay 0 \
                        --cluster-allow-replica-migration no --repl-ping-replica-period 1";
        let settings: Vec<_> = settings.split(' ').chain(more.iter().map(String::as_str)).collect();
        let nodes = || array::from_fn(|_| Server::start_with(&settings));
        let cluster = Self { primaries: nodes(), replicas: nodes() };
        for (primary, [first, last]) in cluster.primaries.iter().zip(SLOTS) {
            order(primary, &["CLUSTER", "ADDSLOTSRANGE", first, last]);
        }
        // Everyone meets everyone, which is quicker than gossip.
        for (index, node) in cluster.nodes().enumerate() {
            order(node, &["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            cluster.nodes().take(index).for_each(|other| meet(node, other));
        }
        cluster
            .primaries
            .iter()
            .zip(&cluster.replicas)
            .for_each(|(primary, replica)| follow(replica, primary));
        cluster.wait_until_healthy();
        cluster
    }

    pub fn wait_until_healthy(&self) {
        for node in self.nodes() {
            eventually("a node knows the whole cluster", || {
                node.cli(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                    && node.cli(&["CLUSTER", "SLOTS"]).matches("127.0.0.1").count() == 6
            });
        }
    }

    /// A planned failover. It returns when every node knows of it.
    pub fn promote(&self, replica: &Server) {
        eventually("the replica is in step", || is_in_step(replica));
        order(replica, &["CLUSTER", "FAILOVER"]);
        eventually("the replica has taken over", || replica.is_primary());
        let is_news = |node: &Server| {
            let nodes = node.cli(&["CLUSTER", "NODES"]);
            nodes.matches("master -").count() != 3
                || nodes.lines().any(|line| line.starts_with(&id(replica)) && line.contains("slave"))
        };
        eventually("every node has heard", || !self.nodes().any(is_news));
    }

    /// Takes a replica out of the cluster, and leaves it running.
    pub fn remove(&self, replica: &Server, by_way_of: &Server) {
        let output =
            by_way_of.cli(&["--cluster", "del-node", &format!("127.0.0.1:{}", by_way_of.port), &id(replica)]);
        assert!(output.contains("CLUSTER RESET SOFT"), "{output}");
    }

    /// Puts back a shard's replica that was removed.
    pub fn add_replica(&self, shard: usize) {
        let replica = &self.replicas[shard];
        self.nodes().filter(|other| other.port != replica.port).for_each(|other| meet(replica, other));
        follow(replica, &self.primaries[shard]);
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        self.primaries.iter().chain(&self.replicas)
    }

    /// The address of the first primary.
    pub fn url(&self) -> String {
        self.primaries[0].url()
    }

    /// Starts to move the slot of `name`, and returns what finishes that.
    pub fn begin_move(&self, name: &str, from: usize, to: usize) -> impl FnOnce() {
        let (source, target) = (&self.primaries[from], &self.primaries[to]);
        let slot = source.cli(&["CLUSTER", "KEYSLOT", name]);
        order(target, &["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        order(source, &["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        move || {
            [target, source]
                .into_iter()
                .for_each(|node| order(node, &["CLUSTER", "SETSLOT", &slot, "NODE", &id(target)]))
        }
    }
}
