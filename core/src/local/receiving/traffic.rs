//! Counts a member's messages by channel while an inspector is watching.

use std::{
    cmp::Reverse,
    mem,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use crate::{
    Message,
    snapshot::{Rates, Traffic},
};

/// Later channels of a window count only towards the total.
const MAX_CHANNELS: usize = 4096;
const CHANNELS_LISTED: usize = 256;
/// Inspectors that ask at almost the same time share one window.
const SHORTEST_WINDOW: Duration = Duration::from_millis(250);
const ABANDONED_AFTER: Duration = Duration::from_secs(4);

pub(crate) struct TrafficCounter {
    began: Instant,
    total: Traffic,
    /// Channels, then shard channels.
    channels: [HashMap<Vec<u8>, Traffic>; 2],
    last: Rates,
}

impl TrafficCounter {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            total: Traffic::default(),
            channels: Default::default(),
            last: Rates::default(),
        }
    }

    #[inline(never)]
    pub fn count(&mut self, message: &Message<&[u8]>, payload: usize) {
        let add = |traffic: &mut Traffic| {
            traffic.messages += 1;
            traffic.bytes += payload as u64;
        };
        add(&mut self.total);
        let channels = &mut self.channels[usize::from(message.sharded)];
        if let Some(traffic) = channels.get_mut(message.channel) {
            add(traffic);
        } else if channels.len() < MAX_CHANNELS {
            add(channels.entry(message.channel.to_vec()).or_default());
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.began.elapsed() >= ABANDONED_AFTER
    }

    /// The rates since the last call, rounded up so that a trickle shows.
    pub fn rates(&mut self) -> Rates {
        let window = self.began.elapsed();
        if window >= SHORTEST_WINDOW {
            let Self { total, channels: [plain, sharded], .. } = mem::replace(self, Self::new());
            let per_second = |count: u64| (count as f64 / window.as_secs_f64()).ceil() as u64;
            let rate = |traffic: Traffic| Traffic {
                messages: per_second(traffic.messages),
                bytes: per_second(traffic.bytes),
            };
            let mut channels: Vec<_> = [(false, plain), (true, sharded)]
                .into_iter()
                .flat_map(|(is_shard, all)| {
                    all.into_iter().map(move |(name, traffic)| (is_shard, name, rate(traffic)))
                })
                .collect();
            channels.sort_unstable_by_key(|&(_, _, traffic)| Reverse(traffic));
            channels.truncate(CHANNELS_LISTED);
            self.last = Rates { total: Some(rate(total)), channels };
        }
        self.last.clone()
    }
}
