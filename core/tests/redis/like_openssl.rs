//! Gives each certificate of a chain each of many traits, and has `openssl verify` judge the chain.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

use nearcast::{Client, ErrorKind};

use crate::certificates::Certificates;

/// Extensions with `;` between them, and flags for `openssl ca`. An extension with no value is left out.
const TRAITS: &[&str] = &[
    "",
    "-startdate 20200101000000Z -enddate 20210101000000Z",
    "-startdate 20900101000000Z -enddate 20910101000000Z",
    "-md sha1",
    "-md sha384",
    RSA_1024,
    RSA_2048,
    VERSION_1,
    "basicConstraints=",
    "basicConstraints=; keyUsage=keyCertSign,digitalSignature",
    "basicConstraints=; nsCertType=sslCA,server",
    "basicConstraints=; nsCertType=emailCA,server",
    "basicConstraints=CA:FALSE",
    "basicConstraints=CA:FALSE; keyUsage=keyCertSign,digitalSignature",
    "basicConstraints=CA:TRUE",
    "basicConstraints=CA:TRUE,pathlen:0",
    "basicConstraints=CA:TRUE,pathlen:1",
    "basicConstraints=DER:05:00",
    "keyUsage=keyCertSign",
    "keyUsage=critical,digitalSignature",
    "keyUsage=keyAgreement",
    "keyUsage=nonRepudiation,cRLSign",
    "keyUsage=DER:05:00",
    "extendedKeyUsage=serverAuth,clientAuth",
    "extendedKeyUsage=clientAuth",
    "extendedKeyUsage=anyExtendedKeyUsage",
    "nsCertType=client",
    "nsCertType=server",
    "nameConstraints=critical,permitted;DNS:cache.test",
    "nameConstraints=critical,permitted;DNS:other.test",
    "nameConstraints=excluded;DNS:cache.test",
    "nameConstraints=DER:05:00",
    "1.2.3.4=DER:05:00",
    "1.2.3.4=critical,DER:05:00",
    "proxyCertInfo=language:id-ppl-anyLanguage",
    "subjectKeyIdentifier=01:02:03",
    "subjectKeyIdentifier=DER:05:00",
    "authorityKeyIdentifier=keyid:always,issuer:always",
    "authorityKeyIdentifier=DER:30:03:80:01:07",
    "authorityKeyIdentifier=DER:30:03:82:01:7f",
    "crlDistributionPoints=DER:05:00",
    "subjectAltName=",
    "subjectAltName=DNS:other.test",
    "subjectAltName=DNS:*.cache.test",
    "subjectAltName=DNS:*.test",
    "subjectAltName=DER:05:00",
];
const RSA_1024: &str = "rsa:1024";
const RSA_2048: &str = "rsa:2048";
const VERSION_1: &str = "version 1";

const HOST: &str = "one.cache.test";
const AS_CA: &str = "basicConstraints=critical,CA:TRUE";
const AS_SERVER: &str = "basicConstraints=CA:FALSE; subjectAltName=DNS:one.cache.test";
const CONFIGURATION: &str = "[ca]\ndefault_ca=ca\ndatabase=index\nnew_certs_dir=.\nserial=serial\npolicy=any\n\
    default_md=sha256\ndefault_days=2\nunique_subject=no\n[any]\ncommonName=supplied\nemailAddress=optional\n";

struct Table {
    files: Certificates,
    /// The rows on which we and OpenSSL differ.
    differences: Vec<String>,
    accepted: usize,
    refused: usize,
}

/// What a client trusts and expects, and what its server shows: its own certificate first.
#[derive(Clone, Copy, Debug)]
struct Row<'a> {
    trusted: &'a [&'a str],
    shown: &'a [&'a str],
    host: &'a str,
}

