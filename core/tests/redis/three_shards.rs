//! A cluster of three primaries, each with a replica.

use std::array;

use crate::servers::{Server, eventually};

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

impl ThreeShards {
    pub fn start() -> Self {
        let settings = "--cluster-enabled yes --cluster-port {port} --repl-diskless-sync-delay 0 \
                        --cluster-allow-replica-migration no --repl-ping-replica-period 1";
        let settings: Vec<_> = settings.split(' ').collect();
        let nodes = || array::from_fn(|_| Server::start_with(&settings));
        let cluster = Self { primaries: nodes(), replicas: nodes() };
        for (primary, [first, last]) in cluster.primaries.iter().zip(SLOTS) {
            order(primary, &["CLUSTER", "ADDSLOTSRANGE", first, last]);
        }
        // Everyone meets everyone, which is quicker than gossip.
        for (index, node) in cluster.nodes().enumerate() {
            order(node, &["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for other in cluster.nodes().take(index) {
                order(
                    node,
                    &[
                        "CLUSTER",
                        "MEET",
                        "127.0.0.1",
                        &other.port.to_string(),
                        other.setting("--cluster-port"),
                    ],
                );
            }
        }
        for (primary, replica) in cluster.primaries.iter().zip(&cluster.replicas) {
            eventually("a replica follows", || replica.cli(&["CLUSTER", "REPLICATE", &id(primary)]) == "OK");
        }
        for node in cluster.nodes() {
            eventually("a node knows the whole cluster", || {
                node.cli(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                    && node.cli(&["CLUSTER", "SLOTS"]).matches("127.0.0.1").count() == 6
            });
        }
        cluster
    }

    fn nodes(&self) -> impl Iterator<Item = &Server> {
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
