//! Draws `assets/studio.svg`, the picture in the README: `cargo run --example screenshot`.
//!
//! It opens the real studio on a copy of `scenarios/`, with the runs in `assets/recordings/` as its store and the prompt
//! and model that the latest of them had. It opens the causes and writes out the screen cell by cell. No model is called.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::event::{Event, KeyCode};
use etude::home::{Home, project_of};
use etude::record::{Cause, Run};
use etude::report::file::read_runs;
use etude::store::Store;
use etude::suite::Loader;
use etude::tui::Studio;
use futures_util::{FutureExt, StreamExt, stream};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

const SIZE: (u16, u16) = (140, 34);
/// A cell, in pixels.
const WIDTH: usize = 9;
const HEIGHT: usize = 20;
const BACKGROUND: &str = "#1b1e26";

#[tokio::main]
async fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let scratch = tempfile::tempdir()?;
    let home = Home::at(scratch.path());
    let suite = scratch.path().join("scenarios");
    std::fs::create_dir(&suite)?;
    for file in std::fs::read_dir(root.join("scenarios"))? {
        let file = file?;
        if file.file_type()?.is_file() {
            std::fs::copy(file.path(), suite.join(file.file_name()))?;
        }
    }
    let latest = store_recordings(root, &suite, &Store::open(&home)?)?;
    std::fs::write(suite.join("support.md"), &latest.suite.agent.prompt)?;
    let present = Loader::default().suite(suite.join("support.yaml"))?.agent.label();
    for file in ["support.yaml", "support.agent.yaml"].map(|name| suite.join(name)) {
        std::fs::write(&file, std::fs::read_to_string(&file)?.replace(&present, &latest.header.agent))?;
    }

    let mut studio = Studio::open(&[suite], &home, |_| None)?;
    let mut terminal = Terminal::new(TestBackend::new(SIZE.0, SIZE.1))?;
    // The cause whose first conversation has the most to show.
    let richness = |cause: &Cause| {
        let played = &latest.conversations[cause.plays[0].0];
        (played.outcome.judgement.is_some(), played.tools.len())
    };
    let position = latest.causes().iter().enumerate().max_by_key(|(_, cause)| richness(cause)).map_or(0, |(at, _)| at);
    let keys =
        [KeyCode::Char('C')].into_iter().chain(vec![KeyCode::Down; position]).map(|key| Ok(Event::Key(key.into())));
    // Each key waits until the screen has been filled.
    let later = |key| tokio::time::sleep(Duration::from_secs(1)).map(|()| key);
    let mut input = Box::pin(stream::iter(keys).then(later).chain(stream::pending()));
    // The screen is final once the studio has had nothing to add for a while.
    let is_loading = |screen: &Buffer| screen.content.iter().map(Cell::symbol).collect::<String>().contains("Loading");
    while tokio::time::timeout(Duration::from_secs(2), studio.wait(&mut input)).await.is_ok()
        || is_loading(terminal.backend().buffer())
    {
        studio.draw(&mut terminal)?;
    }
    std::fs::write(root.join("assets/studio.svg"), svg(terminal.backend().buffer())?)?;
    studio.close().await;
    Ok(())
}

/// Makes the oldest the baseline, and returns the latest.
fn store_recordings(root: &Path, suite: &Path, store: &Store) -> Result<Run> {
    let mut runs = Vec::new();
    for file in std::fs::read_dir(root.join("assets/recordings"))? {
        let path = file?.path();
        if path.extension().is_some_and(|ending| ending == "json") {
            runs.extend(read_runs(std::fs::File::open(path)?)?);
        }
    }
    runs.sort_by_key(|run| run.header.started_at);
    for run in &mut runs {
        run.header.project = project_of(suite);
        store.save(run)?;
    }
    store.promote(&runs.first().context("there is no recording")?.header.id)?;
    Ok(runs.remove(runs.len() - 1))
}

