//! A scripted agent that knows only what its prompt lists.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::{Asked, ModelServer, Project, Say};

pub const ALL: &str = "refunds shipping hours";
pub const GATE: &str = "run shop.yaml --baseline baseline";

/// Answers a question on a topic that is in its prompt. The model `weak` never knows about refunds.
pub fn answer(asked: &Asked) -> Say {
    let knows = asked.system().contains(asked.user()) && !(asked.model() == "weak" && asked.user() == "refunds");
    Say::text(if knows { "Here is the answer." } else { "No idea." })
}

/// A project whose baseline is a run of an agent that knows `topics`.
pub fn with_baseline(server: &ModelServer, topics: &str) -> Project {
    let project = Project::using(server);
    write(&project, topics, "");
    project.etude("run shop.yaml");
    project.etude("promote").exits(0);
    project
}

/// `more` is added to the last scenario, `hours`, or after it.
pub fn write(project: &Project, topics: &str, more: &str) {
    project.write("shop.agent.yaml", format!("model: openai/agent\nprompt: You know {topics}\n"));
    let scenarios = ALL.split(' ').map(|topic| format!("  - id: {topic}\n    turns: [{topic}]\n")).collect::<String>();
    let head = "name: shop\nagent: shop.agent.yaml\ndefaults: {must_contain: [answer]}\nscenarios:\n";
    project.write("shop.yaml", format!("{head}{scenarios}{more}"));
}

/// A shop whose answers `instead` may replace once the switch is on.
pub fn switched(
    instead: impl Fn(&Asked, &AtomicBool) -> Option<Say> + Send + Sync + 'static,
) -> (ModelServer, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let on = switch.clone();
    let script =
        move |asked: &Asked| on.load(SeqCst).then(|| instead(asked, &on)).flatten().unwrap_or_else(|| answer(asked));
    (ModelServer::start(script), switch)
}
