//! Keeps track of whether a connection's server is a primary. Publishing and subscribing work on a replica
//! too, so a client that does nothing else has to ask.

use crate::{Error, Reply, sys::clock};

/// A command is preceded by the question if the last answer is older than this.
const FRESH_MS: u64 = 100;

pub type RoleQuery = &'static [&'static str];

#[derive(Clone, Copy, Default)]
pub struct Role {
    /// `None` if the server has no way to tell on this connection.
    pub query: Option<RoleQuery>,
    pub is_replica: bool,
    /// It has become a replica since the connection was made.
    pub is_demoted: bool,
    /// Set when the server turns out to be a replica, until the topology has been told.
    pub has_news: bool,
    asked_at_ms: u64,
}

impl Role {
    /// `None` if the reply to `query` names no role.
    pub fn new(query: RoleQuery, reply: &Reply) -> Option<Self> {
        let is_replica = says_replica(reply)?;
        Some(Self { query: Some(query), is_replica, asked_at_ms: clock::coarse_ms(), ..Self::default() })
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        self.query.is_some() && clock::coarse_ms().saturating_sub(self.asked_at_ms) >= FRESH_MS
    }

    pub fn ask(&mut self) -> Option<RoleQuery> {
        self.asked_at_ms = clock::coarse_ms();
        self.query
    }

    pub fn note_reply(&mut self, reply: &Reply) {
        match says_replica(reply) {
            Some(true) if !self.is_replica => self.note_replica(),
            Some(false) => (self.is_replica, self.is_demoted) = (false, false),
            _ => {}
        }
    }

    pub fn note_error(&mut self, error: &Error) {
        if is_replicas_refusal(error) {
            self.note_replica();
        }
    }

    fn note_replica(&mut self) {
        self.is_demoted |= !self.is_replica;
        // A server that cannot be asked would look like a primary again on each new connection.
        (self.is_replica, self.has_news) = (true, self.query.is_some());
    }
}

/// Whether the error is a replica's refusal to write, by itself or as the reason why a transaction was discarded.
pub fn is_replicas_refusal(error: &Error) -> bool {
    error.is_passing() && error.message().contains("READONLY ")
}

/// Reads the reply to `HELLO` or to `ROLE`.
fn says_replica(reply: &Reply) -> Option<bool> {
    let Reply::Array(items) = reply else { return None };
    match field(items, "role").or(items.first())? {
        Reply::Bulk(role) if role == b"master" => Some(false),
        Reply::Bulk(role) if role == b"replica" || role == b"slave" => Some(true),
        _ => None,
    }
}

/// The value that follows `name` in a list of names and values.
pub fn field<'a>(items: &'a [Reply], name: &str) -> Option<&'a Reply> {
    let is_named = |pair: &&[Reply]| matches!(&pair[0], Reply::Bulk(own) if own == name.as_bytes());
    items.chunks_exact(2).find(is_named).map(|pair| &pair[1])
}
