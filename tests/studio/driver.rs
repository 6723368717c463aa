//! Runs the studio's own loop on a terminal in memory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use crossterm::event::{Event, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use etude::home::Home;
use etude::tui::{Handoff, Key, Studio};
use futures_util::{StreamExt, stream};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, Cell, CellWidth};
use regex::{Captures, Regex};
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Driver {
    studio: Studio,
    terminal: Terminal<TestBackend>,
    /// What the studio has asked of the terminal.
    pub handoffs: Vec<Handoff>,
    runtime: Runtime,
}

impl Driver {
    /// At 80×24, with its first frame drawn. `env` is the whole environment.
    pub fn open(path: PathBuf, home: &Path, env: &[(String, String)]) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let variable = |name: &str| env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone());
        let mut studio = runtime.block_on(async { Studio::open(&[path], &Home::at(home), variable) })?;
        let mut terminal = Terminal::new(TestBackend::new(80, 24))?;
        studio.draw(&mut terminal)?;
        Ok(Self { studio, terminal, handoffs: Vec::new(), runtime })
    }

    /// One turn of the loop, with `events` as all the input there is. Returns false if nothing happened in time.
    pub fn turn(&mut self, events: Vec<Event>, patience: Duration) -> bool {
        let mut input = stream::iter(events).map(io::Result::Ok).chain(stream::pending());
        let waited =
            self.runtime.block_on(async { tokio::time::timeout(patience, self.studio.wait(&mut input)).await });
        let Ok(handoffs) = waited else { return false };
        assert!(self.studio.panics().is_empty(), "{:?}", self.studio.panics());
        self.handoffs.extend(handoffs.unwrap());
        self.studio.draw(&mut self.terminal).unwrap();
        true
    }

    pub fn send(&mut self, event: Event) -> &mut Self {
        assert!(self.turn(vec![event], PATIENCE));
        self
    }

    /// Keys by name, apart by spaces.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split_whitespace() {
            let Key { code, modifiers } = name.parse().unwrap();
            self.send(Event::Key(KeyEvent::new(code, modifiers)));
        }
        self
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            self.send(Event::Key(crossterm::event::KeyCode::Char(c).into()));
        }
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.send(Event::Paste(text.into()))
    }

    pub fn mouse(&mut self, kind: MouseEventKind, words: &str) -> &mut Self {
        let (column, row) = self.place_of(words);
        self.send(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    pub fn click(&mut self, words: &str) -> &mut Self {
        self.mouse(MouseEventKind::Down(MouseButton::Left), words)
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.terminal.backend_mut().resize(width, height);
        self.send(Event::Resize(width, height))
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> &mut Self {
        let deadline = std::time::Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(std::time::Instant::now() < deadline, "waited in vain for {what}:\n{}", self.screen());
            self.turn(Vec::new(), Duration::from_millis(50));
        }
        self
    }

    /// Waits until the screen shows `words`.
    #[track_caller]
    pub fn sees(&mut self, words: &str) -> &mut Self {
        self.until(&format!("`{words}`"), |studio| studio.screen().contains(words))
    }

    /// Waits until the screen does not show `words`.
    #[track_caller]
    pub fn lacks(&mut self, words: &str) -> &mut Self {
        self.until(&format!("`{words}` to go"), |studio| !studio.screen().contains(words))
    }

    pub fn buffer(&self) -> &Buffer {
        self.terminal.backend().buffer()
    }

    pub fn screen(&self) -> String {
        let row = |cells: &[Cell]| {
            let (mut text, mut covered) = (String::new(), 0);
            for cell in cells {
                if covered == 0 {
                    text.push_str(cell.symbol());
                    covered = cell.symbol().cell_width().max(1);
                }
                covered -= 1;
            }
            text.trim_end().to_owned() + "\n"
        };
        self.buffer().content.chunks(self.buffer().area.width.into()).map(row).collect()
    }

    /// The first cell of the first `words` on the screen.
    #[track_caller]
    pub fn place_of(&self, words: &str) -> (u16, u16) {
        let screen = self.screen();
        let found = screen.lines().zip(0..).find_map(|(line, row)| Some((line[..line.find(words)?].cell_width(), row)));
        found.unwrap_or_else(|| panic!("`{words}` is not on the screen:\n{screen}"))
    }

    #[track_caller]
    pub fn cell_at(&self, words: &str) -> &Cell {
        &self.buffer()[self.place_of(words)]
    }

    /// The screen without what differs from one run to the next.
    pub fn steady_screen(&self) -> String {
        static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
            let latency = r"((?:✗ \d+ checks? · )?turn \d+)( · [\d.]+ m?s)";
            [latency, r"\d{4}-\d\d-\d\d \d\d:\d\d", r" in [\d.]+ m?s", "[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]", r"127\.0\.0\.1:\d{5}"]
                .map(|pattern| Regex::new(pattern).unwrap())
        });
        let [latency, fixed @ ..] = &*PATTERNS;
        let without_latency = |found: &Captures| " ".repeat(found[2].chars().count()) + &found[1];
        let screen = latency.replace_all(&self.screen(), without_latency).into_owned();
        let stand_ins = ["2000-01-01 00:00", " in a moment", "⠋", "127.0.0.1:00000"];
        fixed.iter().zip(stand_ins).fold(screen, |screen, (pattern, by)| pattern.replace_all(&screen, by).into_owned())
    }

    /// Closes as a signal would, without asking about unsaved text.
    pub fn close(self) {
        self.runtime.block_on(self.studio.close());
    }
}
