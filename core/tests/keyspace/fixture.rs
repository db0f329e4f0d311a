//! Buses, listeners and child processes for the tests.

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    thread,
};

use nearcast::{Client, Event, Options, Reply, Result, Subscriber};
use tempfile::TempDir;

use crate::servers::{PATIENCE, eventually};

pub const EXPIRED: &str = "__keyevent@0__:expired";

pub struct Bus {
    pub address: String,
    pub folder: TempDir,
}

impl Bus {
    pub fn local() -> Self {
        Self::under(std::env::temp_dir())
    }

    /// The temporary folder may be in memory, and the build's is not.
    pub fn on_disk() -> Self {
        Self::under(env!("CARGO_TARGET_TMPDIR"))
    }

    pub fn under(parent: impl AsRef<Path>) -> Self {
        let folder = TempDir::new_in(parent).unwrap();
        Self { address: format!("local://{}", folder.path().display()), folder }
    }

    pub fn both() -> [Self; 2] {
        [Self { address: format!("memory://{}", fastrand::u64(..)), ..Self::local() }, Self::local()]
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.address).unwrap()
    }

    pub fn client_with(&self, options: Options) -> Client {
        Client::connect_with(&self.address, options).unwrap()
    }

    /// A client of a bus that announces the events in `flags`.
    pub fn announcing(&self, flags: &str) -> Client {
        let client = self.client();
        client.config_set("notify-keyspace-events", flags).unwrap();
        client
    }

    pub fn stores(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "keys")).collect()
    }

    /// The top half of a store's name tells the boot.
    pub fn date_store_before_the_boot(&self) {
        let store = &self.stores()[0];
        let id = u64::from_str_radix(store.file_stem().unwrap().to_str().unwrap(), 16).unwrap();
        fs::rename(store, store.with_file_name(format!("{:016x}.keys", id ^ 1 << 40))).unwrap();
    }
}

/// Runs a command whose words are separated by spaces.
pub fn run(client: &Client, command: &str) -> Result<Reply> {
    client.execute(command.split(' '))
}

/// For a forked child, in which the standard library's lock on the environment may be held.
#[cfg(feature = "failpoints")]
pub fn set_test_setting(name: &std::ffi::CStr, value: &std::ffi::CStr) {
    // SAFETY: both are C strings, and the child has one thread.
    assert_eq!(unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) }, 0);
}

pub struct Listener(pub Subscriber);

impl Listener {
    /// Subscribes to a channel, or to a pattern if the name has a `*`.
    pub fn new(client: &Client, name: &str) -> Self {
        let mut subscriber = client.subscriber().unwrap();
        if name.contains('*') { subscriber.psubscribe([name]) } else { subscriber.subscribe([name]) }
            .unwrap();
        assert!(matches!(subscriber.try_receive(), Ok(Some(Event::Subscribed { .. }))));
        Self(subscriber)
    }

    /// The payload of the next message.
    #[track_caller]
    pub fn next(&mut self) -> String {
        match self.0.receive(Some(PATIENCE)).unwrap() {
            Some(Event::Message(message)) => text(message.data),
            other => panic!("expected a message, not {other:?}"),
        }
    }

    /// What has arrived, each as its channel and its payload.
    pub fn arrived(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Some(event) = self.0.try_receive().unwrap() {
            lines.push(match event {
                Event::Message(message) => format!("{} {}", text(message.channel), text(message.data)),
                other => other.word().to_owned(),
            });
        }
        lines
    }
}

pub fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// A forked child. It is killed when dropped.
pub struct Child(Option<libc::pid_t>);

impl Child {
    pub fn fork(work: impl FnOnce()) -> Self {
        // SAFETY: the child uses only the allocator and nearcast, which survive a fork, and never returns.
        match unsafe { libc::fork() } {
            // SAFETY: it has no preconditions.
            0 => unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into()) },
            -1 => panic!("cannot fork"),
            pid => Self(Some(pid)),
        }
    }

    /// A child that does nothing but subscribe to expiries.
    pub fn listening(client: &Client) -> Self {
        let before = client.numsub(EXPIRED).unwrap();
        let child = Self::fork(|| {
            let _listener = Listener::new(client, EXPIRED);
            thread::sleep(PATIENCE);
        });
        client.wait_for_subscribers(EXPIRED, before + 1, Some(PATIENCE)).unwrap();
        child
    }

    pub fn id(&self) -> libc::pid_t {
        self.0.unwrap()
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.id(), signal) }, 0);
    }

    #[track_caller]
    pub fn wait_until_stopped(&mut self) {
        assert!(libc::WIFSTOPPED(self.wait(libc::WUNTRACED)), "the child ended");
    }

    /// It says so once for each stop.
    #[cfg(feature = "failpoints")]
    pub fn has_stopped(&mut self) -> bool {
        let mut status = 0;
        // SAFETY: `status` is a place for the result.
        let has_changed =
            unsafe { libc::waitpid(self.0.unwrap(), &mut status, libc::WUNTRACED | libc::WNOHANG) } > 0;
        assert!(self.0.take_if(|_| has_changed && !libc::WIFSTOPPED(status)).is_none(), "the child ended");
        has_changed
    }

    #[track_caller]
    pub fn succeeds(mut self) {
        assert_eq!(self.wait(0), 0, "the child failed");
    }

    fn wait(&mut self, options: libc::c_int) -> libc::c_int {
        let (pid, mut status) = (self.0.unwrap(), 0);
        // SAFETY: `status` is a place for the result.
        eventually(
            "the child is done",
            || unsafe { libc::waitpid(pid, &mut status, options | libc::WNOHANG) } == pid,
        );
        self.0.take_if(|_| !libc::WIFSTOPPED(status));
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.signal(libc::SIGKILL);
            self.wait(0);
        }
    }
}
