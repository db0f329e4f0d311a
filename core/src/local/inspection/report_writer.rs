//! Has a member's helper answer an inspector.

use std::time::{Duration, Instant};

use crate::{
    broker::SharedBroker,
    local::{
        LocalBus,
        members::folder::MemberFile,
        receiving::{receiver::Receiver, traffic::TrafficCounter},
    },
    snapshot::{READERS_LISTED, Report},
    sys::{Doorbell, clock},
};

/// An ordinary call to the helper is a zero.
pub(crate) const QUESTION: u8 = b'?';
/// The longest that the helper drains before it reports, or sees to its other duties.
pub(crate) const LONGEST_DRAIN: Duration = Duration::from_millis(10);

/// Empties the helper's FIFO, and writes a report if one was asked for.
pub(crate) fn answer_call(helper_bell: &Doorbell, bus: &LocalBus) {
    if helper_bell.clear() == QUESTION
        && let Some(receiver) = &mut *bus.receiver.lock_fairly()
    {
        write_report(receiver, &bus.broker);
    }
}

fn write_report(receiver: &mut Receiver, broker: &SharedBroker) {
    // What waits in the log is backlog too. This stops short of overfilling a mailbox.
    let began = Instant::now();
    while began.elapsed() < LONGEST_DRAIN
        && !receiver.drain.must_pause()
        && receiver.pull_paced(broker).is_ok_and(|is_caught_up| !is_caught_up)
    {}
    let backlogs = broker.lock_fairly().backlogs(READERS_LISTED);
    let rates = receiver.drain.traffic_counter.get_or_insert_with(TrafficCounter::new).rates();
    let text = Report { at_us: clock::precise_us(), backlogs, rates }.encode();

    let (folder, id) = (&receiver.member.folder, receiver.member.id);
    let draft = MemberFile::Draft.of(id);
    let is_written = folder.create(&draft).is_ok_and(|file| file.write_at(text.as_bytes(), 0).is_ok());
    if !is_written || folder.replace(&draft, &MemberFile::Report.of(id)).is_err() {
        folder.remove(&draft);
    }
}
