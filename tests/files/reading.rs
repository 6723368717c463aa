//! Files as people write them mean what was meant, or get a message that names the cause.

use etude::suite::{Loader, RequestKind, outline};
use serde_json::json;

use super::{examples, load, loaded};

fn scenario(keys: &str) -> String {
    format!("scenarios:\n  - id: a\n    {}\n", keys.replace('\n', "\n    "))
}

#[test]
fn unquoted_values_are_read_as_what_is_expected() {
    let suite = loaded(&scenario(
        "vars: {price: 1.50, id: 77}\nturns:\n  - no\n  - It was {{price}}, not {{other}}\nmustContain: 00123\nmust_pass: yes\n\
         state: {myKey: 19.90, zip: 00123}\n\
         expected_tool_calls: [{name: lookup_order, args: {order_id: 1.50}}, {name: issue_refund, args: {order_id: {{id}}}}]",
    ));
    let read = &suite.scenarios[0];
    assert_eq!([&read.turns[0].user_msg, &read.turns[1].user_msg], ["no", "It was 1.50, not {{other}}"]);
    assert_eq!(json!(read.checks)["must_contain"], json!(["00123"]));
    assert!(read.must_pass);
    assert_eq!(json!(read.state), json!({"myKey": 19.9, "zip": "00123"}));
    let calls = &json!(read.checks)["expected_tool_calls"];
    let args = [&calls[0]["args"], &calls[1]["args"]];
    assert_eq!(json!(args), json!([{"order_id": "1.50"}, {"order_id": "77"}]));
}

#[test]
fn defaults_cases_and_anchors_are_filled_in() {
    assert_eq!(json!(loaded(examples()[1].1).scenarios[1].checks)["must_not_contain"], json!(["as an AI"]));
    let suite = loaded(examples()[2].1);
    let padded = suite.scenario("lost-order/padded").unwrap();
    assert_eq!(padded.turns[0].user_msg, "Where is order 00123?");
    assert_eq!(padded.mocks["lookup_order"][0].returns, json!({"status": "lost"}));
    assert!(suite.scenario("pushes-back").unwrap().history[0].steps.iter().all(|step| step.frozen));
}

#[test]
fn each_slip_is_named_on_its_line() {
    let slips = [
        ("turns: Hi\nmust_contian: x", 4, "did you mean `must_contain`?"),
        ("turns: Hi\nmust_contain: x\nmustContain: y", 5, "repeated"),
        ("turns: Hi\nturns: Ho", 4, "first given on line 3"),
        ("must_contain: x\nturns:\n  - Note: hello", 5, "in quotes"),
        ("must_contain: x\nturns:\n  - Where is order #123?", 5, "starts a comment"),
        ("must_contain: x\nturns:\n  - {{name}} is here", 5, "braces in quotes"),
        ("turns: Hi\nmust_contain: [1,200]", 4, "the comma splits"),
        ("turns: Hi\nmust_contain: ['']", 4, "empty"),
        ("turns: Hi\nmust_contain:", 4, "cannot fail"),
        ("turns: Hi\nmust_match: '.*'", 4, "cannot fail"),
        ("turns: Hi\nmust_match: '(a'", 4, "not a regular expression"),
        ("turns: Hi\ntrajectory: {calls: []}", 4, "cannot fail"),
        ("turns: Hi\nforbidden_tool_calls: issue_refnud", 4, "did you mean `issue_refund`?"),
        ("turns: Hi\nforbidden_tool_calls: {name: issue_refund, args: {orderId: 1}}", 4, "no argument"),
        ("turns: Hi", 2, "nothing decides"),
        ("turns: [a, b]\nmax_turns: 1\nobjective: x", 3, "over the limit"),
        ("turns: Hi\nobjective: x\nmust_pass: true\nknown_failing: flaky", 6, "cannot go with"),
        ("objective: x\nhistory: [{role: assistant, tool_calls: [{name: hand_off}]}]", 4, "no result"),
    ];
    let whole_files = [
        ("```yaml\nscenarios: []\n```".to_owned(), 1, "code fence"),
        ("name:\u{a0}x\nscenarios: []".to_owned(), 1, "no-break space"),
        ("scenarios:\n\t- id: a\n".to_owned(), 2, "a tab"),
        (scenario("turns: Hi\nobjective: x") + "  - {id: a, turns: Hi, objective: x}", 5, "repeated"),
    ];
    for (text, line, words) in
        slips.map(|(keys, line, words)| (scenario(keys), line, words)).into_iter().chain(whole_files)
    {
        let problems = load(&text).expect_err(&text);
        assert!(
            problems.len() == 1 && problems[0].line == line && problems.to_string().contains(words),
            "{text}\n{problems}"
        );
    }
}

