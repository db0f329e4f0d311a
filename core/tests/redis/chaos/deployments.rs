//! How each fault is done to each kind of deployment, and undone.

use fastrand::Rng;
use nearcast::Scope::{self, Channel, Shard};

use crate::{
    sentinels::{NAME, Sentinels, hurry, is_in_step, start_replica},
    servers::{Server, eventually},
    three_shards::{CHANNELS, ThreeShards, order},
};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    Freeze,
    Demote,
    Remove,
}

pub trait Deployment {
    fn address(&self) -> String;
    fn is_cluster(&self) -> bool;
    fn channels(&self) -> Vec<(Scope, &'static str)>;
    fn is_on_primary(&self, scope: Scope, channel: &str) -> bool;
    /// Returns a number for the victim, once another server has taken over.
    fn strike(&mut self, fault: Fault, random: &mut Rng) -> usize;
    /// Returns when the deployment could bear another fault.
    fn heal(&mut self, fault: Fault, victim: usize);
}

fn has_subscriber(server: &Server, scope: Scope, channel: &str) -> bool {
    server.cli(&["PUBSUB", if scope == Shard { "SHARDCHANNELS" } else { "CHANNELS" }, channel]) == channel
}

impl Deployment for Sentinels {
    fn is_cluster(&self) -> bool {
        false
    }

    fn address(&self) -> String {
        self.url()
    }

    fn channels(&self) -> Vec<(Scope, &'static str)> {
        vec![(Channel, "news"), (Shard, "a")]
    }

    fn is_on_primary(&self, scope: Scope, channel: &str) -> bool {
        has_subscriber(&self.servers[self.primary()], scope, channel)
    }

    fn strike(&mut self, fault: Fault, _: &mut Rng) -> usize {
        let victim = self.primary();
        match fault {
            Fault::Kill => self.servers[victim].stop(),
            Fault::Freeze => self.servers[victim].pause(),
            Fault::Demote => self.fail_over(),
            // A whole host goes, with the Sentinel that is first in the address.
            Fault::Remove => {
                [&mut self.sentinels[0], &mut self.servers[victim]].into_iter().for_each(Server::stop)
            }
        }
        eventually("there is a new primary", || self.primary() != victim);
        victim
    }

    fn heal(&mut self, fault: Fault, victim: usize) {
        match fault {
            Fault::Kill => self.servers[victim].restart(),
            Fault::Freeze => self.servers[victim].resume(),
            Fault::Demote => {}
            Fault::Remove => {
                self.sentinels[0].restart();
                hurry(&self.sentinels[0]);
                let port = self.servers[self.primary()].port.to_string();
                eventually("that Sentinel has caught up", || {
                    self.sentinels[0].cli(&["SENTINEL", "get-master-addr-by-name", NAME]).ends_with(&port)
                });
                self.servers[victim] = start_replica(&self.servers[self.primary()], &[]);
            }
        }
        self.wait_until_healthy();
    }
}

/// The first of each pair is kept as its primary.
impl Deployment for ThreeShards {
    fn is_cluster(&self) -> bool {
        true
    }

    fn address(&self) -> String {
        let hosts = self.primaries.each_ref().map(|node| format!("127.0.0.1:{}", node.port));
        format!("redis://{}", hosts.join(","))
    }

    fn channels(&self) -> Vec<(Scope, &'static str)> {
        CHANNELS.into_iter().map(|channel| (Shard, channel)).chain([(Channel, "news")]).collect()
    }

    fn is_on_primary(&self, scope: Scope, channel: &str) -> bool {
        let shard = CHANNELS.iter().position(|own| *own == channel).unwrap_or(0);
        has_subscriber(&self.primaries[shard], scope, channel)
    }

    fn strike(&mut self, fault: Fault, random: &mut Rng) -> usize {
        // The first shard also has the plain channels.
        let shard = random.usize(..5).saturating_sub(2);
        match fault {
            Fault::Kill => self.primaries[shard].stop(),
            Fault::Freeze => self.primaries[shard].pause(),
            Fault::Demote => self.promote(&self.replicas[shard]),
            Fault::Remove => {
                self.promote(&self.replicas[shard]);
                self.remove(&self.primaries[shard], &self.replicas[shard]);
            }
        }
        eventually("the replica has taken over", || self.replicas[shard].is_primary());
        std::mem::swap(&mut self.primaries[shard], &mut self.replicas[shard]);
        shard
    }

    fn heal(&mut self, fault: Fault, shard: usize) {
        match fault {
            Fault::Kill => self.replicas[shard].restart(),
            Fault::Freeze => self.replicas[shard].resume(),
            Fault::Demote => {}
            Fault::Remove => {
                // The others refuse its old id for a minute.
                order(&self.replicas[shard], &["CLUSTER", "RESET", "HARD"]);
                self.add_replica(shard);
            }
        }
        eventually("each shard has a replica in step", || {
            // A starved machine can cause failovers of its own.
            for (primary, replica) in self.primaries.iter_mut().zip(&mut self.replicas) {
                if !primary.is_primary() {
                    std::mem::swap(primary, replica);
                }
            }
            self.replicas.iter().all(is_in_step)
        });
        self.wait_until_healthy();
    }
}
