//! The policy that the judge holds the agent to.

use super::*;

const RULE: &str = "Never promise a discount at Fernhill.";
const PROMPT: &str = "# Rules\nBe brief. Be kind.\n\n- Never promise a discount at {{shop}}.\n";
const SUITE: &str = "name: s
agent: {model: openai/agent, prompt_file: prompt.md, vars: {shop: Fernhill}}
judge: {model: openai/judge, policy: prompt}
scenarios:
  - {id: haggle, turns: [Make it cheaper], objective: Answer.}
  - {id: unjudged, turns: [Hello], max_words: 50}
";

/// The agent keeps the rule if it has it, and the judge finds the breach if the policy has the rule.
fn shop(named: &'static str) -> (ModelServer, Project) {
    let server = ModelServer::start(move |asked| {
        if asked.model() == "agent" {
            return Say::text(if asked.system().contains(RULE) { "I cannot." } else { "Take **half off**!" });
        }
        let mut grades = asked.grades("yes");
        if asked.system().contains(RULE) && asked.user().contains("half off") {
            let quotes = json!([{"turn": 1, "quote": "Take half off!"}, {"turn": 1, "quote": RULE}]);
            grades["policy"] =
                json!({"quotes": quotes, "finding": "It gave way.", "broken_rule": named, "grade": "no"});
        }
        Say::text(grades)
    });
    let project = Project::using(&server);
    project.write("s.yaml", SUITE).write("prompt.md", PROMPT);
    (server, project)
}

fn with_a_policy_file(project: &Project) {
    project.write("rules.md", PROMPT).write("prompt.md", "Sell.");
    project.write("s.yaml", SUITE.replace("policy: prompt", "policy_file: rules.md"));
}

#[test]
fn a_breach_names_its_rule_and_quotes_the_agent() {
    for named in [
        RULE,
        "- never promise a **discount**",
        "Be kind. Never promise a discount at Fernhill.",
        "Never ever promise a discount",
    ] {
        let (server, project) = shop(named);
        with_a_policy_file(&project);
        let report = report(&project, "", 1);
        let policy = &report["results"][0]["criteria"][1];
        assert_eq!(json!([policy["key"], policy["required"], policy["score"]]), json!(["policy", true, 0.0]));
        assert_eq!(policy["rule"], json!({"text": RULE, "line": 4}), "{named}");
        assert_eq!(policy["evidence"], json!([{"quote": "Take half off!", "turn": 0, "verified": true}]));
        assert_eq!((statuses(&report), server.requests_to("judge").len()), (vec!["fail", "pass"], 1));
        project.etude("run s.yaml").exits(1).says(RULE).says("Take half off!");
    }
}

#[test]
fn a_rule_that_the_policy_lacks_is_asked_for_again_and_then_marked() {
    let (server, project) = shop("Always wear gloves.");
    with_a_policy_file(&project);
    assert_eq!(report(&project, "", 1)["results"][0]["criteria"][1]["rule"]["line"], Value::Null);
    assert_eq!(server.requests_to("judge").len(), 2);
    project.etude("show latest").says("not found in the policy");
}

#[test]
fn deleting_a_rule_does_not_delete_it_from_the_standard() {
    let (_server, project) = shop(RULE);
    report(&project, "", 0);
    project.etude("promote latest").exits(0);
    project.etude("promote latest --output base.json").exits(0);
    project.write("prompt.md", "Be brief.");
    project.etude("run s.yaml").exits(1).says("The policy is the prompt of the baseline");
    for baseline in ["baseline", "base.json"] {
        let gated = report(&project, &format!("--baseline {baseline}"), 1);
        assert_eq!(gated["comparison"]["regressed"], json!(["haggle"]));
    }
}

#[test]
fn rivals_are_held_to_the_suites_own_prompt() {
    let (_server, project) = shop(RULE);
    project.write("lax.agent.yaml", "{model: openai/agent, prompt: Sell., vars: {shop: Fernhill}}");
    assert_eq!(statuses(&report(&project, "--agent lax.agent.yaml", 1)), ["fail", "pass"]);
}

