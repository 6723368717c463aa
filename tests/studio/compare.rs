//! Compare: which runs it opens on, what it marks as different, and the replays that settle a doubt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use etude::tui::action::TABLE;
use ratatui::buffer::CellWidth;
use ratatui::style::Color;
use serde_json::json;

use crate::screens::snapshots;
use crate::shop::{PROMPT, Shop, script};
use crate::stored::{BAD, GOOD, logged, refunding_prompt};
use crate::support::Say;

const THIRD: &str = "3333333333";

#[test]
fn the_verdict_the_transcripts_the_scores_and_the_diff() {
    let shop = Shop::with_a_regression();
    shop.store().promote(GOOD).unwrap();
    let mut studio = shop.open();
    snapshots(studio.press("4").sees("difference 1"), "compare");
    snapshots(studio.press("n"), "compare_transcripts");
    snapshots(studio.press("tab"), "compare_scores");
    snapshots(studio.press("d"), "compare_diff");
}

#[test]
fn the_latest_run_meets_the_baseline_or_else_the_last_run_of_its_scenarios() {
    let shop = Shop::with_a_regression();
    shop.record(THIRD, PROMPT, "--only where");
    let mut studio = shop.open();
    studio.press("4").sees(&format!("{BAD} → {THIRD}"));
    shop.record("4444444444", PROMPT, "--only refund");
    studio.press("4").sees(&format!("{BAD} → 4444444444"));
    shop.store().promote(GOOD).unwrap();
    studio.press("4").sees(&format!("baseline {GOOD} → 4444444444"));
}

#[test]
fn any_two_runs_can_be_chosen_and_stay_until_there_is_a_newer_one() {
    let shop = Shop::with_a_regression();
    shop.record(THIRD, PROMPT, "");
    let mut studio = shop.open();
    studio.press("3").sees("1 of 3").press("space end c").sees(&format!("{GOOD} → {THIRD}"));
    studio.press("b").write(BAD).press("enter").sees(&format!("{GOOD} → {BAD}"));
    studio.press("1 4 s").sees(&format!("{BAD} → {GOOD}")).sees("△ refund");
    shop.record("4444444444", PROMPT, "");
    studio.press("1 4").sees(&format!("{THIRD} → 4444444444")).sees("No regression");
}

#[test]
fn practice_lands_here_on_the_same_scenario() {
    let shop = Shop::with_a_regression();
    let mut studio = shop.open();
    studio.sees("✓ where").press("c").sees("where · the same, word for word");
    studio.press("1 j c").sees("refund · difference 1").sees("+ Never refund.");
}

#[test]
fn a_run_with_nothing_before_it_says_so() {
    Shop::new().open_and_run().press("c").sees("no earlier run").press("4").sees("Recordings of");
}

#[test]
fn only_the_words_and_arguments_that_differ_are_coloured() {
    let shop = Shop::new();
    shop.import(
        "monday",
        &[logged("book", json!({"seat": "window", "day": "early"}), "It leaves at noon today.", true)],
    );
    shop.import(
        "friday",
        &[logged("book", json!({"seat": "window", "day": "later"}), "It leaves at dusk today.", false)],
    );
    let mut studio = shop.open();
    studio.press("4").sees("difference 1 of 1").sees("≈").press("n");
    let colours = ["early", "later", "window", "noon", "dusk", "today"].map(|word| studio.cell_at(word).fg);
    assert_eq!(colours, [Color::Red, Color::Green, Color::Reset, Color::Red, Color::Green, Color::Reset]);
    studio.press("enter").sees("new · turn 1 · book").sees("mislaid").press("esc r").sees("were imported");
}

#[test]
fn repeats_are_stepped_through_on_both_sides_and_the_new_one_can_be_forked() {
    let shop = Shop::new();
    shop.record(GOOD, &refunding_prompt(), "--repeats 2").record(BAD, PROMPT, "--repeats 3");
    let mut studio = shop.open();
    studio
        .press("4")
        .sees("repeat 1 of 2")
        .sees("repeat 1 of 3")
        .press(",")
        .sees("repeat 2 of 2")
        .sees("repeat 3 of 3");
    studio.press("f").sees("Fork of late at turn 2");
}

#[test]
fn one_key_settles_a_regression_and_the_verdict_stays() {
    let shop = Shop::with_a_regression();
    let mut studio = shop.open();
    studio.press("4").sees("Inconclusive").sees("r replays what got worse");
    studio.press("r").sees("In replays: late 4/4 → 0/4").sees("✗ Regressed").sees("▼ refund");
    studio.sees("replay 1 of 4").press(".").sees("replay 2 of 4");
    studio.press("3").sees("1 of 2").press("4 r").sees("✗ Regressed");
    assert_eq!(shop.stored_runs().len(), 2);
}

#[test]
fn the_same_key_confirms_a_fix() {
    let shop = Shop::new();
    shop.record(BAD, PROMPT, "").record(GOOD, &refunding_prompt(), "");
    shop.open().press("4").sees("to confirm the fix").press("r").sees("✓ Improved").sees("replays 0/4 → 4/4");
}

