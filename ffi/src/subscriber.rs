//! Reading a subscriber's stream.

use std::{ffi::c_int, mem::MaybeUninit, time::Duration};

use atomic_refcell::AtomicRefCell;
use nearcast::{Result, SubscriberHandle, bindings::RawHandle};

use crate::{
    boundary::{create, free, given, guard, put, refuse, timeout},
    client::Client,
    message::Message,
    readiness::Readiness,
    status::Status,
};

/// One stream of messages, confirmations, pongs and gap reports, in order.
///
/// One thread at a time may call nearcast_receive(), nearcast_subscriber_fd() and
/// nearcast_subscriber_backlog(). Any thread may make the other calls meanwhile.
pub struct Subscriber {
    pub(crate) handle: SubscriberHandle,
    /// A second reading thread gets an error. That costs one atomic swap a message, where a mutex costs two.
    reader: AtomicRefCell<Reader>,
}

struct Reader {
    stream: nearcast::Subscriber,
    readiness: Option<Readiness>,
}

impl Subscriber {
    #[inline]
    fn read<T: Into<Status>>(
        subscriber: Option<&Self>,
        read: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Status {
        guard(|| {
            let reader = given(subscriber, "subscriber")?.reader.try_borrow_mut();
            read(&mut *reader.map_err(|_| refuse("subscriber", "is being read by another thread"))?)
        })
    }
}

impl Reader {
    #[inline]
    fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Message>> {
        self.readiness.take_if(|readiness| readiness.is_inherited());
        let Some(readiness) = &mut self.readiness else {
            return Ok(self.stream.receive(timeout)?.map(Message::from));
        };
        let received = receive_polled(&mut self.stream, readiness, timeout);
        // More may be queued, and only a receive that found nothing registers the waker.
        if !matches!(received, Ok(None)) {
            readiness.set_readable();
        }
        received
    }
}

fn receive_polled(
    stream: &mut nearcast::Subscriber,
    readiness: &mut Readiness,
    timeout: Option<Duration>,
) -> Result<Option<Message>> {
    if let Some(event) = stream.try_receive()? {
        return Ok(Some(event.into()));
    }
    readiness.clear()?;
    let mut message = stream.poll_receive(&readiness.watch)?.map(Message::from);
    if message.is_none() && timeout != Some(Duration::ZERO) {
        message = stream.receive(timeout)?.map(Message::from);
    }
    Ok(message)
}

/// Makes a subscriber with no subscriptions.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_subscriber_new(
    client: Option<&Client>,
    subscriber: Option<&mut MaybeUninit<Option<Box<Subscriber>>>>,
) -> Status {
    create(subscriber, "subscriber", || {
        let stream = given(client, "client")?.0.subscriber()?;
        Ok(Subscriber {
            handle: stream.handle(),
            reader: AtomicRefCell::new(Reader { stream, readiness: None }),
        })
    })
}

/// Unsubscribes and frees. To stop a thread that is receiving, first close the subscriber and
/// join the thread.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_subscriber_free(subscriber: Option<Box<Subscriber>>) {
    free(subscriber);
}

/// Fills `message` with the next item of the stream, without copying its bytes.
/// Returns NEARCAST_TIMEOUT if none comes within `timeout_ms`.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_receive(
    subscriber: Option<&Subscriber>,
    timeout_ms: c_int,
    message: Option<&mut MaybeUninit<Message>>,
) -> Status {
    Subscriber::read(subscriber, |reader| {
        let message = given(message, "message")?;
        let received = reader.receive(timeout(timeout_ms))?.map(|received| message.write(received));
        Ok(Status::ok_or_timeout(received.is_some()))
    })
}

/// A descriptor to watch for reading with poll, epoll or kqueue. Do not read or close it.
///
/// It is readable whenever there is something to receive, and stays so until a receive returns
/// NEARCAST_TIMEOUT. It lasts as long as the subscriber; a forked child must ask for its own.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_subscriber_fd(
    subscriber: Option<&Subscriber>,
    fd: Option<&mut MaybeUninit<RawHandle>>,
) -> Status {
    Subscriber::read(subscriber, |reader| {
        let fd = given(fd, "fd")?;
        let own = reader.readiness.take().filter(|readiness| !readiness.is_inherited());
        fd.write(reader.readiness.insert(own.map_or_else(Readiness::new, Ok)?).export_fd());
        Ok(())
    })
}

/// How many messages are unread, and the bytes of their payloads. Either output may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_subscriber_backlog(
    subscriber: Option<&Subscriber>,
    messages: Option<&mut MaybeUninit<u64>>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> Status {
    Subscriber::read(subscriber, |reader| {
        let backlog = reader.stream.backlog()?;
        put(messages, backlog.messages);
        put(bytes, backlog.bytes);
        Ok(())
    })
}
