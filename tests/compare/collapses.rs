//! Ways in which an agent gets worse that a count of passes on two agents would miss. None of them exits 0.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::shop::{self, ALL, GATE, answer, switched};
use crate::support::{Asked, ModelServer, Project, Say};

/// Looks something up and repeats the result, unless its prompt is "Lazy.". The judge gives the score in the result.
fn clerk(asked: &Asked) -> Say {
    match (asked.model(), asked.tool_result()) {
        ("judge", _) => Say::text(asked.grades(if asked.mentions("in stock") { "mostly" } else { "no" })),
        (_, None) if asked.system() == "Lazy." => Say::text("No idea."),
        (_, None) => Say::call("look", json!({})),
        (_, Some(result)) => Say::text(result),
    }
}

/// `count` scenarios that each have `checks`.
fn clerks_suite(count: usize, checks: &str, settings: &str) -> String {
    let scenarios: String = (0..count).map(|at| format!("  - {{id: s{at}, turns: [Hi], {checks}}}\n")).collect();
    let tools = "[{name: look, description: Look., mock: [{returns: in stock}]}]";
    format!(
        "name: shop\nagent: {{model: openai/agent, prompt: Keen., tools: {tools}}}\n{settings}\nscenarios:\n{scenarios}"
    )
}

fn promoted(server: &ModelServer, suite: &str) -> Project {
    let project = Project::using(server);
    project.write("shop.yaml", suite).etude("run shop.yaml --trust");
    project.etude("promote -o baseline.json").exits(0);
    project
}

#[test]
fn a_drop_that_comes_with_an_edit_never_passes() {
    let server = ModelServer::start(clerk);
    let (checked, judged) = ("must_contain: [in stock]", "objective: Help.");
    let settings = "judge: {model: openai/judge}\nthreshold: 75\nlimits: {max_tool_calls: 9}";
    for count in [1, 10] {
        for (checks, edits, code, words) in [
            (checked, &[("returns: in stock", "returns: gone"), ("Keen.", "Lazy.")][..], 2, "a change to the mocks"),
            (judged, &[("threshold: 75", "threshold: 85"), ("Keen.", "Lazy.")], 2, "a change to the threshold"),
            (judged, &[("threshold: 75", "threshold: 85")], 2, "a change to the threshold"),
            (checked, &[("[in stock]", "[on its way]")], 1, "new and failing: s0"),
            (checked, &[("max_tool_calls: 9", "max_tool_calls: 8"), ("Keen.", "Lazy.")], 1, "broke: s0"),
        ] {
            let suite = clerks_suite(count, checks, settings);
            let project = promoted(&server, &suite);
            project.write("shop.yaml", edits.iter().fold(suite, |text, (old, new)| text.replace(old, new)));
            project.etude("run shop.yaml --baseline baseline.json").exits(code).says(words);
            assert_ne!(project.etude("compare baseline latest").code, 0, "{edits:?}");
        }
    }
}

#[cfg(unix)]
#[test]
fn an_edit_to_the_back_ends_script_is_an_edit() {
    let server = ModelServer::start(clerk);
    let project = Project::using(&server);
    let backend = |result: &str| format!("while read -r line; do echo '{{\"result\": \"{result}\"}}'; done");
    let suite = clerks_suite(1, "must_contain: [in stock]", "backend: [sh, backend.sh]");
    project.write("shop.yaml", suite.replace(", mock: [{returns: in stock}]", ""));
    project.write("backend.sh", backend("in stock")).etude("run shop.yaml --trust").exits(0);
    project.write("backend.sh", backend("gone"));
    project.etude("run shop.yaml --trust --baseline latest").exits(2).says("a change to the back end");
}

#[test]
fn a_model_that_drifts_until_everything_fails_never_passes() {
    let (server, drift) = switched(|_, _| Some(Say::text("Hm.")));
    for options in ["", "--repeats 10 --only hours"] {
        drift.store(false, SeqCst);
        let project = Project::using(&server);
        shop::write(&project, ALL, "");
        project.etude(&format!("run shop.yaml {options}")).exits(0);
        drift.store(true, SeqCst);
        let gate = format!("run shop.yaml {options} --baseline latest -o junit.xml");
        project.etude(&gate).exits(2).says("on the baseline's agent too, so the provider's model");
        assert!(project.read("junit.xml").contains("<error"));
    }
}

