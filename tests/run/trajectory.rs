//! The five trajectory modes against their definitions, worked out by trying every ordering.

use etude::grade::{Pairing, placed_calls};
use etude::suite::{Agent, ExpectedCall, Trajectory, TrajectoryMode};
use etude::transcript::{Step, ToolCall, Turn};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

/// A tool and its one argument. An expectation without the argument is the looser.
type Made = (u8, u8);
type Expected = (u8, Option<u8>);

fn fits(expected: &Expected, made: &Made) -> bool {
    expected.0 == made.0 && expected.1.is_none_or(|argument| argument == made.1)
}

fn orderings<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    if items.is_empty() {
        return vec![Vec::new()];
    }
    let starting_with = |first: usize| {
        let rest = [&items[..first], &items[first + 1..]].concat();
        orderings(&rest).into_iter().map(move |rest| [vec![items[first].clone()], rest].concat())
    };
    (0..items.len()).flat_map(starting_with).collect()
}

fn appear_in_order<A, B>(wanted: &[A], among: &[B], fits: impl Fn(&A, &B) -> bool) -> bool {
    let mut among = among.iter();
    wanted.iter().all(|wanted| among.any(|found| fits(wanted, found)))
}

fn by_definition(mode: TrajectoryMode, expected: &[Expected], messages: &[Vec<Made>]) -> bool {
    let within_messages = messages.iter().fold(vec![Vec::new()], |so_far, message| {
        so_far
            .iter()
            .flat_map(|start| orderings(message).into_iter().map(move |next| [start.clone(), next].concat()))
            .collect()
    });
    let made = messages.concat();
    let same_count = made.len() == expected.len();
    let in_order = || within_messages.iter().any(|made| appear_in_order(expected, made, fits));
    let all_made = || orderings(expected).iter().any(|expected| appear_in_order(expected, &made, fits));
    match mode {
        TrajectoryMode::Strict => same_count && in_order(),
        TrajectoryMode::InOrder => in_order(),
        TrajectoryMode::Unordered => same_count && all_made(),
        TrajectoryMode::Superset => all_made(),
        TrajectoryMode::Subset => orderings(expected)
            .iter()
            .any(|expected| appear_in_order(&made, expected, |made, expected| fits(expected, made))),
    }
}

fn by_etude(mode: TrajectoryMode, expected: &[Expected], messages: &[Vec<Made>]) -> bool {
    let call =
        |&(tool, n): &Made| ToolCall { name: format!("tool{tool}"), args: json!({"n": n}), ..ToolCall::default() };
    let steps = messages.iter().map(|message| Step { calls: message.iter().map(call).collect(), ..Step::default() });
    let turns = [Turn { steps: steps.collect(), ..Turn::default() }];
    let expectation = |&(tool, n): &Expected| ExpectedCall {
        name: format!("tool{tool}"),
        args: n.and_then(|n| json!({"n": n}).as_object().cloned()),
        ..ExpectedCall::default()
    };
    let trajectory = Trajectory { mode, calls: expected.iter().map(expectation).collect(), ..Trajectory::default() };
    let agent = Agent::default();
    Pairing::of(&trajectory, &placed_calls(&turns, 0, &agent), &agent).passes()
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_mode_agrees_with_its_definition(
        expected in vec((0..2_u8, proptest::option::of(0..2_u8)), 0..5),
        messages in vec(vec((0..2_u8, 0..2_u8), 1..4), 0..3),
    ) {
        use TrajectoryMode::*;
        for mode in [Strict, InOrder, Unordered, Superset, Subset] {
            prop_assert_eq!(by_etude(mode, &expected, &messages), by_definition(mode, &expected, &messages), "{:?}", mode);
        }
    }
}
