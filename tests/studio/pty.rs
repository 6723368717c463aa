//! A program on a pseudo-terminal, and what that terminal shows.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::Project;

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    pub child: Box<dyn Child + Send + Sync>,
    output: mpsc::Receiver<Vec<u8>>,
    pub terminal: vt100::Parser,
}

impl Pty {
    pub fn start(
        project: &Project,
        (cols, rows): (u16, u16),
        program: impl AsRef<std::ffi::OsStr>,
        args: &[&str],
    ) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(project.dir());
        command.env_clear();
        project.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                let _ = sender.send(bytes[..length].to_vec());
            }
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self {
            master: pair.master,
            keyboard,
            child,
            output,
            terminal: vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
        }
    }

    pub fn press(&mut self, bytes: &str) -> &mut Self {
        self.keyboard.write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub fn signal(&mut self, signal: i32) -> &mut Self {
        // SAFETY: it only sends a signal, to the child that this test started.
        assert_eq!(unsafe { libc::kill(self.child.process_id().unwrap() as i32, signal) }, 0);
        self
    }

    #[track_caller]
    pub fn until(&mut self, holds: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        while !holds(self.terminal.screen()) {
            let Ok(bytes) = self.output.recv_timeout(Duration::from_secs(60)) else {
                panic!("waited in vain:\n{}", self.terminal.screen().contents());
            };
            self.terminal.process(&bytes);
        }
        self
    }

    #[track_caller]
    pub fn sees(&mut self, words: &str) -> &mut Self {
        self.until(|screen| screen.contents().contains(words))
    }

    /// Shows whatever comes within this time.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn catch_up(&mut self, within: Duration) {
        let end = std::time::Instant::now() + within;
        while let Ok(bytes) = self.output.recv_timeout(end.saturating_duration_since(std::time::Instant::now())) {
            self.terminal.process(&bytes);
        }
    }

    pub fn is_raw(&self) -> bool {
        self.master.get_termios().unwrap().local_flags.bits() & (libc::ICANON | libc::ECHO) == 0
    }

    #[track_caller]
    pub fn is_restored(&mut self) {
        self.until(|screen| !screen.alternate_screen() && !screen.hide_cursor());
        let screen = self.terminal.screen();
        assert!(!screen.bracketed_paste() && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None);
        assert!(!self.is_raw());
    }

    #[track_caller]
    pub fn ends_restored(&mut self, code: u32) {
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
