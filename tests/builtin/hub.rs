//! A loopback stand-in for Hugging Face, which serves a toy model and misbehaves on request.

use std::collections::VecDeque;
use std::fs;
use std::sync::{Arc, Mutex};

use etude::provider::Model;
use etude::provider::builtin::{self, Hosted, HostedFile, Source, Template};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::toy::{Habit, Toy};

pub const WEIGHTS: &str = "model.safetensors";

/// What happens to one request for the weights.
#[derive(Clone, Copy)]
pub enum Mishap {
    CutAfter(usize),
    StallAfter(usize),
    IgnoreRange,
    FlipByte,
    SignInPage,
    Unavailable,
}

pub struct Hub {
    pub toy: Toy,
    pub hosted: Hosted,
    mishaps: Mutex<VecDeque<Mishap>>,
    /// Where each request for the weights asked to start.
    pub starts: Mutex<Vec<usize>>,
}

impl Hub {
    pub async fn start(mishaps: &[Mishap]) -> Arc<Self> {
        let toy = Toy::new(Habit::Babbles);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let files = ["config.json", "tokenizer.json", WEIGHTS].map(|name| {
            let bytes = fs::read(toy.folder.path().join(name)).unwrap();
            HostedFile { name: name.into(), bytes: bytes.len() as u64, sha256: etude::text::digest(bytes) }
        });
        let url = format!("http://{}", listener.local_addr().unwrap());
        let hosted = Hosted { name: "toy".into(), url, files: files.into(), template: Template::Plain };
        let hub =
            Arc::new(Self { toy, hosted, mishaps: Mutex::new(mishaps.to_vec().into()), starts: Mutex::default() });
        let server = hub.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        hub
    }

    /// As a new process would find it.
    pub fn open(&self) -> Arc<dyn Model> {
        builtin::open("builtin/toy".parse().unwrap(), Source::Hosted(self.hosted.clone()), self.toy.cache.path())
    }

    async fn serve(self: Arc<Self>, mut stream: TcpStream) -> std::io::Result<()> {
        let (mut name, mut start) = (String::new(), 0);
        let mut lines = BufReader::new(&mut stream).lines();
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            if let Some(target) = line.strip_prefix("GET /") {
                name = target.trim_end_matches(" HTTP/1.1").into();
            } else if let Some(range) = line.strip_prefix("range: bytes=") {
                start = range.trim_end_matches('-').parse().unwrap();
            }
        }
        let mut mishap = None;
        if name == WEIGHTS {
            self.starts.lock().unwrap().push(start);
            mishap = self.mishaps.lock().unwrap().pop_front();
        }
        let whole = fs::read(self.toy.folder.path().join(name))?;
        let (status, mut body) = match mishap {
            Some(Mishap::Unavailable) => (503, Vec::new()),
            Some(Mishap::SignInPage) => (200, b"<html>Sign in</html>".to_vec()),
            Some(Mishap::IgnoreRange) => (200, whole),
            _ => (if start > 0 { 206 } else { 200 }, whole[start..].to_vec()),
        };
        let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        match mishap {
            Some(Mishap::CutAfter(count) | Mishap::StallAfter(count)) => body.truncate(count),
            Some(Mishap::FlipByte) => *body.last_mut().unwrap() ^= 1,
            _ => {}
        }
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
        if matches!(mishap, Some(Mishap::StallAfter(_))) {
            stream.read_u8().await?;
        }
        Ok(())
    }
}
