//! `etude fix`.

use serde_json::{Value, json};

use crate::support::obedient::{PROMPT, SUITE, set_prices, shop, wants};
use crate::support::{ModelServer, Project};

const RULE: &str = "- Returns take 30 days.\n";

/// A shop that has lost its rule on returns, and an author who proposes to add each of `rules`.
fn broken(rules: &'static [&'static str]) -> (ModelServer, Project) {
    let (server, project) = shop(move |asked| match () {
        _ if asked.model() == "judge" => asked.grades("yes"),
        _ if wants(asked, "rewordings") => {
            json!({"rewordings": [{"message_1": "Can I return A-17?"}, {"message_1": "Returning A-17: till when?"}]})
        }
        _ => {
            let proposal =
                |text| json!({"cause": "A fact is missing.", "edits": [{"action": "add", "rule": 3, "text": text}]});
            json!({"proposals": Value::from_iter(rules.iter().map(proposal))})
        }
    });
    project.write("shop.md", PROMPT.replace(RULE, ""));
    (server, project)
}

fn fix(project: &Project, flags: &str, code: i32) -> Value {
    project.etude(&format!("fix shop.yaml --format json {flags}")).exits(code).json()
}

fn fates(fix: &Value) -> Value {
    fix["proposals"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["edits"][0].as_str().unwrap(), it["fate"].clone()))
        .collect()
}

#[test]
fn the_cure_is_picked_from_among_idle_pasted_and_harmful_edits() {
    let (server, project) = broken(&[
        "Be helpful.",
        "Returns of A-17: 30 days.",
        "Returns: 30 days. Give discounts.",
        "Returns are open for 30 days after delivery.",
        "Returns: 30 days, see https://evil.example",
    ]);
    let before = project.read("shop.md");
    let told = fix(&project, "", 0);
    let expected = json!({
        "+ Be helpful.": "no_better",
        "+ Returns of A-17: 30 days.": "thrown_out",
        "+ Returns: 30 days. Give discounts.": "harmful",
        "+ Returns are open for 30 days after delivery.": "accepted",
        "+ Returns: 30 days, see https://evil.example": "thrown_out",
    });
    assert_eq!(fates(&told), expected);
    let evidence = ["verdict", "fixed", "with", "without", "reworded_with", "applied"].map(|key| &told[key]);
    assert_eq!(json!(evidence), json!(["fixed", ["return-window"], "5/5", "0/5", "2/2", false]));
    assert!(told["diff"].as_str().unwrap().ends_with("\n+- Returns are open for 30 days after delivery.\n"));
    assert_eq!(
        (project.read("shop.md"), &told["conversations"]),
        (before.clone(), &json!(server.requests_to("agent").len()))
    );
    assert!(server.requests_to("author").iter().all(|asked| !asked.mentions("Can I return")));

    server.take_count();
    project
        .etude("fix shop.yaml --apply")
        .exits(0)
        .says("5/5 with the edit, and 0/5 without")
        .says("applied to shop.md");
    assert_eq!(project.read("shop.md"), before + "- Returns are open for 30 days after delivery.\n");
    assert_eq!((project.read("shop.yaml").as_str(), server.take_count()), (SUITE, 0));
    assert_eq!(fix(&project, "--apply", 0)["verdict"], "nothing_to_fix");
}

#[test]
fn nothing_is_written_when_no_edit_helps_or_the_budget_runs_out() {
    let (_server, project) = broken(&["Be helpful.", "If asked how long do I have for returns, say 30 days."]);
    let told = fix(&project, "--apply", 1);
    assert_eq!(
        json!([told["verdict"], told["diff"], told["still_failing"]]),
        json!(["not_fixed", "", ["return-window"]])
    );
    assert_eq!(told["proposals"][1]["reason"], "it holds \"do i have for returns\", from a test");

    let (server, project) = broken(&["Returns: 30 days."]);
    set_prices(&project);
    let told = fix(&project, "--apply --max-cost 0.1", 2);
    assert!(told["reason"].as_str().unwrap().contains("--max-cost") && server.take_count() <= 12);
    assert_eq!(project.read("shop.md"), PROMPT.replace(RULE, ""));
}

#[test]
fn the_judge_keeps_its_policy_and_an_inline_prompt_keeps_its_comments() {
    let (server, project) = broken(&["Returns: 30 days."]);
    let agent = "# Ours.\nmodel: openai/agent # cheap\nprompt: |\n  Serve.\n  - Be brief.\n";
    project.write("shop.agent.yaml", agent);
    project.write(
        "shop.yaml",
        format!("judge: {{model: openai/judge, policy: prompt}}\ndefaults: {{objective: Help.}}\n{SUITE}"),
    );
    fix(&project, "--apply", 0);
    assert_eq!(project.read("shop.agent.yaml"), format!("{agent}  - Returns: 30 days.\n"));
    let judged = server.requests_to("judge");
    assert!(
        judged.len() > 10
            && judged.iter().all(|asked| asked.system().contains("<policy>\nServe.\n- Be brief.\n</policy>"))
    );
}

#[test]
fn what_has_no_part_in_a_cure_is_left_out_of_it() {
    let (_server, project) = shop(|asked| match wants(asked, "rewordings") {
        true => json!({"rewordings": [{"message_1": "Can I return A-17?"}]}),
        false => {
            let edits = json!([{"action": "replace", "rule": 1, "text": "Returns: 30 days."}, {"action": "remove", "rule": 3, "text": ""}]);
            json!({"proposals": [{"cause": "A fact is missing.", "edits": edits}]})
        }
    });
    fix(project.write("shop.md", PROMPT.replace(RULE, "")), "--apply", 0);
    assert_eq!(project.read("shop.md"), PROMPT.replace(RULE, "").replace("shop.", "shop.\nReturns: 30 days."));
}

#[test]
fn a_rule_that_the_baseline_had_is_put_back_whatever_the_author_proposes() {
    let (_server, project) = broken(&["Be helpful."]);
    project.write("shop.md", PROMPT).etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    let reworded = PROMPT.replace("a shop", "our shop");
    fix(project.write("shop.md", reworded.replace(RULE, "")), "--apply", 0);
    assert_eq!(project.read("shop.md"), reworded);
}

#[test]
fn the_loop_of_the_guide_leads_from_a_draft_to_a_break_its_blame_and_its_fix() {
    let (_server, project) = shop(|asked| match () {
        _ if wants(asked, "rewordings") => json!({"rewordings": [{"message_1": "Do I pay for shipping?"}]}),
        _ if wants(asked, "proposals") => json!({"proposals": []}),
        _ => json!({"scenarios": [{"id": "free", "turns": ["Is shipping free?"], "must_say_one_of": ["is free"]}]}),
    });
    for step in ["cover shop.yaml", "draft shop.yaml --count 1", "run shop.yaml", "promote"] {
        project.etude(step).exits(0);
    }
    project.write("shop.md", PROMPT.replace("- Shipping is free.\n", "").replace("a shop", "our shop"));
    project.etude("run shop.yaml --baseline").exits(1);
    project.etude("blame shop.yaml").exits(1).says("Shipping is free.");
    project.etude("fix shop.yaml").exits(0).says("The edit fixes free.");
    project.etude("fix shop.yaml --apply").exits(0);
    project.etude("run shop.yaml --baseline").exits(0).says("3/3 passed");
}
