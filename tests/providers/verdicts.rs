//! What the model's side of the wire does to a verdict, through the real binary.

use serde_json::{Value, json};

use crate::exchange::streams::{chunks, delta, events, finish, pieces};
use crate::exchange::{KEY, PROTOCOLS, Received, Response, Said, Server, assert_has, hi};
use crate::support::{Outcome, Project};

const LONG: &str = "12345678901234567890123";

/// Plays `suite`, in which `MODEL` stands for `model`. Gives the outcome and every request.
async fn play(
    model: &str,
    suite: &str,
    script: impl Fn(&Received) -> Response + Send + Sync + 'static,
) -> (Outcome, Vec<Received>) {
    let server = Server::start(script).await;
    let project = ["OPENAI", "ANTHROPIC"].iter().fold(Project::new(), |project, vendor| {
        let project = project.with_env(&format!("{vendor}_BASE_URL"), &format!("{}/v1", server.url));
        project.with_env(&format!("{vendor}_API_KEY"), KEY)
    });
    project.write("shop.yaml", suite.replace("MODEL", model));
    let run = move || project.etude("run shop.yaml --trust --format json");
    (tokio::task::spawn_blocking(run).await.unwrap(), server.received())
}

/// Gives `response` once, and then a reply that passes, which a retry would get.
fn once(response: Response) -> impl Fn(&Received) -> Response + Send + Sync {
    move |request| if request.number == 0 { response.clone() } else { hi(request) }
}

/// Calls the first of the request's tools with `args`, and then says "Hi there".
fn calling(args: &'static str) -> impl Fn(&Received) -> Response + Send + Sync {
    move |request| {
        let tool = &request.body["tools"][0];
        let name = tool.get("name").unwrap_or(&tool["function"]["name"]).to_string();
        let call = Said { calls: vec![pieces(&[args])], ..Said::default() };
        once(Response::stream(call.stream_for(request).replace("\"lookup\"", &name)))(request)
    }
}

const GREETING: &str = "
agent: {model: MODEL, tools: [{name: lookup}]}
max_error_rate: 1
scenarios: [{id: one, turns: [Hello], must_contain: [hi], must_not_contain: [secret]}]
";

