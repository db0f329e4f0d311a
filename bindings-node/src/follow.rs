//! The class through which JavaScript drives a [`FollowDriver`].

use std::time::Duration;

use napi_derive::napi;
use nearcast::{
    Client, FollowOptions, Followed, Reply, Watch,
    bindings::{FollowDriver, Goal},
};

use crate::{
    options::duration,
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
    driver: FollowDriver,
    watch: Watch,
    binary: bool,
}

impl NativeFollower {
    pub fn new(
        client: &Client,
        watch: Watch,
        key: &[u8],
        settings: FollowSettings,
    ) -> Result<Self, CodedError> {
        let options = FollowOptions {
            after: settings.after,
            group: settings.group.map(|name| name.0),
            consumer: settings.consumer.map(|name| name.0),
            claim_after: settings.claim_after.map(|ms| duration(Some(ms)).unwrap_or(Duration::MAX)),
        };
        let mut driver = FollowDriver::new(client, key, options).map_err(coded_error)?;
        // After a failure, the first read tries again and reports it.
        let _ = driver.fix_start(Some(&watch));
        Ok(Self { driver, watch, binary: settings.binary })
    }
}

#[napi]
impl NativeFollower {
    /// An entry's id and then its fields, a gap's size or null, or false if nothing has been read.
    #[napi(catch_unwind)]
    pub fn take(&mut self) -> napi::Either<Value, bool> {
        napi::Either::A(match self.driver.take_packed() {
            None => return napi::Either::B(false),
            Some(Followed::Gap { lost }) => Value::count(lost),
            Some(Followed::Entry(entry)) => {
                let fields = entry.fields().flat_map(<[_; 2]>::from).map(<[u8]>::to_vec);
                let words = [entry.with_id(<[u8]>::to_vec)].into_iter().chain(fields).map(Reply::Bulk);
                Value::Reply { reply: Reply::Array(words.collect()), binary: self.binary }
            }
        })
    }

    /// Works towards the start (0), an item (1) or the end (2). It gives -1 once there. Else poll again
    /// when the token is reported, or after the milliseconds given unless they are 0.
    #[napi(catch_unwind)]
    pub fn poll(&mut self, goal: u32) -> Result<f64, CodedError> {
        let goal = [Goal::Begin, Goal::Item, Goal::End][goal as usize];
        Ok(match self.driver.poll(goal, Some(&self.watch)).map_err(coded_error)? {
            Ok(()) => -1.0,
            Err(pause) => pause.map_or(0.0, |pause| pause.as_millis().max(1) as f64),
        })
    }
}
