//! Processes publish, subscribe, fork, pause and die at random, and the checker reads the result.
//!
//! `NEARCAST_CHAOS_SECONDS` sets the length and `NEARCAST_CHAOS_SEED` the choices. The scheduler
//! has its say too, so a seed makes a failure likely again, not certain.

use std::{
    env, thread,
    time::{Duration, Instant},
};

use crate::{
    failpoints::points_in_the_source,
    harness::{Bus, Process, QUARTER_SEGMENT, wait_until},
    journal::{CHANNELS, EVERY_CHANNEL},
};

const MORTALS: usize = 5;
/// Each paused process may pin two.
const SEGMENTS: u64 = 16;

const MAILBOX: u64 = 16 << 20;
/// Small enough that readers sometimes have to copy.
const POOL: u64 = 8 << 20;

struct Mortal {
    process: Process,
    paused_until: Option<Instant>,
    /// It may stop at a failpoint at any time, so it is given no command that must be waited for.
    trapped_until: Option<Instant>,
}

struct Chaos {
    bus: Bus,
    random: fastrand::Rng,
    points: Vec<String>,
    kills: u32,
    pauses: u32,
    stops_at_points: u32,
    forks: u32,
}

impl Chaos {
    fn spawn(&mut self) -> Mortal {
        let mut process = self.bus.spawn();
        // Small enough for a long pause to pass it.
        process.start(&format!("mailbox {}", self.random.choice([MAILBOX / 8, MAILBOX]).unwrap()));
        process.start(&format!("subscribe {}", self.random.u32(..=CHANNELS)));
        process.start(&format!("keep-views {}", self.random.choice([0, 3, 30]).unwrap()));
        process.start("listen");
        process.start(&format!("stream {}", self.random.u64(..)));
        Mortal { process, paused_until: None, trapped_until: None }
    }

    fn kill(&mut self, mortal: &mut Mortal) {
        self.kills += 1;
        *mortal = self.spawn();
    }

    /// Some pauses are long enough for the process to be overrun.
    fn pause(&mut self, mortal: &mut Mortal) {
        self.pauses += 1;
        mortal.process.pause();
        let longest = if self.random.u32(..4) == 0 { 1_500 } else { 100 };
        mortal.paused_until = Some(Instant::now() + Duration::from_millis(self.random.u64(..longest)));
    }

    fn step(&mut self, mortal: &mut Mortal) {
        if let Some(until) = mortal.paused_until {
            if Instant::now() >= until {
                mortal.paused_until = None;
                mortal.process.resume();
            }
        } else if let Some(until) = mortal.trapped_until {
            if mortal.process.is_stopped() {
                self.stops_at_points += 1;
                mortal.trapped_until = None;
                if self.random.bool() { self.kill(mortal) } else { self.pause(mortal) }
            } else if Instant::now() >= until {
                self.kill(mortal);
            }
        } else {
            self.act(mortal);
        }
    }

    fn act(&mut self, mortal: &mut Mortal) {
        let topic = self.random.u32(..=CHANNELS);
        match self.random.u32(..20) {
            0 => self.kill(mortal),
            1..3 => self.pause(mortal),
            3..5 => {
                let point = self.random.choice(&self.points).unwrap();
                mortal.process.start(&format!("stop-at {point} {}", self.random.u32(..3)));
                mortal.process.start(&format!("subscribe {topic}"));
                mortal.trapped_until = Some(Instant::now() + Duration::from_millis(300));
            }
            #[cfg(target_os = "linux")]
            5 => {
                self.forks += 1;
                mortal.process.run(&format!("fork {}", self.bus.next_number()));
            }
            #[cfg(windows)]
            5 => self.kill(mortal),
            6 => mortal.process.start("bloat"),
            7 => _ = mortal.process.run("drain"),
            8 if self.random.u32(..8) == 0 => mortal.process.start("wait-briefly"),
            8..14 => mortal.process.start(&format!("subscribe {topic}")),
            _ => mortal.process.start(&format!("unsubscribe {topic}")),
        }
    }

