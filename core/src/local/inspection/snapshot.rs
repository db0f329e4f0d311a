//! Lets `nearcast top` look into a bus, which does no work for it until it asks.
//!
//! Each member signs its lock file when it joins. To ask a subscribing member for more, an
//! inspector writes [`QUESTION`] to its helper's FIFO, and the helper puts a report file in place.
//! From then until the questions stop, the member also tallies the messages that it drains.
//! Nothing here touches the log or the subscriptions, so no publish counts an inspector.

use std::{
    collections::BTreeMap,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use super::report_writer::QUESTION;
use crate::{
    Result, Scope,
    local::{
        LocalBus,
        members::{folder::MemberFile, member::Member, signature::Signature},
        publishing::{sender::Sender, unheard},
        shared::memory::SEGMENT_BYTES,
    },
    snapshot::{Process, ProcessStatus, Report, Snapshot, StoreHoldup, Topic},
    sys::clock,
};

/// A member that has not answered by then counts as paused.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(10);
const HOLDUP_SHOWN_MS: u64 = 60_000;

/// Rates cover the time since the last snapshot, so the first has none.
pub(crate) fn take(bus: &LocalBus) -> Result<Snapshot> {
    bus.rejoin_if_replaced()?;
    let me = bus.member();
    me.probe_all()?;
    let (asked_us, began) = (clock::precise_us(), Instant::now());
    let mut members: Vec<_> = me.occupants().map(|(slot, id)| (slot, id, ask(&me, slot, id))).collect();
    while began.elapsed() < ANSWER_TIMEOUT && members.iter().any(|(.., process)| is_silent(process)) {
        thread::sleep(LOOK_AGAIN);
        members.retain(|(slot, id, process)| !is_silent(process) || !me.is_gone(*slot, *id));
        for (_, id, process) in members.iter_mut().filter(|(.., process)| is_silent(process)) {
            let report = Report::decode(&String::from_utf8_lossy(&MemberFile::Report.read(&me.folder, *id)));
            if report.at_us >= asked_us {
                process.status = ProcessStatus::Running(report);
            }
        }
    }
    let processes: Vec<_> = members.into_iter().map(|(.., process)| process).collect();
    let mut unheard = unheard::recent(me.log().memory.unheard());
    for one in unheard.iter_mut().filter(|one| !one.is_cut_short) {
        one.subscribers_now = bus.sender.lock().deliveries(one.sharded, &one.name)?;
    }
    Ok(Snapshot {
        topics: topics(bus, &processes)?,
        processes,
        unheard,
        store_holdup: store_holdup(&me),
        ..Snapshot::default()
    })
}

fn topics(bus: &LocalBus, processes: &[Process]) -> Result<Vec<Topic>> {
    let pids: BTreeMap<_, _> =
        processes.iter().filter_map(|process| Some((process.id, process.pid?))).collect();
    let mut topics = Vec::new();
    for scope in Scope::ALL {
        let (Sender { member, peers, .. }, mut held) =
            (&mut *bus.sender.lock(), BTreeMap::<_, (u64, Vec<u32>)>::new());
        peers.for_each_topic(member, scope, |name, count, id| {
            let (subscribers, holders) = held.entry(name.to_vec()).or_default();
            *subscribers += count;
            holders.extend(pids.get(&id));
        })?;
        topics.extend(held.into_iter().map(|(name, (subscribers, pids))| Topic {
            scope,
            name,
            subscribers,
            pids,
        }));
    }
    Ok(topics)
}

fn is_silent(process: &Process) -> bool {
    matches!(process.status, ProcessStatus::Paused(_))
}

/// A subscribing member is paused until it answers.
fn ask(me: &Member, slot: usize, id: u64) -> Process {
    let mut status = ProcessStatus::Publisher;
    if me.log().listener(slot).is_some() {
        status = ProcessStatus::Paused(
            ((me.log().held(slot).count() * SEGMENT_BYTES) as u64)
                .saturating_add(me.log().copied_bytes(slot)),
        );
        let _ = me.folder.ring(&MemberFile::HelperBell.of(id), QUESTION);
    }
    let Signature { pid, version, program } = Signature::read(&me.folder, id);
    let counts = me.log().memory.counts(slot);
    let (heard, unheard) = (counts.heard.load(Relaxed), counts.unheard.load(Relaxed));
    let published = Some(heard.wrapping_add(unheard));
    Process {
        id,
        pid,
        program,
        version,
        is_this_one: id == me.id,
        published,
        unheard: Some(unheard),
        waits: counts.waits.read(),
        status,
    }
}

fn store_holdup(me: &Member) -> Option<StoreHoldup> {
    let keys = &me.log().memory.header().keys;
    let (process, at_ms) = (keys.stalled_member.load(Relaxed), keys.stalled_ms.load(Relaxed));
    let age_ms =
        clock::coarse_ms().checked_sub(at_ms).filter(|&age| process != 0 && age < HOLDUP_SHOWN_MS)?;
    Some(StoreHoldup { process, age_ms })
}
