//! Builds the `{"type", "pattern", "channel", "data"}` dict of an event.

use std::sync::OnceLock;

use nearcast::{Event, Message};
use pyo3::{
    prelude::*,
    types::{PyDict, PyInt, PyString},
};

use crate::codec::{Codec, Decoding};

static TEMPLATES: OnceLock<Templates> = OnceLock::new();

/// Copying a dict and replacing values is much faster than filling a new one.
struct Templates {
    message: Py<PyDict>,
    pmessage: Py<PyDict>,
    smessage: Py<PyDict>,
    pattern: Py<PyString>,
    channel: Py<PyString>,
    data: Py<PyString>,
}

pub fn prepare(py: Python<'_>) -> PyResult<()> {
    let key = |name| PyString::intern(py, name).unbind();
    let templates = Templates {
        message: empty_event(py, "message")?.unbind(),
        pmessage: empty_event(py, "pmessage")?.unbind(),
        smessage: empty_event(py, "smessage")?.unbind(),
        pattern: key("pattern"),
        channel: key("channel"),
        data: key("data"),
    };
    TEMPLATES.get_or_init(|| templates);
    Ok(())
}

fn empty_event<'py>(py: Python<'py>, word: &str) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item(PyString::intern(py, "type"), PyString::intern(py, word))?;
    for key in ["pattern", "channel", "data"] {
        dict.set_item(PyString::intern(py, key), py.None())?;
    }
    Ok(dict)
}

#[derive(Clone, Copy)]
enum EventKind {
    Message,
    PatternMessage,
    ShardMessage,
    NonMessage(&'static str),
}

/// An event copied out of the subscriber. Making its dict may run Python code, so that is done later.
pub struct RawEvent<'py> {
    kind: EventKind,
    pattern: Option<Decoding<'py>>,
    channel: Option<Decoding<'py>>,
    data: Option<Decoding<'py>>,
}

/// The Python objects for the last channel and pattern, since the next message usually has the same.
#[derive(Default)]
pub struct NameCache {
    channel: CachedName,
    pattern: CachedName,
}

#[derive(Default)]
pub struct CachedName {
    bytes: Vec<u8>,
    object: Option<Py<PyAny>>,
}

impl CachedName {
    #[inline]
    pub fn get_or_decode<'py>(&mut self, py: Python<'py>, codec: &Codec, name: &[u8]) -> Decoding<'py> {
        if let Some(object) = self.object.as_ref().filter(|_| self.bytes == name) {
            return Decoding::Ready(object.bind(py).clone());
        }
        let received = codec.start_decoding(py, name);
        if let Decoding::Ready(object) = &received {
            name.clone_into(&mut self.bytes);
            if let Some(old) = self.object.replace(object.clone().unbind()) {
                old.drop_ref(py);
            }
        }
        received
    }
}

impl<'py> RawEvent<'py> {
    #[inline]
    pub fn new(
        py: Python<'py>,
        codec: &Codec,
        names: &mut NameCache,
        event: Event<&[u8]>,
        payload: impl FnOnce(&[u8]) -> Decoding<'py>,
    ) -> Self {
        let number = |count: u64| Decoding::Ready(PyInt::new(py, count).into_any());
        let (name, data) = match event {
            Event::Message(message) => {
                return Self::message(py, codec, names, message, payload(message.data));
            }
            Event::Subscribed { name, count, .. } => (Some(name), Some(number(count))),
            Event::Unsubscribed { name, count, .. } => (name, Some(number(count))),
            Event::Pong(data) => (None, Some(codec.start_decoding(py, data))),
            Event::Gap { lost } => (None, lost.map(number)),
        };
        let channel = name.map(|name| codec.start_decoding(py, name));
        Self { kind: EventKind::NonMessage(event.word()), pattern: None, channel, data }
    }

    #[inline]
    fn message(
        py: Python<'py>,
        codec: &Codec,
        names: &mut NameCache,
        message: Message<&[u8]>,
        data: Decoding<'py>,
    ) -> Self {
        Self {
            kind: match message {
                Message { pattern: Some(_), .. } => EventKind::PatternMessage,
                Message { sharded: true, .. } => EventKind::ShardMessage,
                _ => EventKind::Message,
            },
            pattern: message.pattern.map(|pattern| names.pattern.get_or_decode(py, codec, pattern)),
            channel: Some(names.channel.get_or_decode(py, codec, message.channel)),
            data: Some(data),
        }
    }

    #[inline]
    pub fn is_message(&self) -> bool {
        !matches!(self.kind, EventKind::NonMessage(_))
    }

    #[inline]
    pub fn into_dict(self, py: Python<'py>, codec: &Codec) -> PyResult<Bound<'py, PyDict>> {
        let templates = TEMPLATES.get().expect("the module was initialised");
        let dict = match self.kind {
            EventKind::Message => templates.message.bind(py).copy(),
            EventKind::PatternMessage => templates.pmessage.bind(py).copy(),
            EventKind::ShardMessage => templates.smessage.bind(py).copy(),
            EventKind::NonMessage(word) => empty_event(py, word),
        }?;
        let fill = |key: &Py<PyString>, value: Option<Decoding<'py>>| {
            value.map_or(Ok(()), |value| dict.set_item(key.bind(py), codec.finish_decoding(value)?))
        };
        fill(&templates.pattern, self.pattern)?;
        fill(&templates.channel, self.channel)?;
        fill(&templates.data, self.data)?;
        Ok(dict)
    }
}
