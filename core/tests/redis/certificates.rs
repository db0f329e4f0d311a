//! Certificates as people make them with `openssl`, and servers that use them.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::servers::Server;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// A folder with a CA, `ca.crt`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let all = Self(TempDir::new().unwrap());
        all.self_signed("ca", "ca", "");
        all
    }

    pub fn openssl(&self, arguments: &str) {
        let output =
            Command::new("openssl").args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// `openssl req -x509` marks it as a CA unless `more` says otherwise.
    pub fn self_signed(&self, file: &str, common_name: &str, more: &str) {
        self.openssl(&format!(
            "req -x509 {NEW_KEY} -days 2 -subj /CN={common_name} -keyout {file}.key -out {file}.crt {more}"
        ));
    }

    /// Signed by the CA, for alternative names such as `IP:127.0.0.1`.
    pub fn issue(&self, file: &str, names: &str) {
        let claims = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={names}");
        self.self_signed(file, file, &format!("-CA ca.crt -CAkey ca.key {claims}"));
    }

    /// X.509 version 1, which OpenSSL makes before 3.2, and later when it is told to.
    pub fn first_version(&self, file: &str, common_name: &str, signer: &str) {
        let help = Command::new("openssl").args(["req", "-help"]).output().unwrap();
        let has_flag = String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("-x509v1");
        let subject = format!("{NEW_KEY} -subj /CN={common_name} -keyout {file}.key");
        if has_flag {
            self.openssl(&format!("req -x509v1 -config /dev/null {subject} {signer} -out {file}.crt"));
        } else {
            self.sign_request(file, &subject, signer);
        }
    }

    pub fn expired(&self, file: &str, common_name: &str) {
        self.openssl(&format!("req -new {NEW_KEY} -subj /CN={common_name} -keyout {file}.key -out request"));
        self.openssl(&format!("x509 -req -in request -signkey {file}.key -days 0 -out {file}.crt"));
        std::thread::sleep(std::time::Duration::from_millis(1_100));
    }

    fn sign_request(&self, file: &str, subject: &str, signer: &str) {
        let own_key = format!("-signkey {file}.key");
        self.openssl(&format!("req -new {subject} -out request"));
        self.openssl(&format!(
            "x509 -req -in request {} -out {file}.crt",
            if signer.is_empty() { &own_key } else { signer }
        ));
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    pub fn copy(&self, from: &Self, file: &str) {
        fs::copy(from.path(file), self.path(file)).unwrap();
    }

    /// A server's settings for a TLS port that shows this certificate.
    pub fn settings(&self, file: &str, more: &str) -> Vec<String> {
        let [ca, certificate, key] =
            ["ca.crt", &format!("{file}.crt"), &format!("{file}.key")].map(|name| self.path(name));
        let files = ["--tls-ca-cert-file", &ca, "--tls-cert-file", &certificate, "--tls-key-file", &key];
        ["--tls-port", "{port}"]
            .into_iter()
            .chain(files)
            .chain(more.split_whitespace())
            .map(Into::into)
            .collect()
    }

    pub fn serve(&self, file: &str, more: &str) -> Server {
        Server::start_with(&self.settings(file, more).iter().map(String::as_str).collect::<Vec<_>>())
    }
}