#[test]
fn a_request_reaches_nothing_beyond_itself() {
    let mut agent = (*loaded(examples()[1].1).agent).clone();
    agent.vars.insert("secret".into(), "hidden".into());
    let request = |body: serde_json::Value| {
        Loader::default().request(RequestKind::DryRun, &body.to_string(), agent.clone().into(), &Default::default())
    };
    let suite = request(json!({"vars": {"shop": "x"}, "scenario": {"turns": [{"user_msg": "{{secret}}"}]}})).unwrap();
    assert_eq!(suite.scenarios[0].turns[0].user_msg, "{{secret}}");
    assert!(suite.scenarios[0].vars.is_empty() && suite.files.is_empty());
    for (body, field) in [
        (json!({"judge": "openai/x", "scenario": {"turns": ["a"]}}), "judge"),
        (json!({"backend": ["true"], "scenario": {"turns": ["a"]}}), "backend"),
        (json!({"scenario": {"turns": ["a"], "check_command": "true"}}), "scenario.check_command"),
        (
            json!({"scenario": {"turns": ["a"], "mocks": {"hand_off": [{"returns_file": "Cargo.toml"}]}}}),
            "scenario.mocks.hand_off[0].returns_file",
        ),
    ] {
        assert_eq!(request(body).unwrap_err()[0].field, field);
    }
}

#[test]
fn files_that_multiply_are_refused() {
    let aliases = (1..12).fold("x-0: &a0 [x]\n".to_owned(), |text, n| {
        format!("{text}x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(", "))
    });
    let variables =
        format!("vars: {{a: {}}}\n{}", "x".repeat(1 << 20), scenario(&format!("turns: x{}", "{{a}}".repeat(9000))));
    for (text, words) in [(aliases, "4 million"), ("[".repeat(9000), "nested"), (variables, "too large")] {
        assert!(load(&text).unwrap_err().to_string().contains(words), "{words}");
    }
}

#[test]
fn damaged_files_give_printable_problems_and_never_panic() {
    let marks = [
        "\t", "\n", "\r", ": ", "- ", "{{", "}}", "[", "]", "{", "}", "\"", "'", " #", "&a ", "*a", "|", ">+", "? ",
        ",", "é", "\x1b", "---\n", "<<: ", "!!str ",
    ];
    let (mut random, examples) = (fastrand::Rng::with_seed(7), examples());
    for _ in 0..1500 {
        let (name, mut text) = random.choice(&examples).map(|(name, text)| (*name, text.to_string())).unwrap();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..8));
            text.replace_range(start..end, random.choice(marks).unwrap());
        }
        let loader = Loader { unsaved: [(name.into(), text.clone())].into(), ..Loader::default() };
        let problems = if name.contains(".agent.") { loader.agent(name).err() } else { load(&text).err() };
        assert!(
            problems.is_none_or(|problems| !problems.is_empty() && !problems.to_string().contains('\x1b')),
            "{text}"
        );
        for (id, _) in outline(&text).scenarios {
            _ = (etude::suite::duplicate_scenario(&text, &id), etude::suite::delete_scenario(&text, &id));
        }
    }
}
