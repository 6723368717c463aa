//! `etude blame` and `run --blame`, on an agent that knows only what its prompt and tools say.

use serde_json::{Value, json};

use crate::shop::{self, answer, switched};
use crate::support::{Asked, ModelServer, Project, Say};

const OLD: &str = "# Role\nYou help people. Be kind.\n\n- Explain refunds.\n- Explain shipping. Be exact.\n- Give the hours.\n- Say goodbye.\n";

fn write(project: &Project, prompt: &str, more: &str) {
    project
        .write("shop.md", prompt)
        .write("shop.agent.yaml", format!("model: openai/agent\nprompt_file: shop.md\n{more}"));
}

fn with_baseline(server: &ModelServer, more: &str) -> Project {
    let project = Project::using(server);
    shop::write(&project, "", "");
    write(&project, OLD, more);
    project.etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    project
}

/// Five harmless edits.
fn reworded() -> String {
    OLD.replace("Be kind.", "Be very kind. Use plain words.")
        .replace("- Say goodbye.\n", "")
        .replace("Role", "Your role")
        .replace("exact", "quite exact")
}

fn blame(project: &Project, flags: &str, code: i32) -> Value {
    project.etude(&format!("blame shop.yaml --format json {flags}")).exits(code).json()
}

fn found(blame: &Value) -> Value {
    let edits = |finding: &Value| {
        Value::from_iter(
            finding["edits"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["old"], it["new"]])),
        )
    };
    blame["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["scenario_ids"], it["verdict"], edits(it)]))
        .collect()
}

#[test]
fn the_removed_rule_is_named_among_harmless_edits_in_every_report() {
    let server = ModelServer::start(answer);
    let project = with_baseline(&server, "");
    write(&project, &reworded().replace("- Explain refunds.\n", ""), "");
    let told = blame(&project, "", 1);
    assert_eq!(found(&told), json!([[["refunds"], "found", [["prompt", "Explain refunds.", ""]]]]));
    let finding = &told["findings"][0];
    assert_eq!(json!([finding["with"], finding["without"], finding["edits"][0]["line"]]), json!(["0/6", "6/6", 4]));
    assert_eq!(
        json!([finding["example"]["with"]["agent"], finding["example"]["without"]["agent"]]),
        json!(["No idea.", "Here is the answer."])
    );
    project.etude(&format!("show {}", finding["example"]["with"]["run_id"].as_str().unwrap())).says("No idea.");
    assert_eq!(told["edits"].as_array().unwrap().iter().filter(|it| it["status"] == "cleared").count(), 5);

    // The latest run is now of these files, so nothing is played but the search.
    server.take_count();
    assert_eq!(blame(&project, "", 1)["conversations"], server.take_count());
    let headline = "Removing the rule at line 4 broke refunds.";
    for format in ["text", "html", "junit"] {
        project.etude(&format!("blame shop.yaml --format {format}")).exits(1).says(headline.trim_end_matches('.'));
    }
    let markdown = project.etude("run shop.yaml --baseline --blame --format markdown").exits(1).stdout;
    assert_eq!(markdown.lines().nth(2), Some(&*format!("### ❌ {headline}")));
    let gated = project.etude("run shop.yaml --baseline --blame --format json").exits(1).json();
    assert_eq!(found(&gated["blame"]), found(&told));
}

#[test]
fn scenarios_share_a_cause_or_have_their_own() {
    let server = ModelServer::start(|asked| {
        if asked.system().contains("Keep silent.") && asked.user() != "hours" {
            Say::text("…")
        } else {
            answer(asked)
        }
    });
    let project = with_baseline(&server, "");
    write(&project, &(reworded().replace("the hours", "the times") + "- Keep silent.\n"), "");
    let expected = json!([
        [["refunds", "shipping"], "found", [["prompt", "Say goodbye.", "Keep silent."]]],
        [["hours"], "found", [["prompt", "Give the hours.", "Give the times."]]]
    ]);
    assert_eq!(found(&blame(&project, "", 1)), expected);
    assert_eq!(found(&blame(&project, "--only hours", 1)), json!([expected[1]]));
}

#[test]
fn two_edits_break_it_together_or_each_alone() {
    for (needs, words) in [(2, "broke refunds, but only together"), (1, "each broke refunds")] {
        let server = ModelServer::start(move |asked| {
            let applied = ["very kind", "quite exact"].iter().filter(|it| asked.system().contains(**it)).count();
            if applied >= needs && asked.user() == "refunds" { Say::text("No.") } else { answer(asked) }
        });
        let project = with_baseline(&server, "");
        write(&project, &reworded(), "");
        project.etude("blame shop.yaml").exits(1).says(words).says("Be very kind.").says("Be quite exact.");
    }
}

