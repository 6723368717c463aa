//! History: finding stored runs, reading and replaying their conversations, and putting them to use.

use serde_json::json;

use crate::screens::snapshots;
use crate::shop::{PROMPT, SUITE, Shop};
use crate::stored::{BAD, GOOD, logged, refunding_prompt};

#[test]
fn runs_conversations_replay_and_versions() {
    let shop = Shop::with_a_regression();
    shop.store().promote(GOOD).unwrap();
    let mut studio = shop.open();
    snapshots(studio.press("3").sees("Run 2222222222").sees("✓✗"), "history_runs");
    snapshots(studio.press("enter end").sees("Ines, frustrated"), "history_conversation");
    snapshots(studio.press("n n"), "history_replay");
    snapshots(studio.press("V").sees("Always refund"), "history_versions");
}

#[test]
fn runs_made_elsewhere_appear_on_coming_back_and_can_be_filtered() {
    let shop = Shop::with_a_regression();
    let mut studio = shop.open();
    studio.press("3").sees("1 of 2").press("1");
    shop.import("tickets", &[logged("lookup_order", json!({}), "It is lost.", false)]);
    studio.press("3").sees("1 of 3").sees("of tickets");
    studio.press("/").write("shop pass").sees("1 of 1").sees(&format!("Run {GOOD}"));
    studio.write("!").sees("Nothing matches").press("enter enter c B r space esc").sees("1 of 3");
}

#[test]
fn imports_show_in_a_folder_with_neither_suite_nor_git() {
    let shop = Shop::new();
    std::fs::remove_dir_all(shop.project.dir().join("scenarios")).unwrap();
    std::fs::remove_file(shop.project.dir().join(".git")).unwrap();
    shop.import("tickets", &[logged("lookup_order", json!({}), "It is lost.", false)]);
    shop.open().sees("Welcome").press("n 3").sees("of tickets").press("enter").sees("It is lost.").sees("mislaid");
}

#[test]
fn recordings_stand_in_until_there_are_two_runs_and_are_never_stored() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("3").sees("A recording of").press("B").sees("cannot be the baseline");
    studio.press("enter").sees("Agent  ").press("v").sees("cannot be marked");
    studio.press("4").sees("Recordings of").sees(" ≠ ").press("r").sees("cannot be replayed");
    assert!(shop.stored_runs().is_empty() && shop.server.requests().is_empty());

    shop.record(GOOD, &refunding_prompt(), "");
    studio.press("3 esc").sees(GOOD).sees("of 3").press("4").sees("Recordings of");
    shop.record(BAD, PROMPT, "");
    studio.press("3").sees(BAD).lacks("recording").press("4").sees(&format!("{GOOD} → {BAD}"));
}

#[test]
fn a_replay_calls_no_model_and_keeps_the_verdict_for_the_end() {
    let shop = Shop::with_a_regression();
    let mut studio = shop.open();
    studio.press("3 enter").sees("How can I help");
    studio.press("n").sees("message 1 of 5").sees("User   Hello").lacks("How can I help");
    studio.press("n").sees("How can I help").press("N").lacks("How can I help");
    assert!(!studio.screen().contains("Passed"));
    studio.press("p").sees("playback over").sees("by post").sees("✓ Passed");
    studio.press("esc").lacks("playback over");
    assert_eq!(shop.server.take_count(), 0);
}

#[test]
fn repeats_are_stepped_through_and_a_stored_turn_can_be_forked() {
    let shop = Shop::new();
    shop.record(GOOD, PROMPT, "--repeats 3");
    let mut studio = shop.open();
    studio.press("3 enter").sees("repeat 1 of 3").press(",").sees("repeat 3 of 3");
    studio.press("enter end f").sees("Fork of where at turn 2").press("enter").sees("by post");
    assert!(shop.server.requests().last().unwrap().mentions("How can I help"));
}

