//! Turns the TLS options into rustls's. Files are read again for each connection, since they get renewed.

mod certificate;
mod chain;
mod identity;
mod pem;
mod trust;
mod verifier;

use std::{error::Error as _, io, sync::Arc};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, client::Resumption, crypto, pki_types::ServerName,
};

use self::{identity::Identity, pem::unusable, trust::TrustSource, verifier::Verifier};
use super::node::Location;
use crate::{Error, Pem, Result, Tls};

pub(super) struct TlsConnector {
    config: ClientConfig,
    /// `None` accepts any certificate.
    trust: Option<Arc<TrustSource>>,
    /// The one name that certificates must have, if the user gave one.
    server_name: Option<ServerName<'static>>,
    /// Clusters and Sentinels announce IP addresses, while certificates name the hosts that users know.
    address_names: Vec<ServerName<'static>>,
}

impl TlsConnector {
    pub fn new(tls: &Tls, extra_roots: Option<&Pem>, seeds: &[Location]) -> Result<Self> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|cause| unusable("TLS", cause))?
            // Each connection gets a verifier of its own.
            .with_root_certificates(RootCertStore::empty());
        let mut config = match (&tls.certificate, &tls.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err(unusable("the client key", "it has no certificate to go with it")),
            (Some(certificate), key) => {
                let identity = Identity::new(certificate, key.as_ref().unwrap_or(certificate), provider)?;
                builder.with_client_cert_resolver(Arc::new(identity))
            }
        };
        // A resumed session would go on with the certificates that have been replaced.
        config.resumption = Resumption::disabled();
        let trust = (!tls.insecure).then(|| TrustSource::new(tls.ca.as_ref(), extra_roots)).transpose()?;
        let name = |text: &str| ServerName::try_from(text.trim().to_owned());
        let server_name = tls.server_name.as_deref().map(name).transpose();
        Ok(Self {
            config,
            trust: trust.map(Arc::new),
            server_name: server_name.map_err(|_| unusable("the TLS server name", "it is not a host name"))?,
            address_names: seeds.iter().filter_map(|seed| name(seed.host()?).ok()).collect(),
        })
    }

    pub fn begin(&self, host: &str) -> io::Result<ClientConnection> {
        let names = match &self.server_name {
            Some(name) => vec![name.clone()],
            None => [
                vec![ServerName::try_from(host.to_owned()).map_err(io::Error::other)?],
                self.address_names.clone(),
            ]
            .concat(),
        };
        // Only a DNS name can be sent to the server, which may need it to choose a certificate.
        let sent =
            names.iter().find(|name| matches!(name, ServerName::DnsName(_))).unwrap_or(&names[0]).clone();
        let mut config = self.config.clone();
        let algorithms = config.crypto_provider().signature_verification_algorithms;
        let verifier = Verifier { trust: self.trust.clone(), names, algorithms };
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
        ClientConnection::new(Arc::new(config), sent).map_err(io::Error::other)
    }
}

/// The text for a failed handshake. The verifier's refusals are complete without rustls's heading.
pub(super) fn describe(cause: &io::Error) -> String {
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::General(refusal)) => refusal.clone(),
        _ => cause.to_string(),
    }
}

/// Whether one side has refused the other's certificate, which time alone does not mend.
pub(super) fn is_refusal(error: &Error) -> bool {
    use rustls::Error::{AlertReceived, General, InvalidCertificate};
    let cause =
        error.source().and_then(|source| source.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
    matches!(cause, Some(General(_) | InvalidCertificate(_) | AlertReceived(_)))
}
