//! Running scenarios and reading what came of them.

use std::sync::atomic::{AtomicUsize, Ordering};

use crossterm::event::MouseEventKind;
use etude::home::Home;
use etude::store::{Scope, Store};
use etude::tui::Handoff;
use ratatui::style::Modifier;
use serde_json::json;

use crate::shop::{AGENT, PROMPT, SUITE, Shop, script};
use crate::support::Say;

#[test]
fn one_the_marked_the_failed_and_the_filtered_can_be_run() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("r").sees("1/1 passed in").sees("✓ where").sees("· refund");
    studio.press("space space").sees("2 marked").press("r").sees("1/2 passed in").sees("· late");
    studio.press("esc F").sees("0/1 passed in");
    studio.press("/").write("parcel").lacks("where").press("enter R").sees("✗ late").sees("0/1 passed in");
    studio.press("esc").sees("1/3 passed");
}

#[test]
fn a_scenario_runs_while_another_hangs_and_stopping_keeps_earlier_results() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    shop.write("shop.yaml", &SUITE.replace("- Hello", "- Wait"));
    studio.sees("the scenario has changed since").press("r").sees("Let me think");
    studio.press("j r").sees("0/1 passed in").press("k").sees("Let me think");
    studio.press("x").sees("Stopped: it was cancelled").sees("✓ where");
}

#[test]
fn results_and_the_selection_are_there_next_time_and_say_when_they_are_old() {
    let shop = Shop::new();
    let mut first = shop.open_and_run();
    first.press("j");
    first.close();
    let asked = shop.server.requests().len();
    let mut studio = shop.open();
    studio.sees("1/3 passed").sees("I cannot refund it").lacks("changed since");
    shop.write("shop.md", "Another prompt.");
    studio.sees("the agent has changed since").sees("Another prompt.");
    assert_eq!(shop.server.requests().len(), asked);
}

#[test]
fn scenarios_and_criteria_are_marked_against_the_baseline() {
    let shop = Shop::new();
    shop.write("shop.md", "Always refund.");
    shop.project.etude("run scenarios").exits(0);
    shop.project.etude("promote latest").exits(0);
    shop.write("shop.md", PROMPT);
    let mut studio = shop.open_and_run();
    studio.resize(160, 48).sees("vs baseline ▽2").press("end").sees("62 ▽").sees("−75");
}

#[test]
fn repeats_can_be_stepped_through_and_a_failing_one_shows_first() {
    let calls = AtomicUsize::new(0);
    let shop = Shop::with(move |_| Say::text(if calls.fetch_add(1, Ordering::SeqCst) == 1 { "No." } else { "Yes." }));
    shop.write("shop.yaml", "agent: shop.agent.yaml\nscenarios: [{id: ask, turns: [Well?], must_contain: [Yes]}]");
    let mut studio = shop.open();
    studio
        .press("N")
        .write("3")
        .press("enter r")
        .sees("3 conversations")
        .press("y")
        .sees("2/3 passed in")
        .sees("Agent  No.");
    studio.press(".").sees("Agent  Yes.").press(",").sees("Agent  No.");
}

#[test]
fn choosing_a_quote_marks_it_in_the_conversation() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    studio.press("end tab tab down enter").sees("fork here");
    assert!(studio.cell_at("I cannot refund it").modifier.contains(Modifier::REVERSED));
    assert!(!studio.cell_at("I am sorry").modifier.contains(Modifier::REVERSED));
}

#[test]
fn the_request_that_is_shown_is_the_one_that_was_sent_even_after_the_prompt_has_changed() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("r").sees("passed in");
    shop.write("shop.md", "Another prompt.");
    studio.sees("changed since").press("enter end i").sees("Request for turn 2").press("right y");
    let [Handoff::Copy(copied)] = &studio.handoffs[..] else { panic!("{:?}", studio.handoffs) };
    let body: serde_json::Value = serde_json::from_str(copied.split_once("\n\n").unwrap().1).unwrap();
    assert_eq!(body, shop.server.requests()[2].0);
}

#[test]
fn a_verdict_marked_wrong_is_stored() {
    let shop = Shop::new();
    shop.open_and_run().press("v w").sees("the verdict is marked wrong");
    let report = shop.project.etude("show latest --format json").json();
    assert_eq!(report["summary"]["label_agreement"]["false_passes"], 1);
}

#[test]
fn a_missing_mock_comes_with_its_rule() {
    let shop = Shop::with(|asked| match asked.tool_result() {
        None => Say::call("lookup_order", json!({"order_id": "B-2"})),
        Some(_) => Say::text("Sorry."),
    });
    shop.open().press("r").sees("1 error in").sees("no mock").press("shift+tab enter").sees("when: {");
}

