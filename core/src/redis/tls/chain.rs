//! Finds a chain from a server's certificate to a trusted root, and accepts it only if OpenSSL would.
//!
//! webpki finds chains and checks their signatures. It takes any root for an unrestricted CA and
//! reads no key usage, so each chain that it finds is checked again here.

use std::{cell::Cell, iter, sync::Arc};

use rustls::{
    CertificateError::{self, InvalidPurpose, NotValidForName, UnknownIssuer},
    Error, OtherError,
    pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime},
};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_cert::ext::pkix::{NameConstraints, name::GeneralName};

use super::{certificate::Certificate, trust::Trusted};

/// For a certificate that is itself trusted. It needs no issuer, but those of its issuers that are trusted must be valid.
pub fn check_pinned(
    own: &Certificate,
    trusted: &Trusted,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    now: UnixTime,
) -> Result<(), Error> {
    let mut chain = vec![own];
    while let Some(last) = chain.last().filter(|last| !last.is_self_signed()) {
        let is_new = |issuer: &&Certificate| chain.iter().all(|known| known.der != issuer.der);
        let issuers =
            trusted.certificates.iter().filter(|issuer| last.names_as_issuer(issuer)).filter(is_new);
        let Some(issuer) = issuers.min_by_key(|issuer| issuer.check_dates(now).is_err()) else { break };
        chain.push(issuer);
    }
    // webpki also judges keys and digests, but takes neither version 1 nor a CA for a server.
    let suits_webpki = !own.is_marked_as_ca() && EndEntityCert::try_from(&own.der).is_ok();
    match chain[1..].last() {
        Some(root) if root.is_self_signed() && suits_webpki => {
            check_issued(own, &[], trusted, algorithms, now)
        }
        _ => check(&chain, now),
    }
}

pub fn check_issued(
    own: &Certificate,
    shown: &[CertificateDer<'_>],
    trusted: &Trusted,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    now: UnixTime,
) -> Result<(), Error> {
    let (roots, trusted_intermediates): (Vec<_>, Vec<_>) =
        trusted.certificates.iter().partition(|certificate| certificate.is_self_signed());
    let (roots, anchors): (Vec<_>, Vec<_>) = roots
        .into_iter()
        .filter_map(|root| Some((root, webpki::anchor_from_trusted_cert(&root.der).ok()?)))
        .unzip();
    // What is trusted of a CA overrules what the server shows of it.
    let shown: Vec<_> = shown.iter().filter_map(|der| Certificate::parse(der).ok()).collect();
    let is_unknown =
        |shown: &&Certificate| !trusted.certificates.iter().any(|known| is_same_ca(known, shown));
    let intermediates: Vec<_> =
        trusted_intermediates.into_iter().chain(shown.iter().filter(is_unknown)).collect();
    let encoded: Vec<_> = intermediates.iter().map(|certificate| certificate.der.clone()).collect();

    let refusal = Cell::new(None);
    let check_path = |path: &VerifiedPath<'_>| {
        let between = path.intermediate_certificates();
        let between =
            between.filter_map(|found| intermediates.iter().copied().find(|one| one.der == found.der()));
        let root = anchors.element_offset(path.anchor()).ok_or(webpki::Error::UnknownIssuer)?;
        let chain: Vec<_> = iter::once(own).chain(between).chain([roots[root]]).collect();
        check(&chain, now).map_err(|error| {
            refusal.set(Some(error));
            // This has webpki go on to the next chain.
            webpki::Error::UnknownIssuer
        })
    };
    own.check_as_server(now)?;
    let start = EndEntityCert::try_from(&own.der).map_err(convert)?;
    let usage = KeyUsage::server_auth();
    match start.verify_for_usage(algorithms, &anchors, &encoded, now, usage, None, Some(&check_path)) {
        Ok(_) => Ok(()),
        Err(error) => Err(refusal.take().unwrap_or_else(|| convert(error))),
    }
}

fn is_same_ca(one: &Certificate, other: &Certificate) -> bool {
    one.fields.subject() == other.fields.subject()
        && one.fields.subject_public_key_info() == other.fields.subject_public_key_info()
}

