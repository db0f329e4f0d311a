//! A bus of the test's own, and the processes on it.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::{
    cell::Cell,
    collections::BTreeSet,
    env, fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub use self::os::*;
use crate::{
    history::{self, Summary},
    journal::{self, Journal},
    worker,
};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(90);
/// Four messages of this size fill a segment.
pub const QUARTER_SEGMENT: usize = 60 << 10;
/// The fewest that an arena can have.
const FEW_SEGMENTS: u32 = 8;

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

pub struct Bus {
    pub folder: PathBuf,
    _memory: TempDir,
    journals: TempDir,
    settings: Vec<(&'static str, String)>,
    last_number: Cell<u32>,
}

impl Bus {
    /// With every default.
    pub fn stock() -> Self {
        let memory = tempfile::Builder::new().prefix("nearcast-test").tempdir_in(memory()).unwrap();
        let (folder, journals) = (memory.path().join("bus"), tempfile::tempdir().unwrap());
        Self { folder, _memory: memory, journals, settings: Vec::new(), last_number: Cell::new(0) }
    }

    /// Without the two-second check, so that a lost wake-up is a hang.
    pub fn strict() -> Self {
        Self::stock().with("NEARCAST_TEST_CHECK_SECONDS", 1_000_000).filling_the_log()
    }

    /// Whatever fits the log goes there, however dense the traffic.
    pub fn filling_the_log(self) -> Self {
        self.with("NEARCAST_TEST_SMALLEST_IN_BLOCK", (64 << 10) + 1)
    }

    /// Strict, and quick to lap.
    pub fn small() -> Self {
        Self::strict().with("NEARCAST_TEST_SEGMENTS", FEW_SEGMENTS)
    }

    pub fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.settings.push((variable, value.to_string()));
        self
    }

    pub fn next_number(&self) -> u32 {
        self.last_number.replace(self.last_number.get() + 1) + 1
    }

