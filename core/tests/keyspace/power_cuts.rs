//! A durable store after a power cut at a random moment, and after damage to its files.
//!
//! The disk is simulated, unless `NEARCAST_POWER_CUTS` gives a number of cuts to make on a loop device, which
//! needs root.

use std::{
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use fastrand::Rng;
use nearcast::{Client, ErrorKind};
use tempfile::TempDir;

use crate::{
    fixture::{Bus, Child, set_test_setting},
    kept::enter_own_mounts,
    servers::eventually,
    stream_kills::{add_job, assert_acknowledged_adds_are_there, noted},
    syncs::SIMULATED_SYNC,
};

const JOURNAL: &str = "durable.keys";

fn connect(folder: &Path) -> Client {
    Client::connect(&format!("local://{}?durable=true", folder.display())).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.is_file());
    files.sort();
    files
}

/// Three writers, whose journal is rewritten often, are killed at a random moment. Then `cut` loses what it may.
fn cut_repeatedly(folder: &Path, cuts: u32, prepare_writer: impl Fn(), mut cut: impl FnMut(&mut Rng)) {
    let (journals, mut random) = (TempDir::new().unwrap(), Rng::with_seed(27));
    let journals = journals.path();
    // It writes too, so its syncs have to reach the same disk.
    let check = || {
        prepare_writer();
        assert_acknowledged_adds_are_there(&connect(folder), journals);
    };
    Child::fork(check).succeeds();
    for round in 0..cuts {
        let before = noted(journals, "added").len();
        let writers = [0, 1, 2].map(|writer| {
            let name = 3 * round + writer;
            let mut journal = File::create(journals.join(name.to_string())).unwrap();
            Child::fork(|| {
                prepare_writer();
                set_test_setting(c"NEARCAST_TEST_JOURNAL_SLACK", c"200000");
                let client = connect(folder);
                for number in 0.. {
                    add_job(&client, &mut journal, name, number).unwrap();
                    (writer == 0).then(|| client.set("filler", [7; 30_000]).unwrap());
                }
            })
        });
        // Every third cut may come while the journal is being loaded.
        if round % 3 != 0 {
            eventually("they have written", || noted(journals, "added").len() > before);
        }
        thread::sleep(Duration::from_micros(random.u64(..60_000)));
        writers.iter().for_each(|writer| writer.signal(libc::SIGSTOP));
        drop(writers);
        cut(&mut random);
        Child::fork(check).succeeds();
    }
    println!("{cuts} cuts, {} acknowledged writes", noted(journals, "added").len());
}

/// What is sure to be on disk: each file as of its last sync, and the journal's name as of the folder's.
#[derive(Clone)]
struct SimulatedDisk {
    folder: PathBuf,
    synced: PathBuf,
}

impl SimulatedDisk {
    fn contents_of(&self, file: &Path) -> PathBuf {
        self.synced.join(format!("{}.contents", fs::metadata(file).unwrap().ino()))
    }

    fn sync(&self, path: &Path) {
        let one_at_a_time = File::open(&self.synced).unwrap();
        one_at_a_time.lock().unwrap();
        let draft = self.synced.join("draft");
        let _ = fs::remove_file(&draft);
        if path.is_file() {
            fs::write(&draft, fs::read(path).unwrap()).unwrap();
            fs::rename(&draft, self.contents_of(path)).unwrap();
        } else if fs::read_link(path).unwrap() == self.folder
            && fs::hard_link(self.folder.join(JOURNAL), &draft).is_ok()
        {
            fs::rename(&draft, self.synced.join(JOURNAL)).unwrap();
        }
    }

    /// Each sector of the journal is as it was synced or as it is, and so is its name. Other files get holes.
    fn cut(&self, random: &mut Rng) {
        let names = [self.synced.join(JOURNAL), self.folder.join(JOURNAL)];
        let named = &names[usize::from(random.u8(..4) == 0)];
        let (synced, mut bytes) =
            (fs::read(self.contents_of(named)).unwrap_or_default(), fs::read(named).unwrap());
        bytes.truncate(random.usize(synced.len()..=bytes.len()));
        for (index, sector) in bytes.chunks_mut(512).enumerate().filter(|_| random.bool()) {
            sector.iter_mut().zip(512 * index..).for_each(|(byte, at)| *byte = *synced.get(at).unwrap_or(&0));
        }
        files(&self.synced).iter().chain(&names[1..]).for_each(|file| _ = fs::remove_file(file));
        for file in files(&self.folder) {
            let mut bytes = fs::read(&file).unwrap();
            bytes.chunks_mut(4096).take(512).filter(|_| random.bool()).for_each(|page| page.fill(0));
            fs::write(file, bytes).unwrap();
        }
        fs::write(&names[1], bytes).unwrap();
        self.sync(&names[1]);
        fs::hard_link(&names[1], &names[0]).unwrap();
    }
}

