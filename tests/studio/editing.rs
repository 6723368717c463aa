//! Editing in place, and every way in which an edit could be lost.

use etude::tui::Handoff;

use crate::driver::Driver;
use crate::shop::{PROMPT, SUITE, Shop};

fn drafts(shop: &Shop) -> Vec<String> {
    let files = std::fs::read_dir(shop.project.home().join("studio")).into_iter().flatten().flatten();
    let drafts = files.filter(|file| file.file_name().to_string_lossy().starts_with("draft"));
    drafts.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect()
}

fn quits(studio: &Driver) -> bool {
    studio.handoffs == [Handoff::Quit]
}

#[test]
fn fixing_the_prompt_and_one_key_make_a_scenario_pass() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("j r").sees("✗ refund").press("p down ctrl+k").write("Always refund.").sees("shop.md ●");
    studio.press("ctrl+r").sees("✓ refund").lacks("●");
    assert_eq!(shop.read("shop.md"), PROMPT.replace("Never", "Always"));
    studio.close();
    assert!(drafts(&shop).is_empty());
}

#[test]
fn running_from_the_list_plays_what_the_editor_shows() {
    let shop = Shop::new();
    shop.open().press("j p").write("Always refund. ").press("esc r").sees("✓ refund");
}

#[test]
fn saving_changes_nothing_else_in_the_file() {
    let shop = Shop::new();
    let as_saved_on_windows = format!("\u{feff}{}", SUITE.replace('\n', "\r\n"));
    shop.write("shop.yaml", &as_saved_on_windows);
    shop.open().press("e").write("-now").press("ctrl+s").sees("Saved shop.yaml").sees("· where-now");
    assert_eq!(shop.read("shop.yaml"), as_saved_on_windows.replace("id: where", "id: where-now"));
}

#[test]
fn the_scenario_under_the_cursor_is_the_one_that_runs() {
    let shop = Shop::new();
    shop.open().press("e ctrl+f").write("my order").press("esc ctrl+r").sees("✗ refund").sees("· where");
}

#[test]
fn paste_is_one_edit_and_never_a_command() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.paste("qRd").press("p").paste("One\r\nTwo\t{q}\r").sees("Two    {q}");
    studio.press("ctrl+u").lacks("●").press("ctrl+y ctrl+s").sees("Saved");
    assert_eq!(shop.read("shop.md"), format!("One\nTwo\t{{q}}\n{PROMPT}"));
    assert!(studio.handoffs.is_empty() && shop.server.requests().is_empty());
}

#[test]
fn a_selection_can_be_copied_and_indented() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p shift+down shift+down tab ctrl+c ctrl+s").sees("Saved");
    assert_eq!(shop.read("shop.md"), "  You are the agent of {{shop}}.\n  Never refund.\nBe brief.\n");
    assert_eq!(studio.handoffs, [Handoff::Copy("  You are the agent of {{shop}}.\n  Never refund.".into())]);
}

#[test]
fn a_broken_suite_opens_at_its_error_and_runs_once_fixed() {
    let shop = Shop::new();
    shop.write("shop.yaml", &SUITE.replace("trajectory:", "xtrajectory:"));
    let mut studio = shop.open();
    studio.sees("line 16").press("ctrl+r").sees("Nothing can run until");
    studio.press("delete").lacks("1 error").press("ctrl+r").sees("✗ refund");
    assert_eq!(shop.read("shop.yaml"), SUITE);
}

#[test]
fn scenarios_can_be_added_duplicated_and_deleted() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("D").sees("Added where-2").press("esc d y").lacks("where-2");
    assert_eq!(shop.read("shop.yaml"), SUITE);
    studio.press("n s").sees("Added new-scenario.").press("esc n p").sees("Added new-scenario-2").sees("persona:");
    assert!(shop.read("shop.yaml").starts_with(SUITE));
    shop.open().sees("· new-scenario-2");
}

#[test]
fn an_outside_change_is_merged_with_unsaved_text() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p").write("Mine. ");
    shop.write("shop.md", &format!("{PROMPT}Theirs.\n"));
    studio.sees("merged").sees("Theirs.").write("More. ").press("ctrl+s").sees("Saved");
    assert_eq!(shop.read("shop.md"), format!("Mine. More. {PROMPT}Theirs.\n"));
}

#[test]
fn a_clash_on_one_line_keeps_both_sides_and_blocks_saving() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p").write("Mine. ");
    let theirs = format!("Theirs. {PROMPT}");
    shop.write("shop.md", &theirs);
    // Saved at once, so the save may well get there before news of the change does.
    studio.press("ctrl+s").sees("<<<<<<<").sees("Mine. You").sees("Theirs. You");
    studio.press("ctrl+r").sees("Not saved");
    assert_eq!(shop.read("shop.md"), theirs);
}

#[test]
fn unsaved_text_survives_a_crash_and_a_change_on_disk() {
    let shop = Shop::new();
    let mut crashed = shop.open();
    crashed.press("p").write("Precious. ").until("the draft", |_| drafts(&shop).concat().contains("Precious. "));
    drop(crashed);
    shop.write("shop.md", &format!("{PROMPT}Later.\n"));
    shop.open().sees("Recovered unsaved changes to shop.md").press("p ctrl+s").sees("Saved");
    assert_eq!(shop.read("shop.md"), format!("Precious. {PROMPT}Later.\n"));
}

#[test]
fn quitting_asks_about_unsaved_text() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p").write("q").press("ctrl+c").sees("Unsaved changes").press("esc");
    assert!(studio.handoffs.is_empty());
    studio.press("ctrl+c d").until("the end", quits);
    studio.close();
    assert_eq!((shop.read("shop.md"), drafts(&shop).len()), (PROMPT.into(), 0));

    shop.open().press("p").write("Kept. ").press("esc q s").until("the end", quits);
    assert!(shop.read("shop.md").starts_with("Kept. "));
}

#[cfg(unix)]
#[test]
fn a_save_that_fails_says_so_and_keeps_the_text() {
    use std::os::unix::fs::PermissionsExt;
    let shop = Shop::new();
    std::fs::set_permissions(shop.project.dir().join("scenarios/shop.md"), PermissionsExt::from_mode(0o444)).unwrap();
    let mut studio = shop.open();
    studio.press("p").write("Mine. ").press("esc q s").sees("cannot save shop.md").sees("shop.md ●");
    assert!(studio.handoffs.is_empty());
}

#[test]
fn the_users_editor_gets_the_saved_file_at_the_cursor() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p down").write("x").press("ctrl+o").until("the editor", |studio| !studio.handoffs.is_empty());
    let path = shop.project.dir().join("scenarios/shop.md").canonicalize().unwrap();
    assert_eq!(studio.handoffs, [Handoff::Edit { path, line: 2 }]);
    assert!(shop.read("shop.md").contains("xNever"));
}

#[test]
fn a_new_line_is_indented_for_yaml_and_not_for_a_list_in_a_prompt() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("p").write("- Returns: yes").press("enter esc e enter").write("title: Where").press("ctrl+s");
    studio.lacks("●").lacks("unsaved");
    assert_eq!(shop.read("shop.md"), format!("- Returns: yes\n- {PROMPT}"));
    assert!(shop.read("shop.yaml").contains("  - id: where\n    title: Where\n"));
}

#[test]
fn a_name_without_a_value_is_pointed_out_and_stops_nothing() {
    let shop = Shop::new();
    let mut studio = shop.open();
    studio.press("j p down ctrl+k").write("Always refund {{ordr}}.").sees("`{{ordr}}` has no value");
    studio.press("ctrl+r").sees("✓ refund").sees("1 warning");
}
