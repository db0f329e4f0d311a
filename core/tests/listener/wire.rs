//! A listener on a bus of its own, and a client that shows the bytes.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    os::fd::OwnedFd,
};

use nearcast::{
    Client, Options,
    listener::{Config, Listener},
};
use socket2::Socket;
use tempfile::TempDir;

use crate::servers::PATIENCE;

pub struct Served {
    pub listener: Listener,
    pub client: Client,
    pub folder: TempDir,
}

impl Served {
    pub fn start() -> Self {
        Self::with(Options::default(), Config::default())
    }

    pub fn with(options: Options, config: Config) -> Self {
        let folder = TempDir::new().unwrap();
        let client =
            Client::connect_with(&format!("local://{}/bus", folder.path().display()), options).unwrap();
        let listener = Listener::start(&client, Config { port: 0, ..config }).unwrap();
        Self { listener, client, folder }
    }

    pub fn connect(&self) -> Wire {
        Wire::to_port(self.listener.port().unwrap())
    }

    pub fn subscriber(&self, channel: &str) -> Wire {
        let mut wire = self.connect();
        assert!(wire.call(&format!("SUBSCRIBE {channel}")).ends_with(":1\r\n"));
        wire
    }
}

pub struct Wire(BufReader<Socket>);

impl Wire {
    pub fn to_port(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self::over(stream)
    }

    pub fn over(stream: impl Into<OwnedFd>) -> Self {
        let socket = Socket::from(stream.into());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn socket(&self) -> &Socket {
        self.0.get_ref()
    }

    pub fn has_input(&mut self) -> bool {
        self.socket().set_nonblocking(true).unwrap();
        let has_input = self.0.fill_buf().is_ok();
        self.socket().set_nonblocking(false).unwrap();
        has_input
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Sends an inline command and returns the next frame.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> String {
        self.send(format!("{line}\r\n"));
        String::from_utf8(self.frame()).unwrap()
    }

    #[track_caller]
    pub fn frame(&mut self) -> Vec<u8> {
        let (mut frame, mut values) = (Vec::new(), 1);
        while values > 0 {
            let start = frame.len();
            assert_ne!(self.0.read_until(b'\n', &mut frame).unwrap(), 0, "the connection was closed");
            let number =
                str::from_utf8(&frame[start + 1..]).ok().and_then(|text| text.trim().parse::<usize>().ok());
            match (frame[start], number) {
                (b'*' | b'>' | b'~', Some(length)) => values += length,
                (b'%', Some(pairs)) => values += 2 * pairs,
                (b'$' | b'=', Some(length)) => frame.extend(self.exactly(length + 2)),
                _ => {}
            }
            values -= 1;
        }
        frame
    }

    #[track_caller]
    pub fn exactly(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Everything up to the end of the connection, which must come.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes
    }

    #[track_caller]
    pub fn rest_as_text(&mut self) -> String {
        String::from_utf8(self.rest()).unwrap()
    }
}

/// An array of strings, which is how both a command and a RESP2 message travel.
pub fn array(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
        bytes.extend_from_slice(word);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

pub fn message(channel: &str, data: impl AsRef<[u8]>) -> Vec<u8> {
    array(&[b"message", channel.as_bytes(), data.as_ref()])
}
