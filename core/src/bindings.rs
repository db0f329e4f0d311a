//! What only the C, Python and Node bindings use. It may change in any release.

pub use crate::{
    address::{describe_address, server_address, uses_tls},
    broker::Payload,
    client::{Connection, Dispatcher, Items, Progress, Task},
    limits::copy,
    packed::PackedEntry,
    sys::{
        Deadline, LONGEST_SLEEP_BEFORE_SIGNALS, RawHandle, Relay, Selectable, host_function, into_raw_handle,
        park_if_ended_in_here, path_from_bytes, raw_handle, wait,
    },
};
