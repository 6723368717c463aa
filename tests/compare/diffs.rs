//! Transcripts and agents, side by side.

use etude::compare::{AgentDiff, Alignment, Cell, LineKind, Span};
use etude::suite::{Agent, Tool};
use etude::transcript::{Speaker, Step, ToolCall, Transcript, Turn};
use proptest::prelude::*;
use serde_json::{Value, json};

fn talk(calls: &[(&str, Value)], reply: &str) -> Transcript {
    let call =
        |(name, args): &(&str, Value)| ToolCall { name: (*name).into(), args: args.clone(), ..ToolCall::default() };
    let steps = vec![
        Step { calls: calls.iter().map(call).collect(), ..Step::default() },
        Step { text: reply.into(), ..Step::default() },
    ];
    Transcript { turns: vec![Turn { steps, ..Turn::from_user("Hello", Speaker::Script) }], ending: None }
}

fn marked(spans: &[Span]) -> String {
    spans.iter().map(|span| if span.changed { format!("[{}]", span.text) } else { span.text.clone() }).collect()
}

fn spoken(cell: &Option<Cell>) -> &[Span] {
    match cell {
        Some(Cell::Agent(spans)) => spans,
        other => panic!("{other:?} is not the agent's"),
    }
}

#[test]
fn calls_are_paired_and_diffed_down_to_the_argument() {
    let book = |date: &str| ("book", json!({"user": "ana", "flights": [{"id": 1, "date": date}]}));
    let old = talk(&[("find", json!({"a": 1, "b": 2})), book("May 1")], "It is booked for you today.");
    let new = talk(
        &[("find", json!({"b": 2, "a": 1})), ("think", json!({})), book("May 2")],
        "It is not yet paid for you today.",
    );
    let aligned = Alignment::of(&old, &new);
    let shape: Vec<_> = aligned.rows.iter().map(|row| (row.old.is_some(), row.differs)).collect();
    assert_eq!(shape, [(true, false), (true, false), (false, true), (true, true), (true, true)]);
    assert_eq!(aligned.first_divergence, Some(2));
    let Some(Cell::Call(call)) = &aligned.rows[3].new else { panic!("not a call") };
    let changed: Vec<_> = call.args.iter().filter(|arg| arg.changed).map(|arg| (&*arg.path, &*arg.value)).collect();
    assert_eq!(changed, [("flights[0].date", "\"May 2\"")]);
    assert_eq!(marked(spoken(&aligned.rows[4].new)), "It is [not yet paid] for you today.");
    assert_eq!(Alignment::of(&old, &old).first_divergence, None);
}

#[test]
fn huge_unrelated_texts_come_back_whole() {
    let mut rng = fastrand::Rng::with_seed(1);
    for words in [12_000, 300_000] {
        let [old, new] = [(); 2].map(|()| (0..words).map(|_| rng.u16(..999).to_string()).collect::<Vec<_>>().join(" "));
        let aligned = Alignment::of(&talk(&[], &old), &talk(&[], &new));
        assert_eq!(marked(spoken(&aligned.rows[1].new)).replace(['[', ']'], ""), new);
    }
}

#[test]
fn an_agent_diff_names_each_setting_and_keeps_context() {
    let tool = |name: &str, kind: &str| Tool {
        name: name.into(),
        parameters: json!({"id": {"type": kind}}),
        ..Tool::default()
    };
    let agent = |rule: &str, tools| Agent { prompt: format!("a\nb\nc\nd\n{rule}\ne\n"), tools, ..Agent::default() };
    let old = agent("Never refund orders.", vec![tool("find", "string"), tool("refund", "string")]);
    let diff = AgentDiff::of(&old, &agent("Always refund orders.", vec![tool("find", "number")]));
    let names: Vec<&str> = diff.settings.iter().map(|setting| &*setting.name).collect();
    assert_eq!(names, ["tools.find.parameters.id.type", "tools.refund"]);
    let lines: Vec<String> =
        diff.prompt.iter().map(|line| line.kind.sign().to_owned() + &marked(&line.spans)).collect();
    assert_eq!(lines, ["…2 unchanged lines", " c", " d", "-[Never] refund orders.", "+[Always] refund orders.", " e"]);
    assert!(AgentDiff::of(&old, &old).is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_diff_loses_and_invents_nothing(old in "x[ab é,\n]{0,30}x", new in "x[ab é,\n]{0,30}x") {
        let row = Alignment::of(&talk(&[], &old), &talk(&[], &new)).rows.remove(1);
        let plain = |spans: &[Span]| marked(spans).replace(['[', ']'], "");
        prop_assert_eq!((plain(spoken(&row.old)), plain(spoken(&row.new))), (old.clone(), new.clone()));

        let [before, after] = [&old, &new].map(|prompt| Agent { prompt: prompt.clone(), ..Agent::default() });
        let lines = AgentDiff::of(&before, &after).prompt;
        let of_kind = |kind| lines.iter().filter(move |line| line.kind == kind).map(|line| plain(&line.spans));
        prop_assert!(of_kind(LineKind::Added).all(|line| new.lines().any(|theirs| theirs == line)));
        prop_assert_eq!(
            old.lines().count() + of_kind(LineKind::Added).count(),
            new.lines().count() + of_kind(LineKind::Removed).count()
        );
    }
}