    /// Reports what the bus and the process that is never killed take up, and holds it within bounds.
    #[cfg(target_os = "linux")]
    fn measure(&self, elder: &Process, at_first: crate::harness::Usage) {
        use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

        use crate::harness::files_in;

        let is_block = |file: &PathBuf| file.extension().is_some_and(|end| end == "block");
        let (blocks, files): (Vec<_>, Vec<_>) = files_in(&self.bus.folder).into_iter().partition(is_block);
        let kib = |file: &PathBuf| fs::metadata(file).map_or(0, |status| status.blocks() / 2);
        let is_side = |file: &&PathBuf| file.extension().is_some_and(|end| end == "side0" || end == "side1");
        let (shared_kib, usage) =
            (files.iter().filter(|file| !is_side(file)).map(kib).sum::<u64>(), elder.usage());
        // The elder has the default limit, which is twice the others'.
        assert!(files.iter().filter(is_side).all(|file| kib(file) <= 2 * MAILBOX / 1024 + 1024));
        // A block is at most twice its payload, and each member is kept its limit of payloads.
        let pool_kib = blocks.iter().map(kib).sum::<u64>();
        assert!(pool_kib <= (POOL + 2 * (MORTALS as u64 + 2) * MAILBOX) / 1024);
        let Self { kills, pauses, stops_at_points, forks, .. } = self;
        println!(
            "{kills} kills, {pauses} pauses ({stops_at_points} at failpoints), {forks} forks: \
             {} files, {shared_kib} KiB shared, {pool_kib} KiB in blocks, {usage:?}",
            files.len()
        );
        assert!(files.len() <= 5 * 3 * MORTALS && shared_kib <= (SEGMENTS + 4) * 256);
        assert!(usage.descriptors <= at_first.descriptors + 4 * MORTALS);
        assert!(usage.heap_kib <= at_first.heap_kib + (48 << 10), "more than a full mailbox");
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |value| value.trim().parse().expect(variable))
}

#[test]
fn the_promises_hold_through_random_faults() {
    let length = Duration::from_secs(setting("NEARCAST_CHAOS_SECONDS", 5));
    let mut chaos = Chaos {
        bus: (Bus::strict().with("NEARCAST_TEST_SEGMENTS", SEGMENTS))
            .with("NEARCAST_TEST_SMALLEST_IN_BLOCK", 48 << 10)
            .with("NEARCAST_TEST_POOL_BYTES", POOL),
        random: fastrand::Rng::with_seed(setting("NEARCAST_CHAOS_SEED", 1)),
        points: points_in_the_source().into_iter().collect(),
        kills: 0,
        pauses: 0,
        stops_at_points: 0,
        forks: 0,
    };
    let elder = chaos.bus.listener(EVERY_CHANNEL).after("stream 0");
    #[cfg(target_os = "linux")]
    let at_first = elder.usage();
    let mut mortals: Vec<Mortal> = (0..MORTALS).map(|_| chaos.spawn()).collect();
    for _ in 0..10 {
        let (began, faults) = (Instant::now(), chaos.kills + chaos.pauses);
        while began.elapsed() < length / 10 || chaos.kills + chaos.pauses == faults {
            let chosen = chaos.random.usize(..MORTALS);
            chaos.step(&mut mortals[chosen]);
            thread::sleep(Duration::from_millis(chaos.random.u64(..20)));
        }
        #[cfg(target_os = "linux")]
        chaos.measure(&elder, at_first);
    }
    mortals.retain(|mortal| mortal.trapped_until.is_none());
    let mut survivors: Vec<Process> = mortals.into_iter().map(|mortal| mortal.process).collect();
    survivors.iter().for_each(Process::resume);
    survivors.push(elder);
    for command in ["hush", "subscribe 0", "drain", "keep-views 0"] {
        survivors.iter_mut().for_each(|survivor| _ = survivor.run(command));
    }
    // No one has been left deaf, and no one who died has left a trace.
    let mut last = chaos.bus.member();
    last.publish(0, 1, 100);
    survivors.iter_mut().for_each(|survivor| survivor.await_last_of(&last));
    assert_eq!(chaos.bus.members_with_files(), survivors.len() + 1);
    wait_until("every block has come back", || {
        // Helpers make no checks in this test, so they are called, and a join removes what is idle.
        survivors.iter().for_each(Process::pause);
        last.publish(0, 36, QUARTER_SEGMENT / 2);
        survivors.iter().for_each(Process::resume);
        survivors.iter_mut().for_each(|survivor| _ = survivor.run("drain"));
        chaos.bus.member().exit();
        thread::sleep(Duration::from_millis(200));
        chaos.bus.files("block").is_empty()
    });
    let summary = chaos.bus.check();
    let (received, gaps) =
        (summary.received.values().sum::<usize>(), summary.gaps.values().flatten().count());
    println!("{} published, {received} received, {gaps} gaps", summary.published);
    assert!(received > summary.published / 2);
}
