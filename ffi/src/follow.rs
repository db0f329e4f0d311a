//! Following a stream, and working on its jobs.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    mem::MaybeUninit,
    ptr,
    task::Poll,
    time::Duration,
};

use nearcast::{
    FollowOptions, Followed, Job, JobOptions, Result,
    bindings::{Entries, PackedEntry},
};

use crate::{
    boundary::{bytes, create, free, given, guard, optional_bytes, put, refuse, text, timeout},
    client::Client,
    message::NEARCAST_LOST_UNKNOWN,
    status::Status,
};

/// Settings for nearcast_follow() and nearcast_jobs(). One thread at a time may change them.
#[derive(Clone, Default)]
pub struct StreamOptions {
    after: Option<String>,
    jobs: JobOptions,
}

/// Makes options that hold the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stream_options_new(
    options: Option<&mut MaybeUninit<Option<Box<StreamOptions>>>>,
) -> Status {
    create(options, "options", || Ok(StreamOptions::default()))
}

/// Frees options. Followers keep their own copy.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stream_options_free(options: Option<Box<StreamOptions>>) {
    free(options);
}

fn set<T>(
    options: Option<&mut StreamOptions>,
    value: Result<T>,
    place: fn(&mut StreamOptions) -> &mut T,
) -> Status {
    guard(|| {
        *place(given(options, "options")?) = value?;
        Ok(())
    })
}

/// Where nearcast_follow() starts: after an id, "0" for every entry, or "+" for the last entry on.
/// Default: entries that are added after the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_stream_options_set_after(
    options: Option<&mut StreamOptions>,
    after: *const c_char,
) -> Status {
    // SAFETY: the header's rules.
    set(options, unsafe { text(after, "after") }, |options| &mut options.after)
}

/// Each entry goes to one member of this group. Default: none for nearcast_follow(), and "workers" for jobs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_stream_options_set_group(
    options: Option<&mut StreamOptions>,
    group: *const c_void,
    group_len: usize,
) -> Status {
    // SAFETY: the header's rules.
    let group = unsafe { optional_bytes(group, group_len, "group") };
    set(options, group.map(|name| name.map(Vec::from)), |options| &mut options.jobs.group)
}

/// This member's name, which no other live member may have. Default: a unique one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_stream_options_set_consumer(
    options: Option<&mut StreamOptions>,
    consumer: *const c_void,
    consumer_len: usize,
) -> Status {
    // SAFETY: the header's rules.
    let consumer = unsafe { optional_bytes(consumer, consumer_len, "consumer") };
    set(options, consumer.map(|name| name.map(Vec::from)), |options| &mut options.jobs.consumer)
}

/// How long after this member dies or freezes its entries go to another. Default: 10,000.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stream_options_set_claim_after(
    options: Option<&mut StreamOptions>,
    ms: u64,
) -> Status {
    set(options, Ok(Some(Duration::from_millis(ms))), |options| &mut options.jobs.claim_after)
}

/// After this many attempts, a job moves to the stream NAME:dead. Default: 10.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stream_options_set_max_attempts(
    options: Option<&mut StreamOptions>,
    attempts: u32,
) -> Status {
    set(options, Ok(Some(attempts)), |options| &mut options.jobs.max_attempts)
}

/// Whether finished jobs stay in the stream. Default: false.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_stream_options_set_keep(
    options: Option<&mut StreamOptions>,
    keep: bool,
) -> Status {
    set(options, Ok(keep), |options| &mut options.jobs.keep)
}

/// A stream's entries or its jobs: first those that it has, then each as it comes.
///
/// Any number of threads may take jobs from it at once. One thread takes the entries of nearcast_follow().
/// A forked child must make its own.
pub struct Follower {
    entries: Entries,
    has_jobs: bool,
}

/// Follows the stream at `key`, which need not exist yet. `options` may be NULL.
/// In a group, an entry is acknowledged when the next is asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_follow(
    client: Option<&Client>,
    key: *const c_void,
    key_len: usize,
    options: Option<&StreamOptions>,
    follower: Option<&mut MaybeUninit<Option<Box<Follower>>>>,
) -> Status {
    create(follower, "follower", || {
        let StreamOptions { after, jobs: JobOptions { group, consumer, claim_after, max_attempts, .. } } =
            options.cloned().unwrap_or_default();
        max_attempts.map_or(Ok(()), |_| Err(refuse("max_attempts", "is only for jobs")))?;
        let options = FollowOptions { after, group, consumer, claim_after };
        // SAFETY: the header's rules.
        let key = unsafe { bytes(key, key_len, "key") }?;
        let entries = given(client, "client")?.0.follow_entries(key, options, true)?.begun()?;
        Ok(Follower { entries, has_jobs: false })
    })
}

