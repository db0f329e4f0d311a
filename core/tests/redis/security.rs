//! Passwords, ACL users and TLS.

use std::{fs, path::PathBuf};

use nearcast::{
    Client, ErrorKind, Pem, Publication, Reply, Request,
    Scope::{Channel, Pattern},
    ServerOptions, Tls,
};

use crate::{
    UNKNOWN_GAP, assert_fails,
    certificates::Certificates,
    connect, connect_with,
    fixture::*,
    servers::{PATIENCE, Server},
};

const PASSWORD: &str = "secret/#@ 1";
const PASSWORD_IN_URL: &str = "secret%2F%23%40%201";

/// A server with a password, whose TLS port wants a client certificate.
struct Guarded {
    server: Server,
    files: Certificates,
}

impl Guarded {
    fn start() -> Self {
        let files = Certificates::new();
        files.self_signed("stranger", "stranger", "");
        files.issue("server", "IP:127.0.0.1");
        files.issue("client", "DNS:client.invalid");
        let tls = files.settings("server", "");
        let settings: Vec<_> = tls.iter().map(String::as_str).chain(["--requirepass", PASSWORD]).collect();
        Self { server: Server::start_with(&settings), files }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.files.path(name).into()
    }

    fn url(&self) -> String {
        format!("rediss://:{PASSWORD_IN_URL}@127.0.0.1:{}", self.server.setting("--tls-port"))
    }

    /// Settings that the server accepts.
    fn tls(&self) -> Tls {
        let pem = |name| Some(Pem::File(self.file(name)));
        Tls { ca: pem("ca.crt"), certificate: pem("client.crt"), key: pem("client.key"), ..Tls::default() }
    }

    fn ping_with(&self, tls: Tls) -> nearcast::Result<()> {
        connect_with(&self.url(), ServerOptions { tls: Some(tls), ..ServerOptions::default() })?.ping()
    }

    fn as_user(&self, user: &str, password: &str) -> Client {
        let port = self.server.setting("--tls-port");
        let [ca, certificate, key] = ["ca.crt", "client.crt", "client.key"].map(|name| self.file(name));
        connect(&format!(
            "rediss://{user}:{password}@127.0.0.1:{port}?ssl_ca_certs={}&ssl_certfile={}&ssl_keyfile={}",
            ca.display(),
            certificate.display(),
            key.display()
        ))
    }
}

#[test]
fn traffic_of_any_size_flows_over_tls_and_resumes_after_a_restart() {
    let mut guarded = Guarded::start();
    let client = guarded.as_user("", PASSWORD_IN_URL);
    let mut subscriber = listen(&client, Channel, &["c"]);
    let sizes = || [8, 20_000, 8, 6 << 20].into_iter().chain([100; 3_000]).zip(0..);
    let publish = |(size, number)| Request::publish(&Publication::new(b"c", &numbered(number, size), false));
    assert!(client.pipeline(sizes().map(publish)).iter().all(|reply| *reply == Ok(Reply::Integer(1))));
    sizes().for_each(|(size, number)| assert!(payload(next(&mut subscriber)) == numbered(number, size)));
    let echo = numbered(1, 100_000);
    assert!(client.execute([&b"ECHO"[..], &echo]) == Ok(bulk(&echo)));

    guarded.server.restart();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_eq!(client.publish("c", "x"), Ok(1));
}

#[test]
fn the_servers_certificate_is_verified_unless_that_is_turned_off() {
    let guarded = Guarded::start();
    let stranger = Some(Pem::File(guarded.file("stranger.crt")));
    for ca in [None, stranger] {
        assert_fails(guarded.ping_with(Tls { ca, ..guarded.tls() }), ErrorKind::Connection, "UnknownIssuer");
    }
    assert_eq!(guarded.ping_with(Tls { ca: None, insecure: true, ..guarded.tls() }), Ok(()));
    let unverified = format!("{}?ssl_cert_reqs=CERT_NONE&ssl_check_hostname=False", guarded.url());
    let options = ServerOptions { tls: Some(Tls { ca: None, ..guarded.tls() }), ..ServerOptions::default() };
    assert_eq!(connect_with(&unverified, options).unwrap().ping(), Ok(()));

    let (key, certificate) = (guarded.file("client.key"), guarded.file("client.crt"));
    let swap = format!("CONFIG SET tls-cert-file {} tls-key-file {}", certificate.display(), key.display());
    // With the same settings as the last client, it would leave that one a connection that is already verified.
    let other = ServerOptions {
        tls: Some(guarded.tls()),
        client_name: Some("other".into()),
        ..ServerOptions::default()
    };
    connect_with(&guarded.url(), other).unwrap().execute(words(&swap)).unwrap();
    assert_fails(guarded.ping_with(guarded.tls()), ErrorKind::Connection, "not valid for name");
}

