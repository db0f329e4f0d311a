//! Which command a follower sends next, and what it makes of the reply. It does no I/O.

use std::{collections::VecDeque, time::Duration};

use super::{
    member::{Member, NextStep, Outcome},
    options::{FollowOptions, Followed, Start, words},
    position::{Extent, Position},
};
use crate::{
    Error, ErrorKind, Reply, Request, Result,
    client::entry::{only_stream, packed_entries, pair},
    packed::PackedEntry,
    stream_id::StreamId,
};

/// One read brings about this many bytes, and at most this many entries.
const BYTES_AT_ONCE: usize = 1 << 20;
const ENTRIES_AT_ONCE: usize = 256;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What a server answers while it starts or fails over.
const PASSING_ERRORS: [&str; 7] =
    ["LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "UNBLOCKED", "BUSY "];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Locate(Start),
    Read,
    /// For an entry after this id.
    Wait(StreamId),
    Ended,
}

pub(super) struct Plan {
    key: Vec<u8>,
    phase: Phase,
    position: Position,
    member: Option<Member>,
    pub ready: VecDeque<Followed<PackedEntry>>,
    /// How many entries of the size of the last ones to ask for.
    fitting: usize,
    /// How long to wait after a failure, and whether that is still to be done.
    pause: (Duration, bool),
    is_pausing: bool,
    /// Whether entries may have been added between the call and the finding of the stream's end.
    pub is_late: bool,
}

impl Plan {
    pub fn new(key: &[u8], options: FollowOptions) -> Result<Self> {
        let (phase, member) = (Phase::Locate(options.start()?), Member::new(key, options)?);
        let (position, ready, pause, is_pausing, is_late) = Default::default();
        Ok(Self {
            key: key.to_vec(),
            phase,
            position,
            member,
            ready,
            fitting: 16,
            pause,
            is_pausing,
            is_late,
        })
    }

    /// Whether its place in the stream is fixed, and its group exists.
    pub fn has_begun(&self) -> bool {
        !matches!(self.phase, Phase::Locate(_)) && self.member.as_ref().is_none_or(Member::has_joined)
    }

    /// Whether its place depends on when the stream is looked at, which is still to be done.
    pub fn seeks_the_end(&self) -> bool {
        matches!(self.phase, Phase::Locate(start) if !matches!(start, Start::After(_)))
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended && self.member.as_ref().is_none_or(Member::has_left)
    }

    /// The next item that has been read. Asking for it says that the one before has been handled.
    #[inline]
    pub fn take(&mut self) -> Option<Followed<PackedEntry>> {
        match &mut self.member {
            Some(member) => member.take(&mut self.ready),
            None => self.ready.pop_front(),
        }
    }

    /// Returns true the first time, when the request that is under way must be given up.
    pub fn end(&mut self) -> bool {
        let is_new = std::mem::replace(&mut self.phase, Phase::Ended) != Phase::Ended;
        if is_new {
            (self.pause.1, self.is_pausing) = (false, false);
            self.ready.clear();
            self.member.iter_mut().for_each(Member::leave);
        }
        is_new
    }

    pub fn request(&mut self) -> Request {
        self.is_pausing = std::mem::take(&mut self.pause.1);
        let (key, describe) = (&self.key, words!["XINFO", "STREAM", self.key]);
        match (self.phase, &mut self.member) {
            _ if self.is_pausing => Request::pause(self.pause.0),
            (Phase::Locate(_), _) => describe.into(),
            (Phase::Wait(id), member) => {
                let longest_ms = member.as_ref().map_or(0, Member::ms_until_sweep).to_string();
                words!["XREAD", "COUNT", "1", "BLOCK", longest_ms, "STREAMS", key, id.text()].into()
            }
            (_, Some(member)) => {
                Request::transaction(member.commands(self.position, self.fitting, describe)).packing_entries()
            }
            (_, None) => {
                let read = words![
                    "XREAD",
                    "COUNT",
                    self.fitting.to_string(),
                    "STREAMS",
                    key,
                    self.position.id.text()
                ];
                Request::transaction(vec![read, describe]).packing_entries()
            }
        }
    }

