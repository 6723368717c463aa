//! 200 conversations at 64 jobs, against a server that takes 8 requests at a time and answers 429 beyond that.
//!
//! Run with `cargo bench --bench rate_limit`. Fails on any error, or at 1.3 times the least possible time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use etude::home::Home;
use etude::provider::{Call, Model, Providers, Request};
use etude::suite::Params;
use etude::transcript::{Speaker, Turn};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

const CONVERSATIONS: u32 = 200;
const TURNS: u32 = 3;
const JOBS: usize = 64;
const CAPACITY: u32 = 8;
const LATENCY: Duration = Duration::from_millis(200);
const REPLY: &str =
    "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";

struct Server {
    places: Semaphore,
    retry_after: Option<&'static str>,
    refusals: AtomicUsize,
}

impl Server {
    async fn respond(&self) -> Response {
        let Ok(_place) = self.places.try_acquire() else {
            self.refusals.fetch_add(1, Ordering::Relaxed);
            return (StatusCode::TOO_MANY_REQUESTS, self.retry_after.map(|wait| [("retry-after", wait)]), ())
                .into_response();
        };
        tokio::time::sleep(LATENCY).await;
        REPLY.into_response()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    for retry_after in [Some("1"), None] {
        let server = Arc::new(Server { places: Semaphore::new(CAPACITY as usize), retry_after, refusals: 0.into() });
        let (model, slots) = (serve(server.clone()).await?, Semaphore::new(JOBS));
        let started = Instant::now();
        let conversations = stream::iter(0..CONVERSATIONS).map(|_| converse(&*model, &slots));
        conversations.buffer_unordered(JOBS).try_collect::<()>().await?;
        let (took, least) = (started.elapsed(), LATENCY * CONVERSATIONS * TURNS / CAPACITY);
        let (ratio, refusals) = (took.div_duration_f64(least), server.refusals.load(Ordering::Relaxed));
        let header = retry_after.unwrap_or("none");
        println!(
            "Retry-After {header}: {took:.2?}, {ratio:.2} times the least possible {least:?}; {refusals} refusals"
        );
        ensure!(ratio < 1.3, "too slow");
    }
    Ok(())
}

async fn serve(server: Arc<Server>) -> Result<Arc<dyn Model>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let route = post(move |_request: String| async move { server.respond().await });
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/chat/completions", route)).into_future());
    let home = tempfile::tempdir()?;
    let providers =
        Providers::with_variables(&Home::at(home.path()), |name| (name == "OPENAI_BASE_URL").then(|| url.clone()))?;
    Ok(providers.connect(&"openai/agent".parse().map_err(anyhow::Error::msg)?)?)
}

async fn converse(model: &dyn Model, slots: &Semaphore) -> Result<()> {
    let mut turns = Vec::new();
    for index in 0..TURNS as usize {
        turns.push(Turn::from_user("Hello", Speaker::Script));
        let request = Request { system: "Be kind.", turns: &turns, tools: &[], params: &Params::new(), output: None };
        let call = Call { slots, time_limit: Duration::from_secs(30), on_delta: &mut |_| {} };
        let reply = model.complete(&request, call).await?;
        turns[index].steps.push(reply.step);
    }
    Ok(())
}
