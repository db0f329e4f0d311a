//! Builds the `{"type", "pattern", "channel", "data"}` dict of an event.

use std::sync::OnceLock;

use nearcast::{Event, Message};
use pyo3::{
    prelude::*,
    types::{PyDict, PyInt, PyString},
};

use crate::codec::{Codec, Received};

static SHAPES: OnceLock<Shapes> = OnceLock::new();

/// Copying a dict and replacing values is much faster than filling a new one.
struct Shapes {
    message: Py<PyDict>,
    pmessage: Py<PyDict>,
    smessage: Py<PyDict>,
    pattern: Py<PyString>,
    channel: Py<PyString>,
    data: Py<PyString>,
}

pub fn prepare(py: Python<'_>) -> PyResult<()> {
    let key = |name| PyString::intern(py, name).unbind();
    let shapes = Shapes {
        message: blank(py, "message")?.unbind(),
        pmessage: blank(py, "pmessage")?.unbind(),
        smessage: blank(py, "smessage")?.unbind(),
        pattern: key("pattern"),
        channel: key("channel"),
        data: key("data"),
    };
    SHAPES.get_or_init(|| shapes);
    Ok(())
}

fn blank<'py>(py: Python<'py>, word: &str) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item(PyString::intern(py, "type"), PyString::intern(py, word))?;
    for key in ["pattern", "channel", "data"] {
        dict.set_item(PyString::intern(py, key), py.None())?;
    }
    Ok(dict)
}

#[derive(Clone, Copy)]
enum Kind {
    Message,
    PatternMessage,
    ShardMessage,
    Notice(&'static str),
}

/// An event copied out of the subscriber, with the steps that may run Python code still to do.
pub struct Parts<'py> {
    kind: Kind,
    pattern: Option<Received<'py>>,
    channel: Option<Received<'py>>,
    data: Option<Received<'py>>,
}

/// The objects of the last message's channel and pattern, which the next usually shares.
#[derive(Default)]
pub struct Names {
    channel: LastName,
    pattern: LastName,
}

#[derive(Default)]
struct LastName {
    bytes: Vec<u8>,
    object: Option<Py<PyAny>>,
}

impl LastName {
    #[inline]
    fn receive<'py>(&mut self, py: Python<'py>, codec: &Codec, name: &[u8]) -> Received<'py> {
        if let Some(object) = self.object.as_ref().filter(|_| self.bytes == name) {
            return Received::Ready(object.bind(py).clone());
        }
        let received = codec.receive(py, name);
        if let Received::Ready(object) = &received {
            name.clone_into(&mut self.bytes);
            if let Some(old) = self.object.replace(object.clone().unbind()) {
                old.drop_ref(py);
            }
        }
        received
    }
}

impl<'py> Parts<'py> {
    #[inline]
    pub fn new(py: Python<'py>, codec: &Codec, names: &mut Names, event: Event<&[u8]>) -> Self {
        let number = |count: u64| Received::Ready(PyInt::new(py, count).into_any());
        let (name, data) = match event {
            Event::Message(message) => return Self::message(py, codec, names, message),
            Event::Subscribed { name, count, .. } => (Some(name), Some(number(count))),
            Event::Unsubscribed { name, count, .. } => (name, Some(number(count))),
            Event::Pong(data) => (None, Some(codec.receive(py, data))),
            Event::Gap { lost } => (None, lost.map(number)),
        };
        let channel = name.map(|name| codec.receive(py, name));
        Self { kind: Kind::Notice(event.word()), pattern: None, channel, data }
    }

    #[inline]
    fn message(py: Python<'py>, codec: &Codec, names: &mut Names, message: Message<&[u8]>) -> Self {
        Self {
            kind: match message {
                Message { pattern: Some(_), .. } => Kind::PatternMessage,
                Message { sharded: true, .. } => Kind::ShardMessage,
                _ => Kind::Message,
            },
            pattern: message.pattern.map(|pattern| names.pattern.receive(py, codec, pattern)),
            channel: Some(names.channel.receive(py, codec, message.channel)),
            data: Some(codec.receive(py, message.data)),
        }
    }

    #[inline]
    pub fn is_message(&self) -> bool {
        !matches!(self.kind, Kind::Notice(_))
    }

    #[inline]
    pub fn into_dict(self, py: Python<'py>, codec: &Codec) -> PyResult<Bound<'py, PyDict>> {
        let shapes = SHAPES.get().expect("the module was initialised");
        let dict = match self.kind {
            Kind::Message => shapes.message.bind(py).copy(),
            Kind::PatternMessage => shapes.pmessage.bind(py).copy(),
            Kind::ShardMessage => shapes.smessage.bind(py).copy(),
            Kind::Notice(word) => blank(py, word),
        }?;
        let fill = |key: &Py<PyString>, value: Option<Received<'py>>| {
            value.map_or(Ok(()), |value| dict.set_item(key.bind(py), codec.finish(value)?))
        };
        fill(&shapes.pattern, self.pattern)?;
        fill(&shapes.channel, self.channel)?;
        fill(&shapes.data, self.data)?;
        Ok(dict)
    }
}
