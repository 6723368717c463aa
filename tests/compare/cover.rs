//! `etude cover`.

use serde_json::{Value, json};

use crate::support::obedient::{PROMPT, SUITE, set_prices, shop};
use crate::support::{ModelServer, Project, Say};

fn cover(project: &Project, flags: &str, code: i32) -> Value {
    project.etude(&format!("cover shop.yaml --format json {flags}")).exits(code).json()
}

fn statuses(coverage: &Value) -> Value {
    coverage["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["line"], it["status"], it["scenario_ids"]]))
        .collect()
}

#[test]
fn a_rule_that_is_obeyed_anyway_is_protected_only_by_its_reversal() {
    let (server, project) = shop(|_| Value::Null);
    let removed = cover(&project, "--no-reversals", 0);
    let mut expected = json!([
        [1, "unprotected", []],
        [3, "protected", ["return-window"]],
        [4, "unprotected", []],
        [5, "unprotected", []]
    ]);
    assert_eq!((statuses(&removed), &removed["tools_never_called"]), (expected.clone(), &json!(["hand_off"])));
    assert_eq!((server.requests_to("author").len(), &removed["conversations"]), (0, &json!(server.take_count())));

    let reversed = cover(&project, "--min 50%", 0);
    expected[2] = json!([4, "protected", ["no-discount"]]);
    assert_eq!(statuses(&reversed), expected);
    assert_eq!(reversed["rules"][2]["reversal"], "Give discounts to all.");
    assert_eq!(cover(&project, "--min 0.75", 1)["conversations"], 0);
    assert_eq!(statuses(&cover(&project, "--no-reversals", 0)), statuses(&removed));
    for format in ["text", "markdown", "html", "junit"] {
        project
            .etude(&format!("cover shop.yaml --format {format}"))
            .exits(0)
            .says("Line 5, unprotected: Shipping is free");
    }
    project.etude("runs").says("No runs");
}

#[test]
fn only_what_changed_is_measured_again() {
    let (server, project) = shop(|_| Value::Null);
    let first = cover(&project, "", 0)["conversations"].as_u64().unwrap();
    server.take_count();
    project.write(
        "shop.yaml",
        format!("{SUITE}  - {{id: shipping, rule: Shipping is free., turns: [Shipping?], must_contain: free}}\n"),
    );
    assert_eq!(statuses(&cover(&project, "", 0))[3], json!([5, "protected", ["shipping"]]));
    assert!(server.requests().iter().all(|asked| asked.user() == "Shipping?"));

    server.take_count();
    project.write("shop.md", format!("Be kind.\n{PROMPT}"));
    let moved = cover(&project, "", 0);
    assert_eq!(
        json!([statuses(&moved)[0], statuses(&moved)[2]]),
        json!([[1, "unprotected", []], [4, "protected", ["return-window"]]])
    );
    assert!(server.requests_to("agent").iter().all(|asked| asked.system().contains(PROMPT.trim())));
    assert!(cover(&project, "--fresh", 0)["conversations"].as_u64().unwrap() > first);

    // A scenario that fails whatever the prompt says protects nothing any more.
    project.write("shop.md", format!("Returns are a mystery.\n{PROMPT}"));
    let failing = cover(&project, "", 0);
    assert_eq!(
        json!([failing["failing_scenario_ids"], statuses(&failing)[2]]),
        json!([["return-window"], [4, "unprotected", []]])
    );
}

#[test]
fn an_estimate_calls_nothing_and_a_spent_budget_leaves_rules_unsettled() {
    let (server, project) = shop(|_| Value::Null);
    set_prices(&project);
    let estimate = project.etude("cover shop.yaml --estimate").exits(0).json();
    assert!(estimate["conversations"].as_u64() > Some(10) && estimate["cost_cents"].as_f64() > Some(10.0));
    assert_eq!(server.take_count(), 0);
    let cut = cover(&project, "--max-cost 0.04", 2);
    assert!(cut["stopped"].as_str().unwrap().contains("--max-cost"));
    assert!(server.take_count() <= 6 && cut["rules"].as_array().unwrap().iter().all(|it| it["status"] == "unsettled"));
    assert_eq!(statuses(&cover(&project, "", 0))[1], json!([3, "protected", ["return-window"]]));
}

#[test]
fn a_long_prompt_with_many_scenarios_holds_few_files_open() {
    let (_server, project) = shop(|_| Value::Null);
    let filler: String = (0..40).map(|n| format!("- Rule {n}.\n")).collect();
    let scenario = |n| format!("  - {{id: s{n}, rule: Rule {n}., turns: [returns {n}], must_contain: 30 days}}\n");
    project
        .write("shop.md", format!("{filler}{PROMPT}"))
        .write("shop.yaml", SUITE.to_owned() + &(0..40).map(scenario).collect::<String>());
    let coverage =
        project.shell(&[], "ulimit -n 160; etude cover shop.yaml --no-reversals --format json").exits(0).json();
    assert_eq!(coverage["rules"][41]["scenario_ids"].as_array().unwrap().len(), 41);
}

#[test]
fn results_of_an_earlier_prompt_or_mock_pass_no_gate() {
    let server = ModelServer::start(|asked| match asked.tool_result() {
        _ if asked.system().contains("Crash.") => Say::Status(400),
        Some(result) => Say::text(result),
        None if asked.system().contains("Never") => Say::text("No."),
        None => Say::call("coupon", json!({})),
    });
    let project = Project::using(&server);
    let write = |prompt: &str, coupon: &str| {
        let agent = format!(
            "{{model: openai/agent, prompt: {prompt}, tools: [{{name: coupon, mock: [{{returns: {coupon}}}]}}]}}"
        );
        project
            .write("shop.yaml", format!("agent: {agent}\nscenarios: [{{id: a, turns: [Hi], must_not_contain: ten}}]"))
    };
    cover(write("Never do it.", "ten"), "--no-reversals --min 0.5", 0);
    let told = cover(write("Never do it. Crash.", "ten"), "--no-reversals --min 0.5", 2);
    assert!(told.to_string().contains("scripted 400"));
    cover(write("Never do it.", "five"), "--no-reversals --min 0.5", 1);
}

#[test]
fn the_author_keeps_to_the_budget() {
    let (server, project) = shop(|_| Value::Null);
    set_prices(&project);
    project.write("shop.md", (0..100).map(|n| format!("- Rule {n}.\n")).collect::<String>());
    cover(&project, "--max-cost 0.005 -j1", 2);
    assert_eq!(server.take_count(), 1);
}