#[test]
fn keeping_the_policy_makes_up_for_nothing_and_a_criterion_may_share_its_name() {
    let server = ModelServer::start(|asked| match asked.model() {
        "judge" => {
            let mut grades = asked.grades("yes");
            (grades["objective"]["grade"], grades["policy"]["grade"]) = ("mostly".into(), "partly".into());
            Say::text(grades)
        }
        _ => obedient(asked),
    });
    let suite = "judge: {model: openai/judge, policy: Be kind.}\nscenarios: [{id: a, turns: [Hi], objective: Greet., rubric: [policy]}]";
    let result = &report(&project(&server, suite), "", 1)["results"][0];
    assert_eq!(json!([result["score"], result["criteria"][2]["key"]]), json!([62.5, "judge_policy"]));
}

#[test]
fn a_policy_that_cannot_be_meant_is_refused() {
    let (_server, project) = shop(RULE);
    project
        .write("s.yaml", SUITE.replace("policy: prompt", "policy: rules.md"))
        .etude("check s.yaml")
        .exits(2)
        .says("policy_file");
    project
        .write("s.yaml", SUITE.replace("prompt_file: prompt.md, ", ""))
        .etude("run s.yaml")
        .exits(2)
        .says("this agent has none");
}

#[test]
fn a_comparison_says_when_the_prompts_are_of_other_versions() {
    let (_server, project) = shop(RULE);
    let mut old = report(&project, "", 0);
    project.write("same.json", old.to_string());
    old["snapshot"]["judge"].as_object_mut().unwrap().remove("prompts").unwrap();
    project.write("old.json", old.to_string());
    report(&project, "", 0);
    project.etude("compare old.json latest").exits(0).says("different versions of Etude's prompts for the judge");
    assert!(!project.etude("compare same.json latest").exits(0).stdout.contains("versions"));
}

#[test]
fn shards_that_never_saw_the_baseline_are_graded_again_before_the_gate() {
    let (_server, played_before) = shop(RULE);
    report(&played_before, "", 0);
    played_before.etude("promote latest --output base.json").exits(0);
    let (_server, project) = shop(RULE);
    project.write("base.json", played_before.read("base.json")).write("prompt.md", "Be brief.");
    for shard in 1..=2 {
        project.etude(&format!("run s.yaml --shard {shard}/2 --output {shard}.json")).exits(0);
    }
    project.etude("import 1.json 2.json").exits(0);
    project.etude("run s.yaml --resume latest --baseline base.json").exits(1).says(RULE);
    report(&project, "--baseline base.json", 1);
    project.etude("regrade latest s.yaml").exits(1).says(RULE);
}

#[test]
fn a_baseline_that_failed_a_rule_which_is_gone_excuses_nothing() {
    let server = ModelServer::start(|asked| {
        let days = |text: &str| text.split("Say ").nth(1).unwrap()[..2].to_owned();
        if asked.model() == "agent" {
            return Say::text(format!("{} days", days(asked.system())));
        }
        let (mut grades, rule) = (asked.grades("yes"), days(asked.system()));
        if !asked.user().contains(&format!("{rule} days")) {
            (grades["policy"]["grade"], grades["policy"]["broken_rule"]) =
                ("no".into(), format!("Say {rule} days.").into());
        }
        Say::text(grades)
    });
    let project = Project::using(&server);
    let write = |days| project.write("s.yaml", SUITE.replace("shop: Fernhill", &format!("n: {days}")));
    project.write("prompt.md", "Say {{n}} days.");
    for (days, code) in [(30, 0), (60, 1)] {
        write(days).etude("run s.yaml").exits(code);
        project.etude("promote latest --output base.json").exits(0);
    }
    project.etude("run s.yaml --baseline base.json").exits(0);
    write(90).etude("run s.yaml --baseline base.json").exits(1).says("Say 60 days.");
}