fn convert(error: webpki::Error) -> Error {
    Error::InvalidCertificate(match error {
        webpki::Error::UnknownIssuer => UnknownIssuer,
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::CertExpired { time, not_after } => {
            CertificateError::ExpiredContext { time, not_after }
        }
        other => CertificateError::Other(OtherError(Arc::new(other))),
    })
}

/// The chain starts with the server's certificate.
fn check(chain: &[&Certificate], now: UnixTime) -> Result<(), Error> {
    chain[0].check_as_server(now)?;
    for (place, issuer) in chain.iter().enumerate().skip(1) {
        if !chain[place - 1].names_as_issuer(issuer) {
            return Err(chain[place - 1].refusal(UnknownIssuer, "names another certificate of its issuer"));
        }
        issuer.check_as_issuer(place + 1 == chain.len(), now)?;
        // A CA's certificate for its own next key does not count.
        let below = chain[1..place].iter().filter(|ca| ca.fields.subject() != ca.fields.issuer()).count();
        let most = issuer.basic_constraints.as_ref().and_then(|constraints| constraints.path_len_constraint);
        if let Some(most) = most.filter(|&most| below > usize::from(most)) {
            return Err(issuer.refusal(InvalidPurpose, format_args!("allows only {most} CAs below it")));
        }
        if issuer.name_constraints.as_ref().is_some_and(|constraints| !obeys(&chain[..place], constraints)) {
            return Err(
                issuer.refusal(NotValidForName, "has name constraints that a certificate below it breaks")
            );
        }
    }
    Ok(())
}

/// webpki constrains only alternative names. OpenSSL also constrains the email address in a subject,
/// and a server's common name that stands in for a host name.
fn obeys(chain: &[&Certificate], constraints: &NameConstraints) -> bool {
    let allows = |is_within: &dyn Fn(&GeneralName) -> Option<bool>| {
        let [permitted, excluded] = [&constraints.permitted_subtrees, &constraints.excluded_subtrees]
            .map(|subtrees| subtrees.iter().flatten().filter_map(|subtree| is_within(&subtree.base)).max());
        permitted != Some(false) && excluded != Some(true)
    };
    let mut emails =
        chain.iter().filter_map(|certificate| certificate.fields.subject().email_address().ok()?);
    host_names(chain[0]).iter().all(|host| allows(&|base| is_host_within(host, base)))
        && emails.all(|email| allows(&|base| is_email_within(email.as_str(), base)))
}

fn host_names(certificate: &Certificate) -> Vec<String> {
    let alternative = certificate.alternative_names.iter().flat_map(|names| &names.0);
    let hosts: Vec<_> = alternative
        .filter_map(|name| if let GeneralName::DnsName(host) = name { Some(host.to_string()) } else { None })
        .collect();
    let looks_like_host = |name: &String| {
        name.contains('.') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    if hosts.is_empty() { Vec::from_iter(certificate.common_name().filter(looks_like_host)) } else { hosts }
}

/// `None` if the constraint is on another kind of name.
fn is_host_within(host: &str, base: &GeneralName) -> Option<bool> {
    let GeneralName::DnsName(base) = base else { return None };
    let (host, base) = (host.to_ascii_lowercase(), base.as_str().to_ascii_lowercase());
    let is_whole_labels = |rest: &str| rest.is_empty() || rest.ends_with('.') || base.starts_with('.');
    Some(base.is_empty() || host.strip_suffix(&base).is_some_and(is_whole_labels))
}

/// The constraint is one mailbox, one host, or with a leading dot the hosts of a domain.
fn is_email_within(email: &str, base: &GeneralName) -> Option<bool> {
    let GeneralName::Rfc822Name(base) = base else { return None };
    let (mailbox, host) = email.rsplit_once('@').unwrap_or(("", email));
    let (only_mailbox, base) = base.as_str().rsplit_once('@').unwrap_or((mailbox, base.as_str()));
    let (host, base) = (host.to_ascii_lowercase(), base.to_ascii_lowercase());
    Some(mailbox == only_mailbox && (host == base || base.starts_with('.') && host.ends_with(&base)))
}
