//! One certificate, and the rules that OpenSSL has for it and webpki lacks.

use std::fmt::Display;

use rustls::{
    CertificateError::{self, BadEncoding, Expired, InvalidPurpose, NotValidYet, UnhandledCriticalExtension},
    Error,
    pki_types::{CertificateDer, UnixTime},
};
use x509_cert::{
    certificate::{Raw, TbsCertificateInner, Version},
    der::{
        self, Decode,
        asn1::BitStringRef,
        oid::{AssociatedOid, ObjectIdentifier, db::rfc5280::*},
    },
    ext::pkix::{
        AuthorityKeyIdentifier, BasicConstraints, CrlDistributionPoints, ExtendedKeyUsage, KeyUsage,
        NameConstraints, SubjectAltName, SubjectKeyIdentifier, name::GeneralName,
    },
};

use super::pem::AnyCertificate;

const NETSCAPE_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
const NETSCAPE_SERVER: u8 = 0x40;
const NETSCAPE_SERVER_CA: u8 = 0x04;

/// Any other extension is refused if it is critical.
const KNOWN_EXTENSIONS: [ObjectIdentifier; 11] = [
    ID_CE_BASIC_CONSTRAINTS,
    ID_CE_CERTIFICATE_POLICIES,
    ID_CE_CRL_DISTRIBUTION_POINTS,
    ID_CE_EXT_KEY_USAGE,
    ID_CE_INHIBIT_ANY_POLICY,
    ID_CE_KEY_USAGE,
    ID_CE_NAME_CONSTRAINTS,
    ID_CE_POLICY_CONSTRAINTS,
    ID_CE_POLICY_MAPPINGS,
    ID_CE_SUBJECT_ALT_NAME,
    NETSCAPE_TYPE,
];

/// Blocks of IP addresses, AS numbers, and the mark of a proxy. OpenSSL enforces them even if they are not critical.
const REFUSED_EXTENSIONS: [ObjectIdentifier; 3] = [
    ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.1.7"),
    ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.1.8"),
    ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.1.14"),
];

