//! What stored results alone can say, and the gate's rules one by one.

use etude::compare::{Change, Comparison, Gate, GateOptions, Replays, Verdict};
use etude::transcript::Status;

use crate::made::run_of;

/// A word for each scenario and a letter for each play: pass, fail or error.
fn compare(old: &str, new: &str) -> Comparison {
    let status = |letter| if letter == 'e' { Status::Error } else { Status::of(letter == 'p') };
    let outcomes =
        |words: &str| words.split_whitespace().map(|word| word.chars().map(status).collect()).collect::<Vec<_>>();
    Comparison::of(&run_of("old", &outcomes(old)), &run_of("new", &outcomes(new)))
}

/// The comparison, and how many pairs it took.
fn settle(stored: Comparison, confirm_fixes: bool, mut play: impl FnMut(&str) -> [Status; 2]) -> (Comparison, usize) {
    let (mut gate, mut pairs) = (Gate::new(stored, GateOptions { baseline_plays: true, confirm_fixes }), 0);
    while let round @ [_, ..] = gate.next_round().as_slice() {
        for ask in round {
            let [old, new] = play(&ask.scenario_id);
            gate.record(ask, Some(old), new);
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
fn a_proven_drop_is_withdrawn_only_when_the_baseline_has_lost_it_too() {
    let stored = || compare("ppppp ppppp", "fffff ppppp");
    assert_eq!(settle(stored(), false, |_| [Status::Pass, Status::Pass]).0.regressed, ["s0"]);
    let (drifted, pairs) = settle(stored(), false, |_| [Status::Fail, Status::Fail]);
    assert_eq!((drifted.verdict, drifted.failing_on_both, pairs), (Verdict::NoRegression, vec!["s0".to_owned()], 3));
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