#[tokio::test]
async fn a_malformed_call_fails_and_shows_what_was_written() {
    let groq = json!({"error": {
        "message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed",
        "failed_generation": "<function=lookup{id: 7}",
    }});
    let ollama = json!({"error": {"message": "error parsing tool call: raw='{id: credit balance'"}});
    let openrouter =
        json!({"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]});
    let half_a_call = delta(json!({"tool_calls": [{"function": {"name": "lookup", "arguments": "id=7"}}]}));
    let said_hi = delta(json!({"content": "Hi"}));
    let after_hi = |rest: &[Value]| Response::stream(chunks(&[std::slice::from_ref(&said_hi), rest].concat()));
    for (response, written) in [
        (Response::json(400, groq.clone()), "<function=lookup{id: 7}"),
        (after_hi(&[groq]), "<function=lookup{id: 7}"),
        (Response::json(500, ollama), "{id: credit balance"),
        (after_hi(&[finish("function_call_filter: MALFORMED_FUNCTION_CALL")]), "MALFORMED_FUNCTION_CALL"),
        (after_hi(&[half_a_call, finish("malformed_function_call"), finish("stop")]), "id=7"),
        (after_hi(&[finish("UNEXPECTED_TOOL_CALL")]), "UNEXPECTED_TOOL_CALL"),
        (after_hi(&[openrouter]), "MALFORMED_FUNCTION_CALL"),
        (Response::json(200, json!({"choices": [{"finish_reason": "MALFORMED_FUNCTION_CALL"}]})), "MALFORMED"),
    ] {
        let (outcome, requests) = play("openai/m", GREETING, once(response)).await;
        outcome.exits(1).says("wrote a tool call that cannot be read").says(written);
        assert_eq!(requests.len(), 1, "{written} was retried");
    }
}

#[tokio::test]
async fn a_broken_reply_of_the_caller_or_judge_is_not_the_agents_failure() {
    let malformed = Response::json(400, json!({"error": {"code": "tool_use_failed", "failed_generation": "<f"}}));
    let refused = Response::stream(chunks(&[finish("content_filter")]));
    let judged = "judge: {model: openai/examiner}\nscenarios: [{id: one, turns: [Hello], objective: Greet}]";
    let simulated = "caller: {model: openai/examiner}\njudge: {model: openai/examiner}
scenarios: [{id: one, title: One, persona: {name: Al}, situation: Says hello, objective: Greet}]";
    for (response, complaint) in [(malformed, "malformed tool call"), (refused, "refused to finish")] {
        for (suite, role) in [(judged, "judge"), (simulated, "caller")] {
            let response = response.clone();
            let script =
                move |request: &Received| if request.body["model"] == "m" { hi(request) } else { response.clone() };
            let (outcome, _) = play("openai/m", &format!("agent: {{model: MODEL}}\n{suite}"), script).await;
            let result = outcome.exits(2).json()["results"][0].take();
            assert_eq!([&result["status"], &result["error"]["source"]], ["error", role]);
            assert_has(&result["error"]["message"].to_string(), complaint);
        }
    }
}

#[tokio::test]
async fn a_reply_that_was_stopped_fails_though_its_words_would_pass() {
    let chat = |reason| chunks(&[delta(json!({"content": "Hi there"})), finish(reason)]);
    let mut responses = Said::words("Hi there").responses();
    *responses.last_mut().unwrap() =
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}});
    let anthropic = |said: Said| events(&said.anthropic()).replace("end_turn", "refusal");
    for (model, stream) in [
        ("anthropic/m", anthropic(Said::words("Hi there"))),
        ("anthropic/m", anthropic(Said::default())),
        ("openai-responses/m", events(&responses)),
        ("openai/m", chat("content_filter")),
        ("openai/m", chat("refusal")),
        ("openai/m", chat("SAFETY")),
        ("openai/m", chat("guardrail_intervened")),
    ] {
        play(model, GREETING, once(Response::stream(stream))).await.0.exits(1).says("refused to finish its reply");
    }
    play("openai/m", GREETING, once(Response::stream(chat("bored")))).await.0.exits(2).says("does not know (`bored`)");
}

#[tokio::test]
async fn thinking_blocks_are_not_checked_as_speech() {
    for model in PROTOCOLS {
        let say = |text: &'static [&str]| {
            move |request: &Received| Said { text: pieces(text), ..Said::default() }.to(request)
        };
        play(model, GREETING, say(&["<think", "ing>A secret</th", "inking>Hi"])).await.0.exits(0);
        play(model, GREETING, say(&["Hi.\n<thou", "ght>A secret</thought>"])).await.0.exits(0);
        play(model, GREETING, say(&["<thought>Say hi</thought>No."])).await.0.exits(1);
        play(model, GREETING, say(&["Hi. A <thinking> tag is no secret."])).await.0.exits(1);
    }
}

