//! How quickly the studio answers: `cargo bench --bench studio`, on Linux.
//!
//! It runs the real binary on a 160×48 pseudo-terminal. A key's time runs from writing the key until the terminal
//! shows what it did, so it includes both trips through the kernel and the parsing of the frame.

#[cfg(target_os = "linux")]
#[allow(dead_code)]
#[path = "../tests/studio/pty.rs"]
mod pty;
#[path = "../tests/support/mod.rs"]
mod support;

fn main() {
    #[cfg(target_os = "linux")]
    measure::all();
}

#[cfg(target_os = "linux")]
mod measure {
    use std::time::{Duration, Instant};

    use serde_json::{Value, json};

    use crate::pty::Pty;
    use crate::support::{ModelServer, Project, Say};

    const KEYS: usize = 500;
    /// Milliseconds before each key, in rotation: about as fast as a held key repeats, and now and then just long
    /// enough for the next key to meet the editor's validation.
    const PAUSES: [u64; 5] = [20, 20, 20, 20, 155];

    pub fn all() {
        let server = ModelServer::start(|asked| match (asked.user(), asked.tool_result()) {
            ("Stream", _) => {
                Say::Drip("Some **streamed** words, and more of them. ".repeat(400), Duration::from_millis(20))
            }
            ("Fetch", None) => Say::call("fetch", json!({})),
            _ => Say::text("Done."),
        });
        for scenarios in [10, 5000] {
            opening(&project(&server, scenarios, "Hello"), scenarios);
        }
        println!("\nKey to frame, {KEYS} keys each");
        streaming(&server);
        long_list(&project(&server, 5000, "Hello"));
        large_result(&project(&server, 1, "Fetch"));
        long_file(&project(&server, 1250, "Hello"));
        idle(&project(&server, 10, "Hello"));
    }

    /// Each scenario takes four lines.
    fn project(server: &ModelServer, scenarios: usize, message: &str) -> Project {
        let scenario = |n| {
            format!("  - id: scenario-{n}\n    tags: [generated]\n    turns: [{message}]\n    must_contain: [Done]\n")
        };
        let rows = (0..if message == "Fetch" { 14_000 } else { 1 })
            .map(|n| json!({"id": n, "status": "shipped", "note": "Left with the neighbour at number 7"}));
        let agent = "{model: openai/agent, prompt: Help., tools: [{name: fetch, description: Get., mock: [{returns_file: rows/all.json}]}]}";
        let project = Project::using(server);
        let suite = format!(
            "limits: {{turn_timeout_s: 300}}\nagent: {agent}\nscenarios:\n{}",
            (1..=scenarios).map(scenario).collect::<String>()
        );
        project
            .write("scenarios/suite.yaml", suite)
            .write("scenarios/rows/all.json", Value::from_iter(rows).to_string());
        project
    }

    fn start(project: &Project) -> Pty {
        Pty::start(project, (160, 48), env!("CARGO_BIN_EXE_etude"), &["--jobs", "64"])
    }

    fn report(what: &str, mut times: Vec<Duration>) {
        times.sort();
        let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
        println!("  {what:<44} median {:>6.2} ms   p99 {:>6.2} ms   max {:>6.2} ms", at(50), at(99), at(100));
    }

    fn opening(project: &Project, scenarios: usize) {
        let once = |_| {
            let started = Instant::now();
            let mut pty = start(project);
            pty.sees("? help");
            let first_frame = started.elapsed();
            pty.sees("scenario-1 ");
            (first_frame, started.elapsed())
        };
        let (first_frames, listed): (Vec<_>, Vec<_>) = (0..20).map(once).unzip();
        println!("Opening {scenarios} scenarios, 20 times");
        report("from starting the process to the first frame", first_frames);
        report("to the list of scenarios", listed);
    }

    /// Presses `keys` in rotation. Each must change what `watched` reads off the screen.
    fn time_keys(what: &str, pty: &mut Pty, keys: &[&str], watched: impl Fn(&vt100::Screen) -> String) {
        let mut times = Vec::new();
        for (key, pause) in keys.iter().cycle().zip(PAUSES.into_iter().cycle()).take(KEYS) {
            pty.catch_up(Duration::from_millis(pause));
            let (before, started) = (watched(pty.terminal.screen()), Instant::now());
            pty.press(key).until(|screen| watched(screen) != before);
            times.push(started.elapsed());
        }
        report(what, times);
    }

    fn conversation_title(screen: &vt100::Screen) -> String {
        screen.contents_between(1, 40, 1, 100)
    }

    fn streaming(server: &ModelServer) {
        let project = project(server, 64, "Stream");
        let mut pty = start(&project);
        pty.sees("Not run yet").press("R");
        server.wait_for_requests(64);
        time_keys(
            "64 conversations stream, 50 words/s each",
            &mut pty,
            &[["j"; 63], ["k"; 63]].concat(),
            conversation_title,
        );
        pty.sees("64 to go");
    }

    fn long_list(project: &Project) {
        let mut pty = start(project);
        pty.sees("Not run yet").press("R").sees("5000/5000 passed in");
        time_keys("5,000 scenarios with results are listed", &mut pty, &["j", "j", "\x1b[6~"], conversation_title);
    }

    fn large_result(project: &Project) {
        let mut pty = start(project);
        pty.sees("Not run yet").press("r").sees("passed in").press("\x1b[Z").sees("enter open");
        let started = Instant::now();
        pty.press("\r").sees("fetch · result");
        report("a 1 MB tool result is opened (once)", vec![started.elapsed()]);
        time_keys("a 1 MB tool result is scrolled", &mut pty, &["\x1b[6~", "j"], |screen| {
            screen.contents_between(2, 0, 9, 0)
        });
    }

    fn long_file(project: &Project) {
        let mut pty = start(project);
        pty.sees("Not run yet").press("Ge").sees("id: scenario-1250");
        let keys = ["a", "b", "c", "\x7f", "\x7f", "\x7f"];
        time_keys("typing in a 5,000-line suite", &mut pty, &keys, |screen| {
            screen.rows(0, 72).filter(|row| row.contains("id: scenario-1250")).collect()
        });
    }

    fn idle(project: &Project) {
        let mut pty = start(project);
        pty.sees("Not run yet").press("R").sees("passed in").catch_up(Duration::from_secs(1));
        let threads = format!("/proc/{}/task", pty.child.process_id().unwrap());
        let nanoseconds = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        let used = || -> u64 { std::fs::read_dir(&threads).unwrap().flatten().filter_map(nanoseconds).sum() };
        let before = used();
        pty.catch_up(Duration::from_secs(5));
        assert!(before > 0, "this kernel does not report the time of threads");
        println!("\nIdle for 5 s after a run: {} µs of processor time", (used() - before) / 1000);
    }
}
