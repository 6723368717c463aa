//! The real binary serving a project on loopback, and a client for it. The benchmark shares this.

// Each user has its own part of this.
#![allow(dead_code)]

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Stdio};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::Project;

pub const KEY: &str = "test-key-0123456789";

pub struct Served {
    pub process: Child,
    pub origin: String,
    pub stdout: BufReader<ChildStdout>,
    client: Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Served {
    pub fn start(project: &Project, args: &str) -> Self {
        Self::with_key(project, args, KEY)
    }

    pub fn with_key(project: &Project, args: &str, key: &str) -> Self {
        let mut command = project.command(&format!("serve --port 0 {args}"));
        let mut process =
            command.env("ETUDE_API_KEY", key).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(process.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let Some(origin) = line.trim().strip_prefix("Listening on ") else {
            panic!("{line}{}", String::from_utf8_lossy(&process.wait_with_output().unwrap().stderr));
        };
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { origin: origin.into(), process, stdout, client }
    }

    /// Without a key.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.origin))
    }

    /// `route` is such as `support/dry-run`.
    pub fn post(&self, route: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, &format!("/api/v1/agents/{route}")).bearer_auth(KEY).json(body)
    }

    pub async fn call(&self, route: &str, body: &Value) -> Answer {
        send(self.post(route, body)).await
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: response.json().await.unwrap(),
    }
}

/// A dry run of one turn, with no checks.
pub fn saying(message: &str) -> Value {
    json!({"scenario": {"turns": [{"user_msg": message}]}})
}

impl Answer {
    #[track_caller]
    pub fn data(&self) -> &Value {
        assert_eq!((self.status, &self.body["meta"]["test_mode"]), (200, &json!(true)), "{}", self.body);
        &self.body["data"]
    }

    /// The agent's first words in a dry run.
    #[track_caller]
    pub fn reply(&self) -> &str {
        self.data()["trace"][0]["assistant_response"].as_str().unwrap()
    }

    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> &Value {
        let error = &self.body["error"];
        assert_eq!(
            (self.status, &error["status"], &error["code"]),
            (status, &json!(status), &json!(code)),
            "{}",
            self.body
        );
        assert!(error["details"].is_object() && self.body["meta"]["docs_url"].is_string(), "{}", self.body);
        error
    }

    pub fn is_replay(&self) -> bool {
        self.headers.get("idempotency-replay").is_some_and(|value| value == "true")
    }
}