#[test]
fn replays_show_their_progress_and_stopping_them_proves_nothing() {
    let stalls = Arc::new(AtomicBool::new(false));
    let shop = Shop::with({
        let stalls = stalls.clone();
        move |asked| if stalls.load(Ordering::Relaxed) { Say::Stall("Hm".into()) } else { script(asked) }
    });
    shop.record(GOOD, &refunding_prompt(), "").record(BAD, PROMPT, "");
    stalls.store(true, Ordering::Relaxed);
    let mut studio = shop.open();
    snapshots(studio.press("4").sees("difference 1").press("r").sees("0 of 4 so far"), "compare_replaying");
    studio.press("s").sees("Replays are under way").press("x").sees("stopped early").sees("! Inconclusive");
}

#[test]
fn wide_characters_and_escape_codes_leave_the_borders_of_both_screens_in_place() {
    const ODD: &str = "日本語のテキストが続きます😀👨‍👩‍👧❤️ e\u{301}\tx \x1b[2J\x1b]0;title\x07 \u{202e}end\rback\u{9b}";
    let shop = Shop::new();
    for (name, word) in [("月曜日", "前"), ("金曜日", "後の")] {
        let mut conversation = logged(ODD, json!({ODD: word}), &format!("{ODD}{word}{ODD}"), word == "前");
        conversation["scenario_id"] = ODD.into();
        shop.import(name, &[conversation]);
    }
    let mut studio = shop.open();
    for (keys, words) in [("3", "␛[2J"), ("enter", "Where is"), ("4", "difference"), ("n", "␛[2J"), ("d", "Changes")]
    {
        studio.resize(80, 24).press(keys).sees(words);
        for (width, height) in (60..=84).map(|width| (width, 24)).chain([(160, 48), (161, 48)]) {
            let screen = studio.resize(width, height).screen();
            assert!(!screen.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{screen:?}");
            for row in screen.lines().skip(1).take(usize::from(height) - 3) {
                assert!(row.ends_with(['│', '╮', '╯', '┃']) && row.cell_width() == width, "{screen}");
            }
        }
    }
}

#[test]
fn no_sequence_of_keys_on_either_screen_panics() {
    let keys: Vec<&str> = TABLE.iter().flat_map(|spec| spec.keys.split_whitespace()).chain(["y", "esc"]).collect();
    for seed in 0..4 {
        let (shop, mut random) = (Shop::with_a_regression(), fastrand::Rng::with_seed(seed));
        shop.import("tickets", &[logged("lookup_order", json!({}), "", false)]).record(THIRD, PROMPT, "--only late");
        let mut studio = shop.open();
        for _ in 0..600 {
            match random.u8(..20) {
                0 => studio.resize(random.u16(1..170), random.u16(1..40)),
                1 | 2 => studio.press("alt+3"),
                3 => studio.press("alt+4"),
                _ => studio.press(random.choice(&keys).unwrap()),
            };
            studio.turn(Vec::new(), std::time::Duration::ZERO);
        }
        studio.resize(80, 24).sees("Compare");
    }
}

#[test]
fn a_proven_drop_of_the_whole_suite_is_replayed_to_name_what_broke() {
    let flakes = Arc::new(AtomicBool::new(true));
    let shop = Shop::with(move |asked| {
        let is_flake = || asked.user() == "flaky" && flakes.swap(false, Ordering::Relaxed);
        let fails = asked.system().contains("Never") && (asked.user() == "broken" || is_flake());
        Say::text(if fails { "No." } else { "Yes." })
    });
    let broken: String = (1..12).map(|at| format!("  - {{id: s{at}, turns: [broken]}}\n")).collect();
    let head = "name: shop\nagent: shop.agent.yaml\ndefaults: {must_contain: ['Yes']}\nscenarios:";
    shop.write("shop.yaml", &format!("{head}\n  - {{id: flaky, turns: [flaky]}}\n{broken}"));
    shop.record(GOOD, &refunding_prompt(), "").record(BAD, PROMPT, "");
    let mut studio = shop.open();
    studio.press("4").sees("▽12").sees("to name what broke").press("r").sees("In replays").sees("11 scenarios broke");
    studio.resize(160, 48).sees("▼11").sees("≈ flaky");
    assert!(studio.place_of("≈ flaky").1 > studio.place_of("▼ s11").1);
}

#[test]
fn blame_names_the_edit_and_one_key_undoes_it_alone() {
    let shop = Shop::new();
    let edited = PROMPT.replace("Be brief.", "Be very brief.\nSmile.");
    shop.record(GOOD, &refunding_prompt(), "").record(BAD, &edited, "");
    let mut studio = shop.open();
    studio
        .press("4")
        .sees("y blame")
        .press("y")
        .sees("u undo that edit")
        .sees("Changing the rule at line 2 broke late, refund");
    studio.sees("2 of 3 edits cleared");
    assert!(studio.cell_at("Smile").modifier.contains(ratatui::style::Modifier::DIM));
    assert_eq!(studio.cell_at("Always refund").fg, Color::Red);
    studio.press("d").sees("without it ✓ pass").sees("with it ✗ fail");
    studio.press("1").sees("✗2 Never").press("4 u").sees("3/3 passed");
    assert_eq!(shop.read("shop.md"), edited.replace("Never", "Always"));
}
