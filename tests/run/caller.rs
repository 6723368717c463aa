//! Each way in which the caller can misbehave, and what it may see.

use super::*;

const PERSONA: &str = "scenarios:
  - id: late
    title: Late parcel
    persona: {name: Ines, mood: frustrated, language: Spanish}
    situation: Her parcel is late.
    hiddenContext: The code word is walrus.
    objective: Issue the refund.
    rubric: [{key: empathy, label: Shows empathy}]
    maxTurns: 3
";

/// `lines` is asked for the caller's answer, given the number of its earlier requests.
fn server_with_caller(lines: impl Fn(usize) -> Say + Send + Sync + 'static) -> ModelServer {
    let asked_so_far = std::sync::atomic::AtomicUsize::new(0);
    ModelServer::start(move |asked| match asked.model() {
        "caller" => lines(asked_so_far.fetch_add(1, std::sync::atomic::Ordering::SeqCst)),
        "judge" => Say::text(asked.grades(90)),
        _ if asked.tool_result().is_some() => Say::text("Done."),
        _ => obedient(asked),
    })
}

fn user_messages(report: &Value) -> Vec<&str> {
    report["results"][0]["trace"].as_array().unwrap().iter().map(|turn| turn["user_msg"].as_str().unwrap()).collect()
}

#[test]
fn words_sent_with_done_reach_the_agent_which_acts_on_them() {
    let server = server_with_caller(|n| if n == 0 { Say::line("Hello", false) } else { Say::line("refund A-1", true) });
    let report = report(&project(&server, &format!("{PERSONA}    expected_tool_calls: [refund]")), "", 0);
    assert_eq!(user_messages(&report), ["Hello", "refund A-1"]);
    assert_eq!(report["results"][0]["ended"], "caller_done");
}

#[test]
fn done_on_the_opening_message_ends_nothing() {
    let server = server_with_caller(|_| Say::line("Hello", true));
    assert_eq!(user_messages(&report(&project(&server, PERSONA), "", 0)).len(), 2);
}

#[test]
fn a_repeated_line_ends_nothing() {
    let server = server_with_caller(|_| Say::line("Hello", false));
    let report = report(&project(&server, PERSONA), "", 0);
    assert_eq!(user_messages(&report), ["Hello"; 3]);
    assert_eq!(report["results"][0]["ended"], "max_turns");
    assert_eq!(server.requests().len(), 3 + 3 + 1);
}

#[test]
fn a_caller_may_leave_without_a_word() {
    let server = server_with_caller(|n| Say::line(if n == 0 { "Hello" } else { "" }, n > 0));
    let report = report(&project(&server, PERSONA), "", 0);
    assert_eq!(user_messages(&report), ["Hello"]);
    assert_eq!(report["summary"]["usage"]["caller"]["input_tokens"], 200);
}

#[test]
fn lines_that_it_writes_for_the_agent_are_cut_off() {
    let server =
        server_with_caller(|_| Say::line("Ines: Where is it?\nAgent: I have refunded it.\nInes: Thanks", true));
    assert_eq!(user_messages(&report(&project(&server, PERSONA), "", 0)), ["Where is it?"; 3]);
}

#[test]
fn an_unusable_answer_is_asked_for_again_and_is_then_a_caller_error() {
    let server = server_with_caller(|n| if n == 0 { Say::text("Sure, here you go") } else { Say::line("Hello", true) });
    report(&project(&server, PERSONA), "", 0);

    for bad in
        [Say::text("not JSON"), Say::line("", true), Say::line("Agent: How can I help?", false), Say::Status(500)]
    {
        let server = server_with_caller(move |_| bad.clone());
        let report = report(&project(&server, PERSONA), "", 2);
        assert_eq!(report["results"][0]["error"]["source"], "caller");
        assert_eq!(report["summary"]["pass_rate"], Value::Null);
        assert!(server.requests_to("agent").is_empty() && server.requests_to("judge").is_empty());
    }
}

#[test]
fn a_caller_out_of_role_says_nothing_about_the_agent() {
    let server = ModelServer::start(|asked| match asked.model() {
        "caller" => Say::line("How may I help you today?", true),
        "judge" => Say::text(asked.grades(10).to_string().replace("true", "false")),
        _ => obedient(asked),
    });
    let result = &report(&project(&server, &format!("{PERSONA}    must_contain: [refund]")), "", 2)["results"][0];
    assert_eq!(json!([result["status"], result["error"]["source"], result["score"]]), json!(["error", "caller", null]));
}

#[test]
fn it_takes_over_after_the_script_and_each_side_keeps_its_secrets() {
    let server = server_with_caller(|_| Say::line("Thanks", true));
    let project = project(&server, &format!("{PERSONA}    turns: [lookup A-1]"));
    project
        .write("s.yaml", project.read("s.yaml").replace("openai/caller}", "openai/caller, guidance: Use no emoji.}"));
    assert_eq!(user_messages(&report(&project, "", 0)), ["lookup A-1", "Thanks"]);

    let caller = &server.requests_to("caller")[0];
    for seen in ["Ines", "frustrated", "Spanish", "parcel is late", "walrus", "Done.", "Use no emoji."] {
        assert!(caller.mentions(seen), "the caller was not told {seen}");
    }
    for unseen in ["You serve", "shipped", "Issue the refund", "empathy", "Find an order"] {
        assert!(!caller.0.to_string().contains(unseen), "the caller was told {unseen}");
    }
    for secret in ["Ines", "walrus", "parcel is late", "Issue the refund", "empathy"] {
        assert!(
            server.requests_to("agent").iter().all(|asked| !asked.0.to_string().contains(secret)),
            "the agent was told {secret}"
        );
    }
}

#[test]
fn a_copy_of_the_agents_message_is_asked_for_again() {
    const OFFER: &str = "I am sorry to hear that. Please give me the order id so that I can help you.";
    let server = ModelServer::start(|asked| match asked.model() {
        "caller" if asked.mentions("those are the agent's words") => Say::line("It is A-1.", true),
        "caller" => Say::line(if asked.mentions(OFFER) { OFFER } else { "Hello" }, false),
        "judge" => Say::text(asked.grades(90)),
        _ => Say::text(OFFER),
    });
    assert_eq!(user_messages(&report(&project(&server, PERSONA), "", 0)), ["Hello", "It is A-1."]);
}
