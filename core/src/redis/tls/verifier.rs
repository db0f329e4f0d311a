//! Decides whether a server's certificate is acceptable, and says what to do when it is not.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    der::{
        Decode,
        oid::db::rfc5280::{ID_CE_SUBJECT_ALT_NAME, ID_KP_SERVER_AUTH},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage},
};

use super::{
    pem::{self, AnyCertificate},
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
    fn check_chain(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        trusted: &Trusted,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trusted.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        self.check_names(&parsed)
    }

    fn check_names(&self, certificate: &ParsedCertificate<'_>) -> Result<(), Error> {
        let is_for_another =
            |_: &Error| self.names.iter().any(|name| verify_server_name(certificate, name).is_ok());
        verify_server_name(certificate, &self.names[0])
            .or_else(|error| if is_for_another(&error) { Ok(()) } else { Err(error) })
    }

    /// A certificate that is itself among the trusted ones needs no issuer, but all else is checked.
    fn check_pinned(&self, der: &CertificateDer<'_>, now: UnixTime) -> Result<(), Error> {
        let certificate = AnyCertificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        let fields = certificate.tbs_certificate();
        if now.as_secs() < fields.validity().not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        } else if now.as_secs() > fields.validity().not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        let purposes =
            fields.get_extension::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
        if purposes.is_some_and(|(_, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if has_alternative_names(&certificate) {
            return self.check_names(&ParsedCertificate::try_from(der)?);
        }
        let common_name = fields.subject().common_name().ok().flatten();
        let is_named = |name: &ServerName| {
            common_name.as_ref().is_some_and(|own| own.value().eq_ignore_ascii_case(&name.to_str()))
        };
        if self.names.iter().any(is_named) { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
    }

    fn with_advice(&self, error: Error, der: &CertificateDer<'_>, trusted: &Trusted) -> Error {
        use CertificateError::*;
        const OPTION: &str = "ssl_ca_certs (tls.ca in Node)";
        let (Error::InvalidCertificate(fault), Ok(certificate)) = (&error, AnyCertificate::from_der(der))
        else {
            return error;
        };
        let fields = certificate.tbs_certificate();
        let is_ca = matches!(fields.get_extension::<BasicConstraints>(), Ok(Some((_, limits))) if limits.ca);
        let advice = match fault {
            UnknownIssuer if trusted.roots.is_empty() => format!(
                "this system has no root certificates: install them (ca-certificates), or name the CA in {OPTION}"
            ),
            UnknownIssuer => format!("name the CA that signed it in {OPTION}"),
            Other(_) if fields.issuer() == fields.subject() => {
                format!("it is self-signed: to trust it, name it in {OPTION}")
            }
            Other(_) | NotValidForName | NotValidForNameContext { .. }
                if !has_alternative_names(&certificate) =>
            {
                format!(
                    "it has no subject alternative name: issue it again with one for {}",
                    self.names[0].to_str()
                )
            }
            Other(_) if is_ca => {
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

fn has_alternative_names(certificate: &AnyCertificate) -> bool {
    let mut extensions = certificate.tbs_certificate().extensions().into_iter().flatten();
    extensions.any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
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
        let check = |trusted: &Trusted| {
            let outcome = match trusted.certificates.iter().any(|pinned| pinned == certificate) {
                true => self.check_pinned(certificate, now),
                false => self.check_chain(certificate, intermediates, trusted, now),
            };
            outcome.map_err(|error| self.with_advice(error, certificate, trusted))
        };
        self.trust.iter().try_for_each(|trust| trust.check(check)).map(|()| ServerCertVerified::assertion())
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
