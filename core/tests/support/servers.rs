//! Real servers for tests, on free loopback ports. Each is stopped when it is dropped.
//!
//! `NEARCAST_TEST_SERVER` names the program to run in place of `redis-server`.

// Each test crate that includes this file uses a part of it.
#![allow(dead_code)]

use std::{
    env,
    fs::{self, File},
    io::Write,
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Long enough for a loaded machine: it is there to catch hangs.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The embedded addresses answer as Redis 8.8 does. Against an older server, which may be the one
/// on `PATH`, comparisons leave out the few requests that it answers differently.
pub static IS_OLDER: LazyLock<bool> = LazyLock::new(|| {
    let info = Server::start().cli(&["INFO", "server"]);
    let version = info.split_once("redis_version:").unwrap().1.split('.').take(2);
    version.map(|part| part.parse::<u32>().unwrap()).lt([8, 8])
});

/// The choices between bars, without those that contain a `newer` one if the server [`IS_OLDER`].
pub fn comparable<'a>(choices: &'a str, newer: &[&str]) -> Vec<&'a str> {
    choices.split('|').filter(|choice| !(*IS_OLDER && newer.iter().any(|new| choice.contains(new)))).collect()
}

/// A loopback port that was bound and released just now.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Blocks until `holds` does, and panics with `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

const SENTINEL_FILE: &str = "sentinel.conf";

pub struct Server {
    /// The port without TLS.
    pub port: u16,
    settings: Vec<String>,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, such as `["--requirepass", "secret"]`.
    /// Each `"{port}"` among them becomes a free port, which [`Server::setting`] tells.
    pub fn start_with(settings: &[&str]) -> Self {
        Self::start_as(None, settings)
    }

    /// Starts a Sentinel, whose file begins as `configuration`.
    pub fn start_sentinel(configuration: &str, settings: &[&str]) -> Self {
        Self::start_as(Some(configuration), settings)
    }

    fn start_as(sentinel: Option<&str>, settings: &[&str]) -> Self {
        let fill = |word: &&str| word.replace("{port}", &free_port().to_string());
        let mut log = String::new();
        // Another test may take a port between its release and the server's start.
        for _ in 0..5 {
            let settings = settings.iter().map(fill).collect();
            let mut server =
                Self { port: free_port(), settings, folder: TempDir::new().unwrap(), process: None };
            sentinel.inspect(|text| fs::write(server.folder.path().join(SENTINEL_FILE), text).unwrap());
            if server.launch() {
                return server;
            }
            log = server.log();
        }
        panic!("the server does not start:\n{log}");
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The server's Unix socket.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// The argument that follows `name`.
    pub fn setting(&self, name: &str) -> &str {
        self.settings.iter().skip_while(|word| *word != name).nth(1).unwrap()
    }

    /// Runs `redis-cli` on this server and returns what it prints, trimmed.
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = Command::new("redis-cli")
            .args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
            .args(arguments)
            .output()
            .expect("redis-cli is on PATH");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// The number that follows `label` in `INFO`, or zero if it is not there.
    pub fn statistic(&self, label: &str) -> u64 {
        let info = self.cli(&["INFO", "all"]);
        info.split_once(label).map_or(0, |(_, rest)| rest.split([',', '\r']).next().unwrap().parse().unwrap())
    }

    /// Runs `work` while the server's process is stopped, with its connections open.
    #[cfg(unix)]
    pub fn while_paused(&self, work: impl FnOnce()) {
        self.pause();
        work();
        self.resume();
    }

    #[cfg(unix)]
    pub fn pause(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::STOP).unwrap();
    }

    #[cfg(unix)]
    pub fn resume(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::CONT).unwrap();
    }

    pub fn is_primary(&self) -> bool {
        self.cli(&["ROLE"]).starts_with("master")
    }

    /// A subscriber that is no client of ours, and stays on this server until it is dropped.
    pub fn subscribe(&self, channel: &str) -> TcpStream {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(connection, "SUBSCRIBE {channel}\r\n").unwrap();
        connection
    }

    /// Kills the server, with no goodbye to its clients.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Stops the server if it runs, and starts it on the same ports.
    pub fn restart(&mut self) {
        self.stop();
        eventually("the server has restarted", || self.launch());
    }

    /// Returns whether the server became ready, rather than exiting.
    fn launch(&mut self) -> bool {
        let program = env::var_os("NEARCAST_TEST_SERVER").unwrap_or_else(|| "redis-server".into());
        let log = File::create(self.folder.path().join("log")).unwrap();
        let is_sentinel = self.folder.path().join(SENTINEL_FILE).exists();
        let process = Command::new(&program)
            .args([SENTINEL_FILE, "--sentinel"].into_iter().filter(|_| is_sentinel))
            .args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", "", "--unixsocket"])
            .arg(self.socket())
            .args(&self.settings)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stderr(log.try_clone().unwrap())
            .stdout(log)
            .spawn();
        // Wine now and then fails to start a process, with ERROR_INTERNAL_ERROR.
        if process.as_ref().is_err_and(|cause| cfg!(windows) && cause.raw_os_error() == Some(1359)) {
            return false;
        }
        self.process =
            Some(process.unwrap_or_else(|cause| panic!("cannot run {}: {cause}", program.display())));
        let mut is_ready = false;
        eventually("the server is ready", || {
            is_ready =
                self.log().contains(if is_sentinel { "+monitor" } else { "Ready to accept connections" });
            is_ready || self.process.as_mut().unwrap().try_wait().unwrap().is_some()
        });
        is_ready
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
