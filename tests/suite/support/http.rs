//! A mock HTTP server on loopback, for faults and for what no real server here offers.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    ResetMidBody,
    StallMidBody,
    NoAnswer,
}

pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    ending: Ending,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), ending: Ending::Whole }
    }

    pub fn json(body: Value) -> Self {
        Self::new(200, body.to_string())
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    /// An object as S3, GCS and Azure all serve it. `range` is the request's header, or empty.
    pub fn object(bytes: Option<bytes::Bytes>, range: &str) -> Self {
        let Some(bytes) = bytes else {
            return Self::new(404, "<Error><Code>NoSuchKey</Code></Error>");
        };
        let size = bytes.len();
        let response = match range.strip_prefix("bytes=").and_then(|range| range.split_once('-')) {
            None => Self::new(200, bytes.to_vec()),
            Some((low, high)) => {
                let high: usize = high.parse().unwrap();
                let (start, end) = low
                    .parse()
                    .map_or((size.saturating_sub(high), size), |low| (low, size.min(high + 1)));
                Self::new(206, &bytes[start..end])
                    .header("Content-Range", format!("bytes {start}-{}/{size}", end - 1))
            }
        };
        response
            .header("ETag", format!("\"{size}\""))
            .header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _task: JoinSet<()>,
}

impl Server {
    pub async fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (seen, mut task) = (requests.clone(), JoinSet::new());
        let answer = Arc::new(move |request: &Request| {
            seen.lock().push(request.clone());
            answer(request)
        });
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let answer = answer.clone();
                connections.spawn(async move { serve(socket, &*answer).await });
            }
        });
        Self { url, requests, _task: task }
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock())
    }
}

async fn serve(socket: TcpStream, answer: &(impl Fn(&Request) -> Response + Sync)) -> Option<()> {
    let mut socket = BufReader::new(socket);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
    }
    let mut words = head.split(' ').map(str::to_owned);
    let headers: HashMap<_, _> = head
        .lines()
        .skip(1)
        .filter_map(|line| line.split_once(':'))
        .map(|(k, v)| (k.to_lowercase(), v.trim().to_owned()))
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    let request = Request {
        method: words.next()?,
        target: words.next()?,
        headers,
        body: String::from_utf8(body).unwrap(),
    };

    let Response { status, mut headers, body, ending } = answer(&request);
    if !headers.iter().any(|(name, _)| *name == "Content-Length") {
        headers.push(("Content-Length", body.len().to_string()));
    }
    if ending != Ending::NoAnswer {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let sent = if request.method == "HEAD" {
            0
        } else if ending == Ending::Whole {
            body.len()
        } else {
            body.len() / 2
        };
        let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\n{headers}\r\n");
        socket.write_all(&[head.as_bytes(), &body[..sent]].concat()).await.ok()?;
    }
    if matches!(ending, Ending::NoAnswer | Ending::StallMidBody) {
        // Until the client gives up.
        socket.read_u8().await.ok()?;
    }
    Some(())
}

/// A loopback address on which nothing listens.
pub fn closed_port() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}
