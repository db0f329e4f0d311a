//! One consumer's commands to its group, and what their replies mean.

use std::{io, sync::atomic::AtomicBool, time::Duration};

use super::options::{DEFAULT_LEASE, LONGEST_TIME, Policy};
use crate::{
    AsyncClient, Error, Reply, Request, Result,
    client::{
        entry::{Description, id_in, items, unexpected},
        operations::follow::{Words, is_full, may_pass, words},
    },
    stream_id::StreamId,
};

/// Entries that have been given back are pending under this name, which no worker has.
pub(super) const RETURNED: &[u8] = b"nearcast-returned";
/// Redis takes no delivery time in the future. So an entry that is given back is made to look this old, less its pause.
const DUE_AGE: Duration = LONGEST_TIME.saturating_mul(10);
/// A default name is this, a process id, a random number and the worker's lease, as in `nearcast-7-9f3a-10000ms`.
const PREFIX: &str = "nearcast-";
pub(super) const ALL: usize = 1_000_000_000;
/// A full store refuses a script only at its first write, and only if that needs room. No entry has this id.
const RUN_THOUGH_FULL: &str = "redis.call('XDEL', KEYS[1], '0-0') return redis.call(unpack(ARGV))";
const REMOVE_IF_EMPTY: &str = "if #redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, ARGV[2]) == 0 then \
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], ARGV[2]) end";

pub(crate) fn dead_letters_of(key: &[u8]) -> Vec<u8> {
    [key, b":dead"].concat()
}

pub(super) struct Group {
    pub client: AsyncClient,
    pub key: Vec<u8>,
    pub name: Vec<u8>,
    pub consumer: Vec<u8>,
    pub policy: Policy,
    /// Whether the server has refused to delete with the option `ACKED`.
    pub lacks_acked: AtomicBool,
}

/// A row of `XPENDING`.
pub(crate) struct PendingEntry {
    pub id: StreamId,
    pub holder: Vec<u8>,
    pub idle: Duration,
    pub attempts: u64,
}

pub(crate) fn pending_entries(reply: Reply) -> Result<Vec<PendingEntry>> {
    let read = |row| match <[Reply; 4]>::try_from(items(row)?) {
        Ok([id, Reply::Bulk(holder), Reply::Integer(idle), Reply::Integer(attempts)]) => Ok(PendingEntry {
            id: id_in(&id).ok_or_else(unexpected)?,
            holder,
            idle: Duration::from_millis(idle.max(0) as u64),
            attempts: attempts.max(0) as u64,
        }),
        _ => Err(unexpected()),
    };
    items(reply)?.into_iter().map(read).collect()
}

/// The reply to `XINFO GROUPS` or `XINFO CONSUMERS`.
pub(super) fn descriptions(reply: Reply) -> Result<Vec<Description>> {
    items(reply)?.into_iter().map(Description::new).collect()
}

pub(super) fn is_group_gone(error: &Error) -> bool {
    error.message().starts_with("NOGROUP") || error.message() == "ERR no such key"
}

pub(super) fn default_name(policy: &Policy) -> Result<Vec<u8>> {
    let random = getrandom::u64().map_err(|cause| Error::io("name the consumer", io::Error::other(cause)))?;
    Ok(format!("{PREFIX}{}-{random:016x}-{}ms", std::process::id(), ms(policy.lease)).into())
}

/// The lease of a worker that has a default name.
pub(super) fn lease_in(name: &[u8]) -> Option<Duration> {
    let (_, last) = str::from_utf8(name).ok()?.strip_prefix(PREFIX)?.rsplit_once('-')?;
    last.strip_suffix("ms")?.parse().ok().map(Duration::from_millis)
}

/// Whether a row of `XINFO CONSUMERS` is of a worker that has died or frozen. Only a default name can tell.
/// A live one renews its leases, and is seen at least once in each of its periods while it waits.
fn is_gone(consumer: &Description) -> bool {
    lease_in(consumer.bytes("name")).is_some_and(|lease| {
        let holds_none = consumer.number("pending") == Some(0);
        let silence = if holds_none { 2 * lease.min(DEFAULT_LEASE) + Duration::from_secs(1) } else { lease };
        consumer.number("idle").map(Duration::from_millis) >= Some(silence)
    })
}

/// Whether a row of `XINFO CONSUMERS` is of no live worker, so that its entries wait for another attempt.
#[cfg(feature = "stats")]
pub(crate) fn is_absent(consumer: &Description) -> bool {
    consumer.bytes("name") == RETURNED || is_gone(consumer)
}

/// Lists entries that were given back and are due. Those with no attempt were only read ahead.
#[cfg(feature = "stats")]
pub(crate) fn returned_and_due_command(key: &[u8], group: &[u8]) -> Words {
    words!["XPENDING", key, group, "IDLE", ms(DUE_AGE), "-", "+", "10000", RETURNED]
}

fn ms(time: Duration) -> String {
    time.as_millis().to_string()
}

