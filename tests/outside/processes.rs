//! Programs that misbehave, and what they leave behind.
//!
//! Each program and its descendants hold a named pipe open, so reading it to its end shows that all are gone.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::Project;
use crate::{assert_error, obedient_model, results, saying};

const MISBEHAVE: &str = r#"exec 3>alive; sleep 600 &
read -r line
case $line in
  *hang*) echo started >&3; echo "stuck here" >&2; sleep 600;;
  *crash*) echo "out of cheese" >&2; exit 3;;
  *flood*) cat /dev/zero;;
  *chatter*) echo "Loading...";;
  *twice*) printf '{"content": "a"}\n{"content": "b"}\n';;
  *noisy*) head -c 1000000 /dev/zero | tr '\0' x >&2;;
esac
echo '{"content": "fine", "result": "fine"}'
"#;

/// Makes the pipe. The second handle is a writer, which keeps it from ending before a program has opened it.
fn watch(project: &Project) -> (BufReader<File>, File) {
    let path = project.write("bad.sh", MISBEHAVE).dir().join("alive");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let writer = File::options().read(true).write(true).open(&path).unwrap();
    (BufReader::new(File::open(path).unwrap()), writer)
}

#[track_caller]
fn assert_all_gone((mut reader, writer): (BufReader<File>, File)) {
    drop(writer);
    let (ended, end) = mpsc::channel();
    std::thread::spawn(move || ended.send(reader.read_to_end(&mut Vec::new())));
    end.recv_timeout(Duration::from_secs(60)).expect("a process was left behind").unwrap();
}

#[test]
fn an_agent_that_breaks_takes_only_its_own_conversation_down() {
    let project = Project::new();
    let pipe = watch(&project);
    let agent = "agent: {command: [sh, bad.sh]}";
    project.write(
        "suite.yaml",
        format!("{agent}\n{}", saying(&["crash", "flood", "chatter", "twice", "noisy", "well"], "fine")),
    );
    let played = results(&project, "", 2);
    for (index, words) in
        ["out of cheese", "more than 16 MiB", "not JSON: Loading...", "more than one line"].iter().enumerate()
    {
        assert_error(&played[index], "provider", words);
    }
    assert_eq!([&played[4]["status"], &played[5]["status"]], ["pass"; 2]);
    assert!(played.to_string().len() < 100_000);

    project.write("suite.yaml", format!("{agent}\nlimits: {{turn_timeout_s: 1}}\n{}", saying(&["hang"], "fine")));
    assert_error(&results(&project, "", 2)[0], "timeout", "limits.turn_timeout_s");
    assert_all_gone(pipe);
}

#[test]
fn so_does_a_backend_or_a_live_tool() {
    let model = obedient_model();
    for (tool, backend) in [("command: [sh, bad.sh]", ""), ("", "backend: [sh, bad.sh]")] {
        let project = Project::using(&model);
        let pipe = watch(&project);
        let head =
            format!("agent: {{model: openai/agent, tools: [{{name: look, read_only: true, {tool}}}]}}\n{backend}");
        project.write("suite.yaml", format!("{head}\n{}", saying(&["look crash", "look flood", "look well"], "fine")));
        let played = results(&project, "--live-tools", 2);
        assert_error(&played[0], "tool", "exit status: 3");
        assert_error(&played[1], "tool", "more than 16 MiB");
        assert_eq!(played[2]["status"], "pass");

        project
            .write("suite.yaml", format!("{head}\nlimits: {{turn_timeout_s: 2}}\n{}", saying(&["look hang"], "fine")));
        assert_error(&results(&project, "--live-tools", 2)[0], "tool", "gave no answer");
        assert_all_gone(pipe);
    }
}

#[test]
fn nothing_outlives_etude_however_it_ends() {
    for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGKILL] {
        let project = Project::new();
        let mut pipe = watch(&project);
        project.write("suite.yaml", format!("agent: {{command: [sh, bad.sh]}}\n{}", saying(&["hang"], "fine")));
        let mut run =
            project.command("run suite.yaml --trust").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        pipe.0.read_line(&mut String::new()).unwrap();
        // SAFETY: `kill` takes no pointers, and the process is this test's child.
        unsafe { libc::kill(run.id() as libc::pid_t, signal) };
        assert!(!run.wait().unwrap().success());
        assert_all_gone(pipe);
    }
}

#[test]
fn a_program_that_cannot_start_stops_the_run_and_says_why() {
    let project = Project::new();
    project.write("agent.sh", "#!/bin/sh\n");
    for (command, advice) in [("agent.sh", "write ./agent.sh"), ("./agent.sh", "chmod +x")] {
        project.write("suite.yaml", format!("agent: {{command: [{command}]}}\n{}", saying(&["a", "b"], "fine")));
        project.etude("run suite.yaml --trust").exits(2).says(advice);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_time_before_a_program_reads_its_first_line_is_not_latency() {
    let script = r#"sleep 2; read line; sleep 0.2; echo '"Hello"'"#;
    let project = Project::new();
    project.write("agent.sh", script);
    project.write("suite.yaml", format!("agent: {{command: [sh, agent.sh]}}\n{}", saying(&["Hi"], "Hello")));
    let played = &results(&project, "", 0)[0];
    let (latency, whole) =
        (played["trace"][0]["latency_ms"].as_u64().unwrap(), played["duration_ms"].as_u64().unwrap());
    // A slow machine makes neither part shorter.
    assert!(latency >= 200 && whole - latency >= 1000, "{latency} of {whole}");
}
