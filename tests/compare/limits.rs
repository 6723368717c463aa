//! What a suite or a scenario asks of the gate, and what the gate spends before it answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use etude::compare::{Comparison, Verdict};
use etude::suite::GateLimits;

use crate::made::{run_of, spelt};
use crate::shop::{self, ALL, GATE, answer};
use crate::support::{ModelServer, Project, Say};

#[test]
fn a_rise_in_cost_is_in_the_headline_and_blocks_on_request() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    let prices = "prices: {openai/agent: {input: 100, output: 0}, openai/dear: {input: 9000, output: 0}}";
    project.write("../home/config.yaml", prices);
    shop::write(&project, ALL, "");
    project.etude("run shop.yaml").exits(0);
    project.etude("promote -o baseline.json").exits(0);
    let gate = |model: &str| project.etude(&format!("run shop.yaml --baseline baseline.json --model openai/{model}"));
    gate("dear").exits(0).says("no scenario passes less often, but the cost of a play rose from 1.0¢ to 90.0¢");
    shop::write(&project, ALL, "gate: {max_cost_increase: 0.5}\n");
    gate("agent").exits(0).says("NO REGRESSION");
    gate("dear").exits(1).says("more than gate.max_cost_increase allows");
    gate("unpriced").exits(2).says("gate.max_cost_increase cannot be checked");
}

#[test]
fn a_fall_in_scores_is_in_the_headline_and_blocks_on_request() {
    let server = ModelServer::start(|asked| match asked.model() {
        "judge" => Say::text(asked.grades(if asked.mentions("Splendid") { "yes" } else { "mostly" })),
        _ => Say::text(asked.system()),
    });
    let project = Project::using(&server);
    let write = |prompt: &str, gate: &str| {
        let head = format!("agent: {{model: openai/agent, prompt: {prompt}}}\njudge: openai/judge\n{gate}");
        project.write("shop.yaml", format!("{head}\nscenarios: [{{id: a, turns: [Hi], objective: Help.}}]"))
    };
    write("Splendid.", "").etude("run shop.yaml").exits(0);
    project.etude("promote").exits(0);
    write("Meh.", "").etude(GATE).exits(0).says("but the mean score fell from 100.0 to 75.0");
    write("Meh.", "gate: {max_score_drop: 30}").etude(GATE).exits(0).says("the mean score fell");
    write("Meh.", "gate: {max_score_drop: 10}").etude(GATE).exits(1).says("gate.max_score_drop");
}

#[test]
fn slower_turns_are_in_the_headline_and_block_on_request() {
    for (old_ms, new_ms, limit, verdict, is_said) in [
        (1000, 1500, None, Verdict::NoRegression, false),
        (1000, 3000, None, Verdict::NoRegression, true),
        (1000, 1500, Some(0.2), Verdict::Regressed, true),
        (2, 40, Some(0.2), Verdict::NoRegression, false),
    ] {
        let [old, new] = [old_ms, new_ms].map(|ms| {
            let mut run = run_of("", &spelt("p"));
            run.conversations[0].latencies_ms = vec![ms];
            let suite = Arc::make_mut(&mut run.suite);
            suite.gate = GateLimits { max_latency_increase: limit, ..GateLimits::default() };
            Arc::make_mut(&mut suite.agent).kind = etude::suite::AgentKind::Model("openai/agent".parse().unwrap());
            run
        });
        let compared = Comparison::of(&old, &new);
        assert_eq!((compared.verdict, compared.reason.contains("turn slowed")), (verdict, is_said), "{new_ms}");
    }
}

/// It knows everything, but fails the first `lapses` questions about gifts.
fn shaky_on_gifts(lapses: usize) -> ModelServer {
    let asked_so_far = AtomicUsize::new(0);
    ModelServer::start(move |asked| {
        let fails = asked.user() == "gifts" && asked_so_far.fetch_add(1, SeqCst) < lapses;
        Say::text(if fails { "No idea." } else { "Here is the answer." })
    })
}

#[test]
fn a_new_scenario_is_replayed_before_it_blocks_and_keeps_to_its_own_rate() {
    for (lapses, own, code, words, plays) in [
        (1, "", 0, "passing too often to block: gifts", 5),
        (99, "", 1, "new and failing: gifts", 3),
        (1, "repeats: 5, min_pass_rate: 0.8", 0, "meets its min_pass_rate of 80%", 5),
        (2, "repeats: 5, min_pass_rate: 0.8", 1, "gifts passed 3/5 and needs 80%", 5),
        (4, "repeats: 5, min_pass_rate: 0.2", 0, "NO REGRESSION", 5),
    ] {
        let server = shaky_on_gifts(lapses);
        let project = shop::with_baseline(&server, ALL);
        shop::write(&project, ALL, &format!("  - {{id: gifts, turns: [gifts], {own}}}\n"));
        project.etude(GATE).exits(code).says(words);
        assert_eq!(server.requests().iter().filter(|asked| asked.user() == "gifts").count(), plays, "{words}");
    }
}

#[test]
fn a_scenario_below_its_own_rate_blocks_whatever_the_baseline_did() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, "refunds shipping");
    shop::write(&project, "refunds shipping", "    repeats: 2\n    min_pass_rate: 0.5\n");
    project.etude(&format!("{GATE} -o junit.xml")).exits(1).says("hours passed 0/2 and needs 50%");
    assert_eq!(project.read("junit.xml").matches("<failure").count(), 3);
}

#[test]
fn confirming_many_fixes_stops_when_it_knows() {
    let server = ModelServer::start(answer);
    let project = Project::using(&server);
    let write = |known: usize| {
        let topics: String = (0..known).map(|at| format!("<{at}>")).collect();
        let scenarios: String = (0..20).map(|at| format!("  - {{id: s{at}, turns: ['<{at}>']}}\n")).collect();
        let head = format!("agent: {{model: openai/agent, prompt: '{topics}'}}\ndefaults: {{must_contain: [answer]}}");
        project.write("shop.yaml", format!("{head}\nscenarios:\n{scenarios}"))
    };
    write(8).etude("run shop.yaml").exits(1);
    write(20).etude("run shop.yaml --baseline latest --confirm-fixes").exits(0).says("IMPROVED");
    assert_eq!(server.requests().len(), 2 * 20 + 2 * 12);
}