#[test]
fn a_client_certificate_may_be_text_and_cannot_be_left_out() {
    let guarded = Guarded::start();
    let both = ["client.crt", "client.key"].map(|name| fs::read(guarded.file(name)).unwrap()).concat();
    assert_eq!(
        guarded.ping_with(Tls { certificate: Some(Pem::Text(both)), key: None, ..guarded.tls() }),
        Ok(())
    );
    let anonymous = Tls { certificate: None, key: None, ..guarded.tls() };
    assert_fails(guarded.ping_with(anonymous), ErrorKind::Connection, "cannot connect");
}

#[test]
fn unusable_tls_files_are_refused_when_connecting() {
    let guarded = Guarded::start();
    let cases = [
        (Tls { ca: Some(Pem::File(guarded.file("absent"))), ..guarded.tls() }, "absent: No such file"),
        (Tls { ca: Some(Pem::Text(b"-----BEGIN secret".to_vec())), ..guarded.tls() }, "CA certificate"),
        (Tls { key: None, ..guarded.tls() }, "client key"),
        (Tls { key: Some(Pem::File(guarded.file("server.key"))), ..guarded.tls() }, "client certificate"),
        (Tls { certificate: None, ..guarded.tls() }, "no certificate"),
    ];
    for (tls, cause) in cases {
        assert_fails(guarded.ping_with(tls), ErrorKind::Argument, cause);
    }
}

#[test]
fn a_wrong_or_missing_password_is_an_authentication_error() {
    let guarded = Guarded::start();
    let with = |password: &str| {
        let options = ServerOptions { password: Some(password.into()), ..ServerOptions::default() };
        connect_with(&guarded.server.url(), options).unwrap()
    };
    assert_eq!(with(PASSWORD).ping(), Ok(()));
    let cases = [
        (with("secret2"), "WRONGPASS"),
        (guarded.as_user("nobody", "secret"), "WRONGPASS"),
        (with(""), "NOAUTH"),
    ];
    for (client, cause) in cases {
        assert_fails(client.publish("c", "x"), ErrorKind::Authentication, cause);
        assert_fails(client.subscriber().unwrap().subscribe(["c"]), ErrorKind::Authentication, cause);
    }
}

#[test]
fn no_password_is_shown_even_when_the_server_repeats_it() {
    let server = Server::start_with(&["--rename-command", "AUTH", "", "--rename-command", "HELLO", ""]);
    let options = ServerOptions { password: Some("secret3".into()), ..ServerOptions::default() };
    let client =
        connect_with(&format!("redis://u:secret1@127.0.0.1:{}?password=secret2", server.port), options)
            .unwrap();
    assert_fails(client.ping(), ErrorKind::Authentication, "unknown command 'AUTH'");
    let shown = format!("{client:?} {} {:?}", client.address(), client.options());
    assert!(shown.contains("127.0.0.1") && !shown.contains("secret"), "{shown}");
}

#[test]
fn a_denied_channel_fails_its_whole_call_and_nothing_else() {
    let guarded = Guarded::start();
    let admin = guarded.as_user("default", PASSWORD_IN_URL);
    admin.execute(words("ACL SETUSER app on >secret +@pubsub +ping &app:*")).unwrap();
    let client = guarded.as_user("app", "secret");
    let mut subscriber = listen(&client, Channel, &["app:1"]);
    assert_fails(client.publish("other", "x"), ErrorKind::Response, "NOPERM");
    assert_fails(subscriber.subscribe(["app:1", "app:2", "other"]), ErrorKind::Response, "NOPERM");
    assert_eq!(drain(&mut subscriber), []);
    assert_eq!(
        (admin.channels(None), subscriber.subscriptions(Channel)),
        (Ok(words("app:1")), words("app:1"))
    );
    subscriber.psubscribe(["app:*"]).unwrap();
    assert_eq!(next(&mut subscriber), subscribed(Pattern, "app:*", 2));
}

#[test]
fn a_revoked_channel_is_reported_and_does_not_keep_the_others_from_coming_back() {
    let server = Server::start();
    let allow = |channels| {
        connect(&server.url()).execute(words(&format!("ACL SETUSER app on nopass +@pubsub {channels}")))
    };
    allow("&a &b").unwrap();
    let client = connect(&format!("{}?username=app", server.url()));
    let mut subscriber = listen(&client, Channel, &["a", "b"]);
    for (channels, back) in [("resetchannels &b", "b"), ("&a", "a")] {
        allow(channels).unwrap();
        assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
        if back == "b" {
            assert_fails(subscriber.receive(Some(PATIENCE)), ErrorKind::Response, "NOPERM");
        }
        assert_eq!(client.publish(back, "x"), Ok(1));
        assert_eq!(next(&mut subscriber), message(back, "x"));
    }
}

#[test]
fn a_refused_subscription_is_taken_back_though_no_one_waits_for_the_answer() {
    let server =
        Server::start_with(&["--user", "default", "on", "nopass", "+@all", "resetchannels", "&open"]);
    let client = connect(&server.url());
    let subscriber = client.subscriber().unwrap();
    drop(Request::subscribe(&subscriber, Channel, ["closed"]).attempt(&client).unwrap());
    // Calls finish in order.
    subscriber.ping("").unwrap();
    subscriber.subscribe(["open"]).unwrap();
    assert_eq!(subscriber.subscriptions(Channel), [b"open"]);
}
