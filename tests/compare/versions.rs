//! `etude versions`.

use crate::shop::{self, ALL, answer};
use crate::support::ModelServer;

#[test]
fn versions_are_listed_shown_diffed_and_rerun() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, "shipping hours", "");
    project.etude("versions diff baseline shop.yaml").exits(0).says("+ You know shipping hours");
    project.etude("run shop.yaml --model openai/weak").exits(1);
    let listed = project.etude("versions --format json").exits(0).json();
    assert_eq!((listed[0]["changed"].as_str(), listed[1]["baseline"].as_bool()), (Some("model, prompt"), Some(true)));
    let first = &listed[1]["version"].as_str().unwrap()[..6];
    project.etude(&format!("versions show {first}")).exits(0).says("openai/agent").says(ALL);
    project.etude(&format!("versions diff {first} latest")).exits(0).says("- model: openai/agent");
    project.etude(&format!("run shop.yaml --agent {first}")).exits(0);
    project.etude("versions show nothing").exits(2).says("no agent version");
}
