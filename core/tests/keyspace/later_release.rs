//! What a later release may add to a store. This one keeps it, passes over it, or says that it cannot.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
};

use nearcast::{Client, ErrorKind};
use twox_hash::XxHash3_64;

use crate::{
    fixture::{Bus, Child, run, set_test_setting},
    interruptions::stopped_at,
    servers::eventually,
};

const PUT: u8 = 1;
const SPARE_WORDS_OFFSET: u64 = 1096;
const SPARE_BYTES: usize = 184;

fn journal(bus: &Bus) -> PathBuf {
    bus.folder.path().join("durable.keys")
}

fn working_copy(bus: &Bus) -> File {
    let path = bus.stores().into_iter().find(|store| *store != journal(bus)).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

fn change(kind: u8, id: &[u8], contents: &[u8]) -> Vec<u8> {
    [&[kind][..], &(id.len() as u16).to_le_bytes(), &(contents.len() as u32).to_le_bytes(), id, contents]
        .concat()
}

/// The header row of a store with no keys.
fn header(version: u64, spare: &[u8; 32]) -> Vec<u8> {
    let mut words = [0; 30];
    (words[0], words[1], words[4]) = (u64::from_be_bytes(*b"nearkeys"), version, 9);
    change(PUT, &[0], &[words.map(u64::to_be_bytes).as_flattened(), spare].concat())
}

/// A bus whose journal is written here byte by byte: an empty snapshot, and one record.
fn bus_with(journal_version: u64, changes: &[u8]) -> Bus {
    let sealed = |bytes: &[u8]| [bytes, &XxHash3_64::oneshot(bytes).to_be_bytes()].concat();
    let record = sealed(&[&(changes.len() as u64).to_be_bytes(), &[7; 8], changes].concat());
    let end = 4104 + record.len() as u64;
    let head = [u64::from_be_bytes(*b"nearjrnl"), journal_version, 4104, 1, end].map(u64::to_be_bytes);
    let mark = XxHash3_64::oneshot(&end.to_be_bytes()) << 44 | end;
    let bus = Bus::on_disk();
    let file = File::create(journal(&bus)).unwrap();
    for (bytes, offset) in
        [(&sealed(head.as_flattened())[..], 0), (&mark.to_be_bytes(), 512), (b"spare", 48), (&record, 4104)]
    {
        file.write_all_at(bytes, offset).unwrap();
    }
    bus
}

fn use_every_kind_of_row(client: &Client) {
    let commands = "CONFIG SET maxmemory-policy allkeys-lru, SET a 1 EX 100, XADD s 1 a b, XGROUP CREATE s g 0, \
        XREADGROUP GROUP g me STREAMS s >, XREAD BLOCK 1 STREAMS s $, XADD s MAXLEN 1 2 a b, XINFO STREAM s FULL";
    commands.split(", ").for_each(|command| _ = run(client, command).unwrap());
    assert_eq!((client.keys("*").unwrap().len(), client.xrange("s", "-", "+", None).unwrap().len()), (2, 1));
    run(client, "FLUSHALL").unwrap();
    run(client, "CONFIG SET maxmemory-policy noeviction").unwrap();
}

#[test]
fn its_rows_and_spare_words_outlast_a_takeover_a_compaction_a_rewrite_and_a_load() {
    let spare = b"four spare words in a header row";
    let ids: [&[u8]; 4] = [&[0, 4], &[0, 0xfe, 1], &[6], &[0xff, 1, 2]];
    let rows = ids.map(|id| change(PUT, id, b"a row of a later release"));
    let note = change(0x80, &[3], b"a note of a later release");
    let bus = bus_with(1, &[header(3, spare), note, rows.concat()].concat());
    Child::fork(|| {
        let client = bus.client();
        use_every_kind_of_row(&client);
        working_copy(&bus).write_all_at(&[7; SPARE_BYTES], SPARE_WORDS_OFFSET).unwrap();
        let replace_by = |work: &dyn Fn()| {
            let (old, mut words) = (working_copy(&bus), [0; SPARE_BYTES]);
            work();
            assert_eq!(old.metadata().unwrap().nlink(), 0);
            working_copy(&bus).read_exact_at(&mut words, SPARE_WORDS_OFFSET).unwrap();
            assert_eq!(words, [7; SPARE_BYTES]);
        };
        replace_by(&|| {
            let _holder = stopped_at("keys.written", || _ = client.incr("n"));
            assert_eq!(client.incr("n"), Ok(1));
        });
        replace_by(&|| {
            client.set("large", vec![7; 3 << 20]).unwrap();
            client.del(["large"]).unwrap();
            client.incr("n").unwrap();
        });
        rewrite_journal(&bus);
    })
    .succeeds();
    Child::fork(|| {
        set_test_setting(c"NEARCAST_TEST_JOURNAL_SLACK", c"1");
        use_every_kind_of_row(&bus.client());
        rewrite_journal(&bus);
    })
    .succeeds();
    let bytes = fs::read(journal(&bus)).unwrap();
    let is_kept = |part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    assert!(rows.iter().all(|row| is_kept(row)) && is_kept(spare));
}

fn rewrite_journal(bus: &Bus) {
    let (client, old) = (bus.client(), File::open(journal(bus)).unwrap());
    eventually("the journal has been rewritten", || {
        client.set("filler", [7; 200_000]).unwrap();
        old.metadata().unwrap().nlink() == 0
    });
    client.del(["filler", "n"]).unwrap();
}

#[test]
fn what_cannot_be_passed_over_is_refused_and_left_as_it_is() {
    for (journal_version, changes, cause) in [
        (1, header(4, &[0; 32]), "format version 4"),
        (1, change(4, &[3], b"1"), "a change of kind 4"),
        (2, header(3, &[0; 32]), "a journal of version 2"),
    ] {
        let bus = bus_with(journal_version, &changes);
        let (client, before) = (bus.client(), fs::read(journal(&bus)).unwrap());
        let refusal = client.set("key", "1").unwrap_err();
        let expected = format!("{cause}, which needs a later nearcast; {}", journal(&bus).display());
        assert!(refusal.kind() == ErrorKind::Format && refusal.message().contains(&expected), "{refusal}");
        assert_eq!(client.publish("news", "1"), Ok(0));
        assert!(fs::read(journal(&bus)).unwrap() == before);
    }
}
