//! The manual's example of an operation, word for word, so that it keeps working.

use std::time::Duration;

use crate::{AsyncClient, Reply, Request, wait};

impl Request {
    /// Waits until a key exists.
    pub fn wait_for_key(key: Vec<u8>) -> Self {
        Self::operation(|client| async move {
            let client = AsyncClient::from(client);
            while client.exists([&key]).await? == 0 {
                wait::sleep(Duration::from_millis(50)).await?;
            }
            Ok(Reply::Nil)
        })
    }
}

#[tokio::test]
async fn the_example_waits_until_the_key_is_set() {
    let client = AsyncClient::connect("memory://wait-for-key").await.unwrap();
    let mut waiting = Box::pin(client.pipeline([Request::wait_for_key(b"ready".into())]));
    assert!(tokio::time::timeout(Duration::from_millis(10), &mut waiting).await.is_err());
    client.set("ready", "yes").await.unwrap();
    assert!(matches!(waiting.await[..], [Ok(Reply::Nil)]));
}
