//! As much of an HTTP server as the stand-ins need.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

type Job = Box<dyn FnOnce() + Send>;

/// Starts servers. A sandbox's thread can start no other, so it uses one of these from outside.
pub struct Servers(Sender<Job>);

impl Default for Servers {
    fn default() -> Self {
        let (jobs, inbox) = channel::<Job>();
        std::thread::spawn(move || inbox.into_iter().for_each(|job| drop(std::thread::spawn(job))));
        Self(jobs)
    }
}

impl Servers {
    /// Listens on the caller's own loopback, and answers one request on each connection.
    pub fn serve<T>(&self, answer: impl Fn(Request, TcpStream) -> T + Send + Sync + 'static) -> SocketAddr {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let address = listener.local_addr().unwrap();
        let accept = move || {
            for stream in listener.incoming().flatten() {
                let answer = answer.clone();
                std::thread::spawn(move || {
                    drop(Request::read(&stream).map(|request| answer(request, stream)))
                });
            }
        };
        self.0.send(Box::new(accept)).unwrap();
        address
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = lines.first()?.split(' ').map(String::from);
        let headers = lines.iter().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut request = Self { method: words.next()?, target: words.next()?, headers, body: Vec::new() };
        request.body.resize(request.header("content-length").unwrap_or("0").parse().ok()?, 0);
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// Each line of `headers` ends with CR LF.
pub fn reply(mut stream: TcpStream, status: u16, headers: &str, body: &[u8]) {
    let head = format!(
        "HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// Says nothing until the caller gives up.
pub fn hang(mut stream: TcpStream) {
    let _ = stream.read_to_end(&mut Vec::new());
}
