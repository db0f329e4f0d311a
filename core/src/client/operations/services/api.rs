//! Services, as Rust's blocking and async clients and the bindings have them.

use std::time::Duration;

use super::{
    body::Body,
    caller,
    incoming::ServiceRequest,
    receiver::{Receiver, ReceiverStream},
    responder::Requests,
    watch::{ChannelChanges, ChannelCount},
    wire::{self, Verdict},
};
use crate::{
    AsyncClient, Client, Loan, Result, Scope,
    client::drivers::{Items, Task},
    limits, wait,
};

/// A service's requests. An [`ErrorKind::Responder`](crate::ErrorKind::Responder) among them says that some
/// were lost or malformed, and the rest still come.
pub type Responder = Receiver<ServiceRequest>;
/// A [`Responder`] for async Rust.
pub type AsyncResponder = ReceiverStream<ServiceRequest, AsyncServiceRequest>;
/// Channels, each with its new number of subscribers.
pub type ChannelWatcher = Receiver<ChannelCount>;

impl Client {
    /// Sends `data` to one of a service's responders, and returns its reply. `None` as the timeout waits for ever.
    ///
    /// Fails at once with [`ErrorKind::NoResponder`](crate::ErrorKind::NoResponder) if there is none, and with
    /// [`ErrorKind::Responder`](crate::ErrorKind::Responder) if it fails the request, drops it, loses it or dies.
    pub fn request(
        &self,
        service: impl AsRef<[u8]>,
        data: impl AsRef<[u8]>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>> {
        wait::block_on(caller::request(self, service.as_ref().into(), Body::new(data.as_ref())?, timeout))
    }

    /// Like [`Client::request`], with no copy where the bus allows.
    pub fn request_loan(
        &self,
        service: impl AsRef<[u8]>,
        loan: Loan,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>> {
        wait::block_on(caller::request(self, service.as_ref().into(), Body::loaned(loan), timeout))
    }

    /// Sends `data` to one of a service's responders, and waits for no reply.
    pub fn dispatch(&self, service: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<()> {
        wait::block_on(caller::dispatch(self, service.as_ref().into(), Body::new(data.as_ref())?))
    }

    /// Like [`Client::dispatch`], with no copy where the bus allows.
    pub fn dispatch_loan(&self, service: impl AsRef<[u8]>, loan: Loan) -> Result<()> {
        wait::block_on(caller::dispatch(self, service.as_ref().into(), Body::loaned(loan)))
    }

    /// Becomes one of a service's responders. It is reachable when this returns.
    pub fn requests(&self, service: impl AsRef<[u8]>) -> Result<Responder> {
        Receiver::begin(self.request_items(service.as_ref())?)
    }

    /// Gives each channel that matches a glob and has subscribers, and then each change of a count.
    /// Changes that come close together may be merged.
    pub fn watch_channels(&self, pattern: impl AsRef<[u8]>) -> Result<ChannelWatcher> {
        Receiver::begin(self.channel_items(pattern.as_ref())?)
    }
}

/// For the bindings.
#[doc(hidden)]
impl Client {
    pub fn call_task(&self, service: &[u8], body: Body, timeout: Option<Duration>) -> Task<Vec<u8>> {
        let (client, service) = (self.clone(), service.into());
        self.task(true, async move { caller::request(&client, service, body, timeout).await })
    }

    pub fn dispatch_task(&self, service: &[u8], body: Body) -> Task<()> {
        let (client, service) = (self.clone(), service.into());
        self.task(false, async move { caller::dispatch(&client, service, body).await })
    }

    pub fn request_items(&self, service: &[u8]) -> Result<Items<Result<ServiceRequest>>> {
        wire::check_name(service).map(|()| Items::new(self, Box::new(Requests::new(self, service))))
    }

    pub fn channel_items(&self, pattern: &[u8]) -> Result<Items<Result<ChannelCount>>> {
        limits::check_name(Scope::Pattern, pattern)?;
        Ok(Items::new(self, Box::new(ChannelChanges::new(self, pattern)?)))
    }
}

impl AsyncClient {
    /// See [`Client::request`]. If the call is dropped, the request may still be handled, and its reply is discarded.
    pub async fn request(
        &self,
        service: impl AsRef<[u8]>,
        data: impl AsRef<[u8]>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>> {
        caller::request(&self.0, service.as_ref().into(), Body::new(data.as_ref())?, timeout).await
    }

    /// See [`Client::request_loan`].
    pub async fn request_loan(
        &self,
        service: impl AsRef<[u8]>,
        loan: Loan,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>> {
        caller::request(&self.0, service.as_ref().into(), Body::loaned(loan), timeout).await
    }

    /// See [`Client::dispatch`].
    pub async fn dispatch(&self, service: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<()> {
        caller::dispatch(&self.0, service.as_ref().into(), Body::new(data.as_ref())?).await
    }

    /// See [`Client::dispatch_loan`].
    pub async fn dispatch_loan(&self, service: impl AsRef<[u8]>, loan: Loan) -> Result<()> {
        caller::dispatch(&self.0, service.as_ref().into(), Body::loaned(loan)).await
    }

    /// See [`Client::requests`].
    pub async fn requests(&self, service: impl AsRef<[u8]>) -> Result<AsyncResponder> {
        ReceiverStream::begin(self.0.request_items(service.as_ref())?).await
    }

    /// See [`Client::watch_channels`].
    pub async fn watch_channels(&self, pattern: impl AsRef<[u8]>) -> Result<ReceiverStream<ChannelCount>> {
        ReceiverStream::begin(self.0.channel_items(pattern.as_ref())?).await
    }
}

/// A [`ServiceRequest`] whose answers are `async fn`s. An answer that has begun is sent even if its call is dropped.
#[derive(Debug)]
pub struct AsyncServiceRequest(ServiceRequest);

impl From<ServiceRequest> for AsyncServiceRequest {
    fn from(request: ServiceRequest) -> Self {
        Self(request)
    }
}

impl AsyncServiceRequest {
    /// See [`ServiceRequest::data`].
    pub fn data(&self) -> &[u8] {
        self.0.data()
    }

    /// See [`ServiceRequest::reply`].
    pub async fn reply(&self, data: impl AsRef<[u8]>) -> Result<()> {
        self.0.replier.answer(Verdict::Reply, Body::new(data.as_ref())?)?.await
    }

    /// See [`ServiceRequest::reply_loan`].
    pub async fn reply_loan(&self, loan: Loan) -> Result<()> {
        self.0.replier.answer(Verdict::Reply, Body::loaned(loan))?.await
    }

    /// See [`ServiceRequest::fail`].
    pub async fn fail(&self, why: impl AsRef<[u8]>) -> Result<()> {
        self.0.replier.answer(Verdict::Error, Body::new(why.as_ref())?)?.await
    }
}
