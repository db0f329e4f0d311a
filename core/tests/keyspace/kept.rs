//! What must not cost a key: a hidden `/proc`, a restored backup, a damaged arena, or a failure that is not a full disk.
//!
//! Children mount file systems in a namespace of their own.

use std::{
    ffi::CString,
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, PermissionsExt},
    path::Path,
};

use nearcast::{Client, ErrorKind};

use crate::fixture::{Bus, Child, EXPIRED, Listener, run};

/// For a forked child. It needs root or user namespaces.
pub fn enter_own_mounts() {
    // SAFETY: these touch no memory.
    unsafe {
        if libc::unshare(libc::CLONE_NEWNS) != 0 {
            let (user, group) = (libc::geteuid(), libc::getegid());
            assert_eq!(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS), 0);
            fs::write("/proc/self/setgroups", "deny").unwrap();
            fs::write("/proc/self/uid_map", format!("{user} {user} 1")).unwrap();
            fs::write("/proc/self/gid_map", format!("{group} {group} 1")).unwrap();
        }
    }
    mount("none", "/", libc::MS_REC | libc::MS_PRIVATE, "");
}

/// `source` is a kind of file system, or with `MS_BIND` a path.
pub fn mount(source: impl AsRef<Path>, target: impl AsRef<Path>, flags: libc::c_ulong, options: &str) {
    let [source, target, options] = [source.as_ref(), target.as_ref(), options.as_ref()]
        .map(|path: &Path| CString::new(path.to_str().unwrap()).unwrap());
    // SAFETY: every pointer is to a C string that outlives the call.
    let status = unsafe {
        libc::mount(source.as_ptr(), target.as_ptr(), source.as_ptr(), flags, options.as_ptr().cast())
    };
    assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
}

fn hide_proc() {
    enter_own_mounts();
    mount("tmpfs", "/proc", 0, "");
}

fn add_jobs(client: &Client) {
    (0..5).for_each(|_| _ = client.xadd("jobs", [("a", "b")]).unwrap());
}

#[test]
fn a_process_that_cannot_tell_the_boot_shares_the_keys_of_those_that_can() {
    let own_id = tempfile::NamedTempFile::new().unwrap();
    fs::write(&own_id, "0badc0de-0000-4000-8000-000000000000\n").unwrap();
    // As systemd-nspawn and LXC do.
    let take_own_id = || {
        enter_own_mounts();
        mount(&own_id, "/proc/sys/kernel/random/boot_id", libc::MS_BIND, "");
    };
    let sandboxes: [&dyn Fn(); 2] = [&hide_proc, &take_own_id];
    for (sandbox, is_first) in sandboxes.into_iter().flat_map(|sandbox| [(sandbox, false), (sandbox, true)]) {
        let bus = Bus::on_disk();
        for (turn, is_sandboxed) in [is_first, !is_first, is_first].into_iter().enumerate() {
            Child::fork(|| {
                is_sandboxed.then(sandbox);
                assert_eq!(bus.client().xlen("jobs"), Ok(5 * turn as u64));
                add_jobs(&bus.client());
            })
            .succeeds();
        }
    }
}

#[test]
fn a_store_in_memory_is_kept_whatever_boot_its_name_gives() {
    let bus = Bus::under("/dev/shm");
    Child::fork(|| add_jobs(&bus.client())).succeeds();
    bus.date_store_before_the_boot();
    assert_eq!(bus.client().xlen("jobs"), Ok(5));
}

#[test]
fn a_shortage_of_descriptors_is_not_taken_for_a_bus_with_no_store() {
    let bus = Bus::under("/dev/shm");
    Child::fork(|| add_jobs(&bus.client())).succeeds();
    bus.date_store_before_the_boot();
    for spare in 0..4 {
        fs::remove_file(bus.folder.path().join("arena")).unwrap();
        Child::fork(|| {
            let (client, limit) = (bus.client(), libc::rlimit { rlim_cur: 512, rlim_max: 512 });
            // SAFETY: it changes only this child.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
            let mut taken: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            taken.truncate(taken.len() - spare);
            assert!(client.xlen("jobs").map_or_else(|error| error.kind() == ErrorKind::Io, |jobs| jobs == 5));
            drop(taken);
            assert_eq!(client.xlen("jobs"), Ok(5));
        })
        .succeeds();
    }
}

#[test]
fn a_groups_folder_says_that_its_keys_need_proc() {
    let bus = Bus::local();
    fs::set_permissions(&bus.folder, Permissions::from_mode(0o2770)).unwrap();
    Child::fork(|| add_jobs(&bus.client())).succeeds();
    Child::fork(|| {
        hide_proc();
        let refusal = bus.client().xlen("jobs").unwrap_err();
        assert!(
            refusal.message().contains("/proc/self/fd") && refusal.message().contains("mount"),
            "{refusal}"
        );
        assert_eq!(bus.client().publish("news", "1"), Ok(0));
    })
    .succeeds();
    assert_eq!(bus.client().xlen("jobs"), Ok(5));
}

#[test]
fn a_named_bus_in_the_temporary_folder_cannot_be_durable() {
    let disk = Bus::on_disk();
    Child::fork(|| {
        // With no /dev/shm, named buses are in the temporary folder, as on macOS.
        enter_own_mounts();
        mount(disk.folder.path(), "/tmp", libc::MS_BIND, "");
        mount("tmpfs", "/dev", 0, "");
        let refusal = Client::connect("local://jobs?durable=true").unwrap_err();
        assert!(refusal.kind() == ErrorKind::Argument && refusal.message().contains("cleans"), "{refusal}");
    })
    .succeeds();
}

