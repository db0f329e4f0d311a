//! Lets the followers of one stream in a process share a read of a server, and so its connection.

use super::position::{Batch, Extent};
use crate::{Client, Result, stream_id::StreamId};

/// Reads with the same name have the same result.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ReadName {
    pub key: Vec<u8>,
    pub after: StreamId,
    /// The read waits for the stream to differ from this.
    pub known: Extent,
}

/// Runs `read`, unless one of that name is under way.
#[cfg(feature = "redis")]
pub(super) async fn share(
    client: &Client,
    name: ReadName,
    read: impl Future<Output = Result<Batch>> + Send + 'static,
) -> Result<Batch> {
    use std::{future::poll_fn, sync::Arc};

    use foldhash::HashMap;
    use futures_util::future::{BoxFuture, FutureExt, WeakShared};

    use crate::{
        sys::{Lock, PerProcess},
        wait,
    };

    type Reads = HashMap<(usize, ReadName), WeakShared<BoxFuture<'static, Result<Batch>>>>;
    static READS: PerProcess<Lock<Reads>> = PerProcess::new();

    // A read that is under way keeps its bus, so no other bus has that address.
    let name = (Arc::as_ptr(client.bus()?).addr(), name);
    let shared = {
        let mut reads = READS.get_or_default().lock();
        reads.get(&name).and_then(WeakShared::upgrade).filter(|known| known.peek().is_none()).unwrap_or_else(
            || {
                // Only before the map would grow, so that adding stays cheap.
                if reads.len() == reads.capacity() {
                    reads.retain(|_, known| known.upgrade().is_some());
                    let live = reads.len();
                    reads.reserve(live);
                }
                // Any follower may stop polling, so the read relies on no one's driver.
                let mut read = read.boxed();
                let shared = poll_fn(move |context| wait::polled_by(None, || read.poll_unpin(context)).0)
                    .boxed()
                    .shared();
                reads.extend(shared.downgrade().map(|weak| (name, weak)));
                shared
            },
        )
    };
    shared.await
}

/// This build has no servers.
#[cfg(not(feature = "redis"))]
pub(super) async fn share(
    _: &Client,
    _: ReadName,
    read: impl Future<Output = Result<Batch>>,
) -> Result<Batch> {
    read.await
}
