//! Clients that block on a stream, and clients that want no replies.

use crate::{servers::eventually, wire::Served};

#[test]
fn a_blocked_client_holds_up_no_other_and_its_later_commands_wait() {
    let served = Served::start();
    let (mut reader, mut writer) = (served.connect(), served.connect());
    reader.send("XREAD BLOCK 0 STREAMS s 0\r\nXLEN s\r\n");
    eventually("it has blocked", || writer.call("INFO clients").contains("blocked_clients:1\r"));
    assert_eq!(writer.call("PING"), "+PONG\r\n");
    assert_eq!(writer.call("XADD s 1 a b"), "$3\r\n1-0\r\n");
    assert!(reader.frame().ends_with(b"$3\r\n1-0\r\n*2\r\n$1\r\na\r\n$1\r\nb\r\n"));
    assert_eq!(reader.frame(), b":1\r\n");
}

#[test]
fn a_blocked_client_that_leaves_takes_no_entry() {
    let served = Served::start();
    let (mut gone, mut other) = (served.connect(), served.connect());
    other.call("XGROUP CREATE s g $ MKSTREAM");
    gone.call("CLIENT SETNAME gone");
    gone.send("XREADGROUP GROUP g gone BLOCK 0 STREAMS s >\r\n");
    eventually("it has blocked", || other.call("INFO clients").contains("blocked_clients:1\r"));
    drop(gone);
    eventually("it has left", || !other.call("CLIENT LIST").contains("name=gone"));
    other.call("XADD s 1 a b");
    assert!(other.call("XREADGROUP GROUP g other STREAMS s >").contains("1-0"));
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let served = Served::start();
    let mut wire = served.connect();
    wire.send("CLIENT REPLY OFF\r\nINCR n\r\nPUBLISH a b\r\nNOPE\r\nINCR n\r\n");
    assert_eq!(wire.call("CLIENT REPLY ON"), "+OK\r\n");
    assert_eq!(wire.call("CLIENT REPLY SKIP\r\nINCR n\r\nINCR n"), ":4\r\n");
    assert_eq!(wire.call("CLIENT REPLY OFF\r\nRESET"), "+RESET\r\n");
}
