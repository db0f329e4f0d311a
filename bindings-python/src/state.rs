//! What a Python client's copies, tasks and readers share.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::{codec::Codec, guarded::Guarded};

pub struct ClientState {
    pub client: Guarded<nearcast::Client>,
    pub codec: Codec,
}

impl ClientState {
    pub fn new(py: Python<'_>, client: nearcast::Client, codec: Codec) -> PyResult<Arc<Self>> {
        Ok(Arc::new(Self { client: Guarded::new(py, client)?, codec }))
    }

    pub fn client(&self, py: Python<'_>) -> nearcast::Client {
        self.client.with(py, |client| client.clone())
    }
}
