//! What a person sees when the provider is the problem, through the real binary.

use serde_json::json;

use crate::exchange::streams::delta;
use crate::exchange::{Ending, KEY, Response, Server, hi};
use crate::support::{Outcome, Project};

const SUITE: &str = "
name: shop
agent: {model: openai/m, prompt: Be kind.}
defaults: {must_contain: [hi]}
scenarios:
  - {id: one, turns: [Hello]}
  - {id: two, turns: [Hello]}
  - {id: three, turns: [Hello]}
";

async fn run(variables: &[(&str, &str)], args: &'static str) -> Outcome {
    let project = variables.iter().fold(Project::new(), |project, (name, value)| project.with_env(name, value));
    project.write("shop.yaml", SUITE);
    tokio::task::spawn_blocking(move || project.etude(&format!("run shop.yaml {args}"))).await.unwrap()
}

async fn run_against(response: Response, args: &'static str) -> Outcome {
    let server = Server::start(move |_| response.clone()).await;
    run(&[("OPENAI_BASE_URL", &server.url), ("OPENAI_API_KEY", KEY)], args).await
}

#[track_caller]
fn assert_stops_with(outcome: Outcome, advice: &str) {
    let Outcome { stdout, stderr, .. } = outcome.exits(2).says(advice);
    assert!(stdout.matches("provider error").count() <= 1, "each scenario failed in turn:\n{stdout}");
    assert!(stderr.matches(advice).count() <= 1, "{stderr}");
    assert!(!stdout.contains(KEY) && !stderr.contains(KEY));
}

#[tokio::test]
async fn a_missing_key_names_its_variable() {
    assert_stops_with(run(&[], "").await, "set OPENAI_API_KEY");
}

#[tokio::test]
async fn a_bad_key_is_not_repeated() {
    let refusal = Response::error(401, &format!("Incorrect API key provided: {KEY}"));
    assert_stops_with(run_against(refusal, "").await, "check OPENAI_API_KEY");
}

#[tokio::test]
async fn an_unreachable_server_says_how_to_start_it() {
    // Bound, so that the port is nobody else's, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    assert_stops_with(run(&[("OLLAMA_HOST", &address)], "--model ollama/m").await, "ollama serve");
}

#[tokio::test]
async fn an_unknown_model_is_named() {
    let refusal = Response::error(404, "The model `m` does not exist");
    assert_stops_with(run_against(refusal, "").await, "check the model's name");
}

#[tokio::test]
async fn a_cut_stream_is_an_error_though_its_words_would_pass() {
    let cut = Response::stream(format!("data: {}\n\n", delta(json!({"content": "Hi there"})))).ending(Ending::Cut);
    assert_stops_with(run_against(cut, "--only one").await, "check the server and any proxy");
}

#[tokio::test]
async fn a_limit_on_an_unknown_cost_shows_the_line_to_add() {
    let server = Server::start(hi).await;
    run(&[("OPENAI_BASE_URL", &server.url)], "--max-cost 1 --jobs 1").await.exits(2).says("`prices: {");
}

#[tokio::test]
async fn a_proxy_is_used_except_for_loopback() {
    let (proxy, server) = (Server::start(hi).await, Server::start(hi).await);
    run(&[("HTTP_PROXY", &proxy.url), ("OPENAI_BASE_URL", &server.url)], "").await.exits(0);
    assert_eq!((proxy.received().len(), server.received().len()), (0, 3));
    run(&[("http_proxy", &proxy.url), ("OPENAI_BASE_URL", "http://models.invalid/v1")], "").await.exits(0);
    assert_eq!(proxy.received()[0].path, "http://models.invalid/v1/chat/completions");
}
