//! Holds the source to `docs/architecture.md`: imports point down, and only `sys` knows the system.

mod source;

use std::collections::{BTreeMap, BTreeSet};

use source::{Crate, Module};

/// From the top down. A part may import only those in later rows.
const LAYERS: &[&str] = &[
    "bindings low_level",
    "cli",
    "listener",
    "client",
    "memory local redis",
    "bus",
    "commands",
    "keyspace",
    "broker",
    "patterns",
    "address packed publication snapshot step",
    "limits loan number options reply stream_id wait",
    "event sys",
    "error",
];

const FRONT_ENDS: [&str; 2] = ["cli", "listener"];
const BEHIND_CLIENT: [&str; 6] = ["memory", "local", "redis", "bus", "keyspace", "broker"];

/// What reaches the system in a way that is not the same on all of them.
const SYSTEM_PATHS: &str = "libc rustix mio socket2 memmap2 std::os std::fs \
    std::net::TcpStream std::net::TcpListener std::net::UdpSocket std::process::Command";

fn core() -> Crate {
    Crate::read("src")
}

fn every_crate() -> impl Iterator<Item = Crate> {
    ["src", "../ffi/src", "../bindings-python/src", "../bindings-node/src"].into_iter().map(Crate::read)
}

fn upward_imports(source: &Crate) -> Vec<String> {
    let layer = |module: &Module| {
        let has_it = |layer: &&str| layer.split(' ').any(|part| part == module[0]);
        LAYERS.iter().position(has_it).unwrap_or_else(|| panic!("{} has no layer", module[0]))
    };
    // The crate's root holds only its version.
    let between_parts =
        source.imports().filter(|(from, to)| !from.is_empty() && !to.is_empty() && from[0] != to[0]);
    let skips_client =
        |from: &Module, to: &Module| FRONT_ENDS.contains(&&*from[0]) && BEHIND_CLIENT.contains(&&*to[0]);
    let upward = between_parts.filter(|(from, to)| layer(from) >= layer(to) || skips_client(from, to));
    upward.map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::"))).collect()
}

/// The imports that lie on a circle, among the files and subfolders of any one folder.
fn circular_imports(source: &Crate) -> Vec<String> {
    let mut graph: BTreeMap<Module, BTreeSet<Module>> = BTreeMap::new();
    for (from, to) in source.imports() {
        let folder = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
        let [from, to] = [from, to].map(|module| module.into_iter().take(folder + 1).collect::<Module>());
        // A folder's own file stands apart from the folder as its neighbours see it.
        let node = |module: Module| {
            if module.len() == folder { [module, vec!["mod".into()]].concat() } else { module }
        };
        graph.entry(node(from)).or_default().insert(node(to));
    }
    let reaches = |start: &Module, goal: &Module| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(node) = open.pop() {
            open.extend(graph.get(node).into_iter().flatten().filter(|&next| seen.insert(next)));
        }
        seen.contains(goal)
    };
    let edges = graph.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    edges
        .filter(|(from, to)| reaches(to, from))
        .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
        .collect()
}

fn system_calls(source: &Crate) -> Vec<String> {
    let mut found = BTreeSet::new();
    for (module, file) in
        source.files.iter().filter(|(module, _)| module.first().is_none_or(|part| part != "sys"))
    {
        let paths = file.full_paths().map(|path| path.join("::") + "::");
        let is_of_the_system = |path: &String| {
            SYSTEM_PATHS.split_whitespace().any(|start| path.starts_with(&format!("{start}::")))
        };
        let uses = paths.filter(is_of_the_system).chain(file.system_marks.iter().cloned());
        found.extend(uses.map(|what| format!("{}: {}", module.join("::"), what.trim_end_matches(':'))));
    }
    found.into_iter().collect()
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn imports_point_down() {
    assert_none(upward_imports(&core()));
}

#[test]
fn no_files_or_folders_import_each_other() {
    assert_none(every_crate().flat_map(|source| circular_imports(&source)).collect());
}

#[test]
fn only_sys_calls_the_system() {
    assert_none(every_crate().flat_map(|source| system_calls(&source)).collect());
}

#[test]
fn each_check_finds_its_fault() {
    let source = Crate::parse([
        ("", "pub use client::Client;"),
        ("client", "pub use self::a::Client;"),
        ("client/a", "pub struct Client(super::b::B);"),
        ("client/b", "use super::Client; pub struct B; #[cfg(unix)] fn f() {}"),
        ("broker", "use std::{os::fd::AsFd, fs}; fn f(_: crate::Client) { libc::getpid(); }"),
        ("cli", "use crate::broker::f;"),
        ("sys", "use libc::getpid; #[cfg(test)] mod tests { use crate::Client; }"),
    ]);
    assert_eq!(upward_imports(&source), ["broker -> client::a", "cli -> broker"]);
    assert_eq!(circular_imports(&source), ["client::a -> client::b", "client::b -> client::a"]);
    let calls =
        ["broker: libc::getpid", "broker: std::fs", "broker: std::os::fd::AsFd", "client::b: cfg(unix)"];
    assert_eq!(system_calls(&source), calls);
}
