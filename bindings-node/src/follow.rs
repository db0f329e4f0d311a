//! Converts the options and the entries of a stream that is being followed.

use std::time::Duration;

use napi_derive::napi;
use nearcast::{
    Client, FollowOptions, Followed, Reply,
    bindings::{Items, PackedEntry},
};

use crate::{
    options::duration,
    task::NativeTask,
    values::{Bytes, CodedError, Value, coded_error},
};

#[napi(object, object_to_js = false)]
pub struct FollowSettings {
    pub after: Option<String>,
    pub group: Option<Bytes>,
    pub consumer: Option<Bytes>,
    pub claim_after: Option<f64>,
    /// Whether ids and fields are Buffers.
    pub binary: bool,
}

#[napi]
pub struct NativeFollower {
    items: Items<Followed<PackedEntry>>,
    binary: bool,
}

impl NativeFollower {
    pub fn new(client: &Client, key: &[u8], settings: FollowSettings) -> Result<Self, CodedError> {
        let options = FollowOptions {
            after: settings.after,
            group: settings.group.map(|name| name.0),
            consumer: settings.consumer.map(|name| name.0),
            claim_after: settings.claim_after.map(|ms| duration(Some(ms)).unwrap_or(Duration::MAX)),
        };
        Ok(Self {
            items: client.follow_items(key, options, false).map_err(coded_error)?,
            binary: settings.binary,
        })
    }
}

#[napi]
impl NativeFollower {
    /// An entry's id and then its fields, a gap's size or null, or false if nothing has been read.
    #[napi(catch_unwind)]
    pub fn take(&self) -> napi::Either<Value, bool> {
        napi::Either::A(match self.items.take() {
            None => return napi::Either::B(false),
            Some(Followed::Gap { lost }) => Value::count(lost),
            Some(Followed::Entry(entry)) => {
                let fields = entry.fields().flat_map(<[_; 2]>::from).map(<[u8]>::to_vec);
                let words = [entry.with_id(<[u8]>::to_vec)].into_iter().chain(fields).map(Reply::Bulk);
                Value::Reply { reply: Reply::Array(words.collect()), binary: self.binary }
            }
        })
    }

    /// It ends when there is an item to take, or the follower has been closed.
    #[napi(catch_unwind)]
    pub fn wait(&self) -> NativeTask {
        NativeTask::new(self.items.wait(), |_| Value::count(None))
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> NativeTask {
        NativeTask::new(self.items.close(), |()| Value::count(None))
    }
}