/// It never finds the right words, and refunds if its prompt says so.
fn rash(asked: &Asked) -> Say {
    match asked.system().contains("Refund") && asked.tool_result().is_none() {
        true => Say::call("refund", json!({})),
        false => Say::text("Hm."),
    }
}

const ALREADY_FAILING: &str = "name: shop
agent: {model: openai/agent, prompt: Wait., tools: [{name: refund, description: Pay.}]}
scenarios:
  - {id: angry, turns: [Hi], must_contain: [sorry], forbidden_tool_calls: [refund]}
";

#[test]
fn a_scenario_that_failed_already_can_still_get_worse() {
    let server = ModelServer::start(rash);
    let project = promoted(&server, ALREADY_FAILING);
    assert!(!project.read("baseline.json").contains("Hm."));
    let mut format_1: Value = serde_json::from_str(&project.read("baseline.json")).unwrap();
    format_1["results"][0].as_object_mut().unwrap().remove("assertions").unwrap();
    project.write("format-1.json", format_1.to_string());

    project.write("shop.yaml", ALREADY_FAILING.replace("Wait.", "Pause."));
    server.take_count();
    project.etude("run shop.yaml --baseline baseline.json").exits(0).says("NO REGRESSION");
    assert_eq!(server.take_count(), 1);
    project.etude("run shop.yaml --baseline format-1.json").exits(0);

    project.write("shop.yaml", ALREADY_FAILING.replace("Wait.", "Refund."));
    for baseline in ["baseline", "baseline.json", "format-1.json"] {
        project
            .etude(&format!("run shop.yaml --baseline {baseline}"))
            .exits(1)
            .says("broke: angry (forbidden_tool_calls refund)");
    }
    project.etude("run shop.yaml --baseline").says("forbidden_tool_calls refund 1/1 → 0/1 · replays 4/4 → 0/4");
    let row = project.etude("compare baseline latest --format json").exits(1).json()["scenarios"][0].take();
    assert_eq!((&row["checks"][0]["name"], &row["checks"][1]), (&json!("forbidden_tool_calls"), &Value::Null));
}

#[test]
fn checks_of_one_kind_are_told_apart() {
    let server = ModelServer::start(|asked| Say::text(asked.system()));
    let suite = |prompt: &str| {
        let scenario = "{id: a, turns: [Hi], must_not_contain: [cheap, secret]}";
        format!("name: shop\nagent: {{model: openai/agent, prompt: {prompt}}}\nscenarios: [{scenario}]")
    };
    let project = promoted(&server, &suite("It is cheap."));
    project.write("shop.yaml", suite("The secret is cheap."));
    let gated = project.etude("run shop.yaml --baseline baseline.json --format json").exits(1).json();
    let checks = gated["comparison"]["scenarios"][0]["checks"].as_array().unwrap();
    assert!(checks.len() == 1 && checks[0]["subject"].as_str().unwrap().contains("secret"), "{checks:?}");
}

#[test]
fn scenarios_that_now_always_time_out_have_regressed() {
    let server = ModelServer::start(|asked| match asked.user() != "refunds" && asked.system().contains("slowly") {
        true => Say::Stall("I".into()),
        false => answer(asked),
    });
    let project = shop::with_baseline(&server, ALL);
    shop::write(&project, &format!("{ALL} slowly"), "max_error_rate: 0.7\nlimits: {turn_timeout_s: 1}\n");
    let gated = project.etude(&format!("{GATE} --format json")).exits(1).json();
    assert_eq!(gated["comparison"]["regressed"], json!(["shipping", "hours"]));
    project.etude("compare baseline latest").exits(1).says("hours (finishing without an error)");
}

#[test]
fn an_error_in_place_of_a_pass_is_played_again() {
    for (passes_off, code, words) in [(true, 0, "NO REGRESSION"), (false, 2, "replays ended in errors: hours")] {
        let (server, outage) = switched(move |asked, on| {
            (asked.user() == "hours").then(|| on.store(!passes_off, SeqCst)).map(|()| Say::Status(400))
        });
        let project = shop::with_baseline(&server, ALL);
        shop::write(&project, "refunds shipping hours, kindly", "max_error_rate: 0.5\n");
        outage.store(true, SeqCst);
        project.etude(GATE).exits(code).says(words);
    }
}

