//! Kills, freezes, demotes and removes primaries under numbered traffic.
//!
//! `NEARCAST_FAILOVER_SEED` (1) chooses the order and the victims. `NEARCAST_FAILOVER_ROUNDS` repeats the four
//! faults with the default heartbeat, and also fails if traffic takes too long to come back.

mod deployments;
mod traffic;

use std::{env, time::Duration};

use self::{
    deployments::{Deployment, Fault},
    traffic::Traffic,
};
use crate::{sentinels::Sentinels, servers::eventually, three_shards::ThreeShards};

/// Two default heartbeats, and five seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);

fn setting(name: &str) -> Option<u64> {
    env::var(format!("NEARCAST_FAILOVER_{name}")).ok().map(|text| text.parse().unwrap())
}

fn run(mut deployment: impl Deployment) {
    let (seed, rounds) = (setting("SEED").unwrap_or(1), setting("ROUNDS"));
    let mut random = fastrand::Rng::with_seed(seed);
    let address =
        format!("{}?health_check_interval={}", deployment.address(), if rounds.is_some() { 10 } else { 2 });
    let all: Vec<_> = deployment
        .channels()
        .into_iter()
        .map(|(scope, name)| Traffic::start(&address, scope, name))
        .collect();
    let wait_until_settled = |deployment: &dyn Deployment| {
        for traffic in &all {
            eventually("the subscriber is on the primary", || {
                deployment.is_on_primary(traffic.scope, traffic.channel)
            });
            traffic.wait_until_counted_and_heard();
        }
    };
    wait_until_settled(&deployment);
    for _ in 0..rounds.unwrap_or(1) {
        let mut faults = [Fault::Kill, Fault::Freeze, Fault::Demote, Fault::Remove];
        random.shuffle(&mut faults);
        for fault in faults {
            let victim = deployment.strike(fault, &mut random);
            wait_until_settled(&deployment);
            deployment.heal(fault, victim);
            wait_until_settled(&deployment);
            let has_frozen_a_node = matches!(fault, Fault::Freeze) && deployment.is_cluster();
            let silence = all.iter().map(|traffic| traffic.end_fault(has_frozen_a_node)).max().unwrap();
            println!(
                "seed {seed}, {}: {fault:?} of node {victim}, longest silence {silence:.1?}",
                &address[..address.find(':').unwrap()]
            );
            assert!(rounds.is_none() || silence <= LONGEST_SILENCE);
        }
    }
    for traffic in all {
        let channel = traffic.channel;
        let summary =
            traffic.stop().check().unwrap_or_else(|fault| panic!("seed {seed}, {channel}: {fault}"));
        println!("seed {seed}, {channel}: {summary:?}");
    }
}

#[test]
fn behind_sentinels() {
    run(Sentinels::start());
}

#[test]
fn in_a_cluster() {
    run(ThreeShards::start_with(&["--cluster-node-timeout".into(), "2000".into()]));
}