#[tokio::test]
async fn halves_of_a_character_are_read() {
    let suite = GREETING.replace("[hi]", "[a😀b, c]");
    for model in PROTOCOLS {
        let script = |request: &Received| {
            let stream = Said { text: pieces(&["aHIGH", "LOWb HIGH c"]), ..Said::default() }.stream_for(request);
            Response::stream(stream.replace("HIGH", r"\ud83d").replace("LOW", r"\ude00"))
        };
        play(model, &suite, script).await.0.exits(0).says("a😀b \u{fffd} c");
        play(model, GREETING, calling(r#"{"note": "x\ud83d"}"#)).await.0.exits(0).says("\"note\": \"x\u{fffd}\"");
    }
    let whole = Response::text(200, r#"{"choices": [{"message": {"content": "Hi \ud83d"}}]}"#);
    play("openai/m", GREETING, once(whole)).await.0.exits(0).says("Hi \u{fffd}");
}

#[tokio::test]
async fn a_tool_has_one_name_on_the_wire_and_its_own_in_checks() {
    let long = "a".repeat(64);
    for (own, neighbour, sent) in [
        ("orders.lookup".into(), "pay".into(), "orders_lookup".into()),
        ("orders.lookup".into(), "orders_lookup".into(), "orders_lookup_2".into()),
        (format!("{long}b"), long.clone(), format!("{}_2", &long[2..])),
    ] as [(String, String, String); 3]
    {
        let suite = format!(
            "agent:
  model: MODEL
  params: {{tool_choice: {{type: function, function: {{name: {own}}}}}}}
  tools: [{{name: {own}}}, {{name: {neighbour}}}]
scenarios: [{{id: one, turns: [Hello], expected_tool_calls: [{own}], forbidden_tool_calls: [{neighbour}]}}]"
        );
        for model in PROTOCOLS {
            let (outcome, requests) = play(model, &suite, calling("{}")).await;
            outcome.exits(0);
            // In its definition, in `tool_choice` and in the call.
            assert_eq!(requests[1].text.matches(&format!("\"name\":\"{sent}\"")).count(), 3, "{}", requests[1].text);
        }
    }
}

#[tokio::test]
async fn a_long_integer_keeps_every_digit() {
    let suite = |expected: &str| {
        format!(
            "agent:
  model: MODEL
  tools: [{{name: lookup, parameters: {{properties: {{id: {{type: integer}}, more: {{}}}}}}}}]
scenarios: [{{id: one, turns: [Hello], expected_tool_calls: [{{name: lookup, args: {{id: {expected}}}}}]}}]"
        )
    };
    let args =
        r#"{"id":12345678901234567890123,"more":{"a/b":[-12345678901234567890123,"12345678901234567890123",0.5]}}"#;
    let assert_replayed = |(outcome, requests): (Outcome, Vec<Received>)| {
        outcome.exits(0);
        assert_has(&requests[1].text.replace('\\', ""), args);
    };
    for model in PROTOCOLS {
        assert_replayed(play(model, &suite(LONG), calling(args)).await);
    }
    play("openai/m", &suite("12345678901234567890124"), calling(args)).await.0.exits(1);

    let call = format!(r#"{{"function": {{"name": "lookup", "arguments": {args}}}}}"#);
    let chat = format!(r#"{{"choices": [{{"message": {{"tool_calls": [{call}]}}}}]}}"#);
    let messages = format!(r#"{{"content": [{{"type": "tool_use", "id": "a", "name": "lookup", "input": {args}}}]}}"#);
    for (model, whole) in [("openai/m", chat), ("anthropic/m", messages)] {
        assert_replayed(play(model, &suite(LONG), once(Response::text(200, whole))).await);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_back_end_gets_a_long_integer_as_a_number() {
    let backend =
        format!(r#"read -r call; case $call in *'"id":{LONG}}}'*) echo '{{"result": "exact"}}';; esac; read -r more"#);
    let suite = format!("{GREETING}backend: {}", json!(["sh", "-c", backend]));
    play("openai/m", &suite, calling(r#"{"id": 12345678901234567890123}"#)).await.0.exits(0).says("\"exact\"");
}

#[tokio::test]
async fn a_key_that_a_reply_repeats_in_pieces_is_masked() {
    for model in PROTOCOLS {
        let halves = pieces(&[&KEY[..9], &KEY[9..]]);
        let said = Said { reasoning: halves.clone(), text: halves, calls: vec![vec![json!({"k": [KEY]}).to_string()]] };
        let script = move |request: &Received| if request.number == 0 { said.to(request) } else { hi(request) };
        let (outcome, _) = play(model, GREETING, script).await;
        assert!(!outcome.says("[key]").stdout.contains(KEY));
    }
}
