//! Services: requests that each go to one of a name's responders, over shard channels.
//!
//! Each responder and each caller listens on a channel of its own. A caller picks a responder from a list
//! that it keeps, and a publish that counts 0 has reached no one, so it is safe to try the next.
//! `docs/services.md` gives the channels and the envelope.

mod api;
mod body;
mod caller;
mod calls;
mod incoming;
mod receiver;
mod responder;
mod roster;
mod watch;
pub(crate) mod wire;

pub use api::{AsyncResponder, AsyncServiceRequest, ChannelWatcher, Responder};
pub use body::Body;
pub(crate) use caller::forget_listing;
pub use incoming::{Replier, RequestData, ServiceRequest};
pub use receiver::{Receiver, ReceiverStream};
pub use watch::ChannelCount;
