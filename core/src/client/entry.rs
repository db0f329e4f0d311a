//! A stream's entry, as the replies to stream commands give it.

use crate::{Error, ErrorKind, Reply, Result};

/// One entry of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEntry {
    /// Such as `1700000000000-0`.
    pub id: String,
    /// Its names and values, in order. A pending entry that has been deleted has none.
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
}

pub(super) fn unexpected() -> Error {
    Error::new(ErrorKind::Response, "ERR the server's reply is not of the type that the command has")
}

/// Nil has none, and an error inside a transaction's reply becomes one.
pub(super) fn items(reply: Reply) -> Result<Vec<Reply>> {
    match reply {
        Reply::Array(items) => Ok(items),
        Reply::Nil => Ok(Vec::new()),
        Reply::Error(text) => Err(Error::response(text)),
        _ => Err(unexpected()),
    }
}

pub(super) fn bytes(reply: Reply) -> Result<Vec<u8>> {
    if let Reply::Bulk(bytes) = reply { Ok(bytes) } else { Err(unexpected()) }
}

pub(super) fn text(reply: Reply) -> Result<String> {
    String::from_utf8(bytes(reply)?).map_err(|_| unexpected())
}

pub(super) fn pair(reply: Reply) -> Result<[Reply; 2]> {
    items(reply)?.try_into().map_err(|_| unexpected())
}

/// The reply to `XRANGE`.
pub(super) fn entries(reply: Reply) -> Result<Vec<StreamEntry>> {
    let entry = |reply| {
        let [id, words] = pair(reply)?;
        let mut words = items(words)?.into_iter().map(bytes);
        let fields = std::iter::from_fn(|| {
            Some(words.next()?.and_then(|name| Ok((name, words.next().ok_or_else(unexpected)??))))
        });
        Ok(StreamEntry { id: text(id)?, fields: fields.collect::<Result<_>>()? })
    };
    items(reply)?.into_iter().map(entry).collect()
}

/// The reply to `XREAD` of one stream.
pub(super) fn entries_read(reply: Reply) -> Result<Vec<StreamEntry>> {
    items(reply)?.pop().map_or(Ok(Vec::new()), |stream| pair(stream).and_then(|[_, read]| entries(read)))
}
