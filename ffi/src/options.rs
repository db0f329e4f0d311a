//! A client's settings.

use std::{ffi::c_char, mem::MaybeUninit, time::Duration};

use nearcast::{Pem, Result, bindings::check_keep_latest};

use crate::{
    boundary::{create, free, given, guard, path, text},
    status::Status,
};

/// Settings for nearcast_connect_with(). Those in the address's query win over them.
/// One thread at a time may change them.
pub struct Options(pub(crate) nearcast::Options);

/// Makes options that hold the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_new(options: Option<&mut MaybeUninit<Option<Box<Options>>>>) -> Status {
    create(options, "options", || Ok(Options(nearcast::Options::default())))
}

/// Frees options. Clients keep their own copy.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_free(options: Option<Box<Options>>) {
    free(options);
}

/// Unread bytes that each subscriber holds before messages are dropped and counted. Default: 128 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_mailbox_limit(options: Option<&mut Options>, bytes: usize) -> Status {
    set(options, Ok(bytes), |options| &mut options.mailbox_limit)
}

/// Unread bytes that all of this process's subscribers on the bus hold together. Default: 1 GiB.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_memory_limit(options: Option<&mut Options>, bytes: usize) -> Status {
    set(options, Ok(Some(bytes)), |options| &mut options.memory_limit)
}

/// Whether publishers slow down for a reader that has fallen behind. Default: true.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_pacing(options: Option<&mut Options>, pacing: bool) -> Status {
    set(options, Ok(pacing), |options| &mut options.pacing)
}

/// Each subscriber keeps only this many of the newest unread messages of each channel. What they
/// replace is no gap. 0 is refused. Default: all are kept.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_keep_latest(options: Option<&mut Options>, messages: usize) -> Status {
    set(options, check_keep_latest(messages).map(Some), |options| &mut options.keep_latest)
}

/// The database of key commands, unless the address names one. Default: 0.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_db(options: Option<&mut Options>, db: u32) -> Status {
    set(options, Ok(db), |options| &mut options.db)
}

/// Has every write to a key be on disk before it is acknowledged. It needs a local:// folder on a
/// disk, whose store is then durable for all who use it. Default: false.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_durable(options: Option<&mut Options>, durable: bool) -> Status {
    set(options, Ok(durable), |options| &mut options.durable)
}

/// A server's ACL user, unless the address names one. NULL means none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_options_set_username(
    options: Option<&mut Options>,
    username: *const c_char,
) -> Status {
    // SAFETY: the header.
    set(options, unsafe { text(username, "username") }, |options| &mut options.server.username)
}

/// A server's password, unless the address has one. NULL means none.
/// Connecting to memory:// or local:// with a username, a password or TLS is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_options_set_password(
    options: Option<&mut Options>,
    password: *const c_char,
) -> Status {
    // SAFETY: the header.
    set(options, unsafe { text(password, "password") }, |options| &mut options.server.password)
}

/// Turns TLS on, as rediss:// does. Each argument is the path of a PEM file, or NULL:
/// the roots to trust in place of the system's, the client's certificate chain, and its key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_options_set_tls(
    options: Option<&mut Options>,
    ca_file: *const c_char,
    certificate_file: *const c_char,
    key_file: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: the header.
        let file = |start| unsafe { path(start) }.map(Pem::File);
        let tls = given(options, "options")?.0.server.tls.get_or_insert_default();
        (tls.ca, tls.certificate, tls.key) = (file(ca_file), file(certificate_file), file(key_file));
        Ok(())
    })
}

/// Turns TLS on and accepts any server certificate, which lets others pose as the server.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_tls_insecure(options: Option<&mut Options>) -> Status {
    set(options, Ok(true), |options| &mut options.server.tls.get_or_insert_default().insecure)
}

/// The name that a server's CLIENT LIST shows. NULL means none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_options_set_client_name(
    options: Option<&mut Options>,
    name: *const c_char,
) -> Status {
    // SAFETY: the header.
    set(options, unsafe { text(name, "name") }, |options| &mut options.server.client_name)
}

/// The longest wait for a connection to a server. 0 means the default.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_connect_timeout(options: Option<&mut Options>, ms: u32) -> Status {
    set(options, Ok(unless_zero(ms)), |options| &mut options.server.connect_timeout)
}

/// The longest wait for a server's reply. 0, the default, waits as long as the link is alive.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_response_timeout(options: Option<&mut Options>, ms: u32) -> Status {
    set(options, Ok(unless_zero(ms)), |options| &mut options.server.response_timeout)
}

/// How often a quiet link to a server is checked. 0 means the default.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_options_set_heartbeat(options: Option<&mut Options>, ms: u32) -> Status {
    set(options, Ok(unless_zero(ms)), |options| &mut options.server.heartbeat)
}

fn set<T>(
    options: Option<&mut Options>,
    value: Result<T>,
    field: impl FnOnce(&mut nearcast::Options) -> &mut T,
) -> Status {
    guard(|| {
        *field(&mut given(options, "options")?.0) = value?;
        Ok(())
    })
}

fn unless_zero(ms: u32) -> Option<Duration> {
    (ms > 0).then(|| Duration::from_millis(ms.into()))
}
