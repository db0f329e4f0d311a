//! Waits until a channel has enough subscribers, or a service enough responders.

use std::{
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use super::services::{forget_listing, wire};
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
        let counted = Counted::Subscribers(channel.to_vec());
        Self::operation(move |client| wait_for_count(client.into(), counted, count, timeout))
    }

    /// Like [`Request::wait_for_subscribers`], for a service's responders.
    pub fn wait_for_responders(service: &[u8], count: u64, timeout: Option<Duration>) -> Self {
        let counted = Counted::Responders(service.to_vec());
        Self::operation(move |client| wait_for_count(client.into(), counted, count, timeout))
    }
}

enum Counted {
    Subscribers(Vec<u8>),
    Responders(Vec<u8>),
}

impl Counted {
    async fn count(&self, client: &AsyncClient) -> Result<u64> {
        match self {
            Self::Subscribers(channel) => client.numsub(channel).await,
            Self::Responders(service) => {
                wire::check_name(service)?;
                let responders = wire::list_responders(client, service).await?;
                // Some may not have announced themselves yet, and the next request must know them all.
                forget_listing(&client.0, service);
                Ok(responders.len() as u64)
            }
        }
    }

    fn timed_out(&self, describe: impl FnOnce(String) -> String) -> Error {
        let what = match self {
            Self::Subscribers(channel) => format!("subscribers on channel '{}'", channel.escape_ascii()),
            Self::Responders(service) => format!("responders for service '{}'", service.escape_ascii()),
        };
        Error::new(ErrorKind::Timeout, describe(what))
    }
}

async fn wait_for_count(
    client: AsyncClient,
    counted: Counted,
    wanted: u64,
    timeout: Option<Duration>,
) -> Result<Reply> {
    let (began, deadline) = (Instant::now(), Deadline::after(timeout));
    let first_deadline = Deadline::after(timeout.map(|timeout| timeout.max(FIRST_ANSWER)));
    let Some(mut count) = wait::until(first_deadline, counted.count(&client)).await? else {
        return Err(
            counted.timed_out(|what| format!("timed out waiting for {what}: the server has not answered"))
        );
    };
    let counting = async {
        while count < wanted && !deadline.has_passed() {
            count = count_again(&client, &counted, count, began.elapsed()).await?;
        }
        Ok(())
    };
    wait::until(deadline, counting).await?;
    if count < wanted {
        return Err(counted.timed_out(|what| format!("timed out with {count} of {wanted} {what}")));
    }
    Ok(Reply::count(count))
}

/// Counts after a pause, or once there may be more than `known`.
async fn count_again(client: &AsyncClient, counted: &Counted, known: u64, waited: Duration) -> Result<u64> {
    let notifier = Notifier::new();
    // The bus forgets the waker when it is dropped.
    let (subscribed, waker) = (notifier.listen(), Arc::new(Waker::from(notifier)));
    let bus = client.0.bus()?;
    let will_be_woken = waited >= BEFORE_SLEEPING
        && matches!(counted, Counted::Subscribers(channel) if bus.wake_on_subscribe(channel, &waker));
    if !will_be_woken {
        wait::sleep((waited.min(BEFORE_SLEEPING) / 5).max(PAUSE)).await?;
    } else if counted.count(client).await? <= known {
        // That count found any subscriber who came before the waker was in place.
        subscribed.await;
    }
    counted.count(client).await
}
