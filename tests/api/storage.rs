//! What the server leaves in the store.

use super::*;
use crate::served::{Served, saying};

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_server_leaves_every_request_in_the_one_file_at_under_3_kb_each() {
    const REQUESTS: u64 = 60;
    let model = ModelServer::start(|asked| Say::text(format!("You said: {}", asked.user())));
    let project = shop_on(&model);
    let noise = |bytes| (0..bytes).map(|_| fastrand::alphanumeric()).collect::<String>();
    let tools: Value = (0..16).map(|n| json!({"name": format!("tool_{n}"), "description": noise(500)})).collect();
    let agent = json!({"model": "openai/agent", "prompt": noise(6000), "tools": tools});
    project.write("scenarios/support.agent.yaml", agent.to_string()).etude("run scenarios").exits(1);
    let before = project.store_bytes();

    let other = project.database();
    other.execute_batch("SELECT count(*) FROM runs").unwrap();
    let mut served = Served::start(&project, "");
    for _ in 0..REQUESTS {
        served.call("support/dry-run", &saying(&noise(100))).await.data();
    }
    // SAFETY: `kill` takes no pointers, and the process is this test's own child.
    unsafe { libc::kill(served.process.id() as i32, libc::SIGTERM) };
    assert!(served.process.wait().unwrap().success());
    assert_eq!(project.runs_in_a_copy() as u64, 1 + REQUESTS);
    assert!(project.store_bytes() - before < REQUESTS * 3000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_server_loses_no_request_to_a_prune_or_to_another_requests_failed_write() {
    let (_model, project) = shop();
    let served = Served::start(&project, "--rate-limit 0");
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON conversations WHEN new.scenario_id = 'doomed'
        BEGIN SELECT raise(ABORT, 'refused'); END";
    project.database().execute_batch(refuse).unwrap();
    let client = async |id: &str| {
        let body = json!({"scenario": {"id": id, "turns": [{"user_msg": "Hello"}]}});
        for _ in 0..8 {
            let answer = served.call("support/dry-run", &body).await;
            assert_eq!(answer.status == 200, id != "doomed", "{}", answer.body);
        }
    };
    let clients = futures_util::future::join_all(["a", "b", "doomed", "c", "d", "doomed", "e", "f"].map(client));
    std::thread::scope(|scope| {
        scope.spawn(|| (0..8).for_each(|_| drop(project.etude("prune --keep 0").exits(0))));
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(clients));
    });
}