#[test]
fn a_missing_key_and_a_dead_server_each_give_one_message() {
    let mut shop = Shop::new();
    shop.write("shop.agent.yaml", &AGENT.replace("openai/agent", "anthropic/some-model"));
    shop.open().press("R").sees("The model cannot be used").sees("ANTHROPIC_API_KEY").press("m").sees("Model for");

    shop.write("shop.agent.yaml", AGENT);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    shop.project.env.push(("OPENAI_BASE_URL".into(), format!("http://{closed}/v1")));
    shop.open().press("R").sees("Stopped:").sees("1 error").lacks("to go");
}

#[test]
fn a_picked_model_is_used_and_priced_and_remembered() {
    let shop = Shop::new();
    shop.configure("prices: {openai/caller: {input: 1000, output: 5000}}");
    let mut studio = shop.open_and_run();
    // The agent's seven requests took 100 and 20 tokens each.
    studio.press("m").sees("about $1.40 a run").write("other").sees("Nothing matches");
    studio.press("ctrl+w").write("openai/other").sees("as typed").press("enter").sees("openai/other (picked)");
    studio.sees("the agent has changed since").press("r").sees("passed in");
    assert_eq!(shop.server.requests_to("other").len(), 3);
    studio.close();
    let mut studio = shop.open();
    studio.sees("openai/other (picked)");
    shop.write("shop.agent.yaml", &AGENT.replace("openai/agent", "openai/third"));
    studio.sees("agent: openai/third").lacks("picked");
}

#[cfg(unix)]
#[test]
fn a_program_runs_only_after_the_user_has_allowed_it() {
    let shop = Shop::new();
    shop.write("agent.sh", "touch started; while read line; do echo '{\"content\": \"From outside.\"}'; done");
    shop.write(
        "shop.yaml",
        "agent: {command: [sh, agent.sh]}\nscenarios: [{id: ask, turns: [Hello], must_contain: [outside]}]",
    );
    let mut studio = shop.open();
    studio.sees("cannot sandbox").press("r").sees("run `sh agent.sh`").press("enter").lacks("Trust this suite?");
    assert!(!shop.project.dir().join("scenarios/started").exists());
    studio.press("r").sees("Trust this suite?").press("y").sees("From outside.").sees("passed in");
    studio.press("r").sees("passed in");
}

#[test]
fn the_mouse_selects_scrolls_and_presses_hints() {
    let long: String = (1..=60).map(|line| format!("- line {line}\n")).collect();
    let shop = Shop::with(move |asked| if asked.user().contains("Refund") { Say::text(&long) } else { script(asked) });
    let mut studio = shop.open();
    studio.click("· refund").click("r run").sees("passed in").click("• line").press("end").sees("line 60");
    studio.mouse(MouseEventKind::ScrollUp, "line 60").lacks("Failed").click("Tools").sees("never called");
    studio.click("2 Chat").sees("Write to the agent");
}

#[test]
fn a_folder_offers_its_suites_or_a_starter() {
    let shop = Shop::new();
    shop.write(
        "second.yaml",
        "agent: shop.agent.yaml\nscenarios: [{id: only-here, turns: [Hello], must_contain: [help]}]",
    );
    shop.open().sees("only-here").press("o").write("shop").press("enter").sees("· refund").lacks("only-here");
    shop.project.write(
        "scenarios/eu/third.yaml",
        "agent: ../shop.agent.yaml\nscenarios: [{id: below, turns: [Hello], must_contain: [help]}]",
    );
    shop.open().sees("Not run yet").press("o").sees("eu/third.yaml").write("third").press("enter").sees("· below");

    std::fs::remove_dir_all(shop.project.dir().join("scenarios")).unwrap();
    let mut studio = shop.open();
    studio.sees("Welcome to Etude").press("esc").sees("creates a starter suite").press("n y").sees("Not run yet");
    assert!(shop.read("support.yaml").contains("scenarios:"));
}

#[test]
fn running_a_scenario_again_stops_its_earlier_run_and_no_other() {
    let shop = Shop::new();
    shop.write("shop.yaml", &SUITE.replace("- Hello", "- Wait").replace("Refund my order.", "Wait too."));
    let mut studio = shop.open();
    studio.press("r").sees("Let me think").press("j r").sees("Wait too.").sees("Let me think").press("r");
    shop.server.wait_for_requests(3);
    let stopped = |_: &_| {
        let runs = Store::open(&Home::at(shop.project.home())).unwrap().runs(Scope::default(), 10).unwrap();
        runs.iter().map(|run| run.stopped.is_some()).eq([false, true, false])
    };
    studio.until("the first run of `refund` to stop", stopped).sees("2 to go");
}

