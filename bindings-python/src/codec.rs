//! Converts between Python values and bytes, by redis-py's rules.

use std::{ops::Deref, slice};

use nearcast::{
    Error, ErrorKind, Publication, Reply,
    bindings::{Payload, copy_word, spare_command},
};
use pyo3::{
    IntoPyObjectExt,
    buffer::PyUntypedBuffer,
    prelude::*,
    types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyMemoryView, PyString, PyTuple},
};

use crate::{
    buffer::{Loan, LoanMemory, SharedPayload},
    error::{OrRaise, exception},
    protect_thread,
};

#[derive(Clone, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Codec {
    encoding: String,
    encoding_errors: String,
    decode_responses: bool,
    is_utf8: bool,
}

/// A value's bytes. They cannot move or be freed, so they may be read without the GIL.
pub enum Encoded<'a, 'py> {
    Borrowed(&'a [u8]),
    Converted(Bound<'py, PyBytes>),
    /// A contiguous one. A thread that writes to it meanwhile garbles the message, as with `socket.send`.
    Buffer(PyUntypedBuffer),
    /// With whether it may be published where it lies.
    Loan(Bound<'py, LoanMemory>, bool),
}

impl Encoded<'_, '_> {
    #[inline(always)]
    pub fn publication<'a>(&'a self, channel: &'a [u8], sharded: bool) -> Publication<'a> {
        match self {
            Encoded::Loan(memory, true) => Publication::loaned(channel, &memory.get().loan, sharded),
            _ => Publication::new(channel, self, sharded),
        }
    }

    #[inline(never)]
    fn other_bytes(&self) -> &[u8] {
        match self {
            Encoded::Borrowed(bytes) => bytes,
            Encoded::Converted(bytes) => bytes.as_bytes(),
            Encoded::Buffer(buffer) if buffer.len_bytes() == 0 => &[],
            // SAFETY: the buffer is contiguous, and stays in place until it is released.
            Encoded::Buffer(buffer) => unsafe {
                slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes())
            },
            Encoded::Loan(memory, _) => &memory.get().loan,
        }
    }
}

impl Deref for Encoded<'_, '_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        if let Encoded::Borrowed(bytes) = self { bytes } else { self.other_bytes() }
    }
}

/// The buffer of a `bytearray`, a numpy array or the like. A scalar such as `numpy.int64` has one too, but
/// its sender means the number, and an array of objects holds only their addresses.
fn array_of_data(value: &Bound<'_, PyAny>) -> Option<PyUntypedBuffer> {
    let buffer = PyUntypedBuffer::get(value).ok()?;
    // The names of a record's fields are between colons.
    let mut types = buffer.format().to_bytes().split(|&byte| byte == b':').step_by(2);
    let has_objects = types.any(|codes| codes.contains(&b'O'));
    (buffer.dimensions() > 0 && !has_objects).then_some(buffer)
}

