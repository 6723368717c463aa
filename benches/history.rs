//! How quickly History and Compare answer with 100,000 conversations stored: `cargo bench --bench history`, on Unix.
//!
//! It runs the real binary on a 160×48 pseudo-terminal, and times each key until the terminal shows what it did.

#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/studio/pty.rs"]
mod pty;
#[path = "../tests/support/mod.rs"]
mod support;

fn main() {
    #[cfg(unix)]
    measure::all();
}

#[cfg(unix)]
mod measure {
    use std::time::{Duration, Instant};

    use etude::home::{Home, project_of};
    use etude::report::file::read_runs;
    use etude::store::Store;
    use etude::transcript::Status;

    use crate::pty::Pty;
    use crate::support::{ModelServer, Project, Say};

    const OPENINGS: usize = 10;

    pub fn all() {
        let server = ModelServer::start(|_| Say::text("Your order has shipped, and it arrives on Friday. ".repeat(6)));
        for (runs, scenarios) in [(50, 2000), (5000, 20)] {
            println!("{runs} runs of {scenarios} scenarios, opened {OPENINGS} times");
            let project = project(&server, runs, scenarios);
            let steps = [
                ("History lists the runs", "3", format!("1 of {}", runs.min(1000))),
                ("  and shows the latest run's scenarios", "", "scenario-2 ".into()),
                ("another run is shown", "j", format!("Run {:010} ", runs - 1)),
                ("a conversation is shown", "\r", "arrives on".into()),
                ("Compare shows the verdict and transcripts", "4", "word for word".into()),
                ("the next scenario is selected", "j", format!("2 of {scenarios} ")),
            ];
            let mut times = vec![Vec::new(); steps.len()];
            for _ in 0..OPENINGS {
                let mut pty = Pty::start(&project, (160, 48), env!("CARGO_BIN_EXE_etude"), &[]);
                pty.sees("passed");
                let mut started = Instant::now();
                for ((_, key, words), times) in steps.iter().zip(&mut times) {
                    if !key.is_empty() {
                        pty.catch_up(Duration::from_millis(100));
                        started = Instant::now();
                    }
                    pty.press(key).sees(words);
                    times.push(started.elapsed().as_secs_f64() * 1000.0);
                }
            }
            for ((what, ..), mut times) in steps.iter().zip(times) {
                times.sort_by(f64::total_cmp);
                println!("  {what:<44} median {:>7.1} ms   max {:>7.1} ms", times[OPENINGS / 2], times[OPENINGS - 1]);
            }
        }
    }

    /// One run is really played. The others are copies of it, in which other scenarios fail.
    fn project(server: &ModelServer, runs: usize, scenarios: usize) -> Project {
        let scenario = |n| format!("  - {{id: scenario-{n}, turns: [Hello, Where is it?], must_contain: [Friday]}}\n");
        let listed: String = (1..=scenarios).map(scenario).collect();
        let project = Project::using(server);
        project.write(
            "scenarios/suite.yaml",
            format!("agent: {{model: openai/agent, prompt: Help.}}\nscenarios:\n{listed}"),
        );
        let mut run =
            read_runs(project.etude("run scenarios --format json").exits(0).stdout.as_bytes()).unwrap().remove(0);
        let (store, mut random) = (Store::open(&Home::at(project.home())).unwrap(), fastrand::Rng::with_seed(1));
        run.header.project = project_of(&project.dir());
        for number in 2..=runs {
            run.header.id = format!("{number:010}");
            run.conversations.iter_mut().for_each(|played| played.outcome.status = Status::of(random.u8(..10) > 0));
            run.sum_up();
            store.save(&run).unwrap();
        }
        project
    }
}