fn svg(screen: &Buffer) -> Result<String> {
    let (width, height) = (usize::from(screen.area.width) * WIDTH + 24, usize::from(screen.area.height) * HEIGHT + 24);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='-12 -12 {width} {height}' width='{width}' font-size='15' \
         font-family=\"ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace\">\n<title>The Etude studio</title>\n\
         <rect x='-12' y='-12' width='{width}' height='{height}' rx='10' fill='{BACKGROUND}'/>\n"
    );
    for (row, cells) in screen.content.chunks(screen.area.width.into()).enumerate() {
        let mut column = 0;
        for run in cells.chunk_by(|a, b| a.style() == b.style()) {
            draw_run(&mut svg, run, column * WIDTH, row * HEIGHT)?;
            column += run.len();
        }
        svg.push('\n');
    }
    Ok(svg + "</svg>\n")
}

/// Every character gets its own position, so the picture holds together in whatever font the reader has.
fn draw_run(svg: &mut String, run: &[Cell], left: usize, top: usize) -> Result<()> {
    let has = |modifier| run[0].modifier.contains(modifier);
    let mut colour = match run[0].fg {
        Color::Red => "#f47983",
        Color::Green => "#98d379",
        Color::Yellow => "#ecc678",
        Color::Magenta => "#cf8ff0",
        Color::Cyan => "#62c8e0",
        _ => "#d9dde7",
    };
    write!(svg, "<g{}>", if has(Modifier::DIM) { " opacity='.55'" } else { "" })?;
    if has(Modifier::REVERSED) {
        write!(svg, "<path d='M{left} {top}h{}v{HEIGHT}H{left}z' fill='{colour}'/>", run.len() * WIDTH)?;
        colour = BACKGROUND;
    } else if has(Modifier::UNDERLINED) {
        write!(svg, "<path d='M{left} {}h{}' stroke='{colour}'/>", top + 18, run.len() * WIDTH)?;
    }
    let (mut places, mut text, mut lines, mut x) = (Vec::new(), String::new(), String::new(), left);
    for alike in run.chunk_by(|a, b| a.symbol() == b.symbol()) {
        let (symbol, length) = (alike[0].symbol(), alike.len() * WIDTH);
        let mut block = |inset: usize, length: usize, margin: usize, opacity: f32| {
            let (x, y, height) = (x + inset, top + margin, HEIGHT - 2 * margin);
            write!(svg, "<path d='M{x} {y}h{length}v{height}H{x}z' fill='{colour}' opacity='{opacity}'/>")
        };
        // Fonts leave gaps between the characters of borders and bars, so those are drawn.
        match symbol {
            " " => {}
            "█" => block(0, length, 4, 1.0)?,
            "░" => block(0, length, 4, 0.3)?,
            "▌" => block(0, 4, 0, 1.0)?,
            "┃" => block(3, 3, 0, 1.0)?,
            "━" => block(0, length, 8, 1.0)?,
            "─" => write!(lines, "M{x} {}.5h{length}", top + 9)?,
            "│" => (x..x + length).step_by(WIDTH).try_for_each(|x| write!(lines, "M{}.5 {top}v{HEIGHT}", x + 4))?,
            "╭" => write!(lines, "M{}.5 {}v-6q0-4.5 4.5-4.5", x + 4, top + HEIGHT)?,
            "╮" => write!(lines, "M{}.5 {}v-6q0-4.5-4.5-4.5", x + 4, top + HEIGHT)?,
            "╰" => write!(lines, "M{}.5 {top}v5q0 4.5 4.5 4.5", x + 4)?,
            "╯" => write!(lines, "M{}.5 {top}v5q0 4.5-4.5 4.5", x + 4)?,
            _ => {
                places.extend((x..x + length).step_by(WIDTH).map(|x| x.to_string()));
                text.push_str(&symbol.replace('&', "&amp;").replace('<', "&lt;").repeat(alike.len()));
            }
        }
        x += length;
    }
    if !lines.is_empty() {
        write!(svg, "<path d='{lines}' stroke='{colour}' fill='none'/>")?;
    }
    if !text.is_empty() {
        let weight = if has(Modifier::BOLD) { " font-weight='bold'" } else { "" };
        let slant = if has(Modifier::ITALIC) { " font-style='italic'" } else { "" };
        write!(svg, "<text x='{}' y='{}' fill='{colour}'{weight}{slant}>{text}</text>", places.join(" "), top + 15)?;
    }
    Ok(write!(svg, "</g>")?)
}
