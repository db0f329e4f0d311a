//! What a listener does to the process that it is in. Each check runs in a forked child, which has
//! no threads but its own.

use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    panic::{self, AssertUnwindSafe},
    thread,
    time::Duration,
};

use nearcast::{Client, listener};

use crate::{
    servers::eventually,
    wire::{Served, Wire, message},
};

struct Child(libc::pid_t);

impl Child {
    fn start(check: impl FnOnce()) -> Self {
        // SAFETY: the child runs only `check`, and ends without returning to the test harness.
        match unsafe { libc::fork() } {
            0 => {
                let has_failed = panic::catch_unwind(AssertUnwindSafe(check)).is_err();
                // SAFETY: ends this child alone.
                unsafe { libc::_exit(has_failed.into()) }
            }
            pid => Self(pid),
        }
    }

    #[track_caller]
    fn must_succeed(self) {
        let mut status = -1;
        // SAFETY: `status` is a place for the child's status.
        unsafe { libc::waitpid(self.0, &mut status, 0) };
        assert_eq!(status, 0);
    }
}

fn portless(client: &Client) -> Wire {
    Wire::over(listener::connect(client).unwrap())
}

#[test]
fn a_forked_child_keeps_no_socket_of_the_listener_and_opens_its_own_sessions() {
    let mut served = Some(Served::start());
    let client = served.as_ref().unwrap().client.clone();
    let mut subscriber = served.as_ref().unwrap().subscriber("a");
    let mut parents = portless(&client);
    assert_eq!(parents.call("PING"), "+PONG\r\n");
    let (mut may_end, mut end) = io::pipe().unwrap();
    let child = Child::start(|| {
        let Served { listener, folder, .. } = served.take().unwrap();
        let _ = folder.keep();
        drop(listener);
        assert_eq!(portless(&client).call("PUBLISH a from-the-child"), ":1\r\n");
        may_end.read_exact(&mut [0]).unwrap();
    });
    assert_eq!(subscriber.frame(), message("a", "from-the-child"));
    assert_eq!(parents.call("QUIT"), "+OK\r\n");
    // The connection would stay open if the child, which still lives, had a copy of its socket.
    drop(served);
    assert_eq!(subscriber.rest(), b"");
    end.write_all(&[0]).unwrap();
    child.must_succeed();
}

#[test]
fn writing_to_a_client_that_has_gone_raises_no_sigpipe() {
    Child::start(|| {
        // SAFETY: the default action runs no code.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let client = Client::connect("memory://sigpipe").unwrap();
        let mut deaf = portless(&client);
        deaf.socket().shutdown(Shutdown::Read).unwrap();
        deaf.send("PING\r\nSUBSCRIBE a\r\n");
        eventually("both commands have run", || client.numsub("a") == Ok(1));
        assert_eq!(portless(&client).call("PING"), "+PONG\r\n");
    })
    .must_succeed();
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_listener_never_wakes_even_with_a_stuck_client() {
    Child::start(|| {
        let client = Client::connect("memory://idle").unwrap();
        let mut stuck = portless(&client);
        stuck.call("SUBSCRIBE a");
        (0..20).for_each(|_| assert_eq!(client.publish("a", [0; 100_000]), Ok(1)));
        let threads =
            fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path().join("status"));
        let status = |path| fs::read_to_string(path).unwrap();
        let listener = threads
            .into_iter()
            .max_by_key(|path| !path.ends_with(format!("{}/status", std::process::id())))
            .unwrap();
        let activity = || {
            let is_telling = |line: &&str| line.contains("ctxt_switches") || line.starts_with("State");
            status(&listener).lines().filter(is_telling).collect::<String>()
        };
        eventually("the listener sleeps for a whole second", || {
            let before = activity();
            thread::sleep(Duration::from_secs(1));
            before.contains("sleeping") && activity() == before
        });
    })
    .must_succeed();
}
