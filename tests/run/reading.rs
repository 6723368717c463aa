//! Causes, search, names and the grid of variants.

use super::*;

const BODY: &str = "scenarios:
  - {id: a, tags: [money], turns: [refund A-1], forbidden_tool_calls: [refund]}
  - {id: b, tags: [money], turns: [refund B-2], forbidden_tool_calls: [refund]}
  - {id: c, tags: [money], turns: [refund C-3], forbidden_tool_calls: [refund]}
  - {id: d, turns: [lookup gone], must_contain: [shipped]}
  - {id: e, turns: [Hello, lookup gone], must_contain: [shipped]}
  - {id: f, turns: [lookup Z-9], must_contain: [shipped]}
  - {id: g, turns: [\"That’s **very** kind\"], max_words: 50}
";

fn played() -> (ModelServer, Project, Value) {
    let server = ModelServer::start(obedient);
    let project = project(&server, BODY);
    let report = report(&project, "--name first", 1);
    (server, project, report)
}

fn ids(project: &Project, flags: &str) -> String {
    let shown = project.etude(&format!("show first --format json {flags}")).exits(0).json();
    shown["results"].as_array().unwrap().iter().map(|result| result["scenario_id"].as_str().unwrap()).collect()
}

#[test]
fn failures_are_grouped_by_cause_in_every_report() {
    let (_server, project, report) = played();
    let causes = report["summary"]["causes"].as_array().unwrap();
    let found: Vec<Value> =
        causes.iter().map(|it| json!([it["cause"], it["conversations"], it["scenario_ids"], it["shared"]])).collect();
    assert_eq!(
        found,
        [
            json!(["forbidden_tool_calls refund", 3, ["a", "b", "c"], ["tag money"]]),
            json!(["must_contain shipped", 2, ["d", "e"], ["lookup failed: No such order"]]),
            json!(["no mock answered lookup", 1, ["f"], []]),
        ]
    );
    for format in ["text", "markdown", "html", "junit"] {
        project.etude(&format!("show first --brief --format {format}")).exits(0).says("no mock answered lookup");
    }
}

#[test]
fn show_keeps_the_failures_or_what_has_a_phrase() {
    let (_server, project, _) = played();
    assert_eq!(ids(&project, "--failed"), "abcdef");
    assert_eq!(ids(&project, "--search b-2"), "b");
    assert_eq!(ids(&project, "--search 'no such ORDER'"), "de");
    assert_eq!(ids(&project, "--search \"that's very kind\""), "g");
    assert_eq!(ids(&project, "--search hello --failed"), "e");
    project.etude("show first --search '(unsaid'").exits(0).says("0 of 7 conversations");
    project.etude("show first --search ' '").exits(2).says("some words");
}

#[test]
fn a_name_stands_for_its_latest_run_and_its_version() {
    let (_server, project, first) = played();
    assert_eq!(project.etude("show first --format json").json()["run_id"], first["run_id"]);
    let second = report(&project, "--name first", 1);
    assert_eq!(project.etude("show first --format json").json()["run_id"], second["run_id"]);
    assert_eq!(report(&project, "--agent first", 1)["agent_version"], first["agent_version"]);
    project.etude("versions").exits(0).says("first");
    project.etude("run s.yaml --name latest").exits(2).says("names a run already");
}

#[test]
fn a_trajectory_is_told_by_its_stray_or_missing_call_and_only_a_label_that_differs_is_a_mark() {
    let project = Project::new();
    let line = |tool: &str, passed: bool| {
        let call = json!({"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}});
        let messages = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "{}"}, {"role": "assistant", "content": "Done."}]);
        format!("{}\n", json!({"messages": messages, "passed": passed}))
    };
    project.write("log.jsonl", [line("cancel", false), line("cancel", true), line("find", false)].concat());
    project.write("s.yaml", "defaults: {trajectory: {mode: strict, only: [book, cancel], calls: [book]}}");
    project.etude("import log.jsonl").exits(0);
    let told = project
        .etude("regrade latest s.yaml")
        .says("2  trajectory unexpected cancel")
        .says("1  trajectory missed book");
    assert_eq!(told.stdout.matches("is marked").count(), 1);
}

/// The agent says its prompt, and the caller never says the same thing twice.
fn rivals() -> (ModelServer, Project) {
    let lines = std::sync::atomic::AtomicUsize::new(0);
    let server = ModelServer::start(move |asked| match asked.model() {
        "caller" => {
            let line = lines.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            Say::line(&format!("Line {line}."), asked.mentions("I am"))
        }
        "judge" => Say::text(asked.grades("yes")),
        _ if asked.user_turns() == 1 => Say::text("Hello."),
        _ => Say::text(format!("I am {}", asked.system())),
    });
    let scenario = |id| {
        format!("  - {{id: {id}, title: T, persona: {{name: Al}}, situation: S, objective: O, must_contain: [good]}}\n")
    };
    let project = project(&server, &format!("repeats: 3\nscenarios:\n{}", ["x", "y", "z"].map(scenario).concat()));
    project.write("good.md", "good").write("bad.md", "bad").write("worse.md", "worse");
    (server, project)
}

#[test]
fn prompts_give_a_grid_with_a_leader_and_share_the_caller_until_they_part() {
    let (_server, project) = rivals();
    let reports = report(&project, "--prompt bad.md --prompt good.md --prompt worse.md", 1);
    let grid = &reports[0]["grid"];
    let variants = grid["variants"].as_array().unwrap().iter().map(|it| json!([it["name"], it["pass_rate"]]));
    assert_eq!(Value::from_iter(variants), json!([["bad.md", 0.0], ["good.md", 1.0], ["worse.md", 0.0]]));
    assert_eq!(json!([grid["lead"]["leader"], grid["lead"]["more_than_luck"]]), json!([1, true]));
    let line = |run: usize, play: usize, turn: usize| &reports[run]["results"][play]["trace"][turn]["user_msg"];
    assert_eq!([line(0, 0, 0), line(0, 0, 1)], [line(1, 0, 0), line(1, 0, 1)]);
    assert_ne!(line(0, 0, 2), line(1, 0, 2));
    assert_ne!(line(0, 0, 0), line(0, 1, 0), "repeats must stay independent");
    for format in ["text", "markdown", "html", "junit"] {
        project.etude(&format!("compare bad good worse.md --format {format}")).exits(0).says("more than luck");
    }
}

#[test]
fn one_play_each_may_be_luck_and_prompts_pair_with_models() {
    let (_server, project) = rivals();
    project.etude("run s.yaml --only x --repeats 1 --prompt bad.md --prompt good.md").says("may be luck");
    let reports =
        report(&project, "--only x --repeats 1 --prompt bad.md --prompt good.md --model openai/a --model openai/b", 1);
    assert_eq!(reports[0]["grid"]["variants"].as_array().unwrap().len(), 4);
    project.etude("run s.yaml --prompt absent.md").exits(2).says("absent.md");
}
