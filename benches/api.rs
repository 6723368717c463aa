//! What the server adds to a dry run, and how it holds up under load. Run with `cargo bench --bench api`.

#[path = "../tests/api/served.rs"]
mod served;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::{Client, RequestBuilder};
use serde_json::json;
use served::{Served, saying};
use support::{ModelServer, Project, Say};

const SAMPLES: usize = 2000;
const CLIENTS: usize = 256;
const REQUESTS_EACH: usize = 40;
const ROUNDS: usize = 25;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = ModelServer::start(|asked| Say::text(format!("You said {}", asked.user())));
    let project = Project::using(&model);
    project.write("scenarios/echo.agent.yaml", "{model: openai/agent, prompt: Repeat what you are told.}");
    overhead(&model, &Served::start(&project, "--rate-limit 0")).await;
    for flags in ["", "--rate-limit 0"] {
        println!("\n{CLIENTS} clients, {}", if flags.is_empty() { "default limits" } else { flags });
        load(&Served::start(&project, flags)).await;
    }
}

async fn overhead(model: &ModelServer, served: &Served) {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = format!("{}/chat/completions", model.base_url());
    let completion = json!({"model": "agent", "messages": [{"role": "user", "content": "Hello"}]});
    let direct = latencies(|_| client.post(&url).json(&completion)).await;
    println!("{:32} median {:.2?}", "the model alone", direct[SAMPLES / 2]);
    let dry_run = || served.post("echo/dry-run", &saying("Hello"));
    let plain = latencies(|_| dry_run()).await;
    let keyed = latencies(|index| dry_run().header("idempotency-key", index)).await;
    for (name, times) in [("dry run", plain), ("dry run with an Idempotency-Key", keyed)] {
        let (median, slow) = (times[SAMPLES / 2], times[SAMPLES * 99 / 100]);
        let added = median.saturating_sub(direct[SAMPLES / 2]);
        println!("{name:32} median {median:.2?}, which adds {added:.2?}; 99th percentile {slow:.2?}");
    }
}

/// Sorted.
async fn latencies(request: impl Fn(usize) -> RequestBuilder) -> Vec<Duration> {
    let mut times = Vec::new();
    for index in 0..SAMPLES {
        let started = Instant::now();
        request(index).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        times.push(started.elapsed());
    }
    times.sort();
    times
}

/// Panics on anything but a client's own answer or a 429.
async fn load(served: &Served) {
    for round in 1..=ROUNDS {
        let client = async |client: usize| {
            let mut answered = 0;
            for request in 0..REQUESTS_EACH {
                let message = format!("{round}-{client}-{request}");
                let answer = served.call("echo/dry-run", &saying(&message)).await;
                if answer.status == 429 {
                    answer.error(429, "RATE_LIMITED");
                } else {
                    assert_eq!(answer.reply(), format!("You said {message}"));
                    answered += 1;
                }
            }
            answered
        };
        let started = Instant::now();
        let answered: usize = join_all((0..CLIENTS).map(client)).await.into_iter().sum();
        let (refused, took, memory) = (CLIENTS * REQUESTS_EACH - answered, started.elapsed(), resident(served));
        println!("round {round}: {answered:5} right, {refused:5} refused with 429, in {took:.1?}; resident {memory}");
    }
}

fn resident(served: &Served) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", served.process.id())).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("unknown").trim().into()
}