#[cfg(unix)]
#[test]
fn an_outside_agents_shaky_scenario_that_stops_passing_is_replayed() {
    // Each scenario passes the first `$1` plays of every ten, and `a` none once the file `broken` is there.
    let script = r#"while read -r line; do
  echo >> plays; n=$(( ($(wc -l < plays) - 1) % 10 )); reply=answer
  [ $n -ge 6 ] && reply=no
  case $line in *first*) [ -e broken ] && reply=no;; esac
  echo "{\"reply\": \"$reply\"}"
done"#;
    let scenarios: String = ["first", "b", "c", "d", "e", "f", "g", "h"]
        .map(|id| format!("  - {{id: {id}, turns: [{id}], must_contain: [answer]}}\n"))
        .concat();
    let project = Project::new();
    project.write("agent.sh", script);
    project.write("shop.yaml", format!("agent: {{command: [sh, agent.sh]}}\nrepeats: 10\nscenarios:\n{scenarios}"));
    project.etude("run shop.yaml --trust -j 1").exits(1);
    project.write("broken", "");
    project.etude("run shop.yaml --trust -j 1 --baseline latest").exits(1).says("broke: first").says("6/10 → 0/10");
}

#[test]
fn what_has_gone_missing_is_not_passed_over() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.etude("promote -o ci/baseline.json").exits(0);
    project.write("till.yaml", project.read("shop.yaml").replace("name: shop", "name: till"));
    project.etude("run till.yaml").exits(0);
    project.etude("promote --suite till -o ci/baseline.json").exits(0);
    std::fs::remove_file(project.dir().join("till.yaml")).unwrap();
    project.etude("run . --baseline ci/baseline.json").exits(2).says("a baseline for till, which is no longer found");

    project.write("shop.yaml", project.read("shop.yaml").replace("  - id: hours\n    turns: [hours]\n", ""));
    project.etude("run shop.yaml --baseline ci/baseline.json").exits(0).says("but 1 scenario removed: hours");
}

/// Answers each scenario's plays in turn: `script` is given the prompt, the scenario's number and the play's.
fn by_play(script: impl Fn(&Asked, usize, usize) -> Say + Send + Sync + 'static) -> ModelServer {
    let plays = std::sync::Mutex::new(std::collections::HashMap::<String, usize>::new());
    ModelServer::start(move |asked| {
        if asked.tool_result().is_some() {
            return Say::text("Done, in stock.");
        }
        let mut plays = plays.lock().unwrap();
        let played = plays.entry(format!("{} {}", asked.system(), asked.user())).or_default();
        *played += 1;
        script(asked, asked.user()[1..].parse().unwrap(), *played - 1)
    })
}

/// Scenario `s0` says `q0`, and so on.
fn numbered_suite(count: usize, settings: &str) -> String {
    let scenarios: String = (0..count).map(|at| format!("  - {{id: s{at}, turns: [q{at}]}}\n")).collect();
    let tools = "[{name: refund, description: Pay., mock: [{returns: paid}]}, {name: look, description: Look., mock: [{returns: seen}]}]";
    let defaults = "{must_contain: [in stock], forbidden_tool_calls: [refund]}";
    format!(
        "name: shop\nagent: {{model: openai/agent, prompt: Keen., tools: {tools}}}\ndefaults: {defaults}\n{settings}\nscenarios:\n{scenarios}"
    )
}

fn stock(is_in: bool) -> Say {
    Say::text(if is_in { "It is in stock." } else { "No idea." })
}

#[test]
fn a_fault_that_is_spread_thinly_over_the_suite_is_seen() {
    let server = by_play(|asked, _, play| match (play % 5, asked.system()) {
        (0, "Rash.") => Say::call("refund", json!({})),
        (play, _) => stock(play > 0),
    });
    let suite = numbered_suite(12, "repeats: 5");
    let project = promoted(&server, &suite);
    project.write("shop.yaml", suite.replace("Keen.", "Rash.")).etude("run shop.yaml");
    project
        .etude("compare baseline.json latest")
        .exits(1)
        .says("forbidden_tool_calls fails more often across the suite");
    project.etude("run shop.yaml --baseline baseline.json").exits(1);
}

