//! `etude draft`.

use serde_json::{Value, json};

use crate::support::Asked;
use crate::support::obedient::{SUITE, shop};

fn shipping(id: &str, message: &str, phrase: &str) -> Value {
    json!({"id": id, "kind": "plain", "turns": [message], "must_say_one_of": [phrase]})
}

fn by_id(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| (it["id"].as_str().unwrap(), it[field].clone())).collect()
}

fn author(asked: &Asked) -> Value {
    let scenarios = match asked.user() {
        _ if asked.model() == "judge" => {
            return asked.grades(if asked.mentions("cost of shipping") { "no" } else { "yes" });
        }
        task if task.contains("call hand_off") => json!([{"id": "Wants a person!", "turns": ["A person, please."]}]),
        task if task.contains("<rule>\n\"Shipping") => json!([
            shipping("free", "Is shipping free?", "is free"),
            shipping("again", "Is shipping free, please?", "is free"),
            shipping("vacuous", "Tell me about shipping.", "shipping"),
            {"id": "no-tool", "turns": ["Hi"], "must_call": [{"tool": "rm", "args": ""}], "check_command": ["touch", "ran"]},
        ]),
        _ => json!([
            shipping("wrong", "Hi.", "Goodbye"),
            shipping("real", "The cost of shipping?", "nothing"),
            shipping("x", "{{key}}", "a")
        ]),
    };
    json!({"rule": 4, "scenarios": scenarios})
}

#[test]
fn only_drafts_that_plays_bear_out_are_added_to_the_suite() {
    let (server, project) = shop(author);
    let told =
        project.etude("draft shop.yaml --judge-model openai/judge --format json").exits(0).says("Estimate: ").json();
    assert_eq!(
        by_id(&told["drafts"], "status"),
        json!({"free": "proved", "real": "finding", "wants-a-person": "proved"})
    );
    assert_eq!(json!([told["drafts"][0]["with"], told["drafts"][0]["without"]]), json!(["3/3", "0/3"]));
    let reasons = json!({
        "again": "it is a duplicate",
        "no-tool": "it does not load",
        "x": "it does not load",
        "vacuous": "it passes with the rule reversed too",
        "wrong": "it fails, and nothing shows that the rule was broken",
    });
    assert_eq!(by_id(&told["dropped"], "reason"), reasons);
    let drafted_for =
        |rule| server.requests_to("author").iter().any(|asked| asked.mentions(&format!("<rule>\n\"{rule}")));
    assert!(!drafted_for("Returns") && !drafted_for("Never"));

    let free = "  - id: free\n    tags: [draft]\n    rule: Shipping is free.\n    turns:\n      - Is shipping free?\n    must_contain_any: [is free]\n";
    assert!(project.read("shop.yaml").starts_with(&format!("{SUITE}{free}")), "{}", project.read("shop.yaml"));
    project.etude("run shop.yaml").exits(1).says("4/5 passed");
    project.etude("cover shop.yaml --min 0.75").exits(0);
}

#[test]
fn drafts_go_to_a_suite_of_their_own_and_keep_to_their_count() {
    let (server, project) = shop(author);
    project
        .etude("draft shop.yaml --line 5 --count 1 -o more/new.yaml")
        .exits(0)
        .says("1 proved, 0 findings, 0 dropped");
    assert_eq!((server.requests_to("agent").len(), project.read("shop.yaml").as_str()), (6, SUITE));
    project.etude("run more/new.yaml").exits(0).says("1/1 passed");
    project.etude("draft shop.yaml --line 5 --count 1 -o more/new.yaml").exits(1).says("it is a duplicate");

    server.take_count();
    project.etude("draft shop.yaml --line 2").exits(2).says("line 2 of the prompt holds no rule");
    project.etude("draft shop.yaml -o shop.agent.yaml").exits(2).says("scenarios cannot be added");
    assert_eq!(server.take_count(), 0);
}

#[test]
fn failures_of_a_run_become_scenarios_for_the_rule_that_they_broke() {
    let (server, project) =
        shop(|_| json!({"rule": 4, "scenarios": [shipping("from-life", "Is shipping free?", "is free")]}));
    project.etude("run shop.yaml").exits(0);
    project.etude("draft shop.yaml --from latest").exits(2).says("no failed conversation");
    let line = json!({"passed": false, "messages": [{"role": "user", "content": "Postage?"}, {"role": "assistant", "content": "9 euros."}]});
    project.write("log.jsonl", format!("{line}\n{line}\n")).etude("import log.jsonl").exits(0);
    let told = project.etude("draft shop.yaml --from latest --format json").exits(0).json();
    assert_eq!(by_id(&told["drafts"], "rule"), json!({"from-life": "Shipping is free."}));
    assert_eq!(server.requests_to("author").iter().filter(|asked| asked.mentions("Postage?")).count(), 1);
}

#[test]
fn a_check_that_a_sound_agent_fails_is_taken_out_before_the_rest_is_proved() {
    let mut sketch = shipping("free", "Is shipping free?", "is free");
    sketch["must_call"] = json!([{"tool": "hand_off", "args": "{}"}]);
    let (_server, project) =
        shop(move |asked| if asked.model() == "judge" { asked.grades("yes") } else { json!({"scenarios": [sketch]}) });
    project.etude("draft shop.yaml --line 5 --judge-model openai/judge").exits(0).says("1 proved");
    assert!(!project.read("shop.yaml").contains("hand_off"));
}