/// Leaves five jobs in a durable store, and traffic in the log.
fn work(address: &str) {
    let client = Client::connect(&format!("{address}?durable=true")).unwrap();
    client.config_set("notify-keyspace-events", "KEA").unwrap();
    let mut listener = Listener::new(&client, "*");
    add_jobs(&client);
    pass_messages(&client, &mut listener);
    std::mem::forget((client, listener));
}

/// Enough for the log to go through a few segments, and one for the pool.
fn pass_messages(client: &Client, listener: &mut Listener) {
    listener.arrived();
    for payload in ["x".repeat(10_000)].iter().cycle().take(100).chain([&"y".repeat(300_000)]) {
        assert_eq!(client.publish("news", payload), Ok(1));
        assert!(listener.next() == *payload);
    }
}

fn assert_is_whole(address: &str) {
    let client = Client::connect(address).unwrap();
    let (mut news, mut expiries) = (Listener::new(&client, "news"), Listener::new(&client, EXPIRED));
    assert_eq!(client.xlen("jobs"), Ok(5));
    run(&client, "SET brief 1 PX 1").unwrap();
    assert_eq!(expiries.next(), "brief");
    pass_messages(&client, &mut news);
}

#[test]
fn an_unused_bus_opens_whole_whatever_state_its_arena_is_in() {
    const PAGE: usize = 4096;
    let bus = Bus::on_disk();
    let arena = bus.folder.path().join("arena");
    Child::fork(|| drop(bus.client())).succeeds();
    let early = fs::read(&arena).unwrap();
    Child::fork(|| work(&bus.address)).succeeds();
    let late = fs::read(&arena).unwrap();
    let (zeros, mut garbage) = (vec![0; 2 << 20], vec![0; 2 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut garbage);
    let check = |harm: &str, length: usize, start: usize, bytes: &[u8]| {
        let file = File::create(&arena).unwrap();
        file.write_all_at(&late[..zeros.len()], 0).unwrap();
        file.write_all_at(bytes, start as u64).unwrap();
        file.set_len(length as u64).unwrap();
        println!("{harm} at {start}, for {} of {length} bytes", bytes.len());
        Child::fork(|| assert_is_whole(&bus.address)).succeeds();
    };
    for length in [0, 10, PAGE, late.len() - PAGE, late.len() + PAGE] {
        check("another length", length, 0, &[]);
    }
    check("a later format", late.len(), 8, &99u64.to_ne_bytes());
    // A power cut leaves each page as it was at some earlier time.
    let pages = (0..zeros.len()).step_by(PAGE).filter(|&at| early[at..][..PAGE] != late[at..][..PAGE]);
    let places = pages.take(8).map(|at| at..at + PAGE).chain([0, 16, 192, PAGE].map(|at| at..zeros.len()));
    for place in places.chain(Some(192..224)) {
        for (harm, bytes) in [("zeros", &zeros), ("garbage", &garbage), ("stale bytes", &early)] {
            check(harm, late.len(), place.start, &bytes[place.clone()]);
        }
    }
}

#[test]
fn a_durable_store_that_is_restored_announces_its_events() {
    let bus = Bus::on_disk();
    let store = bus.folder.path().join("durable.keys");
    Child::fork(|| work(&bus.address)).succeeds();
    let backup = fs::read(&store).unwrap();
    Child::fork(|| work(&bus.address)).succeeds();
    fs::write(&store, backup).unwrap();
    assert_is_whole(&bus.address);
}

#[test]
fn the_store_leaves_publishing_its_room_however_its_values_come_and_go() {
    let bus = Bus::local();
    Child::fork(|| {
        enter_own_mounts();
        mount("tmpfs", bus.folder.path(), 0, "size=64m,mode=700");
        let (client, mut random) = (bus.client(), fastrand::Rng::with_seed(27));
        let (mut listener, mut lengths) = (Listener::new(&client, "news"), [0; 40]);
        for _ in 0..600 {
            let (key, length) = (random.usize(..lengths.len()), 64 << random.usize(..=16));
            if lengths.iter().sum::<usize>() - lengths[key] + length <= 14 << 20 {
                client.set(key.to_string(), vec![7; length]).unwrap();
                lengths[key] = length;
            }
        }
        client.config_set("maxmemory", "0").unwrap();
        let refusal = (0..).find_map(|key| client.set(format!("more:{key}"), [7; 50_000]).err()).unwrap();
        assert!(refusal.message().contains("No space"), "{refusal}");
        assert_eq!(run(&client, "XREAD BLOCK 1 STREAMS s $"), Ok(nearcast::Reply::Nil));
        pass_messages(&client, &mut listener);
        assert_eq!(client.publish("news", vec![7; 32 << 20]), Ok(1));
    })
    .succeeds();
}

#[test]
fn only_a_full_disk_evicts() {
    let fill = |bus: &Bus| {
        let client = bus.client();
        run(&client, "CONFIG SET maxmemory 0 maxmemory-policy allkeys-lru").unwrap();
        let written =
            (0..100).take_while(|key| client.set(key.to_string(), vec![7; 100_000]).is_ok()).count();
        (written, client.keys("*").unwrap().len())
    };
    let [limited, full] = [Bus::local(), Bus::local()];
    Child::fork(|| {
        let (_joined, limit) = (limited.client(), libc::rlimit { rlim_cur: 4 << 20, rlim_max: 4 << 20 });
        // SAFETY: it changes only this child.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        let (written, kept) = fill(&limited);
        assert!(written < 100 && kept == written, "{kept} of {written}");
    })
    .succeeds();
    Child::fork(|| {
        enter_own_mounts();
        mount("tmpfs", full.folder.path(), 0, "size=10m,mode=700");
        let (written, kept) = fill(&full);
        assert!(written == 100 && kept < written, "{kept} of {written}");
    })
    .succeeds();
}
