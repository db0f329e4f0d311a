//! The store's file: when it appears, and what happens when it is not as it was left.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use nearcast::ErrorKind;

use crate::{
    fixture::{Bus, Child, EXPIRED, Listener, run},
    servers::eventually,
};

#[test]
fn a_bus_that_uses_no_keys_has_no_store() {
    let bus = Bus::local();
    let client = bus.client();
    let mut listeners = [Listener::new(&client, "*"), Listener::new(&client, EXPIRED)];
    client.publish("news", "1").unwrap();
    assert_eq!(listeners[0].next(), "1");
    assert_eq!(bus.stores().len(), 0);
    client.get("key").unwrap();
    assert_eq!(bus.stores().len(), 1);
}

#[test]
fn keys_and_settings_outlive_every_process_and_follow_the_store_as_it_grows() {
    let (bus, value) = (Bus::local(), vec![7; 3 << 20]);
    Child::fork(|| bus.announcing("Ex").set("small", "1").unwrap()).succeeds();
    let client = bus.client();
    assert_eq!(client.config_get("notify-keyspace-events").unwrap()[0].1, "xE");
    Child::fork(|| client.set("large", &value).unwrap()).succeeds();
    assert!(client.get("large").unwrap().unwrap() == value);
    assert_eq!(client.get("small").unwrap().unwrap(), b"1");
}

#[test]
fn rewriting_keys_does_not_grow_the_store() {
    let bus = Bus::local();
    let client = bus.announcing("KEA");
    let _listener = Listener::new(&client, "*");
    let size = || fs::metadata(&bus.stores()[0]).unwrap().len();
    let before = size();
    (0..3_000).for_each(|index| client.setex(format!("{}", index % 10), 100, [0; 100]).unwrap());
    assert_eq!(size(), before);
}

#[test]
fn a_store_that_is_deleted_or_cut_short_starts_afresh_with_a_gap() {
    let harms: [fn(&Path); 3] = [
        |store| fs::remove_file(store).unwrap(),
        |store| fs::remove_dir_all(store.parent().unwrap()).unwrap(),
        |store| drop(File::create(store).unwrap()),
    ];
    for harm in harms {
        let bus = Bus::local();
        let client = bus.announcing("Ex");
        let mut listener = Listener::new(&client, EXPIRED);
        client.set("old", "1").unwrap();
        harm(&bus.stores()[0]);
        Child::fork(|| bus.announcing("Ex").set("new", "1").unwrap()).succeeds();
        assert_eq!(client.keys("*").unwrap(), [b"new"]);
        assert_eq!(listener.arrived(), ["gap"]);
        run(&client, "PEXPIRE new 10").unwrap();
        assert_eq!(listener.next(), "new");
        assert_eq!(bus.stores().len(), 1);
    }
}

#[test]
fn a_file_of_garbage_is_replaced() {
    let bus = Bus::local();
    Child::fork(|| bus.client().set("old", "1").unwrap()).succeeds();
    fs::write(&bus.stores()[0], vec![0xa5; 1 << 20]).unwrap();
    assert_eq!(bus.client().incr("old").unwrap(), 1);
}

/// Overwrites what lies `offset` bytes into each occurrence of `mark`.
fn overwrite(path: &Path, mark: &[u8], offset: usize, new: &[u8]) {
    let (file, mut bytes) = (File::options().read(true).write(true).open(path).unwrap(), vec![0; 64 << 10]);
    file.read_exact_at(&mut bytes, 0).unwrap();
    for (start, _) in bytes.windows(mark.len()).enumerate().filter(|(_, window)| *window == mark) {
        file.write_all_at(new, (start + offset) as u64).unwrap();
    }
}

#[test]
fn another_format_version_is_refused_and_publishing_goes_on() {
    let bus = Bus::local();
    let client = bus.client();
    client.set("key", "1").unwrap();
    let store = &bus.stores()[0];
    overwrite(store, b"nearkeys", 8, &99u64.to_be_bytes());
    let error = client.get("key").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Format);
    assert!(
        error.message().contains("format version 99") && error.message().contains(store.to_str().unwrap())
    );
    assert_eq!(client.publish("news", "1").unwrap(), 0);
}

#[test]
fn keys_from_before_a_reboot_are_dropped() {
    let bus = Bus::on_disk();
    Child::fork(|| bus.client().set("old", "1").unwrap()).succeeds();
    bus.date_store_before_the_boot();
    assert_eq!(bus.client().get("old").unwrap(), None);
    assert_eq!(bus.stores().len(), 1);
}

#[test]
fn a_store_of_another_lmdb_version_is_refused_and_kept() {
    let bus = Bus::local();
    Child::fork(|| bus.client().set("key", "1").unwrap()).succeeds();
    let (store, magic) = (&bus.stores()[0], 0xbeef_c0de_u32.to_ne_bytes());
    overwrite(store, &magic, 4, &3u32.to_ne_bytes());
    Child::fork(|| assert_eq!(bus.client().get("key").unwrap_err().kind(), ErrorKind::Format)).succeeds();
    overwrite(store, &magic, 4, &1u32.to_ne_bytes());
    assert_eq!(bus.client().incr("key"), Ok(2));
}

#[test]
fn compacting_leaves_another_name_of_the_old_file_readable() {
    let (bus, snapshot) = (Bus::local(), Bus::local());
    let client = bus.client();
    client.set("kept", "1").unwrap();
    client.set("large", vec![7; 8 << 20]).unwrap();
    let store = &bus.stores()[0];
    fs::hard_link(store, snapshot.folder.path().join(store.file_name().unwrap())).unwrap();
    client.del(["large"]).unwrap();
    assert!(fs::metadata(store).unwrap().len() < 8 << 20);
    assert_eq!(snapshot.client().incr("kept"), Ok(2));
}

#[test]
fn a_store_that_cannot_grow_refuses_writes_and_can_still_be_emptied() {
    let bus = Bus::local();
    let client = bus.client();
    Child::fork(|| {
        let limit = libc::rlimit { rlim_cur: 4 << 20, rlim_max: 4 << 20 };
        // SAFETY: plain system calls, which change only this child.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
        let fill = || (0..).find_map(|index| client.setex(index.to_string(), 1_000, [7; 500]).err()).unwrap();
        let refusal = fill();
        assert!(refusal.kind() == ErrorKind::Io && refusal.message().contains("enlarge"), "{refusal}");
        assert_eq!(client.del(["0"]).unwrap(), 1);
        client.flushdb().unwrap();
        fill();
        let keys = client.keys("*").unwrap();
        assert!(keys.len() > 1_000);
        let soon = (SystemTime::now() + Duration::from_millis(1_500)).duration_since(UNIX_EPOCH).unwrap();
        for key in keys {
            client
                .execute([b"SET", &key[..], &[7; 500], b"PXAT", soon.as_millis().to_string().as_bytes()])
                .unwrap();
        }
        eventually("the keys are due", || client.keys("*").unwrap().is_empty());
        client.set("large", [7; 200_000]).unwrap();
    })
    .succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn subscribing_to_everything_starts_no_thread_for_keys() {
    for (bus, helpers) in Bus::both().into_iter().zip([0, 1]) {
        Child::fork(|| {
            let client = bus.client();
            let _listener = Listener::new(&client, "*");
            client.setex("unannounced", 1_000, "1").unwrap();
            assert_eq!(fs::read_dir("/proc/self/task").unwrap().count(), 1 + helpers);
        })
        .succeeds();
    }
}
