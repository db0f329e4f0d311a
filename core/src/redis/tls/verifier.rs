//! Decides whether a server's certificate is acceptable, and says what to do when it is not.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::{
    certificate::Certificate,
    chain, pem,
    trust::{TrustSource, Trusted},
};

#[derive(Debug)]
pub struct Verifier {
    /// With `None`, the server only has to hold the key of the certificate that it shows.
    pub trust: Option<Arc<TrustSource>>,
    /// The certificate must be for one of these. Never empty.
    pub names: Vec<ServerName<'static>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check(
        &self,
        own: &Certificate,
        intermediates: &[CertificateDer<'_>],
        trusted: &Trusted,
        now: UnixTime,
    ) -> Result<(), Error> {
        if !trusted.certificates.iter().any(|pinned| pinned.der == own.der) {
            chain::check_issued(own, intermediates, trusted, self.algorithms.all, now)?;
            return self.check_alternative_names(own);
        }
        chain::check_pinned(own, trusted, self.algorithms.all, now)?;
        if own.alternative_names.is_some() {
            return self.check_alternative_names(own);
        }
        let is_expected =
            |common: String| self.names.iter().any(|name| common.eq_ignore_ascii_case(&name.to_str()));
        if own.common_name().is_some_and(is_expected) {
            Ok(())
        } else {
            Err(CertificateError::NotValidForName.into())
        }
    }

    fn check_alternative_names(&self, own: &Certificate) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(&own.der)?;
        let is_for_another = || self.names.iter().any(|name| verify_server_name(&parsed, name).is_ok());
        verify_server_name(&parsed, &self.names[0])
            .or_else(|error| if is_for_another() { Ok(()) } else { Err(error) })
    }

    fn with_advice(&self, error: Error, own: &Certificate, trusted: &Trusted) -> Error {
        use CertificateError::*;
        const OPTION: &str = "ssl_ca_certs (tls.ca in Node)";
        let Error::InvalidCertificate(fault) = &error else { return error };
        let advice = match fault {
            UnknownIssuer if trusted.certificates.is_empty() => format!(
                "this system has no root certificates: install them (ca-certificates), or name the CA in {OPTION}"
            ),
            UnknownIssuer => {
                format!("name the CA that signed it in {OPTION}, with that CA's root if it has one")
            }
            Other(_) if own.is_self_signed() => {
                format!("it is self-signed: to trust it, name it in {OPTION}")
            }
            Other(_) | NotValidForName | NotValidForNameContext { .. } if own.alternative_names.is_none() => {
                format!(
                    "it has no subject alternative name: issue it again with one for {}",
                    self.names[0].to_str()
                )
            }
            Other(_) if own.is_marked_as_ca() => {
                format!(
                    "it is marked as a CA: issue it again with CA:FALSE, or name the certificate itself in {OPTION}"
                )
            }
            NotValidForNameContext { .. } => {
                "connect by one of its names, or give one in ssl_server_name (tls.servername in Node)"
                    .to_owned()
            }
            _ => return error,
        };
        Error::General(format!("{error}; {advice}"))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            let own = Certificate::parse(certificate)?;
            trust.check(|trusted| {
                self.check(&own, intermediates, trusted, now)
                    .map_err(|error| self.with_advice(error, &own, trusted))
            })?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        // rustls checks a bare key only for TLS 1.3.
        let key = pem::public_key(certificate).ok_or(CertificateError::BadEncoding)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        match algorithms
            .any(|&algorithm| key.verify_signature(algorithm, message, signed.signature()).is_ok())
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let key = pem::public_key(certificate).ok_or(CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
