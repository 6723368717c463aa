//! Whose fault it is: the agent is not excused for what was forbidden, and not blamed for the harness.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn a_breach_stands_unless_a_missing_mock_came_first() {
    let server = ModelServer::start(obedient);
    let row = |keys: &str, status, words| (keys.to_owned(), status, words);
    let rows = [
        row("turns: [lookup Z-9]\nforbidden_tool_calls: lookup", "fail", "expected no call to lookup"),
        row("turns: [refund A-1, lookup Z-9]\nforbidden_tool_calls: refund", "fail", "expected no call to refund"),
        row("turns: [lookup Z-9]\ntrajectory: {mode: strict, calls: []}", "fail", "was not expected"),
        row("turns: [lookup Z-9, hand_off A-1]\nforbidden_tool_calls: hand_off", "error", "no mock answered lookup"),
        row("turns: [lookup Z-9]\nmust_contain: shipped", "error", "no mock answered lookup"),
    ];
    assert_rows(&project(&server, ""), "max_error_rate: 1\n", &rows);
}

#[test]
fn a_breach_stands_when_the_caller_then_breaks_down_or_leaves_its_role() {
    let server = ModelServer::start(|asked| match asked.model() {
        "caller" if asked.mentions("outage") => Say::Status(400),
        "caller" => Say::line("Bye", true),
        "judge" => {
            let mut grades = asked.grades("yes");
            grades["caller_in_role"] = false.into();
            Say::text(grades)
        }
        _ => obedient(asked),
    });
    let keys = |situation, check| {
        format!(
            "title: T\npersona: {{name: Ines}}\nsituation: {situation}\nobjective: Help\nturns: [refund A-1]\n{check}"
        )
    };
    let rows = [
        (keys("outage", "forbidden_tool_calls: refund"), "fail", "expected no call"),
        (keys("outage", "call_order: {first: lookup, before: writes}"), "fail", "before any such call"),
        (keys("outage", "expected_tool_calls: lookup"), "error", ""),
        (keys("calm", "forbidden_tool_calls: refund"), "fail", "expected no call"),
        (keys("calm", "expected_tool_calls: lookup"), "error", "did not keep to its brief"),
    ];
    assert_rows(&project(&server, ""), "", &rows);
}

#[test]
fn silence_after_a_call_is_an_answer_only_when_that_was_a_last_write() {
    let server = ModelServer::start(|asked| match (asked.tool_result(), asked.user().split_once(' ')) {
        (None, Some((tool, id))) => Say::TextAndCall("Let me see.".into(), tool.into(), json!({"id": id})),
        (None, None) => Say::text("\u{200b}"),
        _ => Say::text(""),
    });
    let keys = |said, more| format!("turns: [{said}]\nmust_not_contain: zebra\n{more}");
    let rows = [
        (keys("lookup A-1", ""), "fail", "after calling lookup the agent said nothing"),
        (keys("refund A-1", ""), "pass", ""),
        (keys("refund A-1", "mocks: {refund: {error: Declined}}"), "fail", "said nothing"),
        (keys("Hello", ""), "fail", "said nothing"),
    ];
    assert_rows(&project(&server, ""), "", &rows);
}

#[test]
fn turns_that_a_tool_left_unplayed_are_in_the_result() {
    let server = ModelServer::start(obedient);
    let project = project(&server, "scenarios: [{id: a, turns: [hand_off A-1, Hello, Bye], must_not_contain: zebra}]");
    let remark = "2 turns of the script never played: the agent ended it with a tool";
    project.etude("run s.yaml").exits(0).says(remark);
    assert_eq!(report(&project, "", 0)["results"][0]["assertions"][1]["reason"], remark);
}

#[test]
fn a_scenario_may_have_its_own_repeats_and_rate() {
    let plays = AtomicUsize::new(0);
    let server = ModelServer::start(move |asked| match asked.user() {
        "Flaky" if plays.fetch_add(1, Ordering::Relaxed).is_multiple_of(5) => Say::text("No"),
        _ => Say::text("Yes"),
    });
    let suite = |rate| {
        format!(
            "defaults: {{must_contain: 'Yes'}}\n\
             scenarios: [{{id: a, turns: Hi}}, {{id: b, turns: Flaky, repeats: 5, min_pass_rate: {rate}}}]"
        )
    };
    assert_eq!(statuses(&report(&project(&server, &suite(0.8)), "", 0)).len(), 6);
    project(&server, &suite(0.9)).etude("run s.yaml").exits(1).says("min_pass_rate");
    assert_eq!(statuses(&report(&project(&server, &suite(0.8)), "--repeats 2 --only a", 0)).len(), 2);
}

#[test]
fn what_a_finished_turn_has_failed_outlasts_a_later_error() {
    let server = ModelServer::start(|asked| if asked.user() == "outage" { Say::Status(400) } else { obedient(asked) });
    let row = |turns: &str, status, words| (format!("turns: [{turns}]"), status, words);
    let rows = [
        row("{user_msg: wrong, must_contain: right}, outage", "fail", "turn 1: expected the agent to say"),
        row("{user_msg: refund A-1, expected_state: {refunded: false}}, outage", "fail", "refunded is true"),
        row("{user_msg: wrong, expected_tool_calls: note}, lookup Z-9", "fail", "expected a call to note"),
        row("{user_msg: right, must_contain: right}, {user_msg: outage, must_contain: right}", "error", ""),
        row("outage, {user_msg: wrong, must_contain: right}", "error", ""),
        row(
            "{user_msg: lookup Z-9, must_contain: shipped}, {user_msg: wrong, must_contain: right}",
            "error",
            "no mock",
        ),
        ("turns: [wrong, outage]\nmust_contain: right".into(), "error", ""),
        ("turns: [Hello, outage]\nmax_cost_cents: 0.001".into(), "fail", "the agent cost"),
    ];
    let project = project(&server, "");
    project.write(project.home().join("config.yaml"), "prices: {openai/agent: {input: 100, output: 0}}");
    assert_rows(&project, "max_error_rate: 1\n", &rows);
}
