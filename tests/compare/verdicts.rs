//! What stored results alone can say, and the gate's rules one by one.

use etude::compare::{Change, Comparison, Gate, GateOptions, Replays, Settlement, Strategy, Verdict};
use etude::transcript::Status;

use crate::made::{outcome, run_of, spelt};

fn compare(old: &str, new: &str) -> Comparison {
    Comparison::of(&run_of("old", &spelt(old)), &run_of("new", &spelt(new)))
}

/// The comparison, and how many pairs it took.
fn settle(stored: Comparison, confirm_fixes: bool, mut play: impl FnMut(&str) -> [Status; 2]) -> (Comparison, usize) {
    let (mut gate, mut pairs) = (Gate::new(stored, GateOptions { baseline_plays: true, confirm_fixes }), 0);
    while let round @ [_, ..] = gate.next_round().as_slice() {
        for ask in round {
            let [old, new] = play(&ask.scenario_id).map(outcome);
            gate.record(ask, &[&new, &old][..ask.variants.len()]);
            pairs += 1;
        }
    }
    (gate.comparison(Some(Replays::default()), None), pairs)
}

#[test]
fn verdicts_follow_the_weight_of_evidence() {
    for (old, new, verdict) in [
        ("p p f", "p p f", Verdict::NoRegression),
        ("p p f", "p p p", Verdict::NoRegression),
        ("p p p", "p f p", Verdict::Inconclusive),
        ("p f p", "f p p", Verdict::Inconclusive),
        ("ppp ppp", "fff ppp", Verdict::Inconclusive),
        ("pppp pppp", "ffff pppp", Verdict::Regressed),
        ("ffff pppp", "pppp pppp", Verdict::Improved),
        ("p p p p p p p", "f f f f f f f", Verdict::Regressed),
        ("f f f f f f f", "p p p p p p p", Verdict::Improved),
        ("pppppppppp", "pppppppppf", Verdict::NoRegression),
        ("pppppppppp", "pppppppfff", Verdict::Inconclusive),
        ("e p", "p p", Verdict::NoRegression),
        ("p p", "e p", Verdict::Inconclusive),
        ("p p", "e e", Verdict::Inconclusive),
    ] {
        assert_eq!(compare(old, new).verdict, verdict, "{old} against {new}");
    }
}

#[test]
fn rows_come_worst_first_and_rates_cover_shared_scenarios() {
    let compared = compare("p f f p p", "p p f e f f");
    let rows: Vec<_> = compared.scenarios.iter().map(|row| (row.id.as_str(), row.change)).collect();
    let (worse, new, undecided) = (("s4", Change::Worse), ("s5", Change::New), ("s3", Change::Undecided));
    assert_eq!(
        rows,
        [worse, new, undecided, ("s2", Change::FailsOnBoth), ("s1", Change::Better), ("s0", Change::Same)]
    );
    assert_eq!((compared.pass_rate.old, compared.pass_rate.new), (Some(0.5), Some(0.5)));
    assert_eq!(compare("p p", "p").removed, ["s1"]);
}

#[test]
fn larger_runs_can_detect_smaller_drops() {
    let reach = |scenarios: usize| compare(&"p ".repeat(scenarios), &"p ".repeat(scenarios)).detectable_drop;
    // Seven flips are the fewest that the sign test accepts.
    assert_eq!(reach(5), None);
    assert!((0.16..=0.22).contains(&reach(50).unwrap()), "{:?}", reach(50));
    assert!(reach(500) < reach(50));
}

#[test]
fn errored_replays_prove_nothing_and_end() {
    let (settled, pairs) = settle(compare("p p", "f p"), false, |_| [Status::Pass, Status::Error]);
    assert_eq!(settled.verdict, Verdict::Inconclusive);
    assert!(settled.reason.contains("errors") && pairs <= 12, "{} after {pairs}", settled.reason);
}

#[test]
fn a_proven_drop_is_never_cleared_but_may_have_another_cause() {
    let stored = || compare("ppppp ppppp", "fffff ppppp");
    assert_eq!(settle(stored(), false, |_| [Status::Pass, Status::Pass]).0.regressed, ["s0"]);
    let (drifted, pairs) = settle(stored(), false, |_| [Status::Fail, Status::Fail]);
    assert_eq!((drifted.verdict, drifted.failing_on_both, pairs), (Verdict::Inconclusive, vec!["s0".to_owned()], 3));
}

#[test]
fn failing_on_both_sides_blocks_when_it_is_more_than_luck() {
    for (scenarios, lapsed, verdict) in [
        (3, 1, Verdict::NoRegression),
        (3, 2, Verdict::Inconclusive),
        (50, 2, Verdict::NoRegression),
        (50, 5, Verdict::Inconclusive),
        (50, 50, Verdict::Inconclusive),
    ] {
        let stored = compare(&"p ".repeat(scenarios), &("f ".repeat(lapsed) + &"p ".repeat(scenarios - lapsed)));
        let play = |id: &str| [Status::of(id[1..].parse::<usize>().unwrap() >= lapsed); 2];
        assert_eq!(settle(stored, false, play).0.verdict, verdict, "{lapsed} of {scenarios}");
    }
}

#[test]
fn naming_what_broke_in_a_large_collapse_has_a_bounded_cost() {
    let stored = compare(&"p ".repeat(2000), &"f ".repeat(2000));
    let (settled, pairs) = settle(stored, false, |_| [Status::Pass, Status::Fail]);
    assert!(settled.verdict == Verdict::Regressed && settled.reason.contains("broke") && pairs <= 256, "{pairs}");
}

#[test]
fn an_error_in_the_baseline_does_not_make_a_failure_new() {
    let (old, new) = (run_of("old", &spelt("p e")), run_of("new", &spelt("p f")));
    let code = |old_agent| settle(Comparison::of(&old, &new), false, |_| [old_agent, Status::Fail]).0.gate(&new).0;
    assert_eq!([code(Status::Fail), code(Status::Pass)], [0, 1]);
}

/// Each line of the fixture is a comparison that Etude 0.1.0 settled, with the verdict that it gave.
#[test]
fn a_settlement_of_format_1_keeps_its_verdict() {
    for line in include_str!("../fixtures/settlements-1.jsonl").lines() {
        let then: serde_json::Value = serde_json::from_str(line).unwrap();
        let run = |prompt, side: &str| run_of(prompt, &spelt(then[side].as_str().unwrap()));
        let stored =
            Comparison::of(&run("old", "old"), &run(if then["same_agent"] == true { "old" } else { "new" }, "new"));
        let now = serde_json::from_value::<Settlement>(then["settlement"].clone()).unwrap().recall(stored);
        assert!(now.replays.is_some(), "{line}");
        assert_eq!(
            serde_json::json!([now.verdict, now.regressed]),
            serde_json::json!([then["verdict"], then["regressed"]]),
            "{line}"
        );
    }
}

#[test]
fn every_broken_scenario_is_named() {
    let play = |id: &str| [Status::Pass, Status::of(id == "s1")];
    assert_eq!(settle(compare("p p p p", "f f f f"), false, play).0.regressed, ["s0", "s2", "s3"]);
}

#[test]
fn a_partial_fix_is_confirmed_by_its_rate() {
    let mut plays = (0..).map(|at| [Status::of([1, 4, 6].contains(&at)), Status::of(at != 2)]);
    let (settled, pairs) = settle(compare("f", "p"), true, |_| plays.next().unwrap());
    let replays = settled.scenarios[0].replays.unwrap();
    assert_eq!((settled.verdict, replays.old.passed, replays.new.passed, pairs), (Verdict::Improved, 3, 9, 10));
}
