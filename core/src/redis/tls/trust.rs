//! The certificates that a client trusts.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;

use super::{
    certificate::Certificate,
    pem::{self, unusable},
};
use crate::{Pem, Result, sys::Lock};

pub struct TrustSource {
    ca: Option<Pem>,
    extra_roots: Option<Pem>,
    last_read: Lock<Option<Arc<Trusted>>>,
}

pub struct Trusted {
    pub certificates: Vec<Certificate>,
}

impl TrustSource {
    /// The system's roots are many, so they are not read until a connection needs them.
    pub fn new(ca: Option<&Pem>, extra_roots: Option<&Pem>) -> Result<Self> {
        let last_read = Lock::new(ca.map(read_named).transpose()?);
        Ok(Self { ca: ca.map(pem::anchored), extra_roots: extra_roots.map(pem::anchored), last_read })
    }

    /// The system's roots are read again only if those read before fail `check`.
    pub fn check<E>(&self, check: impl Fn(&Trusted) -> Result<(), E>) -> Result<(), E> {
        let last_read = self.last_read.lock().clone();
        let current = match (&self.ca, last_read) {
            // The file may be half replaced, or the program may have given up its right to it.
            (Some(ca), Some(last_read)) => read_named(ca).unwrap_or(last_read),
            (_, Some(last_read)) if check(&last_read).is_ok() => return Ok(()),
            _ => self.read_system(),
        };
        *self.last_read.lock() = Some(current.clone());
        check(&current)
    }

    fn read_system(&self) -> Arc<Trusted> {
        let mut certificates = rustls_native_certs::load_native_certs().certs;
        certificates.extend(self.extra_roots.iter().flat_map(|extra| pem::read("a root", extra)).flatten());
        Arc::new(Trusted { certificates: certificates.iter().flat_map(Certificate::parse).collect() })
    }
}

/// One malformed certificate in a bundle does not spoil the others.
fn read_named(ca: &Pem) -> Result<Arc<Trusted>> {
    let encoded = pem::read::<CertificateDer>("the CA certificate", ca)?;
    let certificates: Vec<_> = encoded.iter().flat_map(Certificate::parse).collect();
    if certificates.is_empty() {
        return Err(unusable("the CA certificate", "it is not a valid X.509 certificate"));
    }
    Ok(Arc::new(Trusted { certificates }))
}

debug_as_name!(TrustSource);
