//! A stream's entry, as the replies to stream commands give it.

use crate::{
    Error, ErrorKind, Reply, Result,
    packed::{Fields, PackedEntry},
    stream_id::StreamId,
};

/// One entry of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEntry {
    /// Such as `1700000000000-0`.
    pub id: String,
    /// Its names and values, in order. A pending entry that has been deleted has none.
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
}

impl From<PackedEntry> for StreamEntry {
    fn from(entry: PackedEntry) -> Self {
        let fields = entry.fields().map(|(name, value)| (name.to_vec(), value.to_vec())).collect();
        Self { id: entry.id.to_string(), fields }
    }
}

pub(crate) fn unexpected() -> Error {
    Error::new(ErrorKind::Response, "ERR the server's reply is not of the type that the command has")
}

/// Nil has none, and an error inside a transaction's reply becomes one.
pub(crate) fn items(reply: Reply) -> Result<Vec<Reply>> {
    match reply {
        Reply::Array(items) => Ok(items),
        Reply::Nil => Ok(Vec::new()),
        Reply::Error(text) => Err(Error::response(text)),
        _ => Err(unexpected()),
    }
}

pub(crate) fn bytes(reply: Reply) -> Result<Vec<u8>> {
    if let Reply::Bulk(bytes) = reply { Ok(bytes) } else { Err(unexpected()) }
}

pub(crate) fn text(reply: Reply) -> Result<String> {
    String::from_utf8(bytes(reply)?).map_err(|_| unexpected())
}

pub(crate) fn pair(reply: Reply) -> Result<[Reply; 2]> {
    items(reply)?.try_into().map_err(|_| unexpected())
}

/// The reply to `XRANGE`, or a run of entries that an embedded bus has packed.
pub(crate) fn packed_entries(reply: Reply) -> Result<Vec<PackedEntry>> {
    let mut run = Vec::new();
    for item in items(reply)? {
        if let Reply::Bulk(packed) = item {
            return Ok(PackedEntry::all_in(packed).collect());
        }
        let [id, words] = pair(item)?;
        let words = items(words)?.into_iter().map(bytes).collect::<Result<Vec<_>>>()?;
        let id = id_in(&id).filter(|_| words.len().is_multiple_of(2)).ok_or_else(unexpected)?;
        Fields(&Fields::pack(&words)).add_to(&mut run, id);
    }
    Ok(PackedEntry::all_in(run).collect())
}

pub(crate) fn entries(reply: Reply) -> Result<Vec<StreamEntry>> {
    Ok(packed_entries(reply)?.into_iter().map(StreamEntry::from).collect())
}

/// The entries in the reply to `XREAD` of one stream.
pub(crate) fn only_stream(reply: Reply) -> Result<Reply> {
    items(reply)?.pop().map_or(Ok(Reply::Nil), |stream| pair(stream).map(|[_, entries]| entries))
}

/// The names and values of an `XINFO` reply.
pub(crate) struct Description(Vec<Reply>);

impl Description {
    pub fn new(reply: Reply) -> Result<Self> {
        items(reply).map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&Reply> {
        let is_named =
            |[known, _]: &&[Reply; 2]| matches!(known, Reply::Bulk(known) if known == name.as_bytes());
        self.0.as_chunks().0.iter().find(is_named).map(|[_, value]| value)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        if let Reply::Integer(number) = self.get(name)? { u64::try_from(*number).ok() } else { None }
    }

    pub fn bytes(&self, name: &str) -> &[u8] {
        if let Some(Reply::Bulk(bytes)) = self.get(name) { bytes } else { &[] }
    }

    pub fn id(&self, name: &str) -> StreamId {
        self.get(name).and_then(id_in).unwrap_or_default()
    }
}

/// An id, or that of an entry.
pub(crate) fn id_in(reply: &Reply) -> Option<StreamId> {
    match reply {
        Reply::Bulk(id) => StreamId::parse(id, 0),
        Reply::Array(entry) => id_in(entry.first()?),
        _ => None,
    }
}
