//! Connects and signs in. All of it blocks, so each attempt has a short-lived thread.

use std::{
    io::{self, ErrorKind::*},
    mem,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use super::{
    Network, Token,
    transport::Transport,
    wire::{self, FrameReader},
};
use crate::{
    Error, ErrorKind, Reply, Result,
    redis::{
        settings::ServerSettings,
        topology::{ClusterLayout, Node, NodeAddress},
    },
    sys::Thread,
};

/// How long each other node may take to answer when one cannot be reached.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

/// The reactor schedules the token when the attempt has succeeded or failed.
pub(super) fn start(network: &Arc<Network>, node: &Node, token: Token) -> mpsc::Receiver<Result<Transport>> {
    let (sender, outcome) = mpsc::sync_channel(1);
    let (thread_sender, shared, node) = (sender.clone(), network.clone(), node.clone());
    let spawned = Thread::spawn("nearcast-dial", move || {
        let transport = connect(&shared, &node, shared.settings.connect_timeout);
        let _ = thread_sender.send(transport.inspect_err(|_| refresh_topology(&shared, &node)));
        shared.reactor.schedule_now(token);
    });
    if let Err(error) = spawned {
        let _ = sender.send(Err(error));
        network.reactor.schedule_now(token);
    }
    outcome
}

/// Asks the cluster's other nodes for the layout, to learn which node replaces `unreachable`.
fn refresh_topology(network: &Network, unreachable: &Node) {
    if mem::replace(&mut network.topology.lock().is_refreshing, true) {
        return;
    }
    let mut others = network.topology.lock().nodes();
    // The address may be a name that outlives every node that we know.
    others.extend((!others.is_empty()).then(|| network.settings.seed.clone()));
    let timeout = network.settings.connect_timeout.min(REFRESH_TIMEOUT);
    let reached = others.iter().find(|&node| node != unreachable && connect(network, node, timeout).is_ok());
    let mut topology = network.topology.lock();
    topology.is_refreshing = false;
    if let Some(reached) = reached.filter(|_| topology.default_node == *unreachable) {
        topology.default_node = reached.clone();
    }
}

/// Also brings the topology up to date.
fn connect(network: &Network, node: &NodeAddress, timeout: Duration) -> Result<Transport> {
    let deadline = Instant::now() + timeout;
    let transport =
        Transport::open(&network.settings, node, deadline).map_err(|cause| connect_error(node, cause))?;
    let mut handshake = Handshake { transport, input: FrameReader::default(), node, deadline };
    handshake.sign_in(&network.settings)?;
    let cluster = handshake.ask_for_layout()?;
    network.topology.lock().update(cluster);
    handshake.transport.socket.set_nonblocking(true).map_err(|cause| connect_error(node, cause))?;
    Ok(handshake.transport)
}

fn connect_error(node: &NodeAddress, cause: io::Error) -> Error {
    let (kind, text) = match cause.kind() {
        TimedOut | WouldBlock => (ErrorKind::Timeout, "it did not answer in time".to_owned()),
        UnexpectedEof => (ErrorKind::Connection, "it closed the connection".to_owned()),
        ConnectionRefused | NotFound if node.is_on_this_host() => {
            let hint = "leave the address out to use this host's own bus, which needs no server";
            (ErrorKind::Connection, format!("{cause}; {hint}"))
        }
        _ => (ErrorKind::Connection, cause.to_string()),
    };
    Error::new(kind, format!("cannot connect to {node}: {text}")).caused_by(cause)
}

/// Whether the error shows that the server is there and answers.
pub fn is_from_server(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Response | ErrorKind::Authentication)
        || error.message().contains("ERR max number of clients")
}

/// The first commands on a connection.
struct Handshake<'a> {
    transport: Transport,
    input: FrameReader,
    node: &'a NodeAddress,
    deadline: Instant,
}

impl Handshake<'_> {
    fn sign_in(&mut self, settings: &ServerSettings) -> Result<()> {
        if settings.username.is_some() || settings.password.is_some() {
            let password = settings.password.as_deref().unwrap_or_default();
            let command = [Some(&b"AUTH"[..]), settings.username.as_deref(), Some(password)];
            self.ask(&command.into_iter().flatten().collect::<Vec<_>>()).map_err(|error| {
                match error.kind() {
                    // Redis quotes the arguments of a command that it does not know.
                    ErrorKind::Response => {
                        let text = error.message().split(", with args").next().unwrap_or_default();
                        Error::new(ErrorKind::Authentication, text)
                    }
                    _ => error,
                }
            })?;
        }
        if let Some(name) = &settings.client_name {
            self.ask(&["CLIENT", "SETNAME", name])?;
        }
        if settings.db != 0 {
            self.ask(&["SELECT", &settings.db.to_string()])?;
        }
        Ok(())
    }

    /// `None` from a single server. `HELLO` needs no permission, where `INFO` and `CLUSTER` do.
    fn ask_for_layout(&mut self) -> Result<Option<ClusterLayout>> {
        let mode = ["mode", "cluster"].map(|word| Reply::Bulk(word.into()));
        if !self.ask_for_list(&["HELLO", "2"])?.chunks(2).any(|field| field == mode) {
            return Ok(None);
        }
        Ok(Some(ClusterLayout::new(&self.ask_for_list(&["CLUSTER", "SLOTS"])?, self.node)))
    }

    /// Empty if the server lacks the command or denies it.
    fn ask_for_list(&mut self, command: &[&str]) -> Result<Vec<Reply>> {
        match self.ask(command) {
            Ok(Reply::Array(items)) => Ok(items),
            Err(error) if error.kind() == ErrorKind::Authentication => {
                Err(Error::new(error.kind(), "NOAUTH Authentication required."))
            }
            Err(error) if error.kind() != ErrorKind::Response => Err(error),
            _ => Ok(Vec::new()),
        }
    }

    fn ask(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Reply> {
        let reply = self.exchange(command).map_err(|cause| connect_error(self.node, cause))?;
        // A server that turns a connection away says why, whatever it was asked.
        let is_turned_away =
            |text: &str| text.starts_with("DENIED") || text.starts_with("ERR max number of clients");
        reply.map_err(|error| match is_turned_away(error.message()) {
            true => connect_error(self.node, io::Error::other(error)),
            false => error,
        })
    }

    fn exchange(&mut self, command: &[impl AsRef<[u8]>]) -> io::Result<Result<Reply>> {
        let mut bytes = Vec::new();
        wire::encode(&mut bytes, command);
        self.transport.limit_to(self.deadline)?;
        self.transport.with_stream(|stream| stream.write_all(&bytes).and_then(|()| stream.flush()))?;
        loop {
            if let Some(frame) = self.input.frame()? {
                let reply = frame.reply();
                self.input.consume();
                return Ok(reply);
            }
            self.transport.limit_to(self.deadline)?;
            self.transport.with_stream(|stream| self.input.fill(stream))?;
        }
    }
}