    /// Fails with an error that trying again would not cure.
    pub fn note(&mut self, reply: Result<Reply>) -> Result<()> {
        if self.is_pausing {
            return Ok(());
        }
        match self.try_note(reply) {
            Err(error) if self.has_begun() && self.phase != Phase::Ended && will_pass(&error) => {
                self.pause = ((self.pause.0 * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE), true);
                self.phase = Phase::Read;
                self.member.iter_mut().for_each(|member| member.next_step = NextStep::Recover(StreamId::MIN));
                Ok(())
            }
            outcome => outcome.inspect(|()| self.pause.0 = Duration::ZERO),
        }
    }

    fn try_note(&mut self, reply: Result<Reply>) -> Result<()> {
        match (self.phase, &mut self.member) {
            (Phase::Locate(start), _) => {
                let stream = Extent::read(reply)?;
                let id = match (start, stream.edges) {
                    (Start::After(id), _) => id,
                    (Start::LastEntry, Some((_, last))) => last.previous().unwrap_or_default(),
                    _ => stream.last_id,
                };
                self.ready.extend((self.is_late && stream.added > 0).then_some(Followed::Gap { lost: None }));
                (self.position, self.phase) = (Position::after(id, &stream), Phase::Read);
            }
            (Phase::Wait(_), _) => self.phase = reply.map(|_| Phase::Read)?,
            (_, Some(member)) => match member.note(reply?)? {
                Outcome::Nothing => {}
                Outcome::Again { entries, lost } => {
                    self.ready.extend((lost > 0).then_some(Followed::Gap { lost: Some(lost) }));
                    self.add(entries);
                }
                Outcome::New { entries, stream, from } => {
                    self.position = from;
                    // The member that reads past a gap reports it, and no other.
                    let gap = if entries.is_empty() { None } else { self.position.pass_trimmed(&stream) };
                    self.add_new(gap, entries, &stream);
                    // What it is given now is acknowledged by its next read, which must not wait.
                    self.phase = if self.ready.is_empty() {
                        Phase::Wait(stream.last_id.max(from.id))
                    } else {
                        Phase::Read
                    };
                }
            },
            (_, None) => {
                let [entries, stream] = pair(reply?)?;
                let (entries, stream) = (packed_entries(only_stream(entries)?)?, Extent::read(Ok(stream))?);
                let gap = self.position.pass_trimmed(&stream);
                self.add_new(gap, entries, &stream);
                if stream.edges.is_none_or(|(_, last)| last <= self.position.id) {
                    self.phase = Phase::Wait(self.position.id);
                }
            }
        }
        Ok(())
    }

    fn add_new(&mut self, gap: Option<Option<u64>>, entries: Vec<PackedEntry>, stream: &Extent) {
        self.ready.extend(gap.map(|lost| Followed::Gap { lost }));
        if let Some(last) = entries.last() {
            self.position.advance(last.id, entries.len(), stream);
        }
        self.add(entries);
    }

    fn add(&mut self, entries: Vec<PackedEntry>) {
        let bytes: usize = entries.iter().map(|entry| entry.place.len()).sum();
        if !entries.is_empty() {
            self.fitting = (BYTES_AT_ONCE * entries.len() / bytes.max(1)).clamp(1, ENTRIES_AT_ONCE);
        }
        self.ready.extend(entries.into_iter().map(Followed::Entry));
    }
}

fn will_pass(error: &Error) -> bool {
    let text = error.message().trim_start_matches("EXECABORT Transaction discarded because of: ");
    matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout)
        || PASSING_ERRORS.iter().any(|code| text.starts_with(code))
        // A server does not say why it refused to queue a command.
        || text == "EXECABORT Transaction discarded because of previous errors."
}