fn cut_simulated_disk() {
    let (bus, synced) = (Bus::on_disk(), Bus::on_disk());
    let disk = SimulatedDisk {
        folder: bus.folder.path().canonicalize().unwrap(),
        synced: synced.folder.path().into(),
    };
    let prepare_writer = || {
        let disk = disk.clone();
        assert!(SIMULATED_SYNC.set(Box::new(move |path| disk.sync(path))).is_ok());
    };
    cut_repeatedly(&disk.folder, 24, prepare_writer, |random| disk.cut(random));
}

fn cut_loop_device(cuts: u32) {
    /// `EXT4_IOC_SHUTDOWN`, and its flag that has the file system write nothing more.
    const SHUT_DOWN: (u32, u32) = (0x8004_587d, 2);
    let scratch = Bus::on_disk();
    let [image, root] = ["image", "root"].map(|name| scratch.folder.path().join(name));
    let command = |line: &str, paths: &[&PathBuf]| {
        let words: Vec<_> = line.split(' ').collect();
        assert!(Command::new(words[0]).args(&words[1..]).args(paths).status().unwrap().success(), "{line}");
    };
    // This is the calling thread's alone.
    enter_own_mounts();
    File::create(&image).unwrap().set_len(256 << 20).unwrap();
    command("mkfs.ext4 -q", &[&image]);
    command("mkdir", &[&root]);
    command("mount -o loop", &[&image, &root]);
    let cut = |_: &mut Rng| {
        // SAFETY: the call reads one number.
        let status =
            unsafe { libc::ioctl(File::open(&root).unwrap().as_raw_fd(), SHUT_DOWN.0 as _, &SHUT_DOWN.1) };
        assert_eq!(status, 0);
        command("umount", &[&root]);
        command("mount -o loop", &[&image, &root]);
    };
    cut_repeatedly(&root.join("bus"), cuts, || {}, cut);
    command("umount", &[&root]);
}

#[test]
fn a_power_cut_loses_no_acknowledged_write_and_needs_no_step_by_hand() {
    match std::env::var("NEARCAST_POWER_CUTS") {
        Ok(cuts) => cut_loop_device(cuts.parse().unwrap()),
        Err(_) => cut_simulated_disk(),
    }
}

#[test]
fn a_flipped_bit_or_a_zeroed_block_gives_right_data_or_an_error_that_names_the_file() {
    let (bus, mut random) = (Bus::on_disk(), Rng::with_seed(27));
    let (folder, value) = (bus.folder.path(), |key: usize| key.to_string().repeat(key).into_bytes());
    let fill = |client: Client, keys: std::ops::Range<usize>| {
        keys.for_each(|key| client.set(key.to_string(), value(key)).unwrap());
    };
    // The first half is in the snapshot, and the second in the log.
    Child::fork(|| fill(bus.client(), 0..100)).succeeds();
    Child::fork(|| fill(connect(folder), 100..200)).succeeds();
    let whole: Vec<_> = files(folder).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect();
    let (stores, outcomes) = (bus.stores(), TempDir::new().unwrap());
    assert_eq!(stores.len(), 2);
    for trial in 0..160 {
        let harmed = &if trial % 4 == 0 {
            stores.iter().find(|store| !store.ends_with(JOURNAL)).unwrap().clone()
        } else {
            folder.join(JOURNAL)
        };
        for (bytes, file) in whole.iter().filter(|(_, file)| stores.contains(file)) {
            let (mut bytes, used) = (bytes.clone(), bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
            // The head and the last record have rules of their own.
            let at = [
                random.usize(..used),
                random.usize(..48),
                512 + random.usize(..8),
                used - 1 - random.usize(..400),
            ][random.usize(..8).saturating_sub(4)];
            match file == harmed {
                true if trial % 8 < 4 => bytes[at] ^= 1 << random.u8(..8),
                true => bytes.chunks_mut(4096).nth(at / 4096).unwrap().fill(0),
                false => {}
            }
            fs::write(file, bytes).unwrap();
        }
        let before = fs::read(folder.join(JOURNAL)).unwrap();
        Child::fork(|| {
            let client = bus.client();
            match client.keys("*") {
                Ok(keys) => {
                    assert_eq!(keys.len(), 200);
                    (0..200).for_each(|key| assert_eq!(client.get(key.to_string()), Ok(Some(value(key)))));
                }
                Err(error) => {
                    assert!(
                        error.kind() == ErrorKind::Format
                            && error.message().contains(harmed.to_str().unwrap()),
                        "{error}"
                    );
                    assert_eq!(client.get("1"), Err(error));
                    File::create(outcomes.path().join(trial.to_string())).unwrap();
                }
            }
        })
        .succeeds();
        assert!(fs::read(folder.join(JOURNAL)).unwrap() == before);
    }
    println!("{} of 160 were refused", files(outcomes.path()).len());
}
