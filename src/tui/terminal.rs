//! The real terminal. Every mode that is turned on here is turned off again on exit, panic, signal and suspend.

use std::io::{self, BufWriter, Stdout, stdout};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, EventStream,
};
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
    disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::message::Handoff;
use super::studio::Studio;

/// The panic hook has to know, and has nowhere else to look.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal in the studio's modes, for as long as this lives.
pub struct Console(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl Console {
    pub fn enter(with_mouse: bool) -> Result<Self> {
        static HOOK: std::sync::Once = std::sync::Once::new();
        HOOK.call_once(|| {
            let (report, owner) = (std::panic::take_hook(), std::thread::current().id());
            std::panic::set_hook(Box::new(move |panic| {
                // A task that panics is reported on the screen, and the studio goes on.
                if std::thread::current().id() == owner {
                    restore();
                }
                report(panic);
            }));
        });
        let console = Self(Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout())))?);
        TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        // The old Windows console has no such mode, and works without it.
        let _ = execute!(stdout(), EnableBracketedPaste);
        if with_mouse {
            execute!(stdout(), EnableMouseCapture)?;
        }
        Ok(console)
    }

    fn draw(&mut self, studio: &mut Studio) -> io::Result<()> {
        queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        studio.draw(&mut self.0)?;
        execute!(self.0.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        restore();
    }
}

/// A terminal that has gone away cannot be restored, so errors mean nothing here.
fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(stdout(), EndSynchronizedUpdate, DisableMouseCapture);
        let _ = execute!(stdout(), DisableBracketedPaste);
        let _ = execute!(stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}

/// Runs the studio on the terminal until it is to end.
pub(super) async fn attend(studio: &mut Studio) -> Result<()> {
    let mut signals = Signals::listen()?;
    loop {
        // The console and the input stream are dropped before another program gets the terminal.
        match hold(studio, &mut signals).await? {
            Handoff::Suspend => suspend(),
            Handoff::Edit { path, line } => {
                if let Err(error) = edit(&path, line, &mut signals).await {
                    studio.report(&error);
                }
            }
            Handoff::Quit | Handoff::Copy(_) => return Ok(()),
        }
    }
}

/// Keeps the terminal until something needs it given back.
async fn hold(studio: &mut Studio, signals: &mut Signals) -> Result<Handoff> {
    let (mut console, mut input) = (Console::enter(studio.uses_mouse)?, EventStream::new());
    loop {
        console.draw(studio)?;
        let handoffs = tokio::select! {
            handoffs = studio.wait(&mut input) => handoffs?,
            handoff = signals.next() => vec![handoff],
        };
        for handoff in handoffs {
            match handoff {
                Handoff::Copy(text) => execute!(stdout(), CopyToClipboard::to_clipboard_from(text))?,
                other => return Ok(other),
            }
        }
    }
}

async fn edit(path: &Path, line: usize, signals: &mut Signals) -> Result<()> {
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let chosen = chosen.into_iter().find(|command| !command.trim().is_empty());
    let command = chosen.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.into());
    let cannot = || format!("cannot run the editor `{command}`; set $VISUAL or $EDITOR");
    let words = shell_words::split(&command).with_context(cannot)?;
    let (program, arguments) = words.split_first().with_context(cannot)?;
    let name = Path::new(program).file_stem().unwrap_or_default();
    let takes_line =
        ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "hx", "kak", "micro"].iter().any(|known| name == *known);
    let mut editor = tokio::process::Command::new(program);
    editor.args(arguments).args(takes_line.then(|| format!("+{line}"))).arg(path);
    let mut editor = editor.spawn().with_context(cannot)?;
    let status = loop {
        tokio::select! {
            biased;
            () = signals.follow_child() => {}
            status = editor.wait() => break status?,
        }
    };
    ensure!(status.success(), "the editor `{command}` ended with {status}");
    Ok(())
}

#[cfg(unix)]
use unix::{Signals, suspend};

#[cfg(unix)]
mod unix {
    use tokio::signal::unix::{Signal, SignalKind, signal};

    use super::{Handoff, io};

    pub struct Signals {
        interrupt: Signal,
        terminate: Signal,
        hang_up: Signal,
        stop: Signal,
    }

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            Ok(Self {
                interrupt: signal(SignalKind::interrupt())?,
                terminate: signal(SignalKind::terminate())?,
                hang_up: signal(SignalKind::hangup())?,
                stop: signal(SignalKind::from_raw(libc::SIGTSTP))?,
            })
        }

        /// Keys that signal the user's editor signal this process too. It stops with the editor, and outlives Ctrl+C.
        pub async fn follow_child(&mut self) {
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.stop.recv() => suspend(),
            }
        }

        pub async fn next(&mut self) -> Handoff {
            tokio::select! {
                _ = self.interrupt.recv() => Handoff::Quit,
                _ = self.terminate.recv() => Handoff::Quit,
                _ = self.hang_up.recv() => Handoff::Quit,
                _ = self.stop.recv() => Handoff::Suspend,
            }
        }
    }

    /// Stops the whole job, as Ctrl+Z would, and returns when the shell continues it.
    pub fn suspend() {
        // SAFETY: sending a signal touches no memory.
        unsafe { libc::kill(0, libc::SIGSTOP) };
    }
}

#[cfg(not(unix))]
struct Signals;

#[cfg(not(unix))]
impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    async fn follow_child(&mut self) {
        std::future::pending().await
    }

    async fn next(&mut self) -> Handoff {
        std::future::pending().await
    }
}

#[cfg(not(unix))]
fn suspend() {}
