//! The public API: clients, subscribers, requests and operations, and the drivers that hosts run those with.

mod async_client;
mod drivers;
pub(crate) mod entry;
mod methods;
mod operations;
mod registry;
mod requests;
#[cfg(feature = "stats")]
mod stats;
mod subscriber;

use std::{any::Any, fmt, sync::Arc, thread};

pub use async_client::{AsyncClient, AsyncSubscriber, AsyncSubscriberHandle};
pub use drivers::{Items, Poller, Progress, Task, Watch};
pub use entry::StreamEntry;
pub use methods::{Lifetime, SetOptions};
pub(crate) use operations::services;
pub use operations::{
    AsyncJob, Entries, FollowOptions, FollowStream, Followed, Follower, FollowerHandle, Job, JobOptions,
};
pub use requests::{Connection, Dispatcher, Queue, Request};
#[cfg(feature = "cli")]
pub(crate) use stats::{named, to_json};
pub use subscriber::{EventStream, Idle, Subscriber, SubscriberHandle, Wake};

use crate::{
    Error, ErrorKind, Loan, Options, Publication, Result, Scope, Step,
    address::{Address, Place, Settings, check_keep_latest},
    bus::Bus,
    limits,
    local::directory,
    snapshot::Directory,
    sys::{Lock, PerProcess},
    wait::{self, Notifier, Worker},
};

/// Publishes, runs commands and makes [`Subscriber`]s.
///
/// It is cheap to make and to clone, and may be shared by threads and inherited through `fork`.
#[derive(Clone)]
pub struct Client(Arc<ClientState>);

struct ClientState {
    address: Address,
    options: Options,
    bus: PerProcess<registry::Attachment>,
    /// It does the writes that would keep an event loop waiting for the disk.
    worker: PerProcess<Worker>,
    /// The clients that are made from this one share it.
    closed: Arc<Notifier>,
    /// What requests to services share. Operations import this file, so it cannot name their type.
    caller: PerProcess<Lock<Option<Arc<dyn Any + Send + Sync>>>>,
}

impl Client {
    /// Joins the bus at `address`. An empty address means `$NEARCAST_URL`, else `local://`.
    ///
    /// A server is not contacted until the first command; [`Client::ping`] tries it.
    pub fn connect(address: &str) -> Result<Self> {
        Self::connect_with(address, Options::default())
    }

    /// Like [`Client::connect`], with settings. Those in the address's query win over them.
    pub fn connect_with(address: &str, options: Options) -> Result<Self> {
        Self::connect_with_settings(address, options.into())
    }

    /// For the bindings, which read settings by name.
    #[doc(hidden)]
    pub fn connect_with_settings(address: &str, settings: Settings) -> Result<Self> {
        let (address, options) = Address::with_options(address, settings)?;
        let client = Self::unattached(address, options, Notifier::new());
        client.bus()?;
        if client.options().durable {
            client.make_durable()?;
        }
        Ok(client)
    }

    fn make_durable(&self) -> Result<()> {
        let cause = match self.0.address {
            // Any key command makes it so.
            Address::Local(_) => return self.execute(["DBSIZE"]).map(drop),
            Address::Memory(_) => "it ends with the process; use local:///a/folder/on/disk",
            Address::Server(_) => {
                "that is up to the server; leave the option out, and set its appendfsync to always"
            }
        };
        Err(Error::new(ErrorKind::Argument, format!("cannot make {} durable: {cause}", self.0.address)))
    }

    /// The address in use, without any password.
    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// Whether the bus is `memory://` or `local://`, rather than a server.
    pub fn is_embedded(&self) -> bool {
        !matches!(self.0.address, Address::Server(_))
    }

    /// Whether calls cross a link that may be down. Only then is it worth waiting for the bus to answer
    /// after connecting, or trying a publish again.
    #[doc(hidden)]
    pub fn has_link(&self) -> bool {
        !self.is_embedded()
    }

    /// The settings in use.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// A client of the same bus, with the same settings, that keeps nothing open until it is used.
    pub fn detached(&self) -> Self {
        self.adjusted(|_| {})
    }

    /// Like [`Client::detached`], with [`Options::keep_latest`] set for its subscribers.
    pub fn keeping_latest(&self, messages: usize) -> Result<Self> {
        check_keep_latest(messages)?;
        Ok(self.adjusted(|options| options.keep_latest = Some(messages)))
    }

    /// Like [`Client::detached`], for the keys of another database.
    pub fn in_database(&self, db: u32) -> Self {
        self.adjusted(|options| options.db = db)
    }