/// A certificate of any version, whose extensions are well formed.
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub fields: TbsCertificateInner<Raw>,
    pub basic_constraints: Option<BasicConstraints>,
    pub name_constraints: Option<NameConstraints>,
    pub alternative_names: Option<SubjectAltName>,
    key_usage: Option<KeyUsage>,
    purposes: Option<ExtendedKeyUsage>,
    netscape_type: Option<u8>,
    key_id: Option<SubjectKeyIdentifier>,
    issuer_id: Option<AuthorityKeyIdentifier>,
}

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Result<Self, Error> {
        Self::decode(der).map_err(|_| BadEncoding.into())
    }

    fn decode(der: &CertificateDer<'_>) -> der::Result<Self> {
        fn extension<'a, T: Decode<'a, Error = der::Error> + AssociatedOid>(
            fields: &'a TbsCertificateInner<Raw>,
        ) -> der::Result<Option<T>> {
            Ok(fields.get_extension()?.map(|(_, value)| value))
        }
        let fields = AnyCertificate::from_der(der)?.tbs_certificate().clone();
        extension::<CrlDistributionPoints>(&fields)?;
        let netscape_type =
            fields.extensions().into_iter().flatten().find(|one| one.extn_id == NETSCAPE_TYPE);
        let netscape_type = netscape_type.map(|one| BitStringRef::from_der(one.extn_value.as_bytes()));
        Ok(Self {
            der: der.clone().into_owned(),
            basic_constraints: extension(&fields)?,
            name_constraints: extension(&fields)?,
            alternative_names: extension(&fields)?,
            key_usage: extension(&fields)?,
            purposes: extension(&fields)?,
            netscape_type: netscape_type.transpose()?.map(|bits| *bits.raw_bytes().first().unwrap_or(&0)),
            key_id: extension(&fields)?,
            issuer_id: extension(&fields)?,
            fields,
        })
    }

    pub fn common_name(&self) -> Option<String> {
        Some(self.fields.subject().common_name().ok()??.value().into_owned())
    }

    pub fn is_marked_as_ca(&self) -> bool {
        self.basic_constraints.as_ref().is_some_and(|constraints| constraints.ca)
    }

    /// Whether it names itself as its issuer. A trusted root's own signature proves nothing, so it is not checked.
    pub fn is_self_signed(&self) -> bool {
        self.names_as_issuer(self)
    }

    pub fn names_as_issuer(&self, issuer: &Self) -> bool {
        let is_identified = |id: &AuthorityKeyIdentifier| {
            let is_another = |name: &GeneralName| matches!(name, GeneralName::DirectoryName(name) if name != issuer.fields.issuer());
            let serial = id.authority_cert_serial_number.as_ref();
            id.key_identifier.as_ref().zip(issuer.key_id.as_ref()).is_none_or(|(id, own)| *id == own.0)
                && serial.is_none_or(|serial| serial.as_bytes() == issuer.fields.serial_number().as_bytes())
                && !id.authority_cert_issuer.iter().flatten().any(is_another)
        };
        self.fields.issuer() == issuer.fields.subject() && self.issuer_id.as_ref().is_none_or(is_identified)
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), Error> {
        let (start, end) = (self.fields.validity().not_before, self.fields.validity().not_after);
        if now.as_secs() < start.to_unix_duration().as_secs() {
            Err(self.refusal(NotValidYet, format_args!("is not valid before {start}")))
        } else if now.as_secs() >= end.to_unix_duration().as_secs() {
            Err(self.refusal(Expired, format_args!("expired at {end}")))
        } else {
            Ok(())
        }
    }

    pub fn check_as_server(&self, now: UnixTime) -> Result<(), Error> {
        self.check_in_any_role(now)?;
        let serves_tls =
            |usage: KeyUsage| usage.digital_signature() || usage.key_encipherment() || usage.key_agreement();
        if !self.key_usage.is_none_or(serves_tls) {
            return Err(self.refusal(InvalidPurpose, "has a key usage that does not allow TLS"));
        }
        if self.netscape_type.is_some_and(|bits| bits & NETSCAPE_SERVER == 0) {
            return Err(self.refusal(InvalidPurpose, "has a Netscape type that is not a server's"));
        }
        Ok(())
    }

    /// Only the last of a chain may lack basic constraints, and it must then show in an older way that it is a CA.
    pub fn check_as_issuer(&self, is_last: bool, now: UnixTime) -> Result<(), Error> {
        self.check_in_any_role(now)?;
        let is_old_root = is_last
            && self.basic_constraints.is_none()
            && (self.fields.version() == Version::V1 && self.is_self_signed()
                || self.key_usage.is_some()
                || self.netscape_type.is_some_and(|bits| bits & NETSCAPE_SERVER_CA != 0));
        if !self.is_marked_as_ca() && !is_old_root {
            return Err(self.refusal(InvalidPurpose, "has signed a certificate, but is not a CA"));
        }
        if self.key_usage.is_some_and(|usage| !usage.key_cert_sign()) {
            return Err(
                self.refusal(InvalidPurpose, "has a key usage that does not allow signing certificates")
            );
        }
        Ok(())
    }

    fn check_in_any_role(&self, now: UnixTime) -> Result<(), Error> {
        self.check_dates(now)?;
        if self.purposes.as_ref().is_some_and(|purposes| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(self.refusal(InvalidPurpose, "has an extended key usage without serverAuth"));
        }
        for extension in self.fields.extensions().into_iter().flatten() {
            let id = &extension.extn_id;
            if REFUSED_EXTENSIONS.contains(id) || extension.critical && !KNOWN_EXTENSIONS.contains(id) {
                return Err(self.refusal(UnhandledCriticalExtension, format_args!("has the extension {id}")));
            }
        }
        Ok(())
    }

    /// An error that names this certificate, since any of a chain may be at fault.
    pub fn refusal(&self, fault: CertificateError, cause: impl Display) -> Error {
        Error::General(format!("{}; \"{}\" {cause}", Error::from(fault), self.fields.subject()))
    }
}