#[test]
fn an_imported_conversation_becomes_a_scenario_whose_mocks_are_its_recorded_results() {
    let shop = Shop::new();
    shop.import("tickets", &[logged("lookup_order", json!({"order_id": "A-1"}), "It is mislaid.", true)]);
    let mut studio = shop.open();
    studio.press("3 enter").sees("It is mislaid.").press("S").sees("Added ticket-turn-1");
    let suite = shop.read("shop.yaml");
    assert!(suite.starts_with(SUITE) && suite.contains("status: mislaid"), "{suite}");
    shop.project.etude("check scenarios").exits(0);
}

#[test]
fn a_conversation_with_another_agents_tools_leaves_the_suite_alone() {
    let shop = Shop::new();
    shop.import("tickets", &[logged("book_flight", json!({}), "Booked.", true)]);
    shop.open().press("3 enter").sees("Booked.").press("S").sees("Not saved").sees("book_flight)");
    assert_eq!(shop.read("shop.yaml"), SUITE);
}

#[test]
fn a_verdict_can_be_marked_wrong() {
    let shop = Shop::with_a_regression();
    shop.open()
        .press("3 enter")
        .sees("How can I help")
        .press("j")
        .sees("cannot refund")
        .press("v w")
        .sees("marked wrong");
    let labels: Vec<_> = shop.store().run(BAD).unwrap().conversations.iter().map(|played| played.label).collect();
    assert_eq!(labels, [None, Some(true), None]);
}

#[test]
fn only_a_whole_run_becomes_the_baseline_and_replacing_one_is_confirmed() {
    let shop = Shop::with_a_regression();
    shop.record("3333333333", PROMPT, "--only where");
    let baseline = || shop.store().baselines(Default::default()).unwrap().pop().map(|header| header.id);
    let mut studio = shop.open();
    studio.press("3").sees("1 of 3").press("B").sees("has to be a whole");
    studio.press("end B").sees("★ baseline").press("k B").sees("Replace the baseline?");
    assert_eq!(baseline().unwrap(), GOOD);
    studio.press("y").sees(&format!("{BAD} is now the baseline"));
    assert_eq!(baseline().unwrap(), BAD);
}

#[test]
fn an_incomplete_run_is_resumed_where_it_stopped() {
    let shop = Shop::with_a_regression();
    let mut run = shop.store().run(BAD).unwrap();
    run.conversations.remove(1);
    run.sum_up();
    shop.store().save(&run).unwrap();
    shop.open().press("3").sees("r resume").press("r").sees("1/3 passed in").lacks("r resume");
    assert_eq!((shop.server.take_count(), shop.stored_runs().len()), (1, 2));
}

#[test]
fn an_old_version_is_rerun_without_touching_the_files() {
    let shop = Shop::with_a_regression();
    shop.open().press("3").sees("1 of 2").press("V").sees("in use").press("j R").sees("3/3 passed in").sees("of 3");
    let runs = shop.stored_runs();
    assert_eq!(runs[0].agent_version, runs[2].agent_version);
    assert_eq!(shop.read("shop.md"), PROMPT);
}

#[test]
fn restoring_a_version_keeps_unsaved_text_as_a_version() {
    let shop = Shop::with_a_regression();
    let mut studio = shop.open();
    studio.press("p").write("Unsaved. ").press("alt+3").sees("1 of 2").press("V").sees("in use");
    studio.press("j u").sees("unsaved edits").press("y").sees("Restored");
    assert_eq!(shop.read("shop.md"), refunding_prompt());
    let is_in_use = |screen: String| screen.lines().nth(4).is_some_and(|row| row.contains("in use"));
    studio.until("the oldest of three to be in use", |studio| is_in_use(studio.screen()));
    studio.press("end").sees("the first").sees("│ Always refund.");
    studio.press("home").sees("Unsaved.").press("u y");
    studio.until("the text to be back", |_| shop.read("shop.md").contains("Unsaved. "));
}
