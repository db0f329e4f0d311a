//! One side of a request benchmark, with a worker's arguments. `tests/bench/services.py` describes the roles.
//!
//! The peers are as bare as they can be: libzmq's own calls, and NATS's protocol on a socket.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    net::TcpStream,
    process, thread,
    time::{Duration, Instant},
};

use nearcast::{AsyncClient, Client};
use rustix::time::{ClockId, clock_gettime};

#[link(name = "zmq")]
unsafe extern "C" {
    fn zmq_ctx_new() -> *mut c_void;
    fn zmq_socket(context: *mut c_void, kind: c_int) -> *mut c_void;
    fn zmq_bind(socket: *mut c_void, endpoint: *const c_char) -> c_int;
    fn zmq_connect(socket: *mut c_void, endpoint: *const c_char) -> c_int;
    fn zmq_send(socket: *mut c_void, data: *const u8, length: usize, flags: c_int) -> c_int;
    fn zmq_recv(socket: *mut c_void, data: *mut u8, length: usize, flags: c_int) -> c_int;
}

const ZMQ_DEALER: c_int = 5;
const ZMQ_ROUTER: c_int = 6;
const ZMQ_SNDMORE: c_int = 2;

/// A peer's caller. It does not match replies with requests, which only saves it time.
trait Link {
    fn send(&mut self, data: &[u8]);

    fn receive(&mut self) -> &[u8];
}

struct ZeroMq(*mut c_void, [u8; 1024]);

impl ZeroMq {
    fn new(kind: c_int, endpoints: impl Iterator<Item = String>) -> Self {
        let join = if kind == ZMQ_ROUTER { zmq_bind } else { zmq_connect };
        // SAFETY: the context and the socket are never freed, and each endpoint ends in NUL.
        unsafe {
            let socket = zmq_socket(zmq_ctx_new(), kind);
            endpoints.for_each(|name| assert_eq!(join(socket, CString::new(name).unwrap().as_ptr()), 0));
            Self(socket, [0; 1024])
        }
    }

    fn echo_frame(&mut self, flags: c_int) {
        let length = self.receive().len();
        // SAFETY: the buffer is this long.
        unsafe { zmq_send(self.0, self.1.as_ptr(), length, flags) };
    }
}

impl Link for ZeroMq {
    fn send(&mut self, data: &[u8]) {
        // SAFETY: the data is this long.
        unsafe { zmq_send(self.0, data.as_ptr(), data.len(), 0) };
    }

    fn receive(&mut self) -> &[u8] {
        // SAFETY: the buffer is this long.
        let length = unsafe { zmq_recv(self.0, self.1.as_mut_ptr(), self.1.len(), 0) };
        &self.1[..length as usize]
    }
}

struct Nats {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    /// What follows `PUB`.
    subjects: String,
    line: String,
    data: Vec<u8>,
}

impl Nats {
    fn new(address: &str, subscription: &str, subjects: String) -> Self {
        let mut socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        write!(socket, "CONNECT {{\"verbose\":false}}\r\nSUB {subscription} 1\r\nPING\r\n").unwrap();
        let (mut input, output) = (BufReader::new(socket.try_clone().unwrap()), BufWriter::new(socket));
        input.by_ref().lines().find(|line| line.as_ref().unwrap() == "PONG");
        Self { input, output, subjects, line: String::new(), data: Vec::new() }
    }

    fn echo(&mut self) {
        let data = self.receive().to_vec();
        self.line.split(' ').nth(3).unwrap().clone_into(&mut self.subjects);
        self.send(&data);
    }
}

impl Link for Nats {
    fn send(&mut self, data: &[u8]) {
        write!(self.output, "PUB {} {}\r\n", self.subjects, data.len()).unwrap();
        self.output.write_all(data).and_then(|()| self.output.write_all(b"\r\n")).unwrap();
    }

    fn receive(&mut self) -> &[u8] {
        self.line.clear();
        while !self.line.starts_with("MSG") {
            if self.input.buffer().is_empty() {
                self.output.flush().unwrap();
            }
            self.line.clear();
            assert!(self.input.read_line(&mut self.line).unwrap() > 0);
        }
        let length: usize = self.line.trim_end().rsplit(' ').next().unwrap().parse().unwrap();
        self.data.resize(length + 2, 0);
        self.input.read_exact(&mut self.data).unwrap();
        &self.data[..length]
    }
}