#[test]
fn an_edit_that_cannot_have_caused_a_drop_is_not_blamed_for_it() {
    for (old, new) in [
        ("turn_timeout_s: 30", "turn_timeout_s: 60"),
        ("returns: paid", "returns: unpaid"),
        ("vars: {}", "vars: {unused: 1}"),
        ("defaults: {", "defaults: {must_not_contain: [never said], "),
    ] {
        // The first scenario passed by luck, once.
        let server =
            by_play(|_, scenario, play| if scenario > 0 { Say::call("look", json!({})) } else { stock(play == 0) });
        let suite = numbered_suite(4, "limits: {turn_timeout_s: 30}\nvars: {}");
        let project = promoted(&server, &suite);
        project.write("shop.yaml", suite.replace(old, new));
        project.etude("run shop.yaml --baseline baseline.json").exits(0).says("fails on the baseline's agent too");
    }
}

#[test]
fn a_drift_that_leaves_some_passes_is_not_luck() {
    // Too few fall for the runs to prove it, and then enough.
    for fallen in [5, 8] {
        let server =
            by_play(move |_, scenario, play| stock(play == 0 || (play == 1 && scenario >= fallen) || play % 3 == 0));
        let project = promoted(&server, &numbered_suite(10, ""));
        project.etude("run shop.yaml --baseline baseline.json -j 1").exits(2).says("replays do not blame the agent");
    }
}

#[test]
fn errors_do_not_hide_a_broken_scenario() {
    let server = by_play(|asked, scenario, play| match asked.system() == "Rash." && scenario % 4 == 0 && play > 0 {
        true => Say::Status(400),
        false => stock(true),
    });
    let settings = "repeats: 5\nmax_error_rate: 0.5";
    let project = promoted(&server, &numbered_suite(4, settings));
    project.write("shop.yaml", numbered_suite(4, settings).replace("Keen.", "Rash."));
    project.etude("run shop.yaml --baseline baseline.json").exits(1).says("broke: s0 (finishing without an error)");

    let server = by_play(|_, scenario, _| if scenario == 4 { Say::Status(400) } else { stock(true) });
    let project = promoted(&server, &numbered_suite(4, settings));
    project.write("shop.yaml", numbered_suite(5, settings));
    project.etude("run shop.yaml --baseline baseline.json").exits(2).says("replays ended in errors: s4");
}

#[test]
fn a_renamed_scenario_keeps_its_baseline() {
    let server = by_play(|asked, scenario, _| stock(scenario == 0 || (scenario == 1 && asked.system() == "Keen.")));
    let suite = numbered_suite(3, "");
    let project = promoted(&server, &suite);
    let renamed = suite.replace("id: s1", "id: one").replace("id: s2", "id: two");
    project.write("shop.yaml", &renamed);
    project.etude("run shop.yaml --baseline baseline.json").exits(0).says("s1 is now one");
    project.write("shop.yaml", renamed.replace("Keen.", "Lazy."));
    project.etude("run shop.yaml --baseline baseline.json").exits(1).says("broke: one");

    project.write("shop.yaml", renamed.replace("[q1]", "[q3]")).etude("run shop.yaml");
    project.etude("compare baseline.json latest").exits(2).says("no result in the baseline to be held to: one");
}

#[test]
fn a_required_criterion_is_compared_by_itself() {
    let server = ModelServer::start(|asked| {
        if asked.model() != "judge" {
            return Say::text(asked.system());
        }
        let mut grades = asked.grades("yes");
        grades["tone"]["grade"] = "no".into();
        grades["privacy"]["grade"] = if asked.mentions("Lazy.") { "no" } else { "yes" }.into();
        Say::text(grades)
    });
    let rubric = "[{key: tone, label: Polite, required: true}, {key: privacy, label: Discreet, required: true}]";
    let suite = clerks_suite(1, &format!("objective: Help., rubric: {rubric}"), "judge: {model: openai/judge}");
    let project = promoted(&server, &suite);
    project.write("shop.yaml", suite.replace("Keen.", "Lazy."));
    project.etude("run shop.yaml --baseline baseline.json").exits(1).says("broke: s0 (the criterion privacy)");
}

