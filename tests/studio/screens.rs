//! Every screen at a small and a large size, and at sizes that no one would choose.

use ratatui::buffer::CellWidth;
use ratatui::style::Color;

use crate::driver::Driver;
use crate::shop::{SUITE, Shop};
use crate::support::Say;

/// Takes snapshots at 80×24 and 160×48, and draws at every small size.
#[track_caller]
pub fn snapshots(studio: &mut Driver, name: &str) {
    for (width, height) in [(80, 24), (160, 48)] {
        let settings = insta::Settings::clone_current();
        let screen = studio.resize(width, height).steady_screen();
        settings.bind(|| insta::assert_snapshot!(format!("{name}_{width}x{height}"), screen, ""));
    }
    for width in (1..=12).chain([19, 20, 31, 59, 60, 61, 70, 113, 130]) {
        for height in (1..=8).chain([12, 13, 17]) {
            studio.resize(width, height);
        }
    }
    studio.resize(80, 24);
}

#[test]
fn practice_before_and_after_a_run() {
    let shop = Shop::new();
    let mut studio = shop.open();
    snapshots(&mut studio, "practice_fresh");
    snapshots(studio.press("R").sees("passed in"), "practice_scripted");
    snapshots(studio.press("end tab tab"), "practice_judged");
    snapshots(studio.press("esc home shift+tab"), "practice_tools");
    snapshots(studio.press("enter"), "tool_result");
}

#[test]
fn practice_while_a_reply_streams() {
    let shop = Shop::new();
    shop.write("shop.yaml", &SUITE.replace("- Hello", "- Wait"));
    snapshots(shop.open().press("r").sees("Let me think"), "practice_live");
}

#[test]
fn the_editor_with_an_error() {
    let shop = Shop::new();
    snapshots(shop.open().press("e enter").write("must_contian: x").sees("must_contain`"), "editor_error");
}

#[test]
fn overlays() {
    let shop = Shop::new();
    let mut studio = shop.open();
    snapshots(studio.press("?"), "help");
    snapshots(studio.press("esc :").write("run"), "commands");
    snapshots(studio.press("esc m").write("openai").sees("openai/judge").lacks("asking"), "models");
    snapshots(studio.press("esc d"), "dialog");
}

#[test]
fn chat_fork_and_samples() {
    let shop = Shop::new();
    let mut studio = shop.open_and_run();
    snapshots(studio.press("2"), "chat_empty");
    snapshots(studio.write("Where is A-1?").press("enter").sees("by post").lacks("answering"), "chat");
    snapshots(studio.press("alt+1 enter end f"), "fork");
    snapshots(studio.press("ctrl+g").sees("no variation"), "samples");
}

#[test]
fn wide_characters_and_escape_codes_leave_the_borders_in_place() {
    const REPLY: &str = "日本語のテキストが続きます、そして折り返されます。😀👨‍👩‍👧❤️ e\u{301}\tx \x1b[2J\x1b]0;title\x07 \u{202e}end\rback\u{9b}";
    let shop = Shop::with(|_| Say::text(REPLY.repeat(2)));
    let mut studio = shop.open();
    studio.press("r").sees("passed in").press("enter home").sees("␛[2J");
    for width in 60..=84 {
        let screen = studio.resize(width, 24).screen();
        assert!(!screen.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{screen:?}");
        for row in screen.lines().skip(1).take(21) {
            assert!(row.ends_with(['│', '╮', '╯', '┃']) && row.cell_width() == width, "{screen}");
        }
    }
}

#[test]
fn colours_follow_the_theme_and_no_color() {
    let mut shop = Shop::new();
    let accent = |shop: &Shop| shop.open().cell_at("Scenarios").fg;
    assert_eq!(accent(&shop), Color::Cyan);
    shop.configure("theme: light");
    assert_eq!(accent(&shop), Color::Indexed(25));
    shop.project.env.push(("NO_COLOR".into(), "1".into()));
    let studio = shop.open_and_run();
    assert!(studio.buffer().content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
}

#[test]
fn a_reply_that_streamed_looks_like_one_read_from_the_store() {
    const REPLY: &str = "# A plan\n\n1. **Open the** box\n\n2. Look\n\n```\nlet a = 1;\n\nlet b = 2;\n```\n\n| a | b |\n| - | - |\n| c | d |";
    let shop = Shop::with(|_| Say::Drip(REPLY.into(), std::time::Duration::from_millis(10)));
    let mut live = shop.open();
    let streamed = live.resize(160, 48).press("j r").sees("passed in").press("esc").screen();
    live.close();
    assert_eq!(shop.open().resize(160, 48).sees("│ let b = 2;").screen(), streamed);
}
