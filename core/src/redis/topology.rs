//! Which server to turn to: the one in the address, or the node of a cluster that owns a slot.

use std::{fmt, net::IpAddr, path::PathBuf, sync::Arc};

pub(super) use ::redis::cluster_routing::Slot;
use foldhash::HashMap;

use crate::{Error, ErrorKind, Reply};

pub(super) type Node = Arc<Location>;

#[derive(PartialEq, Eq)]
pub(super) enum Location {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Location {
    pub fn is_on_this_host(&self) -> bool {
        match self {
            Location::Tcp(host, _) => {
                host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Location::Unix(_) => true,
        }
    }

    /// A node that this one names. With no host, it means its own.
    fn neighbour(&self, host: &str, port: u16) -> Node {
        let host = match (host, self) {
            ("", Location::Tcp(own, _)) => own,
            ("", Location::Unix(_)) => "localhost",
            _ => host,
        };
        Arc::new(Location::Tcp(host.to_owned(), port))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Tcp(host, port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Location::Tcp(host, port) => write!(formatter, "{host}:{port}"),
            Location::Unix(path) => path.display().fmt(formatter),
        }
    }
}

/// An error by which a cluster says that it did not run a command, and may yet.
pub(super) enum Detour {
    Moved(Slot, Node),
    /// For this one command, while the slot is moving.
    Ask(Slot, Node),
    NotNow,
}

impl Detour {
    pub fn of(error: &Error, from: &Location) -> Option<Self> {
        let mut words = error.message().split(' ');
        let code = words.next().filter(|_| error.kind() == ErrorKind::Response)?;
        let mut target = || {
            let slot = Slot::new(words.next()?.parse().ok()?)?;
            let (host, port) = words.next()?.rsplit_once(':')?;
            Some((slot, from.neighbour(host, port.parse().ok()?)))
        };
        match code {
            "MOVED" => target().map(|(slot, node)| Detour::Moved(slot, node)),
            "ASK" => target().map(|(slot, node)| Detour::Ask(slot, node)),
            "CLUSTERDOWN" | "TRYAGAIN" => Some(Detour::NotNow),
            _ => None,
        }
    }
}

/// A cluster as one of its nodes sees it.
#[derive(Default)]
pub(super) struct Layout {
    owners: HashMap<Slot, Node>,
    /// Primaries and replicas.
    nodes: Vec<Node>,
}

impl Layout {
    /// Reads the reply to `CLUSTER SLOTS`. What it leaves out is learnt from redirections.
    pub fn new(ranges: &[Reply], from: &Location) -> Self {
        let mut layout = Self::default();
        for range in ranges {
            let Reply::Array(range) = range else { continue };
            let [Reply::Integer(first), Reply::Integer(last), holders @ ..] = &range[..] else { continue };
            let holders: Vec<_> = holders.iter().filter_map(|holder| layout.enrol(holder, from)).collect();
            if let Some(primary) = holders.first() {
                let slots = (*first..=*last).map_while(|number| Slot::new(number.try_into().ok()?));
                layout.owners.extend(slots.map(|slot| (slot, primary.clone())));
            }
        }
        layout
    }

    fn enrol(&mut self, holder: &Reply, from: &Location) -> Option<Node> {
        let Reply::Array(fields) = holder else { return None };
        let [host, Reply::Integer(port), ..] = &fields[..] else { return None };
        let host = if let Reply::Bulk(host) = host { str::from_utf8(host).ok()? } else { "" };
        let node = from.neighbour(host, (*port).try_into().ok()?);
        if !self.nodes.contains(&node) {
            self.nodes.push(node.clone());
        }
        Some(node)
    }
}

pub(super) struct Topology {
    /// The node for everything that belongs to no slot.
    home: Node,
    /// `None` for a single server, and before the first connection.
    cluster: Option<Layout>,
    is_known: bool,
    /// Whether a thread is asking other nodes about one that cannot be reached.
    pub is_surveying: bool,
}

impl Topology {
    pub fn new(seed: Node) -> Self {
        Self { home: seed, cluster: None, is_known: false, is_surveying: false }
    }

    /// The server's address, once it is known not to be part of a cluster.
    #[inline]
    pub fn single_server(&self) -> Option<&Node> {
        (self.is_known && self.cluster.is_none()).then_some(&self.home)
    }

    pub fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub fn route(&self, slot: Option<Slot>) -> Node {
        let owner = self.cluster.as_ref().zip(slot).and_then(|(layout, slot)| layout.owners.get(&slot));
        owner.unwrap_or(&self.home).clone()
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.cluster.as_ref().map(|layout| layout.nodes.clone()).unwrap_or_default()
    }

    /// Takes in what a new connection was told.
    pub fn learn(&mut self, cluster: Option<Layout>) {
        self.is_known = true;
        // A node that has only just started knows less than we do.
        if self.cluster.is_none() || cluster.as_ref().is_none_or(|layout| !layout.nodes.is_empty()) {
            self.cluster = cluster;
        }
    }

    pub fn follow(&mut self, detour: &Detour) {
        if let Detour::Moved(slot, node) = detour {
            self.cluster.get_or_insert_default().owners.insert(*slot, node.clone());
        }
    }

    pub fn move_home(&mut self, unreachable: &Node, reachable: &Node) {
        if self.home == *unreachable {
            self.home = reachable.clone();
        }
    }
}
