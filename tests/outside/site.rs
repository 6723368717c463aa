//! A web server on loopback that stands in for the user's own.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::Value;

pub struct Site {
    pub url: String,
    seen: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Site {
    pub fn start(answer: impl Fn(&HeaderMap, &Value) -> Response + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (seen, answer) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answer));
        let log = seen.clone();
        let handler = move |mut headers: HeaderMap, uri: axum::http::Uri, body: String| async move {
            // Tests read the address from here.
            headers.insert("x-path", uri.to_string().parse().unwrap());
            let body = serde_json::from_str(&body).unwrap_or_default();
            let response = answer(&headers, &body);
            log.lock().unwrap().push((headers, body));
            response
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, seen, _runtime: runtime }
    }

    pub fn requests(&self) -> Vec<(HeaderMap, Value)> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn json_response(status: u16, body: Value) -> Response {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(body.to_string().into()).unwrap()
}
