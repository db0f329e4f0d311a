//! The client's own certificate.

use std::sync::Arc;

use rustls::{
    SignatureScheme,
    client::ResolvesClientCert,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::CertifiedKey,
};

use super::pem::{self, unusable};
use crate::{Pem, Result, sys::Lock};

pub struct Identity {
    certificate: Pem,
    key: Pem,
    provider: Arc<CryptoProvider>,
    /// It serves while the files are half replaced, or after the program has given up its right to them.
    last_read: Lock<Arc<CertifiedKey>>,
}

impl Identity {
    pub fn new(certificate: &Pem, key: &Pem, provider: Arc<CryptoProvider>) -> Result<Self> {
        let last_read = Lock::new(read(certificate, key, &provider)?);
        Ok(Self { certificate: pem::anchored(certificate), key: pem::anchored(key), provider, last_read })
    }
}

fn read(certificate: &Pem, key: &Pem, provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
    let chain: Vec<CertificateDer> = pem::read("the client certificate", certificate)?;
    let mut keys: Vec<PrivateKeyDer> = pem::read("the client key", key)?;
    let key = provider.key_provider.load_private_key(keys.remove(0));
    let key = key.map_err(|cause| unusable("the client key", cause))?;
    match pem::public_key(&chain[0]) {
        None => Err(unusable("the client certificate", "it is not a valid X.509 certificate")),
        Some(public) if key.public_key().is_some_and(|own| own != public) => {
            Err(unusable("the client certificate", "it does not go with the key"))
        }
        Some(_) => Ok(Arc::new(CertifiedKey::new(chain, key))),
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        if let Ok(current) = read(&self.certificate, &self.key, &self.provider) {
            *self.last_read.lock() = current;
        }
        Some(self.last_read.lock().clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

debug_as_name!(Identity);
