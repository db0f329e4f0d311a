//! Converts the options, the entries and the jobs of a stream that is being followed.

use std::time::Duration;

use napi::{Either, bindgen_prelude::Either3};
use napi_derive::napi;
use nearcast::{
    Client, FollowOptions, Followed, Job, JobOptions, Reply,
    bindings::{Entries, PackedEntry, Task},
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
    pub max_attempts: Option<f64>,
    pub keep: Option<bool>,
    pub has_jobs: bool,
    /// Whether ids and fields are Buffers.
    pub binary: bool,
}

fn milliseconds(time: Option<f64>) -> Option<Duration> {
    time.map(|ms| duration(Some(ms)).unwrap_or(Duration::MAX))
}

/// Its id, its fields, and last a job's attempt.
fn words(entry: &PackedEntry, attempt: Option<u64>, binary: bool) -> Value {
    let fields = entry.fields().flat_map(<[_; 2]>::from).map(<[u8]>::to_vec);
    let words = [entry.with_id(<[u8]>::to_vec)].into_iter().chain(fields).map(Reply::Bulk);
    let attempt = attempt.map(|attempt| Reply::Integer(attempt as i64));
    Value::Reply { reply: Reply::Array(words.chain(attempt).collect()), binary }
}

fn without_result<T: Send + 'static>(task: Task<T>) -> NativeTask {
    NativeTask::new(task, |_| Value::count(None))
}

#[napi]
pub struct NativeFollower {
    entries: Entries,
    binary: bool,
}

impl NativeFollower {
    pub fn new(client: &Client, key: &[u8], settings: FollowSettings) -> Result<Self, CodedError> {
        let [group, consumer] = [settings.group, settings.consumer].map(|name| name.map(|name| name.0));
        let (after, claim_after) = (settings.after, milliseconds(settings.claim_after));
        let entries = if settings.has_jobs {
            let (max_attempts, keep) =
                (settings.max_attempts.map(|most| most as u32), settings.keep == Some(true));
            client.job_entries(key, JobOptions { group, consumer, claim_after, max_attempts, keep }, false)
        } else {
            client.follow_entries(key, FollowOptions { after, group, consumer, claim_after }, false)
        };
        Ok(Self { entries: entries.map_err(coded_error)?, binary: settings.binary })
    }
}

#[napi]
impl NativeFollower {
    #[napi(catch_unwind)]
    pub fn another_loop(&self) -> NativeFollower {
        Self { entries: self.entries.another_loop(), binary: self.binary }
    }

    /// An entry's id and then its fields, a gap's size or null, or false if nothing has been read.
    #[napi(catch_unwind)]
    pub fn take_entry(&self) -> Either<Value, bool> {
        match self.entries.take_entry() {
            None => Either::B(false),
            Some(Followed::Gap { lost }) => Either::A(Value::count(lost)),
            Some(Followed::Entry(entry)) => Either::A(words(&entry, None, self.binary)),
        }
    }

    /// The same, with a job in place of an entry.
    #[napi(catch_unwind)]
    pub fn take_job(&self) -> Either3<Value, bool, NativeJob> {
        match self.entries.take_job() {
            None => Either3::B(false),
            Some(Followed::Gap { lost }) => Either3::A(Value::count(lost)),
            Some(Followed::Entry(job)) => Either3::C(NativeJob { job: Some(job), binary: self.binary }),
        }
    }

    #[napi(catch_unwind)]
    pub fn give_back(&self) {
        self.entries.give_back();
    }

    /// It ends when there may be an item to take, or the follower has been closed.
    #[napi(catch_unwind)]
    pub fn wait(&self) -> NativeTask {
        without_result(self.entries.wait())
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> NativeTask {
        without_result(self.entries.close())
    }
}

#[napi]
pub struct NativeJob {
    /// `None` once it is settled. The collector does not know how large it is, and may leave this for long.
    job: Option<Job>,
    binary: bool,
}

#[napi]
impl NativeJob {
    #[napi(catch_unwind)]
    pub fn words(&self) -> Option<Value> {
        self.job.as_ref().map(|job| words(job.entry(), Some(job.attempt()), self.binary))
    }

    /// It gives null if there is nothing to wait for.
    #[napi(catch_unwind)]
    pub fn settle(&mut self, is_done: bool, delay_ms: Option<f64>) -> Option<NativeTask> {
        let retry = (!is_done).then(|| milliseconds(delay_ms));
        NativeTask::unless_done(self.job.take()?.settle_task(retry))
    }
}
