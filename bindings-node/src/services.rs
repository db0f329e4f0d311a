//! Converts the arguments and the results of services and of `watchChannels`.

use napi::bindgen_prelude::Either3;
use napi_derive::napi;
use nearcast::{
    ChannelCount, Client, Reply, Request, ServiceRequest,
    bindings::{Body, Items, Replier, RequestData, Task},
};

use crate::{
    connection::NativeConnection,
    options::duration,
    task::NativeTask,
    values::{Bytes, CodedError, Value, coded_error},
};

fn body(data: &Bytes) -> Result<Body, CodedError> {
    Body::new(&data.0).map_err(coded_error)
}

fn with_no_result<T: Send + 'static>(task: Task<T>) -> NativeTask {
    NativeTask::new(task, |_| Value::count(None))
}

/// A connection's services.
#[napi]
pub struct NativeServices(Option<Client>);

#[napi]
impl NativeServices {
    #[napi(constructor, catch_unwind)]
    pub fn new(connection: &NativeConnection) -> Result<Self, CodedError> {
        connection.client().map(|client| Self(Some(client)))
    }

    #[napi(catch_unwind)]
    pub fn request(
        &self,
        service: Bytes,
        data: Bytes,
        timeout_ms: f64,
        binary: bool,
    ) -> Result<NativeTask, CodedError> {
        let task = self.client()?.call_task(&service.0, body(&data)?, duration(Some(timeout_ms)));
        Ok(NativeTask::new(task, move |reply| Value::Reply { reply: Reply::Bulk(reply), binary }))
    }

    #[napi(catch_unwind)]
    pub fn dispatch(&self, service: Bytes, data: Bytes) -> Result<NativeTask, CodedError> {
        Ok(with_no_result(self.client()?.dispatch_task(&service.0, body(&data)?)))
    }

    #[napi(catch_unwind)]
    pub fn wait_for_responders(
        &self,
        service: Bytes,
        count: f64,
        timeout_ms: f64,
    ) -> Result<NativeTask, CodedError> {
        let request = Request::wait_for_responders(&service.0, count as u64, duration(Some(timeout_ms)));
        Ok(NativeTask::new(self.client()?.request_task(request), |reply| Value::Reply {
            reply,
            binary: false,
        }))
    }

    #[napi(catch_unwind)]
    pub fn requests(&self, service: Bytes, binary: bool) -> Result<NativeReceiver, CodedError> {
        let items = self.client()?.request_items(&service.0).map_err(coded_error)?;
        Ok(NativeReceiver { source: Source::Requests(items), binary })
    }

    #[napi(catch_unwind)]
    pub fn watch_channels(&self, pattern: Bytes, binary: bool) -> Result<NativeReceiver, CodedError> {
        let items = self.client()?.channel_items(&pattern.0).map_err(coded_error)?;
        Ok(NativeReceiver { source: Source::Channels(items), binary })
    }

    /// Lets go of the client now, rather than when this is collected.
    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.0.take().inspect(Client::end_waits);
    }

    fn client(&self) -> Result<&Client, CodedError> {
        self.0.as_ref().ok_or_else(|| CodedError::new("ERR_NEARCAST_CLOSED", crate::driver::CLOSED))
    }
}

#[napi]
pub struct NativeRequest {
    data: Option<RequestData>,
    replier: Replier,
    binary: bool,
}

#[napi]
impl NativeRequest {
    /// It is given once, so that shared memory is not held until this is collected.
    #[napi(catch_unwind)]
    pub fn take_data(&mut self) -> Option<Value> {
        let reply = Reply::Bulk(self.data.take()?.into());
        Some(Value::Reply { reply, binary: self.binary })
    }

    /// A task, unless the answer has gone already.
    #[napi(catch_unwind)]
    pub fn answer(&self, data: Bytes, is_failure: bool) -> Result<Option<NativeTask>, CodedError> {
        Ok(self.replier.start(body(&data)?, is_failure).map_err(coded_error)?.map(with_no_result))
    }
}

enum Source {
    Requests(Items<nearcast::Result<ServiceRequest>>),
    Channels(Items<nearcast::Result<ChannelCount>>),
}

macro_rules! on_items {
    ($source:expr, $method:ident) => {
        with_no_result(match &$source {
            Source::Requests(items) => items.$method(),
            Source::Channels(items) => items.$method(),
        })
    };
}

/// A responder's requests, or a watcher's changes.
#[napi]
pub struct NativeReceiver {
    source: Source,
    binary: bool,
}

#[napi]
impl NativeReceiver {
    /// A request, a channel and its count, the text of a warning, or null if nothing has been read.
    #[napi(catch_unwind)]
    pub fn take(&self) -> Option<Either3<NativeRequest, Value, String>> {
        let binary = self.binary;
        let item = match &self.source {
            Source::Requests(items) => items.take()?.map(|ServiceRequest { data, replier }| {
                Either3::A(NativeRequest { data: Some(data), replier, binary })
            }),
            Source::Channels(items) => items.take()?.map(|(channel, count)| {
                let reply = Reply::Array(vec![Reply::Bulk(channel), Reply::Integer(count as i64)]);
                Either3::B(Value::Reply { reply, binary })
            }),
        };
        Some(item.unwrap_or_else(|problem| Either3::C(problem.to_string())))
    }

    #[napi(catch_unwind)]
    pub fn begin(&self) -> NativeTask {
        on_items!(self.source, begin)
    }

    /// It ends when there is an item to take, or this has been closed.
    #[napi(catch_unwind)]
    pub fn wait(&self) -> NativeTask {
        on_items!(self.source, wait)
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> NativeTask {
        on_items!(self.source, close)
    }
}
