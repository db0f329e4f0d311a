//! A process is killed, or paused for two laps of the log, at each named point in the source.

use std::{collections::BTreeSet, fs, path::Path};

use crate::harness::{Bus, Process, QUARTER_SEGMENT, files_in, two_laps};

const BLOCK: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Kill,
    Pause,
}

struct Stage {
    bus: Bus,
    victim: Process,
    /// Listens to channel 0 from before the victim stops.
    witness: Option<Process>,
    /// Paused, or slow.
    extra: Option<Process>,
    /// Paused, with a limit that lets it lose nothing.
    kept: Option<Process>,
    /// Has the file system, if the bus is on one of its own.
    container: Option<Process>,
    trap: String,
}

impl Stage {
    fn seat_witness(&mut self) {
        self.witness.insert(self.bus.listener(0)).await_sleep();
    }

    fn seat_victim(&mut self) {
        self.seat_witness();
        self.victim.run("subscribe 0");
        self.victim.run("listen");
        self.victim.await_sleep();
    }

    fn seat_viewer(&mut self) {
        self.seat_witness();
        self.extra.insert(self.bus.spawn().after("keep-latest 1").after("subscribe 1")).pause();
        self.arm();
    }

    fn arm(&mut self) {
        self.victim.run(&self.trap);
    }

    fn spring(&mut self, command: &str) {
        self.arm();
        self.victim.start(command);
    }
}

/// Something for the victim to do, and the points on its way. One that is named again is stopped
/// at when it is next passed.
struct Scene {
    play: fn(&mut Stage),
    points: &'static str,
}

