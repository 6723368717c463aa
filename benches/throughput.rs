//! Times the whole binary on simulated conversations, and then on the store that they leave behind.
//!
//! Run with `cargo bench --bench throughput`. Each turn is a caller's and an agent's request, and a judge's follows the
//! last. They are streamed from a server on loopback and stored. The server's own time and memory are not counted.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use support::{ModelServer, Project, Say};

#[derive(Clone, Copy)]
struct Size {
    name: &'static str,
    turns: usize,
    prompt_lines: usize,
    reply_repeats: usize,
}

const SHORT: Size = Size { name: "short", turns: 4, prompt_lines: 1, reply_repeats: 1 };
/// Its prompt has 6 kB, and each reply over 50 words.
const LONG: Size = Size { name: "long", turns: 30, prompt_lines: 190, reply_repeats: 4 };

fn main() {
    println!("{:<44}{:>10}{:>10}{:>10}", "", "wall", "CPU", "memory");
    let runs =
        [(1, SHORT, 0), (200, SHORT, 0), (200, LONG, 0), (200, SHORT, 200), (2_000, SHORT, 0), (20_000, SHORT, 0)];
    for (conversations, size, latency_ms) in runs {
        let server = server(Duration::from_millis(latency_ms), size);
        let project = project(&server, conversations, size);
        measure(
            &project,
            &format!("{conversations} {} conversations, {latency_ms} ms a request", size.name),
            "run suite.json --jobs 64",
        );
        assert_eq!(server.take_count(), conversations * (2 * size.turns + 1));
    }

    let server = server(Duration::ZERO, SHORT);
    let project = project(&server, 2_000, SHORT);
    project.etude("run suite.json --jobs 64 --output first.json").exits(0);
    let mut report: Value = serde_json::from_str(&project.read("first.json")).unwrap();
    project.etude("promote latest").exits(0);
    for copy in 1..50 {
        report["run_id"] = format!("copy{copy:06}").into();
        project.write("copy.json", report.to_string()).etude("import copy.json").exits(0);
    }
    println!("\nWith 100,000 conversations stored, in runs of 2,000:");
    let commands = [
        "check suite.json",
        "runs",
        "show latest --brief",
        "show latest",
        "show latest --format json",
        "show latest --format html",
        "compare baseline latest",
        "compare baseline latest --format html",
        "scenario latest s1999",
        "import first.json",
    ];
    commands.iter().for_each(|command| measure(&project, command, command));
}

fn server(latency: Duration, size: Size) -> ModelServer {
    ModelServer::start(move |asked| {
        let say = match asked.model() {
            "caller" => Say::line("I was charged twice for invoice 1042 and I want a refund today.", false),
            "judge" => Say::text(asked.grades("yes")),
            _ => Say::text(
                "I am sorry about that. Your refund will arrive within five business days. "
                    .repeat(size.reply_repeats)
                    .trim(),
            ),
        };
        if latency.is_zero() { say } else { Say::After(latency, say.into()) }
    })
}

fn project(server: &ModelServer, conversations: usize, size: Size) -> Project {
    let scenario = |n: usize| {
        json!({
            "id": format!("s{n}"),
            "title": "Double charge",
            "max_turns": size.turns,
            "persona": {"name": format!("Customer {n}"), "mood": "frustrated"},
            "situation": "Charged twice for one invoice.",
            "objective": "Acknowledge the frustration and say when the refund arrives.",
        })
    };
    let suite = json!({
        "name": "bench",
        "agent": {"model": "openai/agent", "prompt": "You are a billing support agent.\n".repeat(size.prompt_lines)},
        "limits": {"max_turns": LONG.turns},
        "caller": {"model": "openai/caller"},
        "judge": {"model": "openai/judge"},
        "scenarios": (0..conversations).map(scenario).collect::<Value>(),
    });
    let project = Project::using(server);
    project.write("suite.json", suite.to_string());
    project
}

/// Through GNU time, since the cost of forking this large process would otherwise count as the child's.
fn measure(project: &Project, label: &str, args: &str) {
    let etude = project.command(args);
    let mut timed = std::process::Command::new("time");
    timed.args(["-o", "usage", "-f", "%e %U %S %M"]).arg(etude.get_program()).args(etude.get_args());
    timed
        .env_clear()
        .envs(project.env.iter().cloned())
        .current_dir(project.dir())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    assert!(timed.status().expect("this benchmark needs GNU time").success(), "etude {args} failed");
    let usage: Vec<f64> = project.read("usage").split_whitespace().map(|number| number.parse().unwrap()).collect();
    println!("{label:<44}{:>8.2} s{:>8.2} s{:>6.0} MiB", usage[0], usage[1] + usage[2], usage[3] / 1024.0);
}
