//! Tells what a file is, once it has turned out not to be what it was given as.

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Suite,
    Agent,
    Tools,
    Table,
    Log,
    Report,
    HtmlReport,
    JunitReport,
    Promptfoo,
    PromptfooResults,
    AdkEvalSet,
    Telemetry,
    Prompt,
    Markdown,
    Packed,
}

/// What to do with a file that was given to `import`, if it is of another known kind.
pub fn other_kind(start: &str, name: &str) -> Option<String> {
    FileKind::of(start, name).filter(|kind| ![FileKind::Log, FileKind::Report].contains(kind)).map(|it| it.advice(name))
}

impl FileKind {
    /// Of the file that begins with `start`. `name` is its path.
    pub fn of(start: &str, name: &str) -> Option<Self> {
        // The same pattern finds a key in JSON and in YAML.
        let has = |keys: &str| {
            let pattern = format!(r#"(?m)(^[ -]*({keys})|"({keys})")\s*:"#);
            Regex::new(&pattern).expect("the keys are plain words").is_match(start)
        };
        let (start, ending) = (start.trim_start(), ending_of(name));
        let is_page = start.get(..9).is_some_and(|first| first.eq_ignore_ascii_case("<!doctype"));
        let is_json = start.starts_with(['{', '[']);
        Some(if is_page && start.contains("Etude") {
            Self::HtmlReport
        } else if start.starts_with('<') && start.contains("<testsuite") {
            Self::JunitReport
        } else if ["j2", "jinja", "jinja2", "prompty"].contains(&&*ending) {
            Self::Prompt
        } else if has("openapi|swagger") && has("paths|info") {
            Self::Tools
        } else if has("evalId") && !has("evalCases") {
            Self::PromptfooResults
        } else if has("prompts|providers|targets") && has("tests|defaultTest|redteam") {
            Self::Promptfoo
        } else if has("eval_cases|evalCases|eval_set_id|evalSetId|expected_tool_use") {
            Self::AdkEvalSet
        } else if has("format_version") {
            Self::Report
        } else if has("scenarios") || (has("defaults") && !is_json) {
            Self::Suite
        } else if has("resourceLogs|resourceMetrics") {
            Self::Telemetry
        } else if name.contains(".agent.") {
            Self::Agent
        } else if has("messages|role|resourceSpans|resource_spans|span_id|spanId|run_type") {
            Self::Log
        } else if has("model") && has("prompt|prompt_file") && !is_json {
            Self::Agent
        } else if has("functionDeclarations|function_declarations|toolSpec")
            || (has("name") && has("parameters|input_schema|inputSchema"))
        {
            Self::Tools
        } else if ending == "md" {
            Self::Markdown
        } else if ["csv", "tsv", "xlsx"].contains(&&*ending) {
            Self::Table
        } else if ["gz", "zip", "zst", "parquet", "pb"].contains(&&*ending) {
            Self::Packed
        } else {
            return None;
        })
    }

    /// Names the kind, and what takes a file of it.
    pub fn advice(self, path: &str) -> String {
        const AS_JSON: &str =
            "only a JSON report can be imported; write one with `etude show RUN --output report.json`";
        let name = shell_words::quote(path);
        match self {
            Self::Suite => format!("this is a suite; play it with `etude run {name}`"),
            Self::Agent => format!("this is an agent file; test it with `etude run --agent {name}`"),
            Self::Tools => format!("this is a file of tools; start a suite from it with `etude init --tools {name}`"),
            Self::Table => "this is a table; name a table of cases in a suite's `cases_file`, and export a log as \
                JSON or JSON Lines"
                .into(),
            Self::Log => format!("this is a log of conversations; store it with `etude import {name}`"),
            Self::Report => format!("this is a report of a run; read it with `etude show {name}`"),
            Self::HtmlReport => format!("this is an HTML report, and {AS_JSON}"),
            Self::JunitReport => format!("this is a JUnit report, and {AS_JSON}"),
            Self::Promptfoo => format!("this is a promptfoo config; make a suite of it with `etude convert {name}`"),
            Self::PromptfooResults => {
                "this is promptfoo's results, which Etude does not read; `etude convert` takes its config".into()
            }
            Self::AdkEvalSet => format!("this is an ADK eval set; make a suite of it with `etude convert {name}`"),
            Self::Telemetry => {
                "this is OpenTelemetry's logs or metrics; export its traces, with the messages on the spans".into()
            }
            Self::Prompt => format!("this is a prompt; start a suite from it with `etude init --prompt {name}`"),
            Self::Markdown => format!(
                "this is Markdown; if it is a prompt, start a suite from it with `etude init --prompt {name}`; if it \
                 is a report, {AS_JSON}"
            ),
            Self::Packed => format!("this is a .{} file; unpack or export it as JSON or JSON Lines", ending_of(path)),
        }
    }
}

fn ending_of(name: &str) -> String {
    name.rsplit('.').next().unwrap_or_default().to_lowercase()
}
