//! The public API: clients, subscribers, and the ways to wait for them.

mod handle;
mod holdings;
mod idle;
mod keys;
mod poller;
mod queue;
mod registry;
mod request;
mod stream;
mod subscriber;
mod tailing;

use std::{fmt, sync::Arc, thread, time::Duration};

pub use handle::SubscriberHandle;
pub use idle::{Idle, Wake};
pub use keys::{Lifetime, SetOptions};
pub use poller::{Poller, Watch};
pub use queue::Queue;
pub use request::Request;
pub use stream::EventStream;
pub use subscriber::Subscriber;

use crate::{
    Error, ErrorKind, Options, Publication, Reply, Result, Scope, Step, address::Address, bus::Bus, limits,
    sys::fork::PerProcess,
};

/// Publishes, runs commands and makes [`Subscriber`]s.
///
/// It is cheap to make and to clone, and may be shared by threads and inherited through `fork`.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    address: Address,
    options: Options,
    bus: PerProcess<Arc<dyn Bus>>,
}

impl Client {
    /// Joins the bus at `address`. An empty address means `$NEARCAST_URL`, else `local://`.
    ///
    /// A server is not contacted until the first command; [`Client::ping`] tries it.
    pub fn connect(address: &str) -> Result<Self> {
        Self::connect_with(address, Options::default())
    }

    /// Like [`Client::connect`], with settings.
    pub fn connect_with(address: &str, mut options: Options) -> Result<Self> {
        let (address, db) = Address::parse(address)?;
        options.db = db.unwrap_or(options.db);
        if options.server.bears_on_security() && !matches!(address, Address::Server(_)) {
            let refusal = format!("{address} has no server, so it cannot use a username, password or TLS");
            return Err(Error::new(ErrorKind::Argument, refusal));
        }
        if options.mailbox_limit == 0 || options.memory_limit == Some(0) {
            return Err(Error::new(ErrorKind::Argument, "a mailbox or memory limit must be above zero"));
        }
        let client = Self(Arc::new(Shared { address, options, bus: PerProcess::new() }));
        client.bus()?;
        Ok(client)
    }

    /// The address in use, without any password.
    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// Whether the bus is `memory://` or `local://`, rather than a server.
    pub fn is_embedded(&self) -> bool {
        !matches!(self.0.address, Address::Server(_))
    }

    /// The settings in use.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// A client of the same bus with other settings.
    #[cfg(feature = "listener")]
    pub(crate) fn adjusted(&self, adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.0.options.clone();
        adjust(&mut options);
        Self(Arc::new(Shared { address: self.0.address.clone(), options, bus: PerProcess::new() }))
    }

    #[inline]
    fn bus(&self) -> Result<&Arc<dyn Bus>> {
        self.0.bus.get_or_make(|_| registry::open(&self.0.address, &self.0.options))
    }

    /// Makes a subscriber with no subscriptions.
    pub fn subscriber(&self) -> Result<Subscriber> {
        Subscriber::new(self.clone())
    }

    /// Publishes to a channel and returns the number of deliveries.
    ///
    /// Blocks only while a reader catches up, or until a server answers.
    #[inline]
    pub fn publish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        let mut publication = Publication::new(channel.as_ref(), data.as_ref(), false);
        finish(|| self.try_publish(&mut publication))
    }

    /// Like [`Client::publish`], to a shard channel.
    #[inline]
    pub fn spublish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        let mut publication = Publication::new(channel.as_ref(), data.as_ref(), true);
        finish(|| self.try_publish(&mut publication))
    }

    /// Publishes without blocking. [`Queue`] does the retrying, in order, for an event loop.
    #[inline]
    pub fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        limits::check_name(Scope::Channel, publication.channel)?;
        limits::check_payload(publication.data)?;
        publication.paced = self.0.options.pacing;
        tailing::note_publish();
        self.bus()?.try_publish(publication)
    }

    /// Runs a Redis command, such as `["PUBSUB", "NUMPAT"]`.
    pub fn execute(&self, command: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Reply> {
        self.run(Request::command(command))
    }

    /// Runs one request, blocking until it is done.
    pub fn run(&self, mut request: Request) -> Result<Reply> {
        finish(|| request.attempt(self))
    }

    /// Runs requests in order, without waiting for a server's answer between them.
    pub fn pipeline(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Result<Reply>> {
        let mut queue = Queue::new(self.clone());
        let mut replies = Vec::new();
        requests.into_iter().for_each(|request| queue.push(request, ()));
        while !queue.is_empty() {
            queue.advance_blocking(None, |(), reply| replies.push(reply));
        }
        replies
    }

    /// Checks that the bus answers.
    pub fn ping(&self) -> Result<()> {
        self.execute(["PING"]).map(drop)
    }

    /// The channels that have a subscriber, or those of them that match `pattern`.
    pub fn channels(&self, pattern: Option<&[u8]>) -> Result<Vec<Vec<u8>>> {
        self.names(b"CHANNELS", pattern)
    }

    /// Like [`Client::channels`], for shard channels.
    pub fn shard_channels(&self, pattern: Option<&[u8]>) -> Result<Vec<Vec<u8>>> {
        self.names(b"SHARDCHANNELS", pattern)
    }

    /// How many subscribe to exactly this channel. Patterns do not count.
    pub fn numsub(&self, channel: impl AsRef<[u8]>) -> Result<u64> {
        self.execute([b"PUBSUB", &b"NUMSUB"[..], channel.as_ref()]).map(|reply| last_count(&reply))
    }

    /// Like [`Client::numsub`], for a shard channel.
    pub fn shard_numsub(&self, channel: impl AsRef<[u8]>) -> Result<u64> {
        self.execute([b"PUBSUB", &b"SHARDNUMSUB"[..], channel.as_ref()]).map(|reply| last_count(&reply))
    }

    /// How many different patterns have a subscriber.
    pub fn numpat(&self) -> Result<u64> {
        self.execute(["PUBSUB", "NUMPAT"]).map(|reply| last_count(&reply))
    }

    /// Blocks until [`Client::numsub`] reaches `count`, and returns it.
    /// Fails with [`ErrorKind::Timeout`] if it has not by then.
    pub fn wait_for_subscribers(
        &self,
        channel: impl AsRef<[u8]>,
        count: u64,
        timeout: Option<Duration>,
    ) -> Result<u64> {
        self.run(Request::wait_for_subscribers(channel.as_ref(), count, timeout))
            .map(|reply| last_count(&reply))
    }

    fn names(&self, query: &[u8], pattern: Option<&[u8]>) -> Result<Vec<Vec<u8>>> {
        let Reply::Array(names) = self.execute([b"PUBSUB", query].into_iter().chain(pattern))? else {
            return Ok(Vec::new());
        };
        let bytes = |name| if let Reply::Bulk(name) = name { Some(name) } else { None };
        Ok(names.into_iter().filter_map(bytes).collect())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Client({})", self.0.address)
    }
}

/// The number in a reply that is one, or that ends with one.
fn last_count(reply: &Reply) -> u64 {
    match reply {
        Reply::Integer(count) => *count as u64,
        Reply::Array(items) => items.last().map_or(0, last_count),
        _ => 0,
    }
}

/// Blocks until `attempt` is done.
#[inline]
fn finish<T>(mut attempt: impl FnMut() -> Result<Step<T>>) -> Result<T> {
    loop {
        match attempt()? {
            Step::Done(value) => return Ok(value),
            Step::Wait(pause) => thread::sleep(pause),
            Step::Later(pending) => return pending.wait(),
        }
    }
}
