//! Idempotency, clients that leave, crashes and shutdown.

use std::sync::{Arc, Barrier};

use serde_json::json;

use crate::served::{Answer, KEY, Served, saying, send};
use crate::support::{ModelServer, Say};
use crate::{shop, shop_on};

async fn keyed(served: &Served, key: &str, message: &str) -> Answer {
    send(served.post("support/dry-run", &saying(message)).header("idempotency-key", key)).await
}

/// A model whose one request meets the test at the barrier twice: when it arrives, and to be let go.
fn held_model() -> (ModelServer, Arc<Barrier>) {
    let barrier = Arc::new(Barrier::new(2));
    let held = barrier.clone();
    let model = ModelServer::start(move |_| {
        held.wait();
        held.wait();
        Say::text("At last")
    });
    (model, barrier)
}

#[tokio::test]
async fn the_first_response_is_replayed_even_after_a_restart() {
    let (model, project) = shop();
    let served = Served::start(&project, "--rate-limit 1");
    let first = keyed(&served, "order-of-the-day", "Hi").await;
    let respaced = served.post("support/dry-run", &json!({})).body(format!("{:#}", saying("Hi")));
    let second = send(respaced.header("idempotency-key", "order-of-the-day")).await;
    assert_eq!((first.is_replay(), second.is_replay(), &second.body), (false, true, &first.body));
    keyed(&served, "order-of-the-day", "Bye").await.error(409, "IDEMPOTENCY_KEY_REUSED");
    keyed(&served, "limited", "Hi").await.error(429, "RATE_LIMITED");
    for key in [String::new(), "k".repeat(256)] {
        keyed(&served, &key, "Hi").await.error(422, "VALIDATION_ERROR");
    }
    drop(served);

    let served = Served::start(&project, "");
    assert_eq!((keyed(&served, "order-of-the-day", "Hi").await.body, model.requests().len()), (first.body, 1));
    assert_eq!(keyed(&served, "limited", "Hi").await.status, 200);
    let elsewhere = served.post("other/dry-run", &saying("Hi")).header("idempotency-key", "order-of-the-day");
    send(elsewhere).await.error(404, "NOT_FOUND");
    let stored = project.stored_text();
    assert!(!stored.contains(KEY) && !stored.contains("order-of-the-day"));
}

#[tokio::test]
async fn each_kind_of_response_has_its_own_lifetime() {
    let (_model, project) = shop();
    let served = Served::start(&project, "");
    let replayed = async || {
        let mut replays = Vec::new();
        for (key, message) in [("200", "Hi"), ("422", " "), ("503", "bad key")] {
            let answer = keyed(&served, key, message).await;
            assert_eq!(answer.status.to_string(), key);
            replays.push(answer.is_replay());
        }
        replays
    };
    assert_eq!(replayed().await, [false; 3]);
    let database = rusqlite::Connection::open(project.home().join("etude.db")).unwrap();
    for (seconds, expected) in
        [(0, [true; 3]), (30, [true, true, false]), (270, [true, false, false]), (86_100, [false; 3])]
    {
        database.execute("UPDATE replies SET expires_ms = expires_ms - ? * 1000", [seconds]).unwrap();
        assert_eq!(replayed().await, expected, "{seconds} s later");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_gives_up_and_retries_pays_once() {
    let (model, barrier) = held_model();
    let project = shop_on(&model);
    let served = Served::start(&project, "");
    let first = tokio::spawn(served.post("support/dry-run", &saying("Hi")).header("idempotency-key", "k").send());
    barrier.wait();
    first.abort();
    assert!(first.await.is_err());
    keyed(&served, "k", "Hi").await.error(409, "IDEMPOTENCY_KEY_IN_USE");
    barrier.wait();
    let answer = loop {
        match keyed(&served, "k", "Hi").await {
            running if running.status == 409 => {}
            answer => break answer,
        }
    };
    assert_eq!((answer.reply(), answer.is_replay(), model.requests().len()), ("At last", true, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_leaves_no_key_blocked() {
    let (model, project) = shop();
    let served = Served::start(&project, "");
    tokio::spawn(served.post("support/dry-run", &saying("stall")).header("idempotency-key", "k").send());
    model.wait_for_requests(1);
    drop(served);
    keyed(&Served::start(&project, ""), "k", "Hi").await.data();
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn shutdown_lets_a_running_request_finish() {
    use std::io::{BufRead, BufReader};
    let (model, barrier) = held_model();
    let project = shop_on(&model);
    let mut served = Served::start(&project, "");
    let running = tokio::spawn(send(served.post("support/dry-run", &saying("Hi"))));
    barrier.wait();
    // SAFETY: `kill` takes no pointers, and the process is this test's child.
    unsafe { libc::kill(served.process.id() as libc::pid_t, libc::SIGTERM) };
    let mut log = BufReader::new(served.process.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("Letting running requests finish")));
    barrier.wait();
    assert_eq!(running.await.unwrap().reply(), "At last");
    assert!(served.process.wait().unwrap().success());
}