macro_rules! scenes {
    ($($(#[$only:meta])? $name:ident: $points:literal, $play:expr;)+) => {
        const SCENES: &[Scene] = &[$($(#[$only])? $name::SCENE),+];
        $($(#[$only])? mod $name {
            use super::*;
            pub const SCENE: Scene = Scene { play: $play, points: $points };

            #[test]
            fn killed() {
                SCENE.stop_at_each_point(Fate::Kill);
            }

            #[test]
            fn paused() {
                SCENE.stop_at_each_point(Fate::Pause);
            }
        })+
    };
}

scenes! {
    creating_the_bus:
    "join.folder file.created join.locked file.created arena.reserved arena.formatted arena.linked \
     join.enrolled",
    |stage| stage.spring("join");

    subscribing_first:
    "fifo.created fifo.created file.created subscriptions.replaced bell.emptied bell.armed copy.taken \
     listen.flagged announce.stored epoch.raised pin.stored commit.checked commit.swapped read.sought \
     subscriptions.written subscriptions.linked pace.marked",
    |stage| {
        stage.seat_witness();
        stage.victim.run("join");
        stage.spring("subscribe 0");
    };

    unsubscribing:
    "subscriptions.written subscriptions.linked announce.stored epoch.raised commit.swapped change.settled",
    |stage| {
        stage.seat_victim();
        stage.spring("unsubscribe 0");
    };

    compacting_subscriptions:
    "file.created subscriptions.written subscriptions.linked subscriptions.replaced announce.stored \
     subscriptions.written subscriptions.written subscriptions.written subscriptions.replaced",
    |stage| {
        stage.seat_victim();
        stage.spring("bloat");
    };

    publishing_to_a_sleeper:
    "subscriptions.opened reap.probed append.pinned append.allocated append.copied append.addressed \
     commit.checked commit.swapped bell.opened bell.written bell.cleared",
    |stage| {
        stage.seat_witness();
        stage.victim.run("join");
        stage.arm();
        stage.victim.start_publishing(0, 1, 100);
    };

    publishing_in_a_block:
    "block.claimed block.created block.filled block.addressed commit.checked commit.swapped block.disowned",
    |stage| {
        stage.seat_witness();
        stage.arm();
        stage.victim.start_publishing(0, 1, BLOCK);
    };

    reading_a_block:
    "block.kept block.released",
    |stage| {
        stage.seat_victim();
        stage.arm();
        stage.extra.insert(stage.bus.member()).publish(0, 2, BLOCK);
    };

    abandoning_a_dead_readers_block:
    "block.abandoned",
    |stage| {
        stage.seat_witness();
        let (dead, publisher) = (stage.bus.listener(0), stage.extra.insert(stage.bus.member()));
        dead.pause();
        publisher.publish(0, 1, BLOCK);
        dead.kill();
        stage.spring("subscribe 0");
    };

    #[cfg(windows)]
    replacing_a_mapped_file:
    "rename.staged rename.discarded",
    |stage| {
        stage.seat_victim();
        stage.extra.insert(stage.bus.member()).publish(0, 1, 100);
        stage.spring("bloat");
    };

    #[cfg(target_os = "linux")]
    making_room_on_a_full_file_system:
    "block.revoked block.removed",
    |stage| {
        stage.container = Some(crate::places::confine(&mut stage.bus, "16m"));
        stage.victim = stage.bus.spawn();
        stage.seat_witness();
        stage.extra.insert(stage.bus.listener(1)).pause();
        stage.victim.publish(1, 1, 7 << 20);
        stage.arm();
        stage.victim.start_publishing(0, 1, 10 << 20);
    };

    rolling:
    "roll.chosen roll.pinned roll.invalidated roll.cleared roll.prepared roll.published",
    |stage| {
        stage.seat_witness();
        // So that the segment that it takes has been used before.
        stage.victim.publish(0, 12, QUARTER_SEGMENT);
        stage.witness.as_mut().unwrap().await_last_of(&stage.victim);
        stage.arm();
        stage.victim.start_publishing(0, 1, QUARTER_SEGMENT);
    };

    overrunning_a_paused_reader:
    "stuck.marked roll.reserved roll.overran",
    |stage| {
        stage.seat_witness();
        stage.extra.insert(stage.bus.listener_holding(1, 100_000)).pause();
        stage.arm();
        stage.victim.start_publishing(1, 40, QUARTER_SEGMENT);
    };

    copying_for_a_paused_reader:
    "copy.written copy.committed copy.released copy.written",
    |stage| {
        stage.seat_witness();
        stage.kept.insert(stage.bus.listener(1)).pause();
        stage.arm();
        stage.victim.start_publishing(1, 40, QUARTER_SEGMENT);
    };

    replacing_a_paused_viewers_frames:
    "block.withdrawn",
    |stage| {
        stage.seat_viewer();
        stage.victim.start_publishing(1, 5, BLOCK);
    };

    thinning_a_paused_viewers_side_file:
    "thinning.written thinning.committed",
    |stage| {
        stage.seat_viewer();
        stage.victim.start_publishing(1, 60, QUARTER_SEGMENT);
    };

    taking_a_side_file:
    "copy.taken",
    |stage| {
        stage.seat_victim();
        stage.arm();
        stage.victim.pause();
        two_laps(stage.extra.insert(stage.bus.member()), &mut [stage.witness.as_mut().unwrap()]);
        stage.victim.resume();
    };

    waiting_for_subscribers:
    "watch.added",
    |stage| {
        stage.seat_witness();
        stage.spring("wait-for 0 2");
    };

    being_paced:
    "pace.charged",
    |stage| {
        stage.seat_witness();
        let slow = stage.bus.spawn().after("mailbox 2100000").after("subscribe 1");
        stage.extra = Some(slow.after("listen-at 200"));
        stage.arm();
        stage.victim.start_publishing(1, 100, QUARTER_SEGMENT);
    };

    reading:
    "pin.stored read.found read.advanced bell.emptied bell.armed",
    |stage| {
        stage.seat_victim();
        stage.arm();
        let mut publisher = stage.bus.member();
        publisher.publish(0, 2, 100);
        stage.extra = Some(publisher);
    };

    burying_the_dead:
    "reap.probed reap.probed reap.expelled epoch.raised reap.removed reap.removed reap.removed \
     reap.removed reap.removed",
    |stage| {
        stage.seat_witness();
        stage.victim.publish(0, 1, 100);
        stage.bus.listener(0).kill();
        stage.spring("numsub 0");
    };

    retiring_an_arena:
    "arena.retired",
    |stage| {
        stage.bus.listener(0).kill();
        fs::remove_file(&stage.bus.files("lock")[0]).unwrap();
        stage.spring("join");
    };
}

impl Scene {
    fn stop_at_each_point(&self, fate: Fate) {
        let points: Vec<&str> = self.points.split_whitespace().collect();
        for (index, point) in points.iter().enumerate() {
            let passes = points[..index].iter().filter(|earlier| *earlier == point).count();
            println!("{fate:?} at {point}, after {passes} passes");
            let bus = Bus::small();
            let trap = format!("stop-at {point} {passes}");
            let mut stage = Stage {
                victim: bus.spawn(),
                bus,
                witness: None,
                extra: None,
                kept: None,
                container: None,
                trap,
            };
            (self.play)(&mut stage);
            stage.victim.await_stop();
            carry_on(stage, fate);
        }
    }
}

/// The others are woken, a newcomer joins, the log laps and blocks are reused, all without the victim.
fn carry_on(Stage { bus, victim, witness, extra, kept, container: _container, .. }: Stage, fate: Fate) {
    let mut victim = Some(victim).filter(|_| fate == Fate::Pause);
    let mut publisher = bus.member();
    let mut witness = witness.unwrap_or_else(|| bus.listener(0));
    publisher.publish(0, 1, 100);
    witness.await_last_of(&publisher);
    let mut newcomer = bus.listener(0);
    two_laps(&mut publisher, &mut [&mut witness, &mut newcomer]);
    for _ in 0..3 {
        publisher.publish(0, 1, BLOCK);
        [&mut witness, &mut newcomer].into_iter().for_each(|reader| reader.await_last_of(&publisher));
    }
    if let Some(victim) = &mut victim {
        victim.resume();
        victim.finish();
        // Whatever it was doing, it is now a member like any other.
        for command in ["subscribe 0", "drain", "listen"] {
            victim.run(command);
        }
        publisher.publish(0, 1, 100);
        victim.await_last_of(&publisher);
        assert_eq!(victim.publish(0, 1, 100), 3);
        witness.await_last_of(victim);
        victim.run("drain");
    }
    let alive = 3 + usize::from(victim.is_some()) + usize::from(extra.is_some() || kept.is_some());
    let mut last = bus.member();
    assert_eq!(last.run("numsub 0"), [2 + u64::from(victim.is_some())]);
    assert_eq!(bus.members_with_files(), alive + 1, "files were left behind");
    drop(extra);
    let mut kept = kept.inspect(Process::resume);
    bus.check_whole([&mut witness, &mut newcomer].into_iter().chain(&mut kept));
}

/// Other than those of the keyspace, of a takeover and of a shared folder, whose own tests stop at them.
pub fn points_in_the_source() -> BTreeSet<String> {
    fn search(path: &Path) -> Vec<String> {
        if path.ends_with(if cfg!(windows) { "unix" } else { "windows" }) {
            return Vec::new();
        } else if path.is_dir() {
            return files_in(path).iter().flat_map(|path| search(path)).collect();
        }
        let source = fs::read_to_string(path).unwrap();
        source.split("failpoint(\"").skip(1).map(|rest| rest.split('"').next().unwrap().into()).collect()
    }
    let points = search(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    points
        .into_iter()
        .filter(|point| {
            !["keys.", "taking.", "journal.", "takeover.", "shared."]
                .iter()
                .any(|part| point.starts_with(part))
        })
        .collect()
}

/// A scene fails if its victim does not stop at a point that it lists.
#[test]
fn every_point_in_the_source_is_in_a_scene() {
    let listed = SCENES.iter().flat_map(|scene| scene.points.split_whitespace()).map(str::to_owned);
    // Only on Linux can a test have a file system of its own to fill.
    let out_of_reach =
        ["block.revoked", "block.removed"].into_iter().filter(|_| cfg!(windows)).map(str::to_owned);
    assert_eq!(listed.chain(out_of_reach).collect::<BTreeSet<_>>(), points_in_the_source());
}