#[test]
fn a_tool_a_parameter_a_variable_a_move_and_the_model_can_be_guilty() {
    let server = ModelServer::start(|asked: &Asked| {
        let is_late = asked.system().find("refunds") > asked.system().find("hours");
        let is_off = asked.0.to_string().contains("Never use")
            || asked.0["temperature"] == 2
            || asked.system().contains("rude")
            || is_late;
        if is_off && asked.user() == "refunds" { Say::text("No.") } else { answer(asked) }
    });
    let rest = "params: {temperature: 0}\nvars: {tone: calm}\ntools: [{name: find, description: Use it.}, {name: note, description: Note.}]\n";
    let project = with_baseline(&server, rest);
    write(&project, &format!("{OLD}Be {{{{tone}}}}."), rest);
    project.etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    let (agent, prompt) =
        (project.read("shop.agent.yaml").replace("Note.", "Write a note."), reworded() + "Be {{tone}}.");
    project.write("shop.md", &prompt);
    for (old, new, words) in [
        ("Use it.", "Never use it.", "Changing tools.find.description broke refunds"),
        ("temperature: 0", "temperature: 2", "Changing params.temperature broke refunds"),
        ("calm", "rude", "Changing vars.tone broke refunds"),
        ("openai/agent", "openai/weak", "Changing the model broke refunds"),
    ] {
        project.write("shop.agent.yaml", agent.replace(old, new)).etude("blame shop.yaml").exits(1).says(words);
    }
    project
        .write("shop.agent.yaml", agent)
        .write("shop.md", prompt.replace("- Explain refunds.\n", "") + "\n- Explain refunds.\n");
    project.etude("blame shop.yaml").exits(1).says("Moving a rule to line 7 broke refunds");
}

#[test]
fn no_edit_is_accused_of_drift_or_luck_or_when_nothing_broke() {
    let (server, drift) = switched(|asked, _| (asked.user() == "refunds").then(|| Say::text("No.")));
    let project = with_baseline(&server, "");
    write(&project, &reworded(), "");
    assert_eq!(found(&blame(&project, "", 0)), json!([]));
    drift.store(true, std::sync::atomic::Ordering::SeqCst);
    project.etude("run shop.yaml").exits(1);
    assert_eq!(found(&blame(&project, "", 2)), json!([[["refunds"], "no_edit", []]]));
    project.etude("run shop.yaml --baseline --blame").says("fails without the edits too");
    project.etude("run shop.yaml").exits(1);
    drift.store(false, std::sync::atomic::Ordering::SeqCst);
    project.etude("blame shop.yaml").exits(0).says("the drop was luck");
}

#[test]
fn a_check_that_broke_is_blamed_in_a_scenario_that_always_failed() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    shop::write(&project, "", "    must_match: [never said]\n");
    write(&project, OLD, "");
    project.etude("run shop.yaml").exits(1);
    project.etude("promote").exits(0);
    write(&project, &reworded().replace("- Give the hours.\n", ""), "");
    project.etude("blame shop.yaml").exits(1).says("broke hours").says("Give the hours.");
}

#[test]
fn out_of_budget_it_says_which_edits_are_cleared_and_which_remain() {
    let server = ModelServer::start(answer);
    let project = with_baseline(&server, "");
    project.write(project.home().join("config.yaml"), "prices: {openai/agent: {input: 10000, output: 0}}");
    write(&project, &reworded().replace("- Explain refunds.\n", ""), "");
    project.etude("run shop.yaml").exits(1);
    let told = blame(&project, "--max-cost 7.5", 2);
    let standings: Vec<&str> =
        told["edits"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect();
    assert!(
        standings.contains(&"cleared") && standings.contains(&"suspect") && !standings.contains(&"guilty"),
        "{told}"
    );
    project.etude("blame shop.yaml --max-cost 7.5").exits(2).says("Stopped").says("Suspect").says("Explain refunds.");
}

#[test]
fn an_outside_agent_is_refused_at_once() {
    let project = Project::new();
    project.write("s.yaml", "agent: {command: [absent]}\nscenarios: [{id: a, turns: [Hi], max_words: 5}]");
    project.etude("blame s.yaml").exits(2).says("runs outside Etude");
}

#[test]
fn a_suites_variable_and_an_edit_that_the_provider_refuses_are_named() {
    let server = ModelServer::start(|asked| match asked.system() {
        system if system.contains("Shout") && asked.user() == "hours" => Say::Status(400),
        system if system.contains("rude") && asked.user() == "hours" => Say::text("No."),
        _ => answer(asked),
    });
    let project = Project::using(&server);
    let write_all = |tone: &str, prompt: &str| {
        shop::write(&project, "", &format!("vars: {{tone: {tone}}}\n"));
        write(&project, &format!("Be {{{{tone}}}}.\n{prompt}"), "");
    };
    write_all("calm", OLD);
    project.etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    write_all("rude", &reworded());
    project.etude("blame shop.yaml").exits(1).says("Changing the suite's variables broke hours").says("rude");
    write_all("calm", &(reworded() + "\nShout it all.\nThank them.\n"));
    project.etude("blame shop.yaml").exits(1).says("Shout it all.");
}

#[test]
fn errors_acquit_no_edit() {
    let (server, outage) = switched(|_, _| Some(Say::Status(400)));
    let project = with_baseline(&server, "");
    write(&project, &reworded().replace("- Explain refunds.\n", ""), "");
    project.etude("run shop.yaml").exits(1);
    outage.store(true, std::sync::atomic::Ordering::SeqCst);
    let told = blame(&project, "", 2);
    assert!(told["edits"].as_array().unwrap().iter().all(|it| it["status"] == "suspect"), "{told}");
}

#[test]
fn a_key_in_a_changed_line_is_masked_in_the_diff_and_the_finding() {
    const KEY: &str = "sk-proj-Zq81LmT0vB7xWc42Rk9Ne5Yh";
    let server = ModelServer::start(answer);
    let project = with_baseline(&server, "").with_env("OPENAI_API_KEY", KEY);
    write(&project, &OLD.replace("Explain refunds.", &format!("Explain {KEY}.")), "");
    for format in ["text", "markdown", "html"] {
        let told = project.etude(&format!("run shop.yaml --baseline --blame --format {format}")).exits(1);
        assert!(!told.stdout.contains("Zq81LmT0") && told.stdout.contains("key"), "{}", told.stdout);
    }
}
