//! A folder that a Unix group shares.
//!
//! Only root can be several users. For anyone else, every process here is theirs, in their own group.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink},
    path::Path,
    process::{Command, Stdio},
};

use rustix::process::{getegid, geteuid};

use crate::harness::{Bus, Process, QUARTER_SEGMENT, files_in, two_laps};

const WEB: u32 = 61_001;
const CRON: u32 = 61_002;
const STRANGER: u32 = 61_003;

fn team() -> u32 {
    if geteuid().is_root() { 61_000 } else { getegid().as_raw() }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn with_mode(mode: u32) -> Bus {
    let bus = Bus::small();
    fs::create_dir(&bus.folder).unwrap();
    chown(&bus.folder, None, Some(team())).unwrap();
    set_mode(bus.folder.parent().unwrap(), 0o755);
    set_mode(&bus.folder, mode);
    bus
}

fn run_as(user: u32, group: u32, bus: &Bus) -> Process {
    let process = bus.spawn();
    if geteuid().is_root() { process.after(&format!("become-member {user} {group}")) } else { process }
}

fn listener(user: u32, bus: &Bus) -> Process {
    run_as(user, team(), bus).after("subscribe 0").after("listen")
}

#[track_caller]
fn assert_is_refused(mut process: Process, cause: &str) {
    let error = process.attempt("join").unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn two_users_exchange_messages_of_every_kind_and_keys_and_bury_each_other() {
    let bus = with_mode(0o2770);
    let (mut web, mut cron) = (listener(WEB, &bus), listener(CRON, &bus));
    for bytes in [100, 1 << 20] {
        assert_eq!([web.publish(0, 1, bytes), cron.publish(0, 1, bytes)], [2, 2]);
        web.await_last_of(&cron);
        cron.await_last_of(&web);
    }
    // One user writes the other's side file.
    web.pause();
    cron.publish(0, 40, QUARTER_SEGMENT);
    assert_eq!(cron.attempt("execute SET k 41").unwrap(), r#"Status("OK")"#);
    assert!(!bus.files("side1").is_empty() && !bus.files("keys").is_empty());
    for file in files_in(&bus.folder) {
        let Ok(status) = fs::metadata(&file) else { continue };
        assert_eq!((status.mode() & 0o7777, status.gid()), (0o660, team()), "{}", file.display());
    }
    web.resume();
    assert_eq!(web.attempt("execute INCR k").unwrap(), "Integer(42)");
    web.attempt("execute XADD log 1-1 by web").unwrap();
    cron.attempt("execute XADD log 1-2 by cron").unwrap();
    assert_eq!(web.attempt("execute XLEN log").unwrap(), "Integer(2)");
    bus.check_whole([&mut web, &mut cron]);

    cron.kill();
    assert_eq!(web.run("numsub 0"), [1]);
    assert_eq!(bus.members_with_files(), 2, "the survivor's files, and the keys");
}

#[test]
fn a_user_killed_while_making_a_file_leaves_none_that_another_cannot_use() {
    for passes in 0..3 {
        let bus = with_mode(0o2770);
        let mut web = run_as(WEB, team(), &bus).after(&format!("stop-at shared.created {passes}"));
        web.start("subscribe 0");
        web.await_stop();
        web.kill();
        let (mut cron, mut publisher) = (listener(CRON, &bus), run_as(WEB, team(), &bus));
        two_laps(&mut publisher, &mut [&mut cron]);
        assert_eq!(bus.members_with_files(), 2);
    }
}

#[test]
fn every_other_folder_stays_private() {
    let refusals = [(0o770, "or to 2770"), (0o2777, "any user can write"), (0o3770, "sticky"), (0o1777, "to 700")];
    for (mode, cause) in refusals {
        assert_is_refused(with_mode(mode).spawn(), cause);
    }
    // A folder that the library makes is private, even within a shared one.
    let mut within = with_mode(0o2770);
    within.folder.push("own");
    let mut unshared = with_mode(0o2750);
    for (bus, mode) in [(&mut within, 0o700), (&mut unshared, 0o750)] {
        let _member = bus.listener(0);
        assert_eq!(fs::metadata(&bus.folder).unwrap().mode() & 0o777, mode);
        assert!(files_in(&bus.folder).iter().all(|file| fs::metadata(file).unwrap().mode() & 0o077 == 0));
    }
}

#[test]
fn a_named_bus_is_never_shared() {
    let bus = Bus::small().with("NEARCAST_URL", "local://");
    let process = bus.spawn().after("mount 16m");
    let folder = process.proc(&format!("root/dev/shm/nearcast-{}", geteuid().as_raw()));
    fs::create_dir(&folder).unwrap();
    set_mode(&folder, 0o2770);
    assert_is_refused(process, "other users can write to it; set its mode to 700");
}

#[test]
fn a_link_in_the_place_of_a_file_is_never_followed() {
    for name in ["arena", "keys"] {
        let bus = with_mode(0o2770);
        run_as(WEB, team(), &bus).attempt("execute SET k v").unwrap();
        let file = if name == "arena" { bus.folder.join(name) } else { bus.files(name).remove(0) };
        // What it leads to would pass for the real thing.
        let outside = bus.folder.with_file_name("outside");
        fs::rename(&file, &outside).unwrap();
        symlink(&outside, &file).unwrap();
        let before = fs::read(&outside).unwrap();
        let error = run_as(CRON, team(), &bus).attempt("execute SET k other").unwrap_err();
        assert!(error.contains("symbolic links"), "{error}");
        assert!(fs::read(&outside).unwrap() == before);
    }
}

#[test]
fn a_link_on_the_way_to_the_bus_is_followed_only_if_it_is_the_users_own() {
    let mut bus = with_mode(0o2770);
    let (link, target) = (bus.folder.join("link"), bus.folder.with_file_name("target"));
    let indirect = bus.folder.with_file_name("indirect");
    fs::create_dir(&target).unwrap();
    symlink(&target, &link).unwrap();
    symlink("bus/link/", &indirect).unwrap();
    if geteuid().is_root() {
        lchown(&link, Some(STRANGER), None).unwrap();
        for way in [link.clone(), link.join("bus"), indirect.join("bus")] {
            bus.folder = way;
            assert_is_refused(bus.spawn(), "is a symbolic link that user 61003 put in a shared folder");
        }
        assert_eq!(files_in(&target).len(), 0);
        lchown(&link, Some(0), None).unwrap();
    }
    bus.folder = link.join("bus");
    bus.member();
    assert!(target.join("bus/arena").exists());
}

#[test]
fn someone_outside_the_group_is_told_so() {
    for mode in [0o2770, 0o2775] {
        let bus = with_mode(mode);
        let _web = listener(WEB, &bus);
        if geteuid().is_root() {
            let cause = "group 61000 shares it, and this process of user 61003 is not in that group";
            assert_is_refused(run_as(STRANGER, STRANGER, &bus), cause);
        }
    }
}

#[test]
fn the_listeners_socket_has_the_mode_that_is_asked_for() {
    let bus = with_mode(0o2770);
    let serve = |socket: &str, options: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nearcast"));
        command.args(["--url", "memory://", "serve", "--unix-socket"]).arg(bus.folder.join(socket)).args(options);
        command
    };
    for (socket, options, mode) in [("own", &[][..], 0o600), ("shared", &["--unix-socket-mode", "660"], 0o660)] {
        let mut server = serve(socket, options).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(server.stdout.take().unwrap()).lines().next();
        let status = fs::metadata(bus.folder.join(socket));
        let address = Bus::stock().with("NEARCAST_URL", format!("unix://{}/{socket}", bus.folder.display()));
        let answer = run_as(CRON, team(), &address).attempt("execute PING");
        server.kill().and_then(|()| server.wait()).unwrap();
        assert!(ready.is_some());
        assert_eq!(status.map(|status| (status.mode() & 0o777, status.gid())).unwrap(), (mode, team()));
        assert_eq!(answer.is_ok(), mode == 0o660 || !geteuid().is_root(), "{answer:?}");
    }
    for mode in ["680", "1660", "rw", ""] {
        let refused = serve("none", &["--unix-socket-mode", mode]).output().unwrap();
        assert!(String::from_utf8_lossy(&refused.stderr).contains("three octal digits"), "{mode}");
    }
}
