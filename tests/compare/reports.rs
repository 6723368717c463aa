//! JUnit, Markdown and HTML, with text that tries to break out of each.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::shop::{self, ALL, answer};
use crate::support::{ModelServer, Project, Say};

const HOSTILE: &str = "<script>x()</script><img src=x> ]]> &lt; | @team #12 [a](http://a.test) www.a.test ``` **b**\n# c\u{1b}[2J\u{202e}\u{ffff}";

fn hostile_reports() -> (Project, String) {
    let server = ModelServer::start(|asked| match asked.tool_result() {
        _ if asked.system() == "Good." => Say::text("answer"),
        None => Say::call(HOSTILE, json!({HOSTILE: HOSTILE})),
        Some(_) => Say::text(HOSTILE),
    });
    let project = Project::using(&server);
    let write = |prompt: &str| {
        let scenario = json!({"id": "_a_", "title": HOSTILE, "turns": [HOSTILE], "must_contain": ["answer"]});
        let suite =
            json!({"name": "<b>@team", "agent": {"model": "openai/agent", "prompt": prompt}, "scenarios": [scenario]});
        project.write("shop.json", suite.to_string().replace('\u{ffff}', "\\uffff"));
    };
    write("Good.");
    project.etude("run shop.json").exits(0);
    write(HOSTILE);
    project.etude("run shop.json --baseline latest -o gate.html -o gate.xml -o gate.md -o gate.txt").exits(1);
    project.etude("show -o run.html -o run.xml -o run.md -o run.txt").exits(0);
    let everything = ["gate", "run"]
        .map(|name| ["html", "xml", "md", "txt"].map(|ending| project.read(format!("{name}.{ending}"))).concat());
    (project, everything.concat())
}

#[test]
fn hostile_text_stays_text() {
    let (project, everything) = hostile_reports();
    assert!(!everything.contains(['\u{1b}', '\u{202e}']));
    for name in ["gate", "run"] {
        let (page, xml) = (project.read(format!("{name}.html")), project.read(format!("{name}.xml")));
        assert!(
            page.contains("x()")
                && page.matches("<script").count() == 1
                && !page.contains("<img")
                && !page.contains("<b>@")
        );
        assert!(xml.contains("x()") && !xml.contains("<script") && !xml.contains("]]>") && !xml.contains('\u{ffff}'));

        let (markdown, mut in_code, mut headings, mut prose) =
            (project.read(format!("{name}.md")), false, 0, String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(_) => in_code = false,
                Event::Start(Tag::Heading { .. }) => headings += 1,
                Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis) | Event::InlineHtml(_) => {
                    panic!("{event:?}")
                }
                Event::Html(html) => assert!(html.contains("details>"), "{html}"),
                Event::Text(text) if !in_code => prose += &text,
                _ => {}
            }
        }
        assert!(headings == 1 && prose.contains("<script>x()"), "{markdown}");
        assert!(["@team", "#12", "://", "www."].iter().all(|live| !prose.contains(live)), "{prose}");
    }
}

/// Failures, errors and skips.
fn counts(xml: &str) -> [usize; 3] {
    ["<failure", "<error", "<skipped"].map(|tag| xml.matches(tag).count())
}

#[test]
fn junit_tells_failures_from_errors_and_excuses() {
    let server = ModelServer::start(|asked| match asked.user() {
        "outage" => Say::Status(400),
        "locked" => Say::Status(401),
        _ => answer(asked),
    });
    let project = Project::using(&server);
    shop::write(&project, "shipping", "    known_failing: later\n  - {id: outage, turns: [outage]}\n");
    assert_eq!(counts(&project.etude("run shop.yaml --format junit").exits(1).stdout), [1, 1, 1]);

    shop::write(&project, ALL, "  - {id: locked, turns: [locked]}\n  - {id: last, turns: [hours]}\n");
    let cut_short = project.etude("run shop.yaml --jobs 1 --format junit").exits(2).says("type=\"incomplete\"");
    assert_eq!(counts(&cut_short.stdout), [0, 2, 0]);
}

#[test]
fn junit_is_green_exactly_when_the_gate_is() {
    let server = ModelServer::start(answer);
    let project = shop::with_baseline(&server, "refunds shipping");
    assert_eq!(counts(&project.etude("run shop.yaml --baseline --format junit").exits(0).stdout), [0, 0, 1]);
    shop::write(&project, "shipping", "");
    assert_eq!(counts(&project.etude("run shop.yaml --baseline --format junit").exits(1).stdout), [2, 0, 1]);
    project.etude("run shop.yaml").exits(1);
    assert_eq!(counts(&project.etude("compare --format junit").exits(2).stdout), [1, 1, 1]);
}

#[test]
fn markdown_fits_a_comment_however_much_failed() {
    let project = Project::new();
    let lines = |passed: bool| {
        let line = |at| json!({"scenario_id": format!("{at}{}", "@<".repeat(60)), "passed": passed, "messages": [{"role": "user", "content": "Hi"}]});
        (0..500).map(|at| line(at).to_string() + "\n").collect::<String>()
    };
    project.write("old.jsonl", lines(true)).write("new.jsonl", lines(false));
    project.etude("import old.jsonl --suite shop -o old.json").exits(0);
    project.etude("import new.jsonl --suite shop -o new.json").exits(0);
    let report = project.etude("compare old.json new.json --format markdown").exits(1).says("regressed").says(" more.");
    assert!(report.stdout.len() < 65_536);
}
