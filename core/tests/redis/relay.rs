//! A stand-in for the network between a client and a test's server, which the test can damage.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU16, Ordering::SeqCst},
    },
    thread,
};

use crate::servers::Server;

pub struct Relay {
    port: u16,
    target: Arc<AtomicU16>,
    /// `None` once the relay is dropped.
    links: Arc<Mutex<Option<Vec<Link>>>>,
}

struct Link {
    client: TcpStream,
    loses_requests: Arc<AtomicBool>,
    loses_replies: Arc<AtomicBool>,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            target: Arc::new(server.port.into()),
            links: Arc::new(Mutex::new(Some(vec![]))),
        };
        let (links, target) = (relay.links.clone(), relay.target.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(links) = &mut *links.lock().unwrap() else { return };
                let Ok(server) = TcpStream::connect(("127.0.0.1", target.load(SeqCst))) else { continue };
                let (loses_requests, loses_replies) = (forward(&client, &server), forward(&server, &client));
                links.push(Link { client, loses_requests, loses_replies });
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// New connections go to `server`, and those made so far stay where they are.
    pub fn switch_to(&self, server: &Server) {
        self.target.store(server.port, SeqCst);
    }

    /// How many connections have been made.
    pub fn links(&self) -> usize {
        self.links.lock().unwrap().iter().flatten().count()
    }

    /// The connections made so far stay open, and carry nothing.
    pub fn go_silent(&self) {
        self.each(|link| link.loses_requests.store(true, SeqCst));
        self.lose_replies();
    }

    pub fn lose_replies(&self) {
        self.each(|link| link.loses_replies.store(true, SeqCst));
    }

    pub fn cut(&self) {
        self.each(|link| _ = link.client.shutdown(Shutdown::Both));
    }

    fn each(&self, act: impl Fn(&Link)) {
        self.links.lock().unwrap().iter().flatten().for_each(act);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        let mut links = self.links.lock().unwrap();
        *links = None;
        // Wakes the accepting thread, which cannot have ended while the lock is held.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Returns the switch that makes it throw the bytes away.
fn forward(from: &TcpStream, to: &TcpStream) -> Arc<AtomicBool> {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let switch = Arc::new(AtomicBool::new(false));
    let is_losing = switch.clone();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !is_losing.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
    switch
}
