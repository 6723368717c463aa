//! Causes, search, notes, variants and updates.

use crate::driver::Driver;
use crate::shop::{PROMPT, SUITE, Shop};
use crate::stored::refunding_prompt;

/// Two scenarios fail, three times each.
fn after_a_run() -> (Shop, Driver) {
    let shop = Shop::new();
    shop.write("shop.yaml", &SUITE.replace("scenarios:", "repeats: 3\nscenarios:"));
    let mut studio = shop.open();
    studio.press("R").sees("6 of 9 conversations did not pass");
    (shop, studio)
}

#[test]
fn a_run_ends_on_its_causes_and_one_key_goes_through_the_failures() {
    let (_shop, mut studio) = after_a_run();
    studio.sees("missed the objective").sees("trajectory");
    studio.press("enter").sees("Cause 1 of 2").sees("1 of 3").sees("cannot refund it");
    studio.press("n").sees("2 of 3").press("n n").sees("Cause 2 of 2").sees("No refund was made");
    studio.press("esc").sees("did not pass").press("esc").sees("Scenarios");
}

#[test]
fn a_search_says_who_said_it_and_finds_notes_that_reach_the_reports() {
    let (shop, mut studio) = after_a_run();
    studio.press("/").write("it is LATE").sees("found in 3 of 9").sees("Ines: ");
    studio.press("enter a").sees("Note on this verdict").write("Ask the depot").press("enter").sees("✎");
    studio.press("/").write("the depot").sees("note: Ask the depot");
    studio.press("enter v w").sees("⚑").press("1 /").write("wrong").sees("late").lacks("where");
    for format in ["text", "markdown", "html", "junit", "json"] {
        shop.project.etude(&format!("show latest --search depot --format {format}")).exits(0).says("Ask the depot");
    }
}

#[test]
fn a_criterion_is_marked_apart_from_the_verdict() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    studio.press("down down enter tab").sees("No refund was made").press("v").sees("Is the criterion objective right?");
    studio.press("w").sees("⚑");
    let result = &shop.project.etude("show latest --only late --format json").json()["results"][0];
    assert_eq!(result["criterion_marks"], serde_json::json!([{"key": "objective", "label": true}]));
    assert!(result["label"].is_null());
}

#[test]
fn the_best_of_three_prompts_is_found_and_written_and_practice_keeps_its_own_status() {
    let (shop, mut studio) = after_a_run();
    shop.write("kind.md", &refunding_prompt());
    shop.write("terse.md", "Be terse.");
    shop.server.take_count();
    studio.press("esc V").sees("kind.md terse.md").press("enter").sees("27 conversations");
    assert_eq!(shop.server.take_count(), 0);
    studio.press("y").sees("more than luck").sees("★ kind.md");
    studio.press("enter").sees("issue_refund").press("esc").sees("Pass rate");
    studio.press("1").sees("0/3").press("3").sees("= grid").press("=").sees("★ kind.md").press("u y");
    studio.until("the prompt is written", |_| shop.read("shop.md") == refunding_prompt());
}

#[test]
fn one_key_brings_stale_results_up_to_date_and_a_watch_does_so_on_every_save() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    studio.press("U").sees("up to date");
    shop.server.take_count();
    shop.write("shop.yaml", &SUITE.replace("[Friday]", "[Monday]"));
    studio.sees("~").press("U").sees("✗ where").lacks("~");
    assert_eq!(shop.server.take_count(), 0);
    studio.press("W").sees("watching");
    shop.write("shop.md", &refunding_prompt());
    studio.sees("✓ refund").sees("✓ late");
}

#[test]
fn a_chat_is_stored_and_is_never_the_latest_run() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    let run = shop.stored_runs().remove(0);
    studio.press("2").write("Hello, zebra").press("enter").sees("How can I help");
    let runs = || shop.project.etude("runs --format json").json();
    studio.until("the chat is stored", |_| runs()[0]["origin"] == "chat");
    shop.project.etude(&format!("show {}", runs()[0]["run_id"].as_str().unwrap())).says("zebra");
    assert_eq!(shop.project.etude("show latest --format json").json()["run_id"], run.id);
    studio.press("esc 3").sees("chat").press("n").write("mine").press("enter").sees("mine · chat");
    studio.press("2 enter").write("Where is order A-1?").press("enter").sees("by post");
    studio.until("its name has both turns", |_| shop.project.etude("show mine").exits(0).stdout.contains("by post"));
}

#[test]
fn the_editor_marks_and_reverts_what_differs_from_the_baseline() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    studio.press("B").sees("baseline").press("p").sees("tokens");
    studio.press("ctrl+f").write("Never").press("tab").write("Always").press("ctrl+r esc").sees("Always refund");
    studio.press("ctrl+l").write("2").press("enter").sees("was Never refund.");
    studio.press("alt+r").lacks("Always").press("ctrl+z").sees("Always refund").press("alt+r ctrl+s");
    studio.lacks("Always").lacks("●");
    assert_eq!(shop.read("shop.md"), PROMPT);
}

#[test]
fn a_list_goes_on_by_itself_and_ends_at_an_empty_item() {
    let shop = Shop::new();
    shop.write("shop.md", "# Rules\n9. One");
    let mut studio = shop.open();
    studio.press("p down end enter").write("Two").press("enter enter").write("End").press("ctrl+s");
    studio.until("it is saved", |_| shop.read("shop.md") == "# Rules\n9. One\n10. Two\nEnd");
}

#[test]
fn a_picked_model_can_be_written_for_every_role() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio
        .press("m tab tab tab")
        .sees("agent, caller and judge")
        .write("openai/other")
        .sees("openai/other")
        .press("ctrl+s");
    studio.until("it is written", |_| shop.read("shop.yaml").contains("judge: {model: openai/other}"));
    assert_eq!(
        shop.read("shop.yaml"),
        SUITE.replace("openai/caller", "openai/other").replace("openai/judge", "openai/other")
    );
    assert!(shop.read("shop.agent.yaml").starts_with("model: openai/other\nprompt_file"));
}
