//! What only the C, Python and Node bindings use. It may change in any release.

pub use crate::{
    address::{
        Setting, Settings, Value, check_keep_latest, describe_address, folded_name, sentinel_address,
        server_address, take_options, uses_tls,
    },
    broker::Payload,
    client::services::{Body, Replier, RequestData},
    client::{Connection, Dispatcher, Entries, Items, Progress, Task},
    commands::spare_words::{copy_word, spare_command},
    packed::PackedEntry,
    sys::{
        Deadline, LONGEST_SLEEP_BEFORE_SIGNALS, RawHandle, Relay, Selectable, host_function, into_raw_handle,
        park_if_ended_in_here, path_from_bytes, raw_handle, wait,
    },
    wait::is_time_slice_over,
};