impl Group {
    /// Runs commands as a pipeline. A server that is full would refuse a transaction.
    pub async fn run(&self, commands: Vec<Words>) -> Result<Vec<Reply>> {
        let requests: Vec<_> =
            commands.into_iter().map(|words| Request::from(words).packing_entries()).collect();
        self.client.pipeline(requests).await.into_iter().collect()
    }

    pub async fn run_one(&self, command: Words) -> Result<Reply> {
        self.client.run(command.into()).await
    }

    /// For a write to `key` without which a full store could not be worked off.
    pub async fn run_though_full(&self, key: &[u8], command: Words) -> Result<Reply> {
        match self.run_one(command.clone()).await {
            Err(full) if is_full(&full) => self
                .run_one([words!["EVAL", RUN_THOUGH_FULL, "1", key], command].concat())
                .await
                .or(Err(full)),
            outcome => outcome,
        }
    }

    /// Has the workers that are waiting look at the group.
    pub async fn announce(&self) {
        // A user without the right to the channel only loses time: the others look once in each period anyway.
        let _ = self.run_one(words!["SPUBLISH", self.channel(), ""]).await;
    }

    /// A shard channel on which workers say that entries have been given back, since that ends no blocked read.
    pub fn channel(&self) -> Vec<u8> {
        [b"nearcast:jobs:", &self.key[..], b":", &self.name].concat()
    }

    pub fn groups_command(&self) -> Words {
        words!["XINFO", "GROUPS", self.key]
    }

    /// Finds this group in the reply to [`Group::groups_command`].
    pub fn find_in(&self, groups: Reply) -> Result<Description> {
        let own = descriptions(groups)?.into_iter().find(|group| group.bytes("name") == self.name);
        own.ok_or_else(|| Error::response("NOGROUP the group has been destroyed"))
    }

    pub fn read_command(&self, options: Words, after: &[u8]) -> Words {
        let Self { key, name, consumer, .. } = self;
        [words!["XREADGROUP", "GROUP", name, consumer], options, words!["STREAMS", key, after]].concat()
    }

    pub fn ack_command(&self, ids: &[StreamId]) -> Words {
        words!["XACK", self.key, self.name].into_iter().chain(ids.iter().map(|id| id.text())).collect()
    }

    pub fn pending_command(&self, least_idle: Duration, most: usize, holder: Option<&[u8]>) -> Words {
        let all = words!["XPENDING", self.key, self.name, "IDLE", ms(least_idle), "-", "+", most.to_string()];
        all.into_iter().chain(holder.map(<[u8]>::to_vec)).collect()
    }

    pub async fn own_entries(&self) -> Result<Vec<PendingEntry>> {
        pending_entries(self.run_one(self.pending_command(Duration::ZERO, ALL, Some(&self.consumer))).await?)
    }

    /// It does nothing if the entry has been idle for less than `least_idle`, as when another worker has just taken it.
    pub fn claim_command(&self, id: StreamId, holder: &[u8], least_idle: Duration, options: Words) -> Words {
        [words!["XCLAIM", self.key, self.name, holder, ms(least_idle), id.text()], options].concat()
    }

    pub fn renew_command(&self, entry: &PendingEntry) -> Words {
        self.claim_command(entry.id, &self.consumer, entry.idle, words!["JUSTID"])
    }

    pub fn give_back_command(&self, entry: &PendingEntry, pause: Duration, attempts: u64) -> Words {
        let age = DUE_AGE - pause.min(LONGEST_TIME);
        let options = words!["IDLE", ms(age), "RETRYCOUNT", attempts.to_string(), "JUSTID"];
        self.claim_command(entry.id, RETURNED, entry.idle, options)
    }

    /// How long an entry must have been idle under `holder` before it may be taken.
    pub fn lease_of(&self, holder: &[u8]) -> Duration {
        if holder == RETURNED { DUE_AGE } else { lease_in(holder).unwrap_or(self.policy.lease) }
    }

    pub async fn consumers(&self) -> Result<Vec<Description>> {
        descriptions(self.run_one(words!["XINFO", "CONSUMERS", self.key, self.name]).await?)
    }

    /// Removes the default names of workers that have gone.
    pub async fn remove_gone(&self, consumers: &[Description]) -> Result<()> {
        let others =
            consumers.iter().filter(|other| ![RETURNED, &self.consumer].contains(&other.bytes("name")));
        let (gone, live): (Vec<_>, Vec<_>) =
            others.partition(|other| other.number("pending") == Some(0) && is_gone(other));
        // Any live worker may be giving an entry back.
        let is_unused = |consumer: &&Description| {
            consumer.bytes("name") == RETURNED && consumer.number("pending") == Some(0) && live.is_empty()
        };
        for consumer in gone.into_iter().chain(consumers.iter().find(is_unused)) {
            self.remove_consumer(consumer.bytes("name")).await?;
        }
        Ok(())
    }

    /// It may have been given an entry since it was found to have none, and removing it would lose that. Only a script
    /// can look and remove in one step. Where scripts are refused, the name stays, which harms no job.
    pub async fn remove_consumer(&self, name: &[u8]) -> Result<()> {
        match self.run_one(words!["EVAL", REMOVE_IF_EMPTY, "1", self.key, self.name, name]).await {
            Err(error) if may_pass(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
