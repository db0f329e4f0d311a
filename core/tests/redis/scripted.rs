//! A server whose replies a test writes, for those that a real one cannot be made to give on demand.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct ScriptedServer {
    pub port: u16,
}

impl ScriptedServer {
    /// `answer` gets each command's words joined by spaces, and the server's port. It returns the reply's bytes.
    pub fn start(answer: impl FnMut(&str, u16) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, answer) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(answer)));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let answer = answer.clone();
                thread::spawn(move || serve(&client, |command| answer.lock().unwrap()(command, port)));
            }
        });
        Self { port }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

fn serve(mut client: &TcpStream, answer: impl Fn(&str) -> String) -> Option<()> {
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);
    loop {
        let count: usize = lines.next()?[1..].parse().ok()?;
        let words: Vec<_> = (0..count).map(|_| lines.nth(1)).collect::<Option<_>>()?;
        client.write_all(answer(&words.join(" ")).as_bytes()).ok()?;
    }
}

pub fn strings(items: &[&str]) -> String {
    let encoded: String = items.iter().map(|item| format!("${}\r\n{item}\r\n", item.len())).collect();
    format!("*{}\r\n{encoded}", items.len())
}

/// A primary's reply to `HELLO`. The mode is `standalone` or `cluster`.
pub fn greeting(mode: &str) -> String {
    strings(&["mode", mode, "role", "master"])
}

/// The reply to `CLUSTER SLOTS` of a cluster with one node.
pub fn all_slots(port: u16) -> String {
    format!("*1\r\n*3\r\n:0\r\n:16383\r\n*3\r\n$9\r\n127.0.0.1\r\n:{port}\r\n$2\r\nid\r\n")
}
