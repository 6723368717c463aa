//! Files that are given as logs by mistake.

use regex::Regex;

/// What the file that begins with `start` is and what to do with it, if it is of a known kind. `name` is its path.
pub fn other_kind(start: &str, name: &str) -> Option<String> {
    // The same pattern finds a key in JSON and in YAML.
    let has = |keys: &str| {
        let pattern = format!(r#"(?m)(^[ -]*({keys})|"({keys})")\s*:"#);
        Regex::new(&pattern).expect("the keys are plain words").is_match(start)
    };
    let (start, ending) = (start.trim_start(), name.rsplit('.').next().unwrap_or_default().to_lowercase());
    let is_page = start.get(..9).is_some_and(|first| first.eq_ignore_ascii_case("<!doctype"));
    const AS_JSON: &str = "only a JSON report can be imported; write one with `etude show RUN --output report.json`";
    Some(if is_page && start.contains("Etude") {
        format!("this is an HTML report, and {AS_JSON}")
    } else if start.starts_with('<') && start.contains("<testsuite") {
        format!("this is a JUnit report, and {AS_JSON}")
    } else if has("evalId") {
        "this is promptfoo's results, which Etude does not read; `etude convert` takes its config".into()
    } else if has("prompts|providers") && has("tests|defaultTest") {
        format!("this is a promptfoo config; make a suite of it with `etude convert {name}`")
    } else if has("eval_cases|evalCases|eval_set_id") {
        format!("this is an ADK eval set; make a suite of it with `etude convert {name}`")
    } else if has("format_version") {
        return None;
    } else if has("scenarios") || (has("defaults") && !start.starts_with(['{', '['])) {
        format!("this is a suite; play it with `etude run {name}`")
    } else if has("resourceLogs|resourceMetrics") {
        "this is OpenTelemetry's logs or metrics; export its traces, with the messages on the spans".into()
    } else if has("messages|role") {
        return None;
    } else if name.contains(".agent.") || (has("model") && has("prompt|prompt_file") && !start.starts_with(['{', '[']))
    {
        format!("this is an agent file; test it with `etude run --agent {name}`")
    } else if has("openapi|swagger|functionDeclarations|function_declarations|toolSpec")
        || (has("name") && has("parameters|input_schema|inputSchema"))
    {
        format!("this is a file of tools; start a suite from it with `etude init --tools {name}`")
    } else if ending == "md" {
        format!("this is Markdown; if it is a report, {AS_JSON}")
    } else if ["csv", "tsv", "xlsx"].contains(&&*ending) {
        "this is a table; export a log as JSON or JSON Lines, or name a table of cases in a suite's `cases_file`".into()
    } else if ["gz", "zip", "zst", "parquet", "pb"].contains(&&*ending) {
        format!("this is a .{ending} file; unpack or export it as JSON or JSON Lines, which `-` reads from a pipe")
    } else {
        return None;
    })
}
