//! A scripted HTTP server that can split, cut, stall and reset its responses.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::rules;

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it was sent, since parsing rounds long numbers.
    pub text: String,
    /// Counts from 0, as does `connection`.
    pub number: usize,
    pub connection: usize,
}

#[derive(Clone)]
pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    piece_size: usize,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    /// Closes the connection in the middle of the body.
    Cut,
    Stall,
    /// Closes the connection without a word.
    Reset,
}

impl Response {
    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), piece_size: 1, ending: Ending::Whole }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    /// Every byte arrives on its own, unless `in_pieces_of` says otherwise.
    pub fn stream(body: impl Into<Vec<u8>>) -> Self {
        Self::text(200, body).header("content-type", "text/event-stream")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn in_pieces_of(self, piece_size: usize) -> Self {
        Self { piece_size, ..self }
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut bytes =
            format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", self.status).into_bytes();
        for piece in self.body.chunks(self.piece_size) {
            bytes.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
        match self.ending {
            Ending::Whole => bytes.extend(b"0\r\n\r\n"),
            Ending::Reset => bytes.clear(),
            Ending::Cut | Ending::Stall => {}
        }
        bytes
    }
}

type Script = dyn Fn(&Received) -> Response + Send + Sync;

/// Stops with the runtime that it was started on.
pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    pub async fn start(script: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), received: Arc::default() };
        let (script, received): (Arc<Script>, _) = (Arc::new(script), server.received.clone());
        tokio::spawn(async move {
            for connection in 0.. {
                let (socket, _) = listener.accept().await.unwrap();
                tokio::spawn(serve(socket, connection, script.clone(), received.clone()));
            }
        });
        server
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

async fn serve(
    socket: TcpStream,
    connection: usize,
    script: Arc<Script>,
    log: Arc<Mutex<Vec<Received>>>,
) -> Option<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let mut request = read_request(&mut socket, connection).await?;
        {
            let mut log = log.lock().unwrap();
            request.number = log.len();
            log.push(request.clone());
        }
        let response = match rules::check(&request) {
            Ok(()) => script(&request),
            // A status that is never retried or adapted to, so that a broken rule always fails the test.
            Err(rule) => Response::error(402, &format!("broken rule: {rule}")),
        };
        socket.write_all(&response.to_bytes()).await.ok()?;
        match response.ending {
            Ending::Whole => {}
            Ending::Stall => std::future::pending().await,
            Ending::Cut | Ending::Reset => return None,
        }
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>, connection: usize) -> Option<Received> {
    let mut lines = socket.lines();
    let path = lines.next_line().await.ok()??.split(' ').nth(1)?.to_owned();
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    let text = String::from_utf8(body).unwrap();
    Some(Received { path, headers, body: serde_json::from_str(&text).unwrap_or_default(), text, number: 0, connection })
}
