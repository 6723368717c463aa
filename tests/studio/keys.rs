//! The action table as users meet it: in the manual, the palette and their own config file.

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use etude::tui::action::TABLE;
use indexmap::IndexMap;

use crate::shop::Shop;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/studio.md");
const MARKER: &str = "<!-- Written from the action table by `UPDATE_DOCS=1 cargo test --test studio manual`. -->\n";

#[test]
fn the_manual_lists_every_action_with_its_keys() {
    let mut sections: IndexMap<&str, String> = IndexMap::new();
    for spec in TABLE {
        let keys: Vec<String> = spec.keys.split_whitespace().map(|key| format!("`{key}`")).collect();
        let row = format!("| {} | {} | `{}` |\n", keys.join(" "), spec.description, spec.action.name());
        sections.entry(spec.context.title()).or_default().push_str(&row);
    }
    let table = |(title, rows)| format!("\n### {title}\n\n| Keys | Does | Action |\n|---|---|---|\n{rows}");
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let (prose, _) = manual.split_once(MARKER).unwrap();
    let current = format!("{prose}{MARKER}{}", sections.into_iter().map(table).collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(MANUAL, current).unwrap();
    } else {
        assert!(manual == current, "docs/studio.md is out of date: {MARKER}");
    }
}

#[test]
fn keys_can_be_rebound_and_the_hints_follow() {
    let shop = Shop::new();
    shop.configure("keys: {run: g}");
    shop.open().sees("g run").sees("Press g to").press("r g").sees("passed in");
    assert_eq!(shop.server.requests().len(), 3);

    shop.configure("keys: {rnu_all: g}");
    let refusal = format!("{:#}", shop.try_open().err().unwrap());
    assert!(refusal.contains("config.yaml") && refusal.contains("did you mean `run_all`"), "{refusal}");
}

#[test]
fn the_palette_finds_and_runs_a_command() {
    Shop::new().open().press(":").write("evrylisted").press("enter").sees("1/3 passed in");
}

#[test]
fn keys_pressed_before_the_suite_is_read_still_count() {
    Shop::new().try_open().unwrap().press("j r").sees("✗ refund");
}

#[test]
fn a_key_release_does_nothing() {
    let shop = Shop::new();
    let mut studio = shop.open();
    let release = KeyEvent::new_with_kind(KeyCode::Down, KeyModifiers::NONE, KeyEventKind::Release);
    studio.turn(vec![Event::Key(KeyCode::Down.into()), Event::Key(release)], Duration::MAX);
    studio.sees("2 of 3");
}

#[test]
fn no_sequence_of_keys_panics() {
    let keys: Vec<&str> = TABLE
        .iter()
        .flat_map(|spec| spec.keys.split_whitespace())
        .chain(["y", "w", "esc", "esc", "backspace"])
        .collect();
    for seed in 0..4 {
        let (shop, mut random) = (Shop::new(), fastrand::Rng::with_seed(seed));
        let mut studio = shop.open_and_run();
        for _ in 0..500 {
            match random.u8(..40) {
                0 => studio.resize(random.u16(1..140), random.u16(1..30)),
                1 => studio.paste("日本\t😀\x1b\n"),
                _ => studio.press(random.choice(&keys).unwrap()),
            };
            studio.turn(Vec::new(), Duration::ZERO);
        }
        studio.resize(80, 24).sees("Practice");
    }
}
