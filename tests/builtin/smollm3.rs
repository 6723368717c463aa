//! What sets SmolLM3 apart: its template, its second try after a guess, and layers without positions.

use etude::suite::Tool;
use etude::transcript::{Answer, AnswerSource, Step, ToolCall};
use serde_json::json;

use crate::ask::{Ask, lookup_order};
use crate::toy::{Habit, Toy};

fn prompt(ask: &Ask) -> String {
    Toy::new(Habit::Babbles).smollm3(json!({})).open().show_request(&ask.request())
}

#[test]
fn the_prompt_holds_tools_calls_and_results() {
    let mut ask = Ask { tools: vec![lookup_order()], ..Ask::new("Where are A-1 and A-2?").system("Be kind.\n") };
    let calls = [("A-1", json!({"status": "shipped"})), ("A-2", json!("Lost"))].map(|(id, result)| ToolCall {
        name: "lookup_order".into(),
        args: json!({"id": id}),
        answer: Some(Answer::ok(result, AnswerSource::Mocked)),
        ..ToolCall::default()
    });
    ask.turns[0].steps.push(Step { calls: calls.into(), ..Step::default() });
    insta::assert_snapshot!(prompt(&ask), @r#"
    <|im_start|>system
    ## Metadata

    Reasoning Mode: /no_think

    ## Custom Instructions

    Be kind.

    ### Tools

    You may call one or more functions to assist with the user query.
    You are provided with function signatures within <tools></tools> XML tags:

    <tools>
    {"type": "function", "function": {"name": "lookup_order", "description": "Find an order.", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}}}
    </tools>

    For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
    <tool_call>
    {"name": <function-name>, "arguments": <args-json-object>}
    </tool_call>

    <|im_end|>
    <|im_start|>user
    Where are A-1 and A-2?<|im_end|>
    <|im_start|>assistant
    <think>

    </think>
    <tool_call>
    {"name": "lookup_order", "arguments": {"id": "A-1"}}
    </tool_call>
    <tool_call>
    {"name": "lookup_order", "arguments": {"id": "A-2"}}
    </tool_call><|im_end|>
    <|im_start|>user
    <tool_response>
    {"status": "shipped"}
    </tool_response>
    <tool_response>
    Lost
    </tool_response><|im_end|>
    <|im_start|>assistant
    <think>

    </think>
    "#);
}

#[test]
fn without_tools_the_system_message_is_left_open_as_in_training() {
    insta::assert_snapshot!(prompt(&Ask::new("Hi").system("Be kind.")), @"
    <|im_start|>system
    ## Metadata

    Reasoning Mode: /no_think

    ## Custom Instructions

    Be kind.

    <|im_start|>user
    Hi<|im_end|>
    <|im_start|>assistant
    <think>

    </think>
    ");
}

#[tokio::test]
async fn tags_are_spelt_out_though_the_tokenizer_has_tokens_for_them() {
    let toy = Toy::new(Habit::Babbles).smollm3(json!({}));
    let model = toy.open();
    let (tag, plain) = (Ask::new("<tool_call>").of(&*model).await, Ask::new("<fool_call>").of(&*model).await);
    assert_eq!(tag.unwrap().step.usage.input_tokens, plain.unwrap().step.usage.input_tokens);
}

#[tokio::test]
async fn a_made_up_argument_gives_way_to_words() {
    let toy = Toy::new(Habit::Calls).smollm3(json!({}));
    let model = toy.open();
    let pin = json!({"type": "string", "pattern": "^\\d{2}$"});
    let parameters = json!({"type": "object", "properties": {"pin": pin}, "required": ["pin"]});
    let tools = vec![Tool { name: "unlock".into(), parameters, ..Tool::default() }];
    let every_pin: String = (0..100).map(|pin| format!("{pin:02} ")).collect();
    for (said, calls_at_once) in [("Let me in.", false), (every_pin.as_str(), true)] {
        let ask = Ask { tools: tools.clone(), ..Ask::new(said) }.with("max_tokens", json!(400));
        let step = ask.of(&*model).await.unwrap().step;
        assert_eq!(step.text.is_empty() && !step.calls.is_empty(), calls_at_once, "{step:?}");
    }
}

/// The toy has a single layer, so nothing but that layer's positions can tell it the order of what it has read.
#[tokio::test]
async fn a_layer_without_positions_is_blind_to_order() {
    let cases = [
        (json!({"no_rope_layers": [0]}), true),
        (json!({"no_rope_layer_interval": 1}), true),
        (json!({"no_rope_layers": [1], "no_rope_layer_interval": 1}), false),
        (json!({}), false),
    ];
    let forwards = "The quick brown fox jumps over the lazy dog";
    let asks = [forwards.to_owned(), forwards.chars().rev().collect()]
        .map(|text| Ask::new(&text).with("max_tokens", json!(30)));
    for (settings, blind) in cases {
        let toy = Toy::new(Habit::Babbles).smollm3(settings.clone());
        let model = toy.open();
        let (first, second) = (asks[0].of(&*model).await.unwrap(), asks[1].of(&*model).await.unwrap());
        assert_eq!(first.step.text == second.step.text, blind, "{settings}");
    }
}
