//! The real binary on a pseudo-terminal, which has to be as it was found however the studio leaves it.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use etude::tui::Console;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::shop::{AGENT, PROMPT, Shop};

struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: mpsc::Receiver<Vec<u8>>,
    terminal: vt100::Parser,
}

impl Pty {
    fn start(shop: &Shop, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows: 24, cols: 80, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(shop.project.dir());
        command.env_clear();
        shop.project.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                let _ = sender.send(bytes[..length].to_vec());
            }
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self { master: pair.master, keyboard, child, output, terminal: vt100::Parser::default() }
    }

    fn studio(shop: &Shop) -> Self {
        let mut pty = Self::start(shop, env!("CARGO_BIN_EXE_etude"), &[]);
        pty.sees("Not run yet");
        assert!(pty.terminal.screen().alternate_screen() && pty.terminal.screen().bracketed_paste() && pty.is_raw());
        pty
    }

    fn press(&mut self, bytes: &str) -> &mut Self {
        self.keyboard.write_all(bytes.as_bytes()).unwrap();
        self
    }

    fn signal(&mut self, signal: i32) -> &mut Self {
        // SAFETY: it only sends a signal, to the child that this test started.
        assert_eq!(unsafe { libc::kill(self.child.process_id().unwrap() as i32, signal) }, 0);
        self
    }

    #[track_caller]
    fn until(&mut self, holds: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        while !holds(self.terminal.screen()) {
            let Ok(bytes) = self.output.recv_timeout(Duration::from_secs(60)) else {
                panic!("waited in vain:\n{}", self.terminal.screen().contents());
            };
            self.terminal.process(&bytes);
        }
        self
    }

    #[track_caller]
    fn sees(&mut self, words: &str) -> &mut Self {
        self.until(|screen| screen.contents().contains(words))
    }

    fn is_raw(&self) -> bool {
        self.master.get_termios().unwrap().local_flags.bits() & (libc::ICANON | libc::ECHO) == 0
    }

    #[track_caller]
    fn is_restored(&mut self) {
        self.until(|screen| !screen.alternate_screen() && !screen.hide_cursor());
        let screen = self.terminal.screen();
        assert!(!screen.bracketed_paste() && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None);
        assert!(!self.is_raw());
    }

    #[track_caller]
    fn ends_restored(&mut self, code: u32) {
        // The output has to be read to its end for the process to get there.
        self.output.iter().for_each(|bytes| self.terminal.process(&bytes));
        assert_eq!(self.child.wait().unwrap().exit_code(), code);
        self.is_restored();
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(libc::SIGKILL);
        }
    }
}

#[test]
fn quitting_restores_the_terminal() {
    let shop = Shop::new();
    let mut pty = Pty::studio(&shop);
    assert_ne!(pty.terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    pty.press("r").sees("passed in").press("q").ends_restored(0);
}

#[test]
fn sigterm_restores_the_terminal_and_keeps_unsaved_text() {
    let shop = Shop::new();
    Pty::studio(&shop).press("pPrecious").sees("Precious").signal(libc::SIGTERM).ends_restored(0);
    assert_eq!(shop.read("shop.md"), PROMPT);
    shop.open().sees("Recovered").sees("Precious");
}

#[test]
fn suspending_restores_the_terminal_and_continuing_takes_it_again() {
    let shop = Shop::new();
    let mut pty = Pty::studio(&shop);
    for by_key in [true, false] {
        if by_key {
            pty.press("\x1a")
        } else {
            pty.signal(libc::SIGTSTP)
        };
        let (pid, mut status) = (pty.child.process_id().unwrap() as i32, 0);
        // SAFETY: `status` outlives the call.
        assert!(unsafe { libc::waitpid(pid, &raw mut status, libc::WUNTRACED) } == pid && libc::WIFSTOPPED(status));
        pty.is_restored();
        pty.signal(libc::SIGCONT).sees("Not run yet");
        assert!(pty.is_raw());
    }
    pty.press("q").ends_restored(0);
}

#[test]
fn a_panic_restores_the_terminal_and_its_message_stays_readable() {
    let args = ["--ignored", "--exact", "--nocapture", "terminal::panic_with_the_terminal_taken"];
    let mut pty = Pty::start(&Shop::new(), std::env::current_exe().unwrap(), &args);
    pty.ends_restored(101);
    pty.sees("on purpose");
}

#[test]
#[ignore = "the test above runs it on a pseudo-terminal"]
fn panic_with_the_terminal_taken() {
    let _console = Console::enter(true).unwrap();
    panic!("on purpose");
}

#[test]
fn the_users_editor_gets_the_keyboard_and_its_change_shows() {
    let mut shop = Shop::new();
    shop.write("edit.sh", "echo Editing; read words; echo \"$words\" > \"$2\"");
    shop.project.env.push(("EDITOR".into(), "sh scenarios/edit.sh --wait".into()));
    let mut pty = Pty::studio(&shop);
    pty.press("E").sees("Editing").is_restored();
    pty.press("Typed outside\n").sees("1 Typed outside").press("q").ends_restored(0);
}

#[test]
fn the_mouse_can_be_left_to_the_terminal() {
    let shop = Shop::new();
    shop.configure("mouse: false");
    assert_eq!(Pty::studio(&shop).terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[cfg(feature = "builtin")]
#[test]
fn the_built_in_model_is_not_downloaded_without_a_yes() {
    let mut shop = Shop::new();
    shop.project.env.push(("HF_ENDPOINT".into(), shop.server.base_url()));
    shop.write("shop.agent.yaml", &AGENT.replace("openai/agent", "builtin/smollm2-1.7b"));
    let mut pty = Pty::studio(&shop);
    pty.press("r").sees("Download the built-in model?").sees("GiB").press("n");
    pty.until(|screen| !screen.contents().contains("Download")).sees("Not run yet");
    assert!(!shop.project.home().with_file_name("models").exists());
    // The scripted server has no such file, which shows that a yes does start the download.
    pty.press("r").sees("Download the built-in model?").press("y").sees("404");
}

#[test]
fn without_a_terminal_it_names_the_headless_command() {
    Shop::new().project.etude("").exits(2).says("etude run scenarios");
}
