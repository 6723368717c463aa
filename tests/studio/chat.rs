//! Chats, forks and samples, and saving them as scenarios.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::shop::{SUITE, Shop, script};
use crate::support::Say;

#[test]
fn a_chat_is_saved_as_a_scenario_that_passes() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("2").write("Hello").press("enter").sees("turn 1");
    studio.write("Where is A-1?").press("enter").sees("turn 2").press("ctrl+s").sees("Added hello");
    let added = shop.read("shop.yaml").strip_prefix(SUITE).unwrap().to_owned();
    assert!(["lookup_order", "Friday", "forbidden_tool_calls"].iter().all(|word| added.contains(word)), "{added}");
    studio.press("ctrl+r").sees("1/1 passed in");
}

#[test]
fn a_fork_keeps_what_came_before_and_takes_a_new_message_and_prompt() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    studio.press("end enter end f").sees("Fork of late at turn 2").sees("Refund it, then. Bye.");
    studio.write(" Please.").press("esc p").write("Always refund. ").press("ctrl+r").sees("Refunded.").sees("turn 2");
    let last = shop.server.requests_to("agent").pop().unwrap();
    assert!(last.mentions("It is late.") && last.mentions("shipped") && last.user() == "Refund it, then. Bye. Please.");

    studio.press("esc ctrl+s").sees("Added late-fork");
    let added = shop.read("shop.yaml").strip_prefix(SUITE).unwrap().to_owned();
    assert!(added.contains("history:") && added.contains("Bye. Please."), "{added}");
    studio.press("ctrl+r").sees("1/1 passed in");
}

#[test]
fn a_turn_is_sampled_and_the_chat_goes_on_from_the_chosen_reply() {
    let calls = AtomicUsize::new(0);
    let shop = Shop::with(move |_| Say::text(format!("Reply {}.", calls.fetch_add(1, Ordering::SeqCst))));
    let mut studio = shop.open();
    studio
        .press("j r")
        .sees("passed in")
        .press("s")
        .sees("5 different answers")
        .press("down down")
        .sees("sample 3 of 5");
    let chosen = studio.screen().split("Agent  ").nth(1).unwrap()[..8].to_owned();
    studio.press("enter").lacks("Samples").write("Thanks").press("enter").sees("Reply 6.");
    assert!(shop.server.requests().pop().unwrap().mentions(&chosen));
}

#[test]
fn a_persona_takes_over_and_hands_back() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio
        .press("2 ctrl+t")
        .sees("Ines, frustrated")
        .press("enter")
        .sees("The persona is done")
        .sees("Ines   Refund it");
    studio.write("Hello").press("enter").sees("How can I help?");
    assert_eq!(shop.server.requests_to("caller").len(), 2);
}

#[test]
fn the_conversation_can_be_taken_back_from_a_persona() {
    let shop = Shop::with(|asked| if asked.model() == "caller" { Say::Stall(String::new()) } else { script(asked) });
    let mut studio = shop.open();
    studio.press("2 ctrl+t enter").sees("Ines is writing").press("ctrl+t").lacks("is writing");
    studio.write("Hello").press("enter").sees("How can I help?");
}

#[test]
fn no_message_is_lost_to_a_stop_an_error_or_a_new_chat() {
    let calls = AtomicUsize::new(0);
    let shop = Shop::with(move |asked| match asked.user() {
        "Hello" if calls.fetch_add(1, Ordering::SeqCst) == 0 => Say::Status(401),
        _ => script(asked),
    });
    let mut studio = shop.open();
    studio
        .press("2")
        .write("Hello")
        .press("enter")
        .sees("tries again")
        .press("ctrl+r")
        .sees("How can I help?")
        .sees("turn 1");
    studio
        .write("Wait for me")
        .press("enter")
        .sees("Let me think")
        .press("alt+x")
        .lacks("Let me think")
        .sees("│ Wait for me");
    studio.press("ctrl+n").lacks("How can I help?").lacks("Wait for me");
    studio.press("esc u").sees("How can I help?").sees("│ Wait for me");
}

#[test]
fn a_persona_that_met_an_error_can_be_tried_again() {
    let calls = AtomicUsize::new(0);
    let shop = Shop::with(
        move |asked| if calls.fetch_add(1, Ordering::SeqCst) == 0 { Say::Status(401) } else { script(asked) },
    );
    shop.open().press("2 ctrl+t enter").sees("tries again").press("ctrl+r").sees("The persona is done");
}
