//! Waits until a channel has enough subscribers.

use std::{
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use crate::{
    AsyncClient, Error, ErrorKind, Reply, Request, Result,
    broker::pacing::PAUSE,
    sys::Deadline,
    wait::{self, Notifier},
};

/// Until it has lasted this long, a wait asks again and again: being woken by a host bus takes a thread.
/// A server does not announce subscribers, so there the pause grows no further and the asking goes on.
const BEFORE_SLEEPING: Duration = Duration::from_millis(250);
/// However short the timeout, a server gets this long for its first answer.
const FIRST_ANSWER: Duration = Duration::from_millis(500);

impl Request {
    /// Waits until a channel has `count` subscribers; the reply is how many it has.
    /// It holds up the requests behind it, so give it a queue of its own.
    pub fn wait_for_subscribers(channel: &[u8], count: u64, timeout: Option<Duration>) -> Self {
        let channel = channel.to_vec();
        Self::operation(move |client| wait_for_subscribers(client.into(), channel, count, timeout))
    }
}

async fn wait_for_subscribers(
    client: AsyncClient,
    channel: Vec<u8>,
    wanted: u64,
    timeout: Option<Duration>,
) -> Result<Reply> {
    let (began, deadline, name) = (Instant::now(), Deadline::after(timeout), channel.escape_ascii());
    let first_deadline = Deadline::after(timeout.map(|timeout| timeout.max(FIRST_ANSWER)));
    let Some(mut count) = wait::until(first_deadline, client.numsub(&channel)).await? else {
        let text =
            format!("timed out waiting for subscribers on channel '{name}': the server has not answered");
        return Err(Error::new(ErrorKind::Timeout, text));
    };
    let counting = async {
        while count < wanted && !deadline.has_passed() {
            count = count_again(&client, &channel, count, began.elapsed()).await?;
        }
        Ok(())
    };
    wait::until(deadline, counting).await?;
    if count < wanted {
        let text = format!("timed out with {count} of {wanted} subscribers on channel '{name}'");
        return Err(Error::new(ErrorKind::Timeout, text));
    }
    Ok(Reply::count(count))
}

/// Counts after a pause, or once there may be more than `known`.
async fn count_again(client: &AsyncClient, channel: &[u8], known: u64, waited: Duration) -> Result<u64> {
    let notifier = Notifier::new();
    // The bus forgets the waker when it is dropped.
    let (subscribed, waker) = (notifier.listen(), Arc::new(Waker::from(notifier)));
    if waited < BEFORE_SLEEPING || !client.0.bus()?.wake_on_subscribe(channel, &waker) {
        wait::sleep((waited.min(BEFORE_SLEEPING) / 5).max(PAUSE)).await?;
    } else if client.numsub(channel).await? <= known {
        // That count found any subscriber who came before the waker was in place.
        subscribed.await;
    }
    client.numsub(channel).await
}