#[test]
fn an_edit_to_whatever_shaped_or_graded_a_result_marks_it_as_old() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    let marks = |studio: &crate::driver::Driver| studio.screen().matches(" ~").count();
    studio.press("end");
    for (file, whole, old, new, marked, words) in [
        ("shop.agent.yaml", AGENT, "arrives: Friday", "arrives: Monday", 2, "the mocks have changed since"),
        ("shop.yaml", SUITE, "openai/judge}", "openai/judge, guidance: Be hard.}", 1, "the judge has changed since"),
        ("shop.yaml", SUITE, "name: shop", "name: shop\nthreshold: 95", 1, "the threshold has changed since"),
        ("shop.yaml", SUITE, "openai/caller", "openai/other", 1, "the caller has changed since"),
        ("shop.yaml", SUITE, "Is kind.", "Is warm.", 1, "the rubric has changed since"),
    ] {
        shop.write(file, &whole.replace(old, new));
        assert_eq!(marks(studio.sees(words)), marked, "{words}");
        shop.write(file, whole);
        assert_eq!(marks(studio.lacks("changed since")), 0, "{words}");
    }
}

#[test]
fn a_scenarios_own_repeats_and_rate_are_shown_and_decide_its_mark() {
    let shop = Shop::with({
        let first = std::sync::atomic::AtomicBool::new(true);
        move |asked| match asked.tool_result().is_some() && first.swap(false, std::sync::atomic::Ordering::SeqCst) {
            true => crate::support::Say::text("Some day."),
            false => script(asked),
        }
    });
    shop.write("shop.yaml", &SUITE.replace("tags: [smoke]", "repeats: 4\n    min_pass_rate: 0.75"));
    let mut studio = shop.open();
    studio.sees("×4").sees("Has to pass: 75% of the time");
    studio.press("r").sees("passed in").sees("✓ where").sees("3/4").sees("meets its min_pass_rate of 75%");
}

#[test]
fn the_version_that_a_suite_names_is_the_one_that_plays() {
    let shop = Shop::new();
    shop.open_and_run().close();
    let first = shop.stored_runs()[0].agent_version.clone();
    shop.write("shop.md", &format!("{PROMPT}\nBe brief."));
    shop.write("shop.yaml", &format!("candidate_version: \"{}\"\n{SUITE}", &first[..6]));
    shop.open().press("R").sees("1/3 passed in").lacks("~");
    let versions: Vec<String> = shop.stored_runs().into_iter().map(|run| run.agent_version).collect();
    assert_eq!(versions, [first.clone(), first]);
}

#[test]
fn a_judges_unusable_answers_can_be_read_whole() {
    let shop = Shop::with(|asked| match asked.model() {
        "judge" => Say::text(format!("{}The very end.", "I would rather not. ".repeat(12))),
        _ => crate::shop::script(asked),
    });
    shop.open().resize(160, 48).press("end r").sees("answer 1 it is not one JSON object").sees("very end.");
}

#[test]
fn a_key_is_masked_while_it_streams() {
    let shop = Shop::with(|_| Say::Stall("Use sk-test-0123456789 or else sk-test-01234".into()));
    let mut studio = shop.open();
    assert!(!studio.press("r").sees("Use [key] or else").screen().contains("sk-test"));
}

#[cfg(unix)]
#[test]
fn an_outside_agents_stderr_is_shown() {
    let shop = Shop::new();
    shop.write("agent.sh", r#"read -r line; echo "cache miss" >&2; echo '{"content": "Hello"}'"#);
    shop.write("shop.yaml", "agent: {command: sh agent.sh}\nscenarios: [{id: a, turns: [Hi], must_contain: Hello}]");
    shop.open().press("r").sees("Trust this suite?").press("y").sees("stderr cache miss").sees("Agent  Hello");
}

#[test]
fn deleting_tells_a_case_from_a_scenario_with_a_slash() {
    let shop = Shop::new();
    let head = "agent: shop.agent.yaml\ndefaults: {turns: [Hi], must_contain: Hello}\nscenarios:\n";
    let (whole, own) = ("  - {id: bill, cases: {refund/late: {n: 1}}}\n", "  - {id: bill/refund}\n");
    shop.write("shop.yaml", &format!("{head}{whole}{own}"));
    let mut studio = shop.open();
    studio.press("end d").sees("Delete bill/refund from").press("esc home d").sees("Delete bill, with all its cases");
    studio.press("y").until("the file to change", |_| shop.read("shop.yaml") == format!("{head}{own}"));
}
