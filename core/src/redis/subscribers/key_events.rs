//! Tells key events from other messages. A cluster passes every publish on to all of its nodes, but each
//! primary announces only its own keys, and only to its own subscribers.

use crate::Scope;

const PREFIXES: [&[u8]; 4] = [b"__keyspace@", b"__keyevent@", b"__subkeyspace", b"__subkeyevent@"];

pub fn is_key_event(channel: &[u8]) -> bool {
    PREFIXES.iter().any(|prefix| channel.starts_with(prefix))
}

/// In doubt it says yes, which only costs a few subscriptions that hear nothing.
pub fn may_hear_key_events(scope: Scope, name: &[u8]) -> bool {
    match (scope, name.iter().position(|byte| b"*?[\\".contains(byte))) {
        (Scope::Shard, _) => false,
        (Scope::Pattern, Some(literal)) => {
            is_key_event(name) || PREFIXES.iter().any(|prefix| prefix.starts_with(&name[..literal]))
        }
        _ => is_key_event(name),
    }
}
