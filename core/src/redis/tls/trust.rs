//! The certificates that a client trusts.

use std::sync::Arc;

use rustls::{RootCertStore, pki_types::CertificateDer};

use super::pem::{self, unusable};
use crate::{Pem, Result, sys::Lock};

pub struct TrustSource {
    ca: Option<Pem>,
    extra_roots: Option<Pem>,
    last_read: Lock<Option<Arc<Trusted>>>,
}

pub struct Trusted {
    pub certificates: Vec<CertificateDer<'static>>,
    pub roots: RootCertStore,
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
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Trusted { certificates, roots })
    }
}

fn read_named(ca: &Pem) -> Result<Arc<Trusted>> {
    let (certificates, mut roots) =
        (pem::read::<CertificateDer>("the CA certificate", ca)?, RootCertStore::empty());
    for certificate in &certificates {
        roots.add(certificate.clone()).map_err(|cause| unusable("the CA certificate", cause))?;
    }
    Ok(Arc::new(Trusted { certificates, roots }))
}

debug_as_name!(TrustSource);
