//! What would hang, fill the memory or quietly do something else is refused at once.

use crate::support::Project;

const ONE: &str = "scenarios: [{id: a, turns: [Hi], must_contain: hello}]";

#[test]
fn variables_may_not_expand_an_agent_past_the_limit() {
    let (project, many) = (Project::new(), "{{big}} ".repeat(100_000));
    let vars = format!("vars: {{big: {}}}", "x".repeat(1 << 20));
    for agent in [
        format!("{{model: openai/m, prompt: '{many}'}}"),
        format!("{{model: openai/m, tools: [{{name: t, description: '{many}'}}]}}"),
        format!("{{model: openai/m, tools: [{{name: t, mock: [{{returns: '{many}'}}]}}]}}"),
        format!(
            "{{url: 'http://127.0.0.1:9', prompt: '{{{{big}}}}', body: {{q: '{}'}}}}",
            many.replace("big", "prompt")
        ),
    ] {
        project.write("s.yaml", format!("agent: {agent}\n{vars}\n{ONE}"));
        project.etude("check s.yaml").exits(2).says("limit of 32 MiB");
    }
    project.write("other.agent.yaml", format!("{{model: openai/m, prompt: '{many}'}}"));
    project.write("s.yaml", format!("agent: {{model: openai/m}}\n{vars}\n{ONE}"));
    project.etude("run s.yaml --agent other.agent.yaml").exits(2).says("limit of 32 MiB");
}

#[test]
fn a_run_has_at_most_a_million_conversations() {
    let cases: Vec<String> = (0..1001).map(|n| format!("c{n}: {{n: {n}}}")).collect();
    let suite = format!("agent: {{model: openai/m}}\ndefaults: {{cases: {{{}}}}}\n{ONE}\n", cases.join(", "));
    let project = Project::new();
    project.write("s.yaml", &suite).write("more.yaml", suite + "repeats: 1000");
    for command in ["check more.yaml", "run more.yaml", "run s.yaml --repeats 1000"] {
        project.etude(command).exits(2).says("1001000 conversations, and a run may have 1000000");
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_is_never_waited_for_as_part_of_a_suite() {
    let project = Project::new();
    assert!(std::process::Command::new("mkfifo").arg(project.dir().join("pipe.yaml")).status().unwrap().success());
    for agent in [
        "pipe.yaml",
        "{model: openai/m, prompt_file: pipe.yaml}",
        "{model: openai/m, prompt_file: /dev/zero}",
        "{model: openai/m, tools_file: pipe.yaml}",
        "{model: openai/m, tools: [{name: t, mock: [{returns_file: pipe.yaml}]}]}",
    ] {
        project.write("s.yaml", format!("agent: {agent}\n{ONE}"));
        project.etude("check s.yaml").exits(2).says("not a regular file");
    }
    for command in ["run pipe.yaml", "check .", "init --prompt pipe.yaml"] {
        project.etude(command).exits(2);
    }
}

#[test]
fn a_backslash_in_a_command_is_kept_or_refused() {
    let project = Project::new();
    project.write("a.agent.yaml", r"command: python3 bots\a.py");
    project.etude("check a.agent.yaml").exits(2).says(r"a `\` in this command would be dropped");
    for command in [r"python3 'bots\a.py'", r#"python3 "bots\a.py""#, r"python3 bots\\a.py", r"[python3, bots\a.py]"] {
        project.write("a.agent.yaml", format!("command: {command}"));
        project.etude("check a.agent.yaml").exits(0).says(r"bots\a.py");
    }
}

#[test]
fn an_odd_prompt_file_is_named_for_what_it_is() {
    let project = Project::new();
    project
        .write("a.agent.yaml", "{model: openai/m, prompt_file: p.md}")
        .write("s.yaml", format!("agent: a.agent.yaml\n{ONE}"));
    project.write("p.md", "\n");
    for file in ["s.yaml", "a.agent.yaml"] {
        project.etude(&format!("check {file}")).exits(0).says("warning: this file is empty");
    }
    project.write("p.md", "One\nT\0wo").etude("check s.yaml").exits(2).says("line 2 holds a NUL");
}
