//! The real binary on a pseudo-terminal, which has to be as it was found however the studio leaves it.

use etude::tui::Console;

use crate::pty::Pty;
use crate::shop::{PROMPT, Shop};

fn studio(shop: &Shop) -> Pty {
    let mut pty = Pty::start(&shop.project, (80, 24), env!("CARGO_BIN_EXE_etude"), &[]);
    pty.sees("Not run yet");
    assert!(pty.terminal.screen().alternate_screen() && pty.terminal.screen().bracketed_paste() && pty.is_raw());
    pty
}

#[test]
fn quitting_restores_the_terminal() {
    let shop = Shop::new();
    let mut pty = studio(&shop);
    assert_ne!(pty.terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    pty.press("r").sees("passed in").press("q").ends_restored(0);
}

#[test]
fn sigterm_restores_the_terminal_and_keeps_unsaved_text() {
    let shop = Shop::new();
    studio(&shop).press("pPrecious").sees("Precious").signal(libc::SIGTERM).ends_restored(0);
    assert_eq!(shop.read("shop.md"), PROMPT);
    shop.open().sees("Recovered").sees("Precious");
}

#[test]
fn suspending_restores_the_terminal_and_continuing_takes_it_again() {
    let shop = Shop::new();
    let mut pty = studio(&shop);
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
    let shop = Shop::new();
    let args = ["--ignored", "--exact", "--nocapture", "terminal::panic_with_the_terminal_taken"];
    let mut pty = Pty::start(&shop.project, (80, 24), std::env::current_exe().unwrap(), &args);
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
    let mut pty = studio(&shop);
    pty.press("E").sees("Editing").is_restored();
    pty.press("Typed outside\n").sees("1 Typed outside").press("q").ends_restored(0);
}

#[test]
fn the_mouse_can_be_left_to_the_terminal() {
    let shop = Shop::new();
    shop.configure("mouse: false");
    assert_eq!(studio(&shop).terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[cfg(feature = "builtin")]
#[test]
fn the_built_in_model_is_not_downloaded_without_a_yes() {
    let mut shop = Shop::new();
    shop.project.env.push(("HF_ENDPOINT".into(), shop.server.base_url()));
    shop.write("shop.agent.yaml", &crate::shop::AGENT.replace("openai/agent", "builtin/smollm2-1.7b"));
    let mut pty = studio(&shop);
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

#[test]
fn a_mistyped_command_is_not_taken_for_a_folder() {
    Shop::new().project.etude("compar").exits(2).says("did you mean `etude compare`");
}

#[test]
fn a_read_only_tool_runs_for_real_when_the_command_line_says_so() {
    let shop = Shop::new();
    let live = "read_only: true\n    command: [echo, really shipped]";
    shop.write("shop.agent.yaml", &crate::shop::AGENT.replace("read_only: true", live));
    let mut pty = Pty::start(&shop.project, (160, 48), env!("CARGO_BIN_EXE_etude"), &["--live-tools"]);
    pty.sees("read-only tools are live").press("r").sees("live · turn 2").sees("really shipped");
}

#[test]
fn a_copy_of_the_one_file_holds_the_runs_of_a_closed_studio() {
    let shop = Shop::new();
    let mut pty = studio(&shop);
    // While another program has the store open, SQLite leaves the log where it is.
    let other = shop.project.database();
    other.execute_batch("SELECT count(*) FROM runs").unwrap();
    pty.press("r").sees("passed in").press("q").ends_restored(0);
    assert_eq!(shop.project.runs_in_a_copy(), 1);
}
