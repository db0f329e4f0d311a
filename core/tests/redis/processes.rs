//! Forks, threads and descriptors. Each test needs a process to itself.

use std::{
    env, fs,
    panic::{self, AssertUnwindSafe},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use nearcast::{ErrorKind, Publication, Scope::Channel, Step};

use crate::{
    UNKNOWN_GAP, assert_fails, connect,
    fixture::*,
    servers::{PATIENCE, Server, eventually},
};

/// Runs the calling test again in a new process, where `test` gets the server's address.
fn in_own_process(test: impl FnOnce(&str)) {
    const VARIABLE: &str = "NEARCAST_TEST_OWN_PROCESS";
    if let Ok(address) = env::var(VARIABLE) {
        return test(&address);
    }
    let server = Server::start();
    let mut rerun = Command::new(env::current_exe().unwrap());
    rerun.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(VARIABLE, server.url());
    let output = rerun.output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("1 passed"), "{report}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_reply_that_there_is_no_memory_to_decode_is_an_error() {
    in_own_process(|address| {
        let client = connect(address);
        let fill = "for n = 1, 4000 do redis.call('rpush', 'l', unpack(ARGV)) end";
        client.execute([&["EVAL", fill, "0"][..], &["x"; 500]].concat()).unwrap();
        let status = fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = status.split(' ').next().unwrap().parse().unwrap();
        // It has room for the reply's 14 MB, but not for two million values.
        let most = pages * rustix::param::page_size() as u64 + (100 << 20);
        let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
        // SAFETY: the argument outlives the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        assert_fails(client.execute(words("LRANGE l 0 -1")).map(drop), ErrorKind::TooLarge, "ulimit -v");
        assert_eq!(client.execute(words("LINDEX l 0")), Ok(bulk("x")));
    });
}

/// Runs `child` in a forked child, and returns what waits for its success.
fn fork(child: impl FnOnce()) -> impl FnOnce() {
    // SAFETY: the child runs only `child`, ends within its alarm, and leaves through `_exit`.
    let pid = unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(PATIENCE.as_secs() as u32);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        pid
    };
    move || {
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        assert_eq!((unsafe { libc::waitpid(pid, &mut status, 0) }, status), (pid, 0));
    }
}

#[test]
fn a_forked_child_gets_connections_of_its_own_and_leaves_the_parents_whole() {
    in_own_process(|address| {
        let client = connect(address);
        let mut subscriber = listen(&client, Channel, &["c"]);
        let Ok(Step::Later(answer)) = client.try_publish(&mut Publication::new(b"none", b"x", false)) else {
            panic!("a server answers later")
        };
        let mut answer = Some(answer);
        client.ping().unwrap();
        fork(|| {
            assert_fails(answer.take().unwrap().wait(), ErrorKind::Connection, "before a fork");
            assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
            assert_eq!(client.publish("c", "from the child"), Ok(2));
            assert_eq!(drain(&mut subscriber), [message("c", "from the child")]);
            subscriber.close();
        })();
        assert_eq!(answer.unwrap().wait(), Ok(0));
        assert_eq!(drain(&mut subscriber), [message("c", "from the child")]);
    });
}

#[test]
fn a_forked_child_does_not_keep_the_parents_sockets() {
    in_own_process(|address| {
        let sockets = || {
            let descriptors = fs::read_dir("/dev/fd").unwrap().flatten();
            let is_socket = |file: fs::Metadata| std::os::unix::fs::FileTypeExt::is_socket(&file.file_type());
            descriptors.filter(|entry| fs::metadata(entry.path()).is_ok_and(is_socket)).count()
        };
        let (client, before) = (connect(address), sockets());
        let _subscriber = listen(&client, Channel, &["c"]);
        client.ping().unwrap();
        assert_eq!(sockets(), before + 2);
        fork(|| assert_eq!(sockets(), before))();
    });
}

#[test]
fn forks_amid_traffic_never_hang_the_child() {
    in_own_process(|address| {
        let (client, is_over) = (connect(address), AtomicBool::new(false));
        let mut subscriber = listen(&client, Channel, &["busy"]);
        client.ping().unwrap();
        thread::scope(|scope| {
            let traffic = scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    assert_eq!(client.publish("busy", "x"), Ok(1));
                    assert_eq!(next(&mut subscriber), message("busy", "x"));
                }
            });
            client.wait_for_subscribers("busy", 1, None).unwrap();
            let children = [(); 20].map(|()| fork(|| assert_eq!(client.publish("quiet", "x"), Ok(0))));
            is_over.store(true, SeqCst);
            traffic.join().unwrap();
            children.into_iter().for_each(|join| join());
        });
    });
}

#[test]
fn an_awaited_publish_outlives_its_process() {
    in_own_process(|address| {
        let mut subscriber = listen(&connect(address), Channel, &["c"]);
        fork(|| assert_eq!(connect(address).publish("c", "last words"), Ok(1)))();
        assert_eq!(next(&mut subscriber), message("c", "last words"));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn threads_and_descriptors_start_at_the_first_command_and_end_with_the_bus() {
    in_own_process(|address| {
        let held = || ["task", "fd"].map(|what| fs::read_dir(format!("/proc/self/{what}")).unwrap().count());
        let before = held();
        let client = connect(address);
        let subscriber = client.subscriber().unwrap();
        assert_eq!(held(), before);
        subscriber.subscribe(["c"]).unwrap();
        client.ping().unwrap();
        assert!(held() > before);
        drop((client, subscriber));
        // The latest few buses stay attached, so these push it out.
        (1..10).for_each(|db| drop(connect(&format!("{address}/{db}"))));
        eventually("all is given back", || held() == before);
    });
}