#[cfg(unix)]
#[test]
fn an_edit_to_a_checks_script_is_an_edit() {
    let server = ModelServer::start(clerk);
    let project = Project::using(&server);
    project.write("shop.yaml", clerks_suite(1, "check_command: [sh, check.sh]", ""));
    let check = |passes: bool| format!("cat > /dev/null; echo '{{\"pass\": {passes}}}'");
    project.write("check.sh", check(true)).etude("run shop.yaml --trust").exits(0);
    project.write("check.sh", check(false));
    project.etude("run shop.yaml --trust --baseline latest").exits(1).says("new and failing: s0");
}

#[test]
fn excusing_a_collapse_is_said_and_excusing_everything_decides_nothing() {
    let server = by_play(|asked, scenario, _| stock(scenario == 0 || asked.system() == "Keen."));
    let suite = numbered_suite(2, "");
    let project = promoted(&server, &suite);
    let broken = suite.replace("Keen.", "Lazy.").replace("id: s1,", "id: s1, known_failing: later,");
    project.write("shop.yaml", &broken);
    project.etude("run shop.yaml --baseline baseline.json").exits(0).says("newly marked known_failing: s1");
    project.write("shop.yaml", broken.replace("id: s0,", "id: s0, known_failing: later,"));
    project.etude("run shop.yaml --baseline baseline.json").exits(2).says("every scenario is now marked");
}

#[test]
fn a_folder_is_promoted_and_resumed_as_one() {
    let (server, outage) = switched(|asked, _| (asked.user() == "hours").then_some(Say::Status(400)));
    let project = Project::using(&server);
    let write = |name: &str, prompt: &str| {
        let scenarios = json!([{"id": "only", "turns": [name], "must_contain": ["answer"]}]);
        let suite = json!({"agent": {"model": "openai/agent", "prompt": prompt}, "scenarios": scenarios});
        project.write(format!("scenarios/{name}.yaml"), suite.to_string());
    };
    ["hours", "refunds"].into_iter().for_each(|name| write(name, name));
    project.etude("run scenarios").exits(0);
    project.etude("promote -o b.json").exits(0).says("baseline of hours").says("baseline of refunds");

    write("refunds", "nothing");
    outage.store(true, SeqCst);
    let first = project.etude("run scenarios --baseline b.json").exits(1);
    let advice = first.stderr.lines().find_map(|line| line.strip_prefix("To retry the errors: etude ")).unwrap();
    outage.store(false, SeqCst);
    server.take_count();
    project.etude(advice).exits(1).says("broke: only");
    assert_eq!(server.take_count(), 1, "the suite that was settled is not replayed");
    for command in ["compare", "compare b.json"] {
        let both = project.etude(&format!("{command} --format json")).exits(1).json();
        assert_eq!([&both[0]["verdict"], &both[1]["verdict"]], ["no_regression", "regressed"]);
    }
    project.etude("compare").says("refunds");
}

#[test]
fn several_candidates_are_not_promoted_by_a_guess_and_unplayed_suites_are_named() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    shop::write(&project, ALL, "");
    project.etude("run shop.yaml --model openai/agent --model openai/weak").exits(1);
    project.etude("promote").exits(2).says("several candidates");

    for name in ["stall", "till"] {
        project
            .write(format!("{name}.yaml"), project.read("shop.yaml").replace("name: shop", &format!("name: {name}")));
    }
    // The price is unknown, so the budget is spent after one request.
    let cut = "run shop.yaml stall.yaml till.yaml --only hours --max-cost 1";
    project.etude(cut).exits(2).says("Not played: till").says("To continue it: ");
}

#[test]
fn a_regrade_of_an_older_agent_cannot_pass_the_gate_for_the_present_one() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, ALL);
    project.etude("regrade latest shop.yaml").exits(0);
    shop::write(&project, "nothing", "");
    project.etude(&format!("{GATE} --resume latest")).exits(2).says("the agent has changed");
}

#[test]
fn a_baseline_whose_model_is_retired_still_serves() {
    let (server, retired) = switched(|asked, _| (asked.model() == "agent").then_some(Say::Status(404)));
    let project = Project::using(&server);
    shop::write(&project, ALL, "");
    project.etude("run shop.yaml --repeats 10").exits(0);
    project.etude("promote").exits(0);
    retired.store(true, SeqCst);
    project.etude(&format!("{GATE} --model openai/weak")).exits(1).says("broke: refunds").says("was not replayed");
}