fn row<'a>(trusted: &'a [&'a str], shown: &'a [&'a str]) -> Row<'a> {
    Row { trusted, shown, host: HOST }
}

impl Table {
    fn new() -> Self {
        let files = Certificates::new();
        for (file, text) in [("configuration", CONFIGURATION), ("index", ""), ("serial", "01")] {
            fs::write(files.path(file), text).unwrap();
        }
        let table = Self { files, differences: Vec::new(), accepted: 0, refused: 0 };
        table.chain("", "", "");
        table
    }

    /// Makes `root`, `middle` and `leaf`, each signed by the one before.
    fn chain(&self, root: &str, middle: &str, leaf: &str) {
        self.make("root", "root", "root", &[AS_CA, root]);
        self.make("middle", "middle", "root", &[AS_CA, middle]);
        self.make("leaf", HOST, "middle", &[AS_SERVER, leaf]);
    }

    /// Makes a certificate for a new key. Later traits replace earlier ones.
    fn make(&self, file: &str, name: &str, signer: &str, traits: &[&str]) {
        let traits: Vec<&str> = traits.iter().flat_map(|text| text.split("; ")).collect();
        if traits.contains(&VERSION_1) {
            let by = format!("-CA {signer}.crt -CAkey {signer}.key");
            return self.files.first_version(file, name, if signer == file { "" } else { &by });
        }
        let key = traits.iter().find(|text| text.starts_with("rsa:"));
        let key = key.unwrap_or(&"ec -pkeyopt ec_paramgen_curve:P-256");
        self.files.openssl(&format!(
            "req -new -newkey {key} -nodes -subj /CN={name} -keyout {file}.key -out {file}.request"
        ));
        self.sign(file, file, signer, &traits);
    }

    /// Makes `file` for the name and the key of `subject`.
    fn sign(&self, file: &str, subject: &str, signer: &str, traits: &[&str]) {
        let given = traits.iter().filter_map(|text| text.split_once('='));
        let mut extensions: indexmap::IndexMap<_, _> = [("subjectKeyIdentifier", "hash")].into();
        extensions.extend(given);
        let lines = extensions.iter().filter(|(_, value)| !value.is_empty());
        let text: String = lines.map(|(name, value)| format!("{name}={value}\n")).collect();
        fs::write(self.files.path("extensions"), text).unwrap();
        let flags = traits.iter().find(|text| text.starts_with('-')).unwrap_or(&"");
        let by = if signer == subject { "-selfsign".to_owned() } else { format!("-cert {signer}.crt") };
        self.files.openssl(&format!(
            "ca -batch -notext -config configuration -extfile extensions {by} -keyfile {signer}.key \
             -in {subject}.request -out {file}.crt {flags}"
        ));
    }

    fn bundle(&self, name: &str, files: &[&str]) -> String {
        let read = |file: &&str| fs::read_to_string(self.files.path(&format!("{file}.crt"))).unwrap();
        fs::write(self.files.path(name), files.iter().map(read).collect::<String>()).unwrap();
        self.files.path(name)
    }

    /// Security level 2 is what Python and OpenSSL 3.2 apply to a connection.
    fn openssl_accepts(&self, row: Row<'_>) -> bool {
        let is_ip = row.host.parse::<std::net::IpAddr>().is_ok();
        let mut verify = Command::new("openssl");
        verify
            .args("verify -purpose sslserver -auth_level 2 -no-CApath -no-CAstore".split(' '))
            .args([if is_ip { "-verify_ip" } else { "-verify_hostname" }, row.host])
            .args(["-CAfile", &self.bundle("trusted", row.trusted)])
            .args(["-untrusted", &self.bundle("shown", row.shown)]);
        // A user who names the server's own certificate asks for this.
        if row.trusted.contains(&row.shown[0]) {
            verify.arg("-partial_chain");
        }
        verify.arg(self.files.path(&format!("{}.crt", row.shown[0]))).output().unwrap().status.success()
    }

    /// `Ok` if a command is sent. The server is OpenSSL's, since Redis would not load the weak ones.
    /// `None` if even that server cannot show the certificate.
    fn connect(&self, row: Row<'_>) -> Option<nearcast::Result<()>> {
        let own = |kind| self.files.path(&format!("{}.{kind}", row.shown[0]));
        let mut server = Command::new("openssl");
        server
            .args("s_server -accept 127.0.0.1:0 -naccept 1 -no_dhe -cipher ALL:@SECLEVEL=0".split(' '))
            .args(["-no-CAfile", "-no-CApath", "-no-CAstore", "-cert", &own("crt"), "-key", &own("key")]);
        if row.shown.len() > 1 {
            server.args(["-cert_chain", &self.bundle("rest", &row.shown[1..])]);
        }
        let mut server =
            server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
        let place = lines.find_map(|line| line.strip_prefix("ACCEPT ").map(str::to_owned));
        let trusted = self.bundle("trusted", row.trusted);
        let outcome = place.map(|place| {
            let address = format!("rediss://{place}?ssl_ca_certs={trusted}&ssl_server_name={}", row.host);
            let client = Client::connect(&address)?;
            let ping = thread::spawn(move || client.ping());
            // The server prints what it is sent, and ends when a handshake fails.
            let is_sent = lines.any(|line| line.starts_with('*'));
            server.kill().unwrap();
            let error = ping.join().unwrap().unwrap_err();
            if is_sent { Ok(()) } else { Err(error) }
        });
        server.kill().unwrap();
        server.wait().unwrap();
        outcome
    }

    /// With `may_refuse`, we may be stricter than OpenSSL.
    fn compare(&mut self, label: &str, row: Row<'_>, may_refuse: bool) {
        let is_valid = self.openssl_accepts(row);
        *(if is_valid { &mut self.accepted } else { &mut self.refused }) += 1;
        let outcome = self.connect(row);
        let agrees = match &outcome {
            None => !is_valid,
            Some(Ok(())) => is_valid,
            Some(Err(error)) => {
                let is_about_it = error.message().contains("certificate")
                    && matches!(error.kind(), ErrorKind::Connection | ErrorKind::Argument);
                is_about_it && (!is_valid || may_refuse)
            }
        };
        if !agrees {
            self.differences.push(format!("{label} {row:?}: OpenSSL says {is_valid}, and we {outcome:?}"));
        }
    }

    #[track_caller]
    fn assert_agrees(self) {
        assert!(self.differences.is_empty(), "{}", self.differences.join("\n"));
        assert!(self.accepted > 0 && self.refused > 0);
    }
}

#[test]
fn a_root_is_judged_as_openssl_judges_it() {
    let mut table = Table::new();
    for &odd in TRAITS {
        table.chain(odd, "", "");
        table.make("direct", HOST, "root", &[AS_SERVER]);
        table.compare(odd, row(&["root"], &["leaf", "middle"]), false);
        table.compare(odd, row(&["root"], &["direct", "root"]), false);
    }
    table.assert_agrees();
}

#[test]
fn an_intermediate_is_judged_as_openssl_judges_it_whether_shown_or_trusted() {
    let mut table = Table::new();
    for &odd in TRAITS {
        table.make("middle", "middle", "root", &[AS_CA, odd]);
        table.make("leaf", HOST, "middle", &[AS_SERVER]);
        table.compare(odd, row(&["root"], &["leaf", "middle"]), false);
        table.compare(odd, row(&["middle", "root"], &["leaf"]), false);
    }
    table.assert_agrees();
}

#[test]
fn a_servers_own_certificate_is_judged_as_openssl_judges_it() {
    let mut table = Table::new();
    for &odd in TRAITS {
        table.make("leaf", HOST, "middle", &[AS_SERVER, odd]);
        let is_named_in_manual = odd == VERSION_1 || odd == "subjectAltName=" || odd.contains("CA:TRUE");
        table.compare(odd, row(&["root"], &["leaf", "middle"]), is_named_in_manual);
    }
    table.assert_agrees();
}

#[test]
fn a_certificate_that_the_user_names_is_judged_as_openssl_judges_it() {
    let mut table = Table::new();
    for &odd in TRAITS {
        table.make("own", HOST, "own", &[AS_SERVER, odd]);
        let is_malformed = odd.ends_with("=DER:05:00") && !odd.starts_with("1.");
        table.compare(odd, row(&["own"], &["own"]), is_malformed);
        table.make("leaf", HOST, "middle", &[AS_SERVER, odd]);
        table.compare(odd, row(&["leaf"], &["leaf"]), is_malformed);
        table.compare(odd, row(&["leaf", "middle", "root"], &["leaf"]), is_malformed);
    }
    table.assert_agrees();
}

#[test]
fn a_chain_is_built_as_openssl_builds_it() {
    let mut table = Table::new();
    let expired = TRAITS[1];
    table.make("own", "other.test", "own", &[AS_SERVER, "subjectAltName=DNS:other.test"]);
    table.make("forged", HOST, "own", &[AS_SERVER]);
    table.make("forged_by_leaf", HOST, "leaf", &[AS_SERVER]);
    table.sign("old_root", "root", "root", &[AS_CA, expired]);
    table.sign("new_root", "root", "root", &[AS_CA]);
    table.sign("old_middle", "middle", "root", &[AS_CA, expired]);
    table.sign("crossed", "root", "ca", &[AS_CA]);
    table.make("twin", "root", "twin", &[AS_CA]);
    table.make("by_serial", HOST, "root", &[AS_SERVER, "authorityKeyIdentifier=keyid,issuer:always"]);
    table.make("short", "short", "short", &["basicConstraints=CA:TRUE,pathlen:0"]);
    table.make("rolled", "short", "short", &[AS_CA, "authorityKeyIdentifier=keyid:always"]);
    table.make("by_rolled", HOST, "rolled", &[AS_SERVER]);
    for row in [
        row(&["own"], &["forged"]),
        row(&["own"], &["forged", "own"]),
        row(&["leaf"], &["forged_by_leaf", "leaf"]),
        row(&["leaf", "middle", "root"], &["forged_by_leaf"]),
        row(&["middle"], &["leaf"]),
        row(&["middle"], &["leaf", "middle", "root"]),
        row(&["root"], &["leaf"]),
        row(&["ca"], &["leaf", "middle", "root"]),
        row(&["twin"], &["leaf", "middle"]),
        row(&["twin", "root"], &["leaf", "middle"]),
        row(&["old_root", "new_root"], &["leaf", "middle"]),
        row(&["new_root", "old_root"], &["leaf", "middle", "old_root"]),
        row(&["old_root"], &["leaf", "middle", "new_root"]),
        row(&["root", "old_middle"], &["leaf", "middle"]),
        row(&["root", "middle"], &["leaf", "old_middle"]),
        row(&["ca"], &["leaf", "middle", "crossed"]),
        row(&["ca", "old_root"], &["leaf", "middle", "crossed"]),
        row(&["leaf", "old_middle", "root"], &["leaf"]),
        row(&["leaf", "old_middle", "middle", "root"], &["leaf"]),
        row(&["root"], &["by_serial"]),
        row(&["new_root"], &["by_serial"]),
        row(&["short"], &["by_rolled", "rolled"]),
        row(&["rolled"], &["by_rolled"]),
    ] {
        table.compare("", row, false);
    }
    table.assert_agrees();
}

#[test]
fn names_are_matched_and_constrained_as_openssl_does_it() {
    let mut table = Table::new();
    for constraint in [
        "permitted;DNS:cache.test",
        "permitted;DNS:.cache.test",
        "permitted;DNS:ache.test",
        "excluded;DNS:CACHE.test",
        "permitted;IP:127.0.0.0/255.0.0.0",
        "permitted;IP:10.0.0.0/255.0.0.0",
        "permitted;email:cache.test",
        "permitted;email:.test",
        "permitted;email:other@cache.test",
        "excluded;email:cache.test",
    ] {
        table.make("root", "root", "root", &[AS_CA, &format!("nameConstraints={constraint}")]);
        for name in [HOST, "plain", "plain/emailAddress=me@cache.test"] {
            table.make("leaf", name, "root", &[AS_SERVER, "subjectAltName=IP:127.0.0.1"]);
            table.compare(name, Row { host: "127.0.0.1", ..row(&["root"], &["leaf"]) }, false);
        }
        table.make("leaf", "leaf", "root", &[AS_SERVER]);
        table.compare(constraint, row(&["root", "leaf"], &["leaf"]), false);
    }
    table.assert_agrees();
}