    /// A process that has not joined yet.
    pub fn spawn(&self) -> Process {
        let number = self.next_number();
        let mut child = Command::new(env::current_exe().unwrap())
            .env(worker::NUMBER, number.to_string())
            .env(worker::JOURNALS, self.journals.path())
            .env("NEARCAST_URL", format!("local://{}", self.folder.display()))
            .envs(self.settings.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Process {
            number,
            pid: Pid::from_child(&child),
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            journal: Journal::open(self.journals.path(), number),
            unanswered: Vec::new(),
            published: 0,
        }
    }

    pub fn member(&self) -> Process {
        self.spawn().after("join")
    }

    /// A process that has subscribed, and reads as messages come.
    pub fn listener(&self, topic: u32) -> Process {
        self.spawn().after(&format!("subscribe {topic}")).after("listen")
    }

    /// A listener with a mailbox of this many bytes, which is also what is kept for it while it is paused.
    pub fn listener_holding(&self, topic: u32, bytes: usize) -> Process {
        self.spawn().after(&format!("mailbox {bytes}")).after(&format!("subscribe {topic}")).after("listen")
    }

    /// Holds the journals to the promises. Every process must have ended or be at rest.
    pub fn check(&self) -> Summary {
        let read = |path: PathBuf| {
            (path.file_name().unwrap().to_str().unwrap().parse().unwrap(), journal::read(&path))
        };
        let journals = files_in(self.journals.path()).into_iter().map(read).collect();
        history::check(&journals).unwrap_or_else(|complaint| panic!("{complaint}"))
    }

    /// Checks, once each of `readers` has read to its end. None of them may have lost anything.
    pub fn check_whole<'a>(&self, readers: impl IntoIterator<Item = &'a mut Process>) -> Summary {
        let drain = |reader: &mut Process| {
            reader.run("drain");
            reader.number
        };
        let numbers: Vec<u32> = readers.into_iter().map(drain).collect();
        let summary = self.check();
        for number in numbers {
            assert!(
                summary.gaps[&number].is_empty(),
                "process {number} has gaps: {:?}",
                summary.gaps[&number]
            );
        }
        summary
    }

    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let has_it = |path: &PathBuf| path.extension().is_some_and(|own| own == extension);
        files_in(&self.folder).into_iter().filter(has_it).collect()
    }

    /// How many members, dead or alive, have a file in the folder.
    pub fn members_with_files(&self) -> usize {
        let files = files_in(&self.folder);
        // On Windows, a removed file stays under another name for as long as it is mapped.
        let is_of_a_member =
            |path: &&PathBuf| path.extension().is_some_and(|end| end != "block" && end != "removed");
        let of_members = files.iter().filter(is_of_a_member);
        of_members.map(|path| path.file_prefix()).collect::<BTreeSet<_>>().len()
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Takes a small bus twice round its log. The readers are awaited often enough to lose nothing,
/// however slow the machine.
pub fn two_laps(publisher: &mut Process, readers: &mut [&mut Process]) {
    for _ in 0..FEW_SEGMENTS + 1 {
        publisher.publish(0, 8, QUARTER_SEGMENT);
        readers.iter_mut().for_each(|reader| reader.await_last_of(publisher));
    }
}

pub struct Process {
    pub number: u32,
    pub pid: Pid,
    child: Child,
    answers: BufReader<ChildStdout>,
    journal: Journal,
    unanswered: Vec<String>,
    published: u32,
}

impl Process {
    /// Gives a command without waiting for its answer.
    pub fn start(&mut self, command: &str) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{command}\n").as_bytes()).unwrap();
        self.unanswered.push(command.to_owned());
    }

    /// Waits for every answer, and gives the last. Only that may be an error.
    pub fn outcome(&mut self) -> Result<String, String> {
        let mut last = Ok(String::new());
        for command in std::mem::take(&mut self.unanswered) {
            let blame = format!("process {}, at `{command}`", self.number);
            assert!(last.is_ok(), "{blame}: after {last:?}");
            let is_buffered = !self.answers.buffer().is_empty();
            let has_answer = is_buffered || has_output_in_time(self.answers.get_ref());
            assert!(has_answer, "{blame}, hangs");
            let mut line = String::new();
            if self.answers.read_line(&mut line).unwrap() == 0 {
                panic!("{blame}, ended with {}", self.child.wait().unwrap());
            }
            last = line.strip_prefix("ok ").map(|answer| answer.trim().to_owned()).ok_or(line);
        }
        last
    }

    pub fn attempt(&mut self, command: &str) -> Result<String, String> {
        self.start(command);
        self.outcome()
    }

    /// Returns the numbers in the answer.
    pub fn run(&mut self, command: &str) -> Vec<u64> {
        self.start(command);
        self.finish()
    }

    pub fn finish(&mut self) -> Vec<u64> {
        let answer = self.outcome().unwrap_or_else(|error| panic!("process {}: {error}", self.number));
        answer.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    pub fn after(mut self, command: &str) -> Self {
        self.run(command);
        self
    }

    pub fn start_publishing(&mut self, channel: u32, messages: u32, bytes: usize) {
        self.published += messages;
        self.start(&format!("publish {channel} {messages} {bytes}"));
    }

    /// Returns the last message's count.
    pub fn publish(&mut self, channel: u32, messages: u32, bytes: usize) -> u64 {
        self.start_publishing(channel, messages, bytes);
        self.finish()[0]
    }

    pub fn await_last_of(&mut self, publisher: &Process) {
        self.run(&format!("await {}", journal::message_id(publisher.number, publisher.published)));
    }

    pub fn await_stop(&self) {
        wait_until("the process has stopped", || self.is_stopped());
    }

    pub fn kill(self) {}

    /// Ends the process as a program does that returns from `main`.
    pub fn exit(mut self) {
        let began = journal::now();
        self.child.stdin = None;
        assert!(self.child.wait().unwrap().success());
        self.journal.note_death(began);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let began = journal::now();
        let ended_early = self.child.try_wait().unwrap();
        if ended_early.is_none() {
            self.send_kill();
            self.child.wait().unwrap();
        }
        self.journal.note_death(began);
        let has_crashed = ended_early.is_some_and(|status| !status.success());
        assert!(thread::panicking() || !has_crashed, "process {}: {ended_early:?}", self.number);
    }
}
