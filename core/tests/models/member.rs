//! Members that drive the log as the sender and the receiver do, and the way to run a model.

use std::sync::{Arc, Mutex};

use crate::{
    log::{Commit, Cursor, Hint, Log, Read, Roll, SegmentCopy},
    shared::{layout::Position, memory::Memory},
};

/// The slot of the one member that subscribes.
pub const READER: usize = 0;
/// The version of its subscriptions at the start.
pub const FIRST_VERSION: u64 = 1;
/// What a reader notes in the place of an overrun.
pub const GAP: u64 = u64::MAX;

/// Explores the schedules with up to this many preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
pub fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(model);
}

/// What a writer appended to a side file.
#[derive(Clone)]
struct Part {
    earlier: u64,
    copy: SegmentCopy,
    records: Vec<(usize, Vec<u8>)>,
}

/// The reader's two side files, whose lengths count parts. The lock is no step of the model, and orders nothing in it.
type SideFiles = Arc<Mutex<[Vec<Part>; 2]>>;

/// A log with one reader and two writers.
pub fn bus(segments: usize) -> (Reader, [Writer; 2]) {
    let log = Arc::new(Log { memory: Memory::new(segments) });
    log.format(segments);
    let [reader, writers @ ..] = [2, 4, 6].map(|id| log.take_slot(id).unwrap());
    assert_eq!(reader, READER);
    let cursor = log.listen(READER, FIRST_VERSION).unwrap();
    assert_eq!(log.listener(READER), Some((2, FIRST_VERSION)));
    let files = SideFiles::default();
    let writer =
        |slot| Writer { log: log.clone(), files: files.clone(), copies: 0, slot, hint: Hint::default() };
    let writers = writers.map(writer);
    (Reader { log, files, cursor, seen: Vec::new() }, writers)
}

pub struct Writer {
    pub log: Arc<Log>,
    files: SideFiles,
    /// How many more segments it may copy for the reader.
    pub copies: usize,
    slot: usize,
    hint: Hint,
}

impl Writer {
    pub fn append(&mut self, head: Position, epoch: u64, recipients: &[usize], value: u64) -> Commit {
        self.log.append(self.slot, head, &mut self.hint, epoch, recipients, [&value.to_ne_bytes()]).unwrap()
    }

    /// Commits what `record` gives, asking again after each stale or sealed attempt.
    /// `None` if others were in the way of every roll, where a sender would wait and try again.
    pub fn publish_with(&mut self, recipients: &[usize], record: impl Fn(&Log) -> u64) -> Option<u64> {
        let mut rolls = 0;
        while rolls < 3 {
            let epoch = self.log.epoch();
            let value = record(&self.log);
            let head = self.log.head().unwrap();
            match self.append(head, epoch, recipients, value) {
                Commit::Done => return Some(value),
                Commit::Stale => {}
                Commit::Sealed if self.roll(head) == Roll::NoRoom => break,
                Commit::Sealed => rolls += 1,
            }
        }
        None
    }

    fn roll(&mut self, sealed: Position) -> Roll {
        let (log, me) = (self.log.clone(), self.slot);
        log.roll(me, sealed, |_, last| while self.copy_oldest(last) {}).unwrap()
    }

    pub fn copy_oldest(&mut self, last: u64) -> bool {
        if self.copies == 0 {
            return false;
        }
        let (before, mut records) = (self.log.side_file(READER), Vec::new());
        let add = |number, record: &[u8]| records.push((number, record.to_vec()));
        let Some(copy) = self.log.copy_oldest(self.slot, READER, last, add) else { return false };
        self.copies -= 1;
        let length = {
            let file = &mut self.files.lock().unwrap()[before.generation() as usize % 2];
            file.push(Part { earlier: before.length(), copy, records });
            file.len() as u64
        };
        self.log.commit_copy(READER, copy, before, Some(length))
    }

    /// Publishes each value to the reader, and returns those that were committed.
    pub fn publish(&mut self, values: impl IntoIterator<Item = u64>) -> Vec<u64> {
        values.into_iter().filter_map(|value| self.publish_with(&[READER], |_| value)).collect()
    }
}

pub struct Reader {
    pub log: Arc<Log>,
    files: SideFiles,
    cursor: Cursor,
    pub seen: Vec<u64>,
}

impl Reader {
    pub fn drain(&mut self) {
        while !self.log.is_caught_up(READER, &self.cursor) && self.step() != Read::CaughtUp {}
    }

    pub fn step(&mut self) -> Read {
        let visit = |record: &[u8]| {
            self.seen.push(u64::from_ne_bytes(record.try_into().unwrap()));
            true
        };
        let read = self.log.read(READER, &mut self.cursor, visit).unwrap();
        if read == Read::Overrun {
            self.seen.push(GAP);
        } else if read == Read::Copied {
            self.read_side_file();
        }
        read
    }

    fn read_side_file(&mut self) {
        let taken = self.log.take_side_file(READER);
        let file = std::mem::take(&mut self.files.lock().unwrap()[taken.generation() as usize % 2]);
        let part = |end: u64| end.checked_sub(1).map(|index| &file[index as usize]);
        let mut parts: Vec<_> =
            std::iter::successors(part(taken.length()), |later| part(later.earlier)).collect();
        parts.sort_by_key(|part| part.copy.sequence);
        for Part { copy, records, .. } in parts {
            while self.cursor.sequence <= copy.sequence {
                let records = records.iter().map(|(number, record)| (*number, &record[..]));
                // One at a time, so that the cursor stops within the copy.
                let visit = |record: &[u8]| {
                    self.seen.push(u64::from_ne_bytes(record.try_into().unwrap()));
                    false
                };
                if self.log.read_copy(READER, &mut self.cursor, *copy, records, visit) == Read::Overrun {
                    self.seen.push(GAP);
                }
            }
        }
    }
}
