//! Keys, sizes, rates and unknown routes.

use std::io::BufRead;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::served::{KEY, Served, saying, send};
use crate::{persona, shop};

const DRY_RUN: &str = "/api/v1/agents/support/dry-run";

#[tokio::test]
async fn either_header_carries_the_key_and_nothing_else_does() {
    let (model, project) = shop();
    let served = Served::start(&project, "");
    assert!(served.origin.starts_with("http://127.0.0.1:"));
    let with =
        |name: &str, value: &str| send(served.request(Method::POST, DRY_RUN).header(name, value).json(&saying("Hi")));
    for (name, value) in [("x-test-mode", "true"), ("x-api-key", ""), ("x-api-key", &KEY[1..]), ("authorization", KEY)]
    {
        with(name, value).await.error(401, "UNAUTHORIZED");
    }
    assert!(model.requests().is_empty());
    with("x-api-key", KEY).await.data();
    with("authorization", &format!("bearer {KEY}")).await.data();
    assert_eq!(send(served.request(Method::GET, "/health")).await.data()["status"], "ok");
}

#[tokio::test]
async fn a_blank_key_is_replaced_by_a_random_one() {
    let (_model, project) = shop();
    let (mut served, mut line) = (Served::with_key(&project, "", " "), String::new());
    served.stdout.read_line(&mut line).unwrap();
    let with = |key: &str| send(served.request(Method::POST, DRY_RUN).header("x-api-key", key).json(&saying("Hi")));
    with("").await.error(401, "UNAUTHORIZED");
    with(line.trim().strip_prefix("API key: ").unwrap()).await.data();
}

#[tokio::test]
async fn every_refusal_comes_in_the_envelope() {
    let (_model, project) = shop();
    project.write("private.agent.yaml", crate::AGENT);
    let served = Served::start(&project, "");
    for route in ["nobody/dry-run", "..%2Fprivate/dry-run", "%ff/dry-run", "support/wet-run"] {
        served.call(route, &saying("Hi")).await.error(404, "NOT_FOUND");
    }
    let answer = send(served.request(Method::GET, DRY_RUN)).await;
    answer.error(405, "METHOD_NOT_ALLOWED");
    assert_eq!(answer.headers["allow"], "POST");
    served.call("support/dry-run", &saying(&"x".repeat(8 << 20))).await.error(413, "PAYLOAD_TOO_LARGE");
    let docs = answer.body["meta"]["docs_url"].as_str().unwrap().strip_prefix(&served.origin).unwrap();
    assert!(served.request(Method::GET, docs).send().await.unwrap().text().await.unwrap().contains("## Errors"));
}

#[tokio::test]
async fn each_endpoint_has_its_own_rate_limit_which_holds_under_a_burst() {
    let (model, project) = shop();
    let served = Served::start(&project, "--rate-limit 5 --simulation-rate-limit 1");
    let body = saying("Hi");
    let answers = join_all((0..40).map(|_| served.call("support/dry-run", &body))).await;
    assert_eq!((answers.iter().filter(|answer| answer.status == 200).count(), model.requests().len()), (5, 5));
    for refused in answers.iter().filter(|answer| answer.status != 200) {
        let wait = refused.error(429, "RATE_LIMITED")["retry_after"].as_u64().unwrap();
        assert!((1..=60).contains(&wait) && refused.headers["retry-after"] == wait.to_string());
    }
    let simulation = json!({"scenarios": [persona("a")]});
    served.call("support/persona-simulation", &simulation).await.data();
    served.call("support/persona-simulation", &simulation).await.error(429, "RATE_LIMITED");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_server_refuses_rather_than_queues() {
    let (model, project) = shop();
    let served = Served::start(&project, "--max-running 1");
    tokio::spawn(served.post("support/dry-run", &saying("stall")).send());
    model.wait_for_requests(1);
    served.call("support/dry-run", &saying("Hi")).await.error(429, "RATE_LIMITED");
}