/// Received bytes, which may still need Python's `bytes.decode` or `memoryview`.
pub enum Decoding<'py> {
    Ready(Bound<'py, PyAny>),
    Undecoded(Bound<'py, PyAny>),
    ToView(Bound<'py, PyAny>),
    Shared(Python<'py>, Payload),
}

impl Codec {
    /// One that leaves replies as bytes.
    pub fn for_encoding(encoding: String, encoding_errors: String) -> Self {
        Self { is_utf8: encoding == "utf-8", encoding, encoding_errors, decode_responses: false }
    }

    #[inline(always)]
    pub fn encode<'a, 'py>(&self, value: &'a Bound<'py, PyAny>) -> PyResult<Encoded<'a, 'py>> {
        self.encode_message(value, 0)
    }

    /// For a value that may be published where it lies. See [`Loan::share`] for `variables`.
    #[inline(always)]
    pub fn encode_message<'a, 'py>(
        &self,
        value: &'a Bound<'py, PyAny>,
        variables: isize,
    ) -> PyResult<Encoded<'a, 'py>> {
        if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            Ok(Encoded::Borrowed(bytes.as_bytes()))
        } else if self.is_utf8
            && let Ok(text) = value.cast_exact::<PyString>()
            && let Ok(text) = text.to_str()
        {
            Ok(Encoded::Borrowed(text.as_bytes()))
        } else {
            self.convert(value, variables)
        }
    }

    pub fn encode_all(&self, values: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
        let Ok(tuple) = values.cast_exact::<PyTuple>() else {
            return self.encode_all(
                PyTuple::new(values.py(), values.try_iter()?.collect::<PyResult<Vec<_>>>()?)?.as_any(),
            );
        };
        let mut words = spare_command(tuple.len());
        for (value, own) in tuple.iter_borrowed().zip(&mut words) {
            copy_word(&self.encode(&value)?, own).or_raise(value.py())?;
        }
        Ok(words)
    }

    /// A command's words. A name such as `PUBSUB NUMSUB` is split.
    pub fn words(&self, command: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
        let mut words = self.encode_all(command)?;
        if words.first().is_some_and(|name| name.is_empty() || name.iter().any(u8::is_ascii_whitespace)) {
            let name = std::mem::take(&mut words[0]);
            let parts = name.split(u8::is_ascii_whitespace).filter(|part| !part.is_empty());
            words.splice(..1, parts.map(<[u8]>::to_vec));
        }
        Ok(words)
    }

    #[inline(never)]
    fn convert<'py>(&self, value: &Bound<'py, PyAny>, variables: isize) -> PyResult<Encoded<'static, 'py>> {
        protect_thread();
        let py = value.py();
        if let Ok(loan) = value.cast_exact::<Loan>() {
            let (memory, is_sealed) = Loan::share(loan, variables);
            return Ok(Encoded::Loan(memory, is_sealed));
        }
        let is_number = value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>();
        let bytes = if value.is_instance_of::<PyBytes>() {
            value.clone()
        } else if value.is_instance_of::<PyString>() {
            value.call_method1("encode", (&self.encoding, &self.encoding_errors))?
        } else if is_number && !value.is_instance_of::<PyBool>() {
            return value.repr()?.encode_utf8().map(Encoded::Converted);
        } else if value.is_instance_of::<PyMemoryView>() {
            match PyUntypedBuffer::get(value) {
                Ok(buffer) if buffer.is_c_contiguous() => return Ok(Encoded::Buffer(buffer)),
                _ => py.get_type::<PyBytes>().call1((value,))?,
            }
        } else if let Some(buffer) = array_of_data(value) {
            match buffer.is_c_contiguous() {
                true => return Ok(Encoded::Buffer(buffer)),
                false => PyMemoryView::from(value)?.call_method0("tobytes")?,
            }
        } else {
            let name = value.get_type().name()?;
            let refusal =
                format!("Invalid input of type: '{name}'. Convert to a bytes, string, int or float first.");
            return Err(exception(py, &Error::new(ErrorKind::Argument, refusal)));
        };
        Ok(Encoded::Converted(bytes.cast_into()?))
    }

    /// The half of decoding that cannot fail or run Python code, so it is safe in `Guarded::with`.
    #[inline]
    pub fn start_decoding<'py>(&self, py: Python<'py>, bytes: &[u8]) -> Decoding<'py> {
        if !self.decode_responses {
            Decoding::Ready(PyBytes::new(py, bytes).into_any())
        } else if self.is_utf8
            && let Ok(text) = str::from_utf8(bytes)
        {
            Decoding::Ready(PyString::new(py, text).into_any())
        } else {
            Decoding::Undecoded(PyBytes::new(py, bytes).into_any())
        }
    }

    #[inline]
    pub fn finish_decoding<'py>(&self, received: Decoding<'py>) -> PyResult<Bound<'py, PyAny>> {
        match received {
            Decoding::Ready(value) => Ok(value),
            other => self.decode_in_python(other),
        }
    }

    #[inline(never)]
    fn decode_in_python<'py>(&self, received: Decoding<'py>) -> PyResult<Bound<'py, PyAny>> {
        let view = |bytes: &Bound<'py, PyAny>| PyMemoryView::from(bytes).map(Bound::into_any);
        match received {
            Decoding::Ready(value) => Ok(value),
            Decoding::Undecoded(bytes) => {
                bytes.call_method1("decode", (&self.encoding, &self.encoding_errors))
            }
            Decoding::ToView(bytes) => view(&bytes),
            Decoding::Shared(py, payload) => view(Bound::new(py, SharedPayload(payload))?.as_any()),
        }
    }

    pub fn decode<'py>(&self, py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        self.finish_decoding(self.start_decoding(py, bytes))
    }

    /// A reply's value. A failure is returned as its exception, so that the other replies are not lost.
    pub fn value_or_exception<'py>(
        &self,
        py: Python<'py>,
        reply: nearcast::Result<Reply>,
    ) -> Bound<'py, PyAny> {
        let value = reply.map_err(|error| exception(py, &error)).and_then(|reply| self.value(py, reply));
        value.unwrap_or_else(|failure| failure.into_value(py).into_bound(py).into_any())
    }

    pub fn value<'py>(&self, py: Python<'py>, reply: Reply) -> PyResult<Bound<'py, PyAny>> {
        match reply {
            Reply::Nil => Ok(py.None().into_bound(py)),
            Reply::Integer(number) => number.into_bound_py_any(py),
            Reply::Status(text) => self.decode(py, text.as_bytes()),
            Reply::Bulk(bytes) => self.decode(py, &bytes),
            Reply::Array(items) => {
                let items: PyResult<Vec<_>> = items.into_iter().map(|item| self.value(py, item)).collect();
                Ok(PyList::new(py, items?)?.into_any())
            }
            Reply::Error(text) => Ok(self.value_or_exception(py, Err(Error::new(ErrorKind::Response, text)))),
        }
    }
}