fn respond(mut answer_one: impl FnMut()) -> ! {
    thread::spawn(|| process::exit(io::stdin().read_to_end(&mut Vec::new()).map_or(1, |_| 0)));
    println!("ready\n{{}}");
    loop {
        answer_one();
    }
}

/// How many requests finish in `time`, with `at_once` under way.
fn on_tasks(client: &Client, name: &str, payload: &[u8], at_once: usize, time: Duration) -> usize {
    let (began, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        for _ in 0..at_once {
            let (client, name, payload) =
                (AsyncClient::from(client.clone()), name.to_owned(), payload.to_vec());
            tasks.spawn(async move {
                let mut count = 0;
                while began.elapsed() < time {
                    assert_eq!(client.request(&name, &payload, TIMEOUT).await.unwrap(), payload);
                    count += 1;
                }
                count
            });
        }
        tasks.join_all().await.into_iter().sum()
    })
}

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));

/// Each request's microseconds, in order of size.
fn repeat(time: Duration, pause: Duration, request: &mut dyn FnMut()) -> Vec<f64> {
    let (began, mut delays) = (Instant::now(), Vec::new());
    while began.elapsed() < time {
        thread::sleep(pause);
        let sent = Instant::now();
        request();
        delays.push(sent.elapsed().as_secs_f64() * 1e6);
    }
    delays.sort_by(f64::total_cmp);
    delays
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

pub fn play(arguments: &[String]) {
    let [library, role, address, name, size, seconds, _] = arguments else { panic!("a worker's arguments") };
    let [role, number, responders] = role.split(':').collect::<Vec<_>>()[..] else { panic!("ROLE:N:N") };
    let (number, responders): (usize, usize) = (number.parse().unwrap(), responders.parse().unwrap());
    let (payload, seconds): (_, f64) = (vec![b'x'; size.parse().unwrap()], seconds.parse().unwrap());
    let (endpoint, time) =
        (|index| format!("ipc://{address}/{name}-{index}"), Duration::from_secs_f64(seconds));
    match (role, &**library) {
        ("respond", "nearcast") => {
            let requests = Client::connect(address).unwrap().requests(name).unwrap();
            respond(|| requests.receive(None).unwrap().iter().for_each(|one| one.reply(one.data()).unwrap()));
        }
        ("respond", "libzmq") => {
            let mut router = ZeroMq::new(ZMQ_ROUTER, [endpoint(number)].into_iter());
            respond(|| [ZMQ_SNDMORE, 0].into_iter().for_each(|flags| router.echo_frame(flags)));
        }
        ("respond", _) => {
            let mut nats = Nats::new(address, &format!("{name} responders"), String::new());
            respond(|| nats.echo());
        }
        _ => crate::worker::wait_for_go(),
    }
    let at_once = if role == "call" { number } else { 1 };
    let client = (library == "nearcast").then(|| Client::connect(address).unwrap());
    let mut request: Box<dyn FnMut()> = match &client {
        Some(client) => Box::new(|| assert_eq!(client.request(name, &payload, TIMEOUT).unwrap(), payload)),
        None => {
            let mut link: Box<dyn Link> = match &**library {
                "libzmq" => Box::new(ZeroMq::new(ZMQ_DEALER, (0..responders).map(endpoint))),
                _ => Box::new(Nats::new(address, &format!("{name}-back"), format!("{name} {name}-back"))),
            };
            (1..at_once).for_each(|_| link.send(&payload));
            let payload = &payload;
            Box::new(move || {
                link.send(payload);
                assert_eq!(link.receive(), payload);
            })
        }
    };
    repeat(Duration::from_millis(50), Duration::ZERO, &mut request);
    if role == "drip" {
        let before = processor_time();
        let delays = repeat(time, Duration::from_secs(1) / number as u32, &mut request);
        let cpu = (processor_time() - before).as_secs_f64() * 1e6 / delays.len() as f64;
        let [p50, p99] = [50, 99].map(|rank| delays[delays.len() * rank / 100]);
        println!(r#"{{"value": {p50}, "p99": {p99}, "caller's CPU": {cpu}}}"#);
    } else {
        let count = match &client {
            Some(client) if at_once > 1 => on_tasks(client, name, &payload, at_once, time),
            _ => repeat(time, Duration::ZERO, &mut request).len(),
        };
        println!(r#"{{"value": {}}}"#, count as f64 / seconds);
    }
}
