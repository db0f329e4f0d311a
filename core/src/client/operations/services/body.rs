//! The data of a request or an answer, on its way out.

use std::borrow::Borrow;

use crate::{AsyncClient, Loan, Publication, Result, limits, loan::ROOM_FOR_SUFFIX, wait};

/// It may be sent more than once, each time with another envelope.
#[derive(Default)]
pub struct Body {
    /// The data and then the last envelope, unless there is a loan.
    message: Vec<u8>,
    length: usize,
    loan: Option<Box<dyn Borrow<Loan> + Send + Sync>>,
}

impl Body {
    /// Copies `data`.
    pub fn new(data: &[u8]) -> Result<Self> {
        limits::check_payload(data).and_then(|()| limits::check_memory(data.len()))?;
        let mut message = Vec::with_capacity(data.len() + ROOM_FOR_SUFFIX);
        message.extend_from_slice(data);
        Ok(Self { message, length: data.len(), loan: None })
    }

    /// Its first sending makes no copy, where the bus allows.
    pub fn loaned(loan: impl Borrow<Loan> + Send + Sync + 'static) -> Self {
        Self { loan: Some(Box::new(loan)), ..Self::default() }
    }

    /// Returns whether anyone got it.
    pub(super) async fn send(
        &mut self,
        client: &AsyncClient,
        channel: &[u8],
        envelope: &[u8],
    ) -> Result<bool> {
        let loan: Option<&Loan> = self.loan.as_deref().map(Borrow::borrow);
        let shared = loan.and_then(Loan::shared);
        let publication = match shared.and_then(|shared| shared.followed_by(envelope)) {
            Some(message) => Publication { loan: shared, ..Publication::new(channel, message, true) },
            None => {
                if let Some(loan) = loan {
                    *self = Self::new(loan)?;
                }
                self.message.truncate(self.length);
                self.message.extend_from_slice(envelope);
                Publication::new(channel, &self.message, true)
            }
        };
        Ok(client.send(Publication { caller_may_block: wait::may_block(), ..publication }).await? > 0)
    }
}

debug_as_name!(Body);
