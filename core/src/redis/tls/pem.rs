//! Reads certificates and keys.

use std::{fmt::Display, path};

use rustls::pki_types::{
    SubjectPublicKeyInfoDer,
    pem::{self, PemObject},
};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::{Decode, Encode},
};

use crate::{Error, ErrorKind, Pem, Result};

/// rustls reads only version 3 of X.509, and OpenSSL still makes version 1.
pub type AnyCertificate = CertificateInner<Raw>;

/// At least one item.
pub fn read<T: PemObject>(what: &str, source: &Pem) -> Result<Vec<T>> {
    let (what, items): (_, Result<Vec<T>, _>) = match source {
        Pem::File(path) => {
            (format!("{what} {}", path.display()), T::pem_file_iter(path).and_then(Iterator::collect))
        }
        Pem::Text(text) => (what.to_owned(), T::pem_slice_iter(text).collect()),
    };
    match items {
        Ok(items) if !items.is_empty() => Ok(items),
        Err(pem::Error::Io(cause)) => Err(unusable(&what, cause)),
        // The parser's errors quote the text, which may be a key.
        _ => Err(unusable(&what, "it holds none in unencrypted PEM form")),
    }
}

/// The same source, whatever the working directory is when it is read again.
pub fn anchored(source: &Pem) -> Pem {
    match source {
        Pem::File(path) => Pem::File(path::absolute(path).unwrap_or_else(|_| path.clone())),
        Pem::Text(_) => source.clone(),
    }
}

pub fn public_key(certificate: &[u8]) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let certificate = AnyCertificate::from_der(certificate).ok()?;
    certificate.tbs_certificate().subject_public_key_info().to_der().ok().map(Into::into)
}

pub fn unusable(what: &str, cause: impl Display) -> Error {
    Error::new(ErrorKind::Argument, format!("cannot use {what}: {cause}"))
}
