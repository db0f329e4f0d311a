//! Damages a live bus as some bytes dictate, then uses it. The fuzz target runs this too.
//!
//! Damage may cost messages. It may not crash or hang a member, nor outlast the bus's files.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, symlink},
    path::Path,
    thread,
    time::Duration,
};

use nearcast::{Client, ErrorKind, Event, Publication, Result, Step, Subscriber};

/// What one edit takes of the input.
pub const EDIT_BYTES: usize = 12;
/// A publisher gives a stuck member two seconds, so this much means that it would wait for ever.
const ENDLESS_WAIT: Duration = Duration::from_secs(5);
/// Zeros, so that the words that are not zero are those of the bus itself.
static PAYLOAD: [u8; 150_000] = [0; 150_000];

/// Makes its bus somewhere in `parent`.
pub fn damage_and_use(parent: &Path, edits: &[u8]) {
    let root = tempfile::tempdir_in(parent).unwrap();
    let (folder, alias) = (root.path().join("bus"), root.path().join("alias"));
    let connect = |path: &Path| Client::connect(&format!("local://{}", path.display()));
    let client = connect(&folder).unwrap();
    let mut subscriber = client.subscriber().unwrap();
    subscriber.subscribe(["a", "b"]).unwrap();
    subscriber.psubscribe(["[a-c]*"]).unwrap();
    traffic(&client);
    subscriber.unsubscribe(["b"]).unwrap();
    traffic(&client);

    let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let ledger = paths.find(|path| path.extension().is_some_and(|end| end == "subscriptions"));
    let files = [Target::open(&folder.join("arena")), Target::open(&ledger.unwrap())];
    for edit in edits.as_chunks::<EDIT_BYTES>().0 {
        files[usize::from(edit[0] >= 224)].apply(edit);
    }

    // Under another name, this process joins as a second member, which reads every file afresh.
    symlink(&folder, &alias).unwrap();
    for client in tolerate(connect(&alias)).iter().chain([&client]) {
        traffic(client);
        tolerate(client.numsub("a"));
        read_all(&mut subscriber);
        tolerate(subscriber.ssubscribe(["a"]));
        tolerate(subscriber.sunsubscribe(["a"]));
    }

    fs::remove_dir_all(&folder).unwrap();
    subscriber.subscribe(["recovered"]).unwrap();
    read_all(&mut subscriber);
    assert_eq!(client.publish("recovered", "whole"), Ok(1));
    assert!(
        matches!(subscriber.try_receive(), Ok(Some(Event::Message(message))) if message.data == b"whole")
    );
}

fn tolerate<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Format, "{error}")).ok()
}

/// More than a segment, and a block.
fn traffic(client: &Client) {
    for bytes in [0, 10, PAYLOAD.len(), 60_000, 100, 60_000] {
        let (mut publication, mut waited) =
            (Publication::new(b"a", &PAYLOAD[..bytes], false), Duration::ZERO);
        while let Some(Step::Wait(pause)) = tolerate(client.try_publish(&mut publication)) {
            waited += pause;
            assert!(waited < ENDLESS_WAIT, "the publisher waits for ever");
            thread::sleep(pause);
        }
    }
}

fn read_all(subscriber: &mut Subscriber) {
    let has_ended = (0..100_000).any(|_| tolerate(subscriber.try_receive()).flatten().is_none());
    assert!(has_ended, "the subscriber reads for ever");
}

/// A file, and the places and values of its words that are in use.
struct Target(File, Vec<(u64, u64)>);

impl Target {
    fn open(path: &Path) -> Self {
        const BLOCK: usize = 512;
        let file = File::options().read(true).write(true).open(path).unwrap();
        let status = file.metadata().unwrap();
        let mut bytes = vec![0; status.len() as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        let blocks = (0..).step_by(BLOCK).zip(bytes.chunks(BLOCK));
        let words = blocks
            .filter(|(_, block)| !PAYLOAD.starts_with(block))
            .flat_map(|(start, block)| (start..).step_by(8).zip(block.as_chunks().0))
            .map(|(place, word)| (place, u64::from_ne_bytes(*word)));
        let in_use = words.filter(|&(_, word)| word != 0).collect();
        Self(file, in_use)
    }

    /// Changes a word that is in use, or one close by, or a long run from there on.
    fn apply(&self, &[_, which, nearby, how, raw @ ..]: &[u8; EDIT_BYTES]) {
        let Self(file, in_use) = self;
        let (place, word) = in_use[usize::from(which) % in_use.len()];
        let place = place + 8 * u64::from(nearby.saturating_sub(224));
        let value = match how % 8 {
            0 => 0,
            1 => u64::MAX,
            2 => word.wrapping_add(1 << (raw[0] % 64)),
            3 => word.wrapping_sub(1 << (raw[0] % 64)),
            4 => in_use[usize::from(raw[0]) % in_use.len()].1,
            5 => raw[0].into(),
            _ => u64::from_ne_bytes(raw),
        };
        let words = if how >= 240 { 1 << (raw[1] % 13) } else { 1 };
        let room = file.metadata().unwrap().len().saturating_sub(place) as usize / 8;
        file.write_all_at(&value.to_ne_bytes().repeat(words.min(room)), place).unwrap();
    }
}