    /// Like [`Client::detached`], with other settings.
    pub(crate) fn adjusted(&self, adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.0.options.clone();
        adjust(&mut options);
        Self::unattached(self.0.address.clone(), options, self.0.closed.clone())
    }

    fn unattached(address: Address, options: Options, closed: Arc<Notifier>) -> Self {
        Self(Arc::new(ClientState {
            address,
            options,
            bus: PerProcess::new(),
            worker: PerProcess::new(),
            closed,
            caller: PerProcess::new(),
        }))
    }

    /// For a binding whose client has been closed. Its blocked commands and its followers' waits fail.
    #[doc(hidden)]
    pub fn end_waits(&self) {
        self.0.closed.notify();
        // The caller's subscriptions end with its last call.
        drop(self.0.caller.get().map(|caller| caller.lock().take()));
    }

    fn unless_closed<T, F: Future<Output = Result<T>>>(
        &self,
        operation: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let outcome = wait::unless(self.0.closed.listen(), operation);
        let closed = || Error::new(ErrorKind::Closed, "the client was closed while this call was blocked");
        async move { outcome.await.unwrap_or_else(|| Err(closed())) }
    }

    fn worker(&self) -> &Worker {
        self.0.worker.get_or_default()
    }

    #[inline]
    fn has_busy_worker(&self) -> bool {
        self.0.worker.get().is_some_and(Worker::is_busy)
    }

    #[inline]
    fn bus(&self) -> Result<&Arc<dyn Bus>> {
        Ok(&self.0.bus.get_or_make(|_| registry::attach(&self.0.address, &self.0.options))?.bus)
    }

    /// Publishes to a channel and returns the number of deliveries.
    ///
    /// Blocks only while a reader catches up, or until a server answers.
    #[inline]
    pub fn publish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        self.send(Publication::new(channel.as_ref(), data.as_ref(), false))
    }

    /// Like [`Client::publish`], to a shard channel.
    #[inline]
    pub fn spublish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        self.send(Publication::new(channel.as_ref(), data.as_ref(), true))
    }

    /// A payload of `length` bytes to fill in place, for [`Client::publish_loan`]. It never waits.
    #[inline]
    pub fn loan(&self, length: usize) -> Result<Loan> {
        limits::check_payload_length(length)?;
        let on_heap = || limits::check_memory(length).map(|()| Loan::on_heap(length));
        self.bus()?.loan(length).map(Loan::of).map_or_else(on_heap, Ok)
    }

    /// Like [`Client::publish`], with no copy where the bus allows.
    #[inline]
    pub fn publish_loan(&self, channel: impl AsRef<[u8]>, loan: Loan) -> Result<u64> {
        self.send(Publication::loaned(channel.as_ref(), &loan, false))
    }

    /// Like [`Client::publish`], for any kind of message.
    #[inline(always)]
    pub fn send(&self, publication: Publication<'_>) -> Result<u64> {
        let mut publication = publication.blocking();
        block_until_done(|| self.try_publish(&mut publication))
    }

    /// Publishes without blocking. [`Queue`] does the retrying, in order, for an event loop.
    #[inline(always)]
    pub fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        limits::check_name(Scope::Channel, publication.channel)?;
        limits::check_payload(publication.data)?;
        publication.paced = self.0.options.pacing;
        wait::spin::note_publish();
        self.bus()?.try_publish(publication)
    }
}

/// This host's buses, and the one at `address` if that is a folder. It joins none.
pub(crate) fn host_buses(address: &str) -> Result<Directory> {
    Ok(match Address::parse(address)? {
        Address::Local(Place::Folder(path)) => directory::list(Some(&path)),
        _ => directory::list(None),
    })
}

/// The address, if it names a host bus that does not exist.
pub(crate) fn missing_bus(address: &str) -> Result<Option<String>> {
    let address = Address::parse(address)?;
    Ok(matches!(&address, Address::Local(place) if directory::is_missing(place)).then(|| address.to_string()))
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Client({})", self.0.address)
    }
}

/// The direct path of a blocking call, most of which are done at once.
#[inline(always)]
fn block_until_done<T>(mut attempt: impl FnMut() -> Result<Step<T>>) -> Result<T> {
    loop {
        match attempt()? {
            Step::Done(value) => return Ok(value),
            Step::Wait(pause) => thread::sleep(pause),
            Step::Later(pending) => return pending.wait(),
        }
    }
}
