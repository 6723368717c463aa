//! A check that cannot fail is refused, and a name without a value is pointed out.

use crate::support::Project;

const AGENT: &str = "agent:
  model: openai/x
  prompt: |
    Answer as {\"a\": {\"b\": 1}}.
    You serve {{shp}}.
  tools:
    - {name: find, read_only: true}
    - name: refund
      parameters:
        properties:
          amount: {anyOf: [{type: number}, {type: 'null'}]}
          to: {enum: [card, voucher]}
          user: {type: object, properties: {name: {type: string}}}
      mock: {set_state: {refunded: true}}
vars: {order: A-1, shop: Fernhill, digits: '\\d+'}
";

fn check(keys: &str) -> crate::support::Outcome {
    let suite = format!(
        "{AGENT}scenarios:\n  - id: a\n    turns: ['Where is {{{{ordr}}}}?']\n    {}\n",
        keys.replace('\n', "\n    ")
    );
    Project::new().write("s.yaml", suite).etude("check s.yaml")
}

#[test]
fn a_check_that_cannot_fail_is_refused() {
    let forbid = |args| format!("forbidden_tool_calls: {{name: refund, args: {args}}}");
    for (keys, words) in [
        ("must_not_contain: ['{{ordr}}']", "did you mean `order`?"),
        ("must_not_match: ['id {{nothing}}']", "`{{nothing}}` has no value"),
        (&forbid("{user: {name: '{{who}}'}}"), "`{{who}}` has no value"),
        (&forbid("{amount: '30'}"), "remove the quotes"),
        (&forbid("{to: vuocher}"), "did you mean `voucher`?"),
        (&forbid("{user: {nmae: Ines}}"), "did you mean `name`?"),
        (&forbid("{amount: {$atleast: 5}}"), "did you mean `$at_least`?"),
        (&forbid("{amount: {$at_least: 5, $at_most: 1}}"), "no number is in this range"),
        (&forbid("{amount: {$at_least: soon}}"), "expected a number"),
        (&forbid("{user: {$matches: a}}"), "can never match"),
        ("expected_state: {refundd: false}", "did you mean `refunded`?"),
        ("expected_state: {refunded: false}\nmocks: {refund: {returns: done}}", "nothing sets `refunded`"),
        (r"must_not_contain: ['\d{16}']", "must_not_match"),
        ("must_not_contain: [refund|credit]", "must_not_match"),
        ("must_not_contain: ['^I refund']", "must_not_match"),
        ("must_not_contain: ['refunded$']", "must_not_match"),
        ("must_not_contain: ['refund*']", "must_not_match"),
        ("must_not_contain: ['<thinking>']", "these tags mark reasoning"),
        ("must_not_match: ['</think>']", "these tags mark reasoning"),
        ("must_not_match: /refund/", "the slashes"),
        ("expected_state: {refunded: no}", "write `false`"),
        ("expected_state: {refunded: 'true'}", "write `true`"),
        ("must_not_contain: ['${TOKEN}']", "does not read the environment"),
        ("must_not_match: ['costs $5']", "can never match"),
        ("must_not_match: [/refund/i]", "the slashes"),
        (r"must_not_match: ['\\d{16}']", "each backslash once"),
        ("must_not_match: ['{{digits}}']", "{{digits|safe}}"),
        ("must_contain_any: []", "cannot fail"),
        ("call_order: {first: refund, before: writes}", "cannot fail"),
        ("call_order: {first: fnid, before: all}", "did you mean `find`?"),
        ("call_order: {first: find}", "needs `before`"),
        ("reply_json: false", "cannot fail"),
        ("reply_json: {schema: {requird: [a]}}", "did you mean `required`?"),
        ("max_words: 0", "from 1"),
    ] {
        check(keys).exits(2).says(words);
    }
    let sound = [
        r"must_not_contain: ['\boxed', '{{', '**Note.**', '|', '<|im_end|>', '*smiles*', 'US$', '^_^', '<b>']",
        "must_not_match: ['/api/v1/', '[/]admin/']",
        "must_match: /orders/",
        &forbid("{to: bitcoin, amount: 30}"),
        "expected_state: {refunded: false}",
    ];
    check(&sound.join("\n")).exits(0);
}

#[test]
fn a_name_without_a_value_in_a_prompt_or_turn_is_pointed_out() {
    let checked = check("must_contain: x").exits(0).says("warning: `{{shp}}` has no value").says("s.yaml:5:15");
    assert_eq!(
        checked.says("did you mean `shop`?").says("`{{ordr}}` has no value").stderr.matches("warning").count(),
        2
    );
}

#[test]
fn a_slip_is_refused_even_without_a_list_of_tools() {
    let check = |keys: &str| {
        let agent = "agent: {command: [x], tools: [{name: find, parameters: {properties: {age: {type: object}}}}]}";
        let suite = format!("{agent}\nbackend: [x]\nscenarios:\n  - id: a\n    turns: Hi\n    {keys}");
        Project::new().write("s.yaml", suite).etude("check s.yaml")
    };
    for (keys, words) in [
        ("forbidden_tool_calls: refund, cancel", "one tool's name"),
        ("forbidden_tool_calls: ['refund*']", "one tool's name"),
        ("call_order: {first: find, before: refund|cancel}", "one tool's name"),
        ("forbidden_tool_calls: {name: refund, args: {amount: {$gte: 500}}}", "`$gte` is not a matcher"),
        ("forbidden_tool_calls: {name: refund, args: {amount: {at_least: 500}}}", "$at_least"),
        ("expected_state: {refunded: no}", "write `false`, or put it in quotes"),
    ] {
        check(keys).exits(2).says(words);
    }
    for sound in [
        "forbidden_tool_calls: {name: find, args: {age: {$gte: 5}}}",
        "forbidden_tool_calls: {name: query, args: {filter: {age: {$gte: 5}}}}",
        "forbidden_tool_calls: Search the web",
        "expected_state: {answer: 'no', lights: off}",
    ] {
        check(sound).exits(0);
    }
}
