//! Names the servers that requests go to.

use std::{fmt, net::IpAddr, path::PathBuf, sync::Arc};

pub(super) use ::redis::cluster_routing::Slot;

use crate::{Error, ErrorKind};

/// Whom a connection is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The server for plain channels, wherever it is when the connection is made. Only a cluster has others.
    Home,
    At(Location),
}

/// Which node a request needs. The answer changes as a cluster does.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    Home,
    /// The cluster node in the address, even if it is not the home node.
    Addressed,
    Slot(Slot),
    /// The primary of the shard that had this slot in the last layout, even if the slot has moved since.
    ShardWith(Slot),
    Replica(Location),
}

pub(super) type Location = Arc<NodeAddress>;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum NodeAddress {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl NodeAddress {
    pub fn host(&self) -> Option<&str> {
        if let NodeAddress::Tcp(host, _) = self { Some(host) } else { None }
    }

    pub fn is_on_this_host(&self) -> bool {
        self.host()
            .is_none_or(|host| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }

    /// The node at an address that this node gave. An empty host means this node's host.
    pub fn resolve_peer(&self, host: &str, port: u16) -> Location {
        let host = if host.is_empty() { self.host().unwrap_or("localhost") } else { host };
        Arc::new(NodeAddress::Tcp(host.to_ascii_lowercase(), port))
    }
}

impl fmt::Display for NodeAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NodeAddress::Tcp(host, port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            NodeAddress::Tcp(host, port) => write!(formatter, "{host}:{port}"),
            NodeAddress::Unix(path) => path.display().fmt(formatter),
        }
    }
}

/// An error that says that a cluster did not run a command, which can therefore be sent again.
pub(super) enum Redirect {
    Moved(Slot, Location),
    /// Applies to one command only, while the slot is migrating.
    Ask(Slot, Location),
    TryLater,
}

impl Redirect {
    pub fn of(error: &Error, from: &NodeAddress) -> Option<Self> {
        let mut words = error.message().split(' ');
        let code = words.next().filter(|_| error.kind() == ErrorKind::Response)?;
        let mut target = || {
            let slot = Slot::new(words.next()?.parse().ok()?)?;
            let (host, port) = words.next()?.rsplit_once(':')?;
            Some((slot, from.resolve_peer(host, port.parse().ok()?)))
        };
        match code {
            "MOVED" => target().map(|(slot, node)| Redirect::Moved(slot, node)),
            "ASK" => target().map(|(slot, node)| Redirect::Ask(slot, node)),
            "CLUSTERDOWN" | "TRYAGAIN" => Some(Redirect::TryLater),
            _ => None,
        }
    }
}