/// Works on the stream at `key` as a queue of jobs. `options` may be NULL.
/// Each job goes to one worker, until that settles it or dies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_jobs(
    client: Option<&Client>,
    key: *const c_void,
    key_len: usize,
    options: Option<&StreamOptions>,
    follower: Option<&mut MaybeUninit<Option<Box<Follower>>>>,
) -> Status {
    create(follower, "follower", || {
        let StreamOptions { after, jobs } = options.cloned().unwrap_or_default();
        after.map_or(Ok(()), |_| Err(refuse("after", "is not for jobs, which start at the first entry")))?;
        // SAFETY: the header's rules.
        let key = unsafe { bytes(key, key_len, "key") }?;
        let entries = given(client, "client")?.0.job_entries(key, jobs, true)?.begun()?;
        Ok(Follower { entries, has_jobs: true })
    })
}

/// Takes the next entry or job. Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`, and
/// NEARCAST_CLOSED once the follower is closed.
///
/// Where entries were lost before they were read, it returns NEARCAST_OK with no entry. `lost`, unless NULL,
/// then gets how many or NEARCAST_LOST_UNKNOWN, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_follower_next(
    follower: Option<&Follower>,
    timeout_ms: c_int,
    entry: Option<&mut MaybeUninit<Option<Box<Entry>>>>,
    lost: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        let (output, lost) = (given(entry, "entry")?.write(None), lost.map(|lost| lost.write(0)));
        let Follower { entries, has_jobs } = given(follower, "follower")?;
        let take = |entries: &Entries| match has_jobs {
            true => entries.take_job().map(|item| item.map(|job| Entry::new(job.entry().clone(), Some(job)))),
            false => entries.take_entry().map(|item| item.map(|entry| Entry::new(entry, None))),
        };
        match entries.receive(timeout(timeout_ms), take)? {
            Poll::Pending => return Ok(Status::NearcastTimeout),
            Poll::Ready(None) => return Ok(Status::NearcastClosed.with_last_error("the follower is closed")),
            Poll::Ready(Some(Followed::Entry(entry))) => *output = Some(Box::new(entry)),
            Poll::Ready(Some(Followed::Gap { lost: count })) => {
                lost.into_iter().for_each(|lost| *lost = count.unwrap_or(NEARCAST_LOST_UNKNOWN));
            }
        }
        Ok(Status::NearcastOk)
    })
}

/// Ends every wait and takes no more, from any thread. Jobs that are running keep their leases and can be settled.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_follower_close(follower: Option<&Follower>) -> Status {
    guard(|| given(follower, "follower").map(|follower| follower.entries.start_closing()))
}

/// Closes and frees. A group gets back the last entry of nearcast_follow(), unless the next was asked for.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_follower_free(follower: Option<Box<Follower>>) {
    guard(|| {
        follower.into_iter().for_each(|follower| follower.entries.close_in_time());
        Ok(())
    });
}

/// A stream's entry, or one attempt at a job. Any thread may use it. Its accessors treat NULL as empty.
pub struct Entry {
    id: CString,
    entry: PackedEntry,
    job: Option<Job>,
}

impl Entry {
    fn new(entry: PackedEntry, job: Option<Job>) -> Self {
        Self { id: entry.with_id(|id| CString::new(id)).unwrap_or_default(), entry, job }
    }
}

fn lend(bytes: Option<&[u8]>, len: Option<&mut MaybeUninit<usize>>) -> *const c_char {
    put(len, bytes.map_or(0, <[u8]>::len));
    bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast())
}

/// The id, such as "1700000000000-0". It lives as long as the entry.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_entry_id(entry: Option<&Entry>) -> *const c_char {
    entry.map_or(c"", |entry| &entry.id).as_ptr()
}

/// The value of the first field called `name`, or NULL. `len`, unless NULL, gets its length.
/// The bytes do not end in NUL, and live as long as the entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_entry_field(
    entry: Option<&Entry>,
    name: *const c_void,
    name_len: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    // SAFETY: the header's rules.
    let name = unsafe { bytes(name, name_len, "name") }.ok();
    let field = entry.and_then(|entry| entry.entry.fields().find(|(known, _)| Some(*known) == name));
    lend(field.map(|(_, value)| value), len)
}

/// The fields' names and values in turn, from index 0, or NULL past the last. It is otherwise as nearcast_entry_field().
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_entry_word(
    entry: Option<&Entry>,
    index: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    lend(entry.and_then(|entry| entry.entry.fields().flat_map(<[_; 2]>::from).nth(index)), len)
}

/// Frees an entry. A job that has not been settled is tried again.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_entry_free(entry: Option<Box<Entry>>) {
    free(entry);
}

fn job_of(entry: Option<&Entry>) -> Result<&Job> {
    given(entry, "job")?.job.as_ref().ok_or_else(|| refuse("job", "did not come from nearcast_jobs()"))
}

/// Which attempt at a job this is, from 1. It is 0 for what is no job.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_job_attempt(job: Option<&Entry>) -> u64 {
    job_of(job).map_or(0, Job::attempt)
}

/// Says that the job is done. Only the first call that settles a job counts.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_job_ack(job: Option<&Entry>) -> Status {
    guard(|| job_of(job)?.ack())
}

/// Has the job tried again after `delay_ms`. If that is negative, the pause is a second after the first
/// attempt, and doubles up to a minute. After its last attempt, the job moves to NAME:dead instead.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_job_retry(job: Option<&Entry>, delay_ms: c_int) -> Status {
    guard(|| job_of(job)?.retry(timeout(delay_ms)))
}
