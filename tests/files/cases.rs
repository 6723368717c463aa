//! `cases_file`, `include` and `--format csv`.

use crate::support::Project;
use crate::{echoing, replies};

fn with_cases(project: &Project, file: &str, turn: &str) {
    let scenario = format!("{{id: qa, cases_file: '{file}', turns: ['{turn}'], max_words: 99}}");
    project.write("s.yaml", format!("agent: {{model: openai/agent}}\nscenarios: [{scenario}]"));
}

#[test]
fn a_sheet_gives_the_same_cases_however_it_was_saved() {
    let (_server, project) = echoing("suites");
    let clean = ["qa/1: How many legs has a spider? Eight", "qa/2: Which is larger, 3 or 5? 5"];
    with_cases(&project, "qa.csv", "{{question}} {{expected}}");
    assert_eq!(replies(&project, "s.yaml"), clean);
    for (name, text) in [
        (
            "a.csv",
            "\u{feff}Questions, March;\r\n;\r\n QUESTION ;Expected\r\nHow many legs has a spider?;Eight\r\n\r\nWhich is larger, 3 or 5?;5\r\n;\r\n",
        ),
        ("b.tsv", "Expected\tQuestion\t\nEight\tHow many legs has a spider?\t\n5\tWhich is larger, 3 or 5?\t"),
        (
            "c.csv",
            "sep=;\nQuestion\nquestion;expected\nHow many legs has a spider?;Eight\nquestion;expected\n\"Which is larger, 3 or 5?\";5",
        ),
        (
            "d.jsonl",
            "{\"Question\": \"How many legs has a spider?\", \"expected\": \"Eight\"}\n\n{\"question\": \"Which is larger, 3 or 5?\", \"expected\": 5}\n",
        ),
    ] {
        with_cases(project.write(name, text), name, "{{question}} {{expected}}");
        assert_eq!(replies(&project, "s.yaml"), clean, "{name}");
    }
    with_cases(project.write("e.csv", "ID,Order ID,price\n007,00123,1.50\n"), "e.csv", "{{orderId}} {{price}}");
    assert_eq!(replies(&project, "s.yaml --only qa/007"), ["qa/007: 00123 1.50"]);
    with_cases(project.write("f.csv", "question\nHello, you\n"), "f.csv", "{{question}}");
    assert_eq!(replies(&project, "s.yaml"), ["qa/1: Hello, you"]);
}

#[test]
fn a_workbook_gives_what_its_cells_show() {
    let (_server, project) = echoing("suites");
    with_cases(&project, "orders.xlsx", "{{group}} {{value}}");
    let values = ["12.50", "01/03/2027", "2027-03-02", "15%", "4111111111111", "0.3", "$1,234.50", "09:05"];
    let expected: Vec<String> =
        values.iter().zip(123..).map(|(value, id)| format!("qa/00{id}: north {value}")).collect();
    assert_eq!(replies(&project, "s.yaml"), expected);
    for (file, turn, words) in [
        ("orders.xlsx", "{{id}}", "the sheets Orders, Sums all have these columns"),
        ("orders.xlsx#sums", "{{total}}", "in row 2, `total` is a formula that was never worked out"),
        ("zero-formula.xlsx", "{{plain}} {{total}}", "in row 2, `total` is a formula that was never worked out"),
        ("orders.xlsx#April", "{{id}}", "no sheet `April`; it has Read me, Orders, Sums"),
    ] {
        with_cases(&project, file, turn);
        project.etude("check s.yaml").exits(2).says(words);
    }
}

#[test]
fn a_doubtful_sheet_is_refused_with_its_cause() {
    let project = Project::new();
    project.write(
        "s.yaml",
        "agent: {model: openai/agent}\nscenarios: [{id: qa, cases_file: qa.csv, turns: ['{{q}}'], must_contain: ['{{a}}']}]",
    );
    for (text, words) in [
        ("q,a\nOne, or two?,2\n", "row 2 has `2` beyond the header's 2 columns"),
        ("q,a\n\"One,1\nTwo,2\n", "row 2 has a stray quote"),
        ("q,a,Q\n1,2,3\n", "names the column `Q` twice"),
        ("id,q,a\nx,1,2\n\nx,3,4\n", "rows 2 and 4 both have the id `x`"),
        ("id,q,a\n,1,2\n", "row 2 needs an `id`"),
        ("query,a\n1,2\n", "qa.csv has no column `q`"),
        ("One,1\nTwo,2\n", "uses none of this file's columns, which read as One, 1"),
        ("q,a\nOne,1\nTwo,\nThree,3\n", "this text is empty, for row 3 of qa.csv"),
        ("q,a\nOne,1\nExported today,\n", "row 3 has only `Exported today`"),
        ("q,a\nOne,\nTwo,2\n,\nAsk Kim,\n", "row 5 has only `Ask Kim`"),
        ("q,a\nOne,1\nExported today\n", "row 3 has one cell"),
        ("q,a\n", "holds no cases"),
        ("q,a,n\nOne,1,1\nTotal,,1\n", "row 3 looks like the sum"),
    ] {
        project.write("qa.csv", text).etude("check s.yaml").exits(2).says(words);
    }
    let refused = project.write("qa.csv", b"q,a\nCaf\xe9,1\n").etude("check s.yaml").exits(2).says("save it as UTF-8");
    assert!(!(refused.stdout + &refused.stderr).contains("paths start"));
    let rows: String = (0..10_000).map(|row| format!("Question {row},{row}\n")).collect();
    project.write("qa.csv", format!("q,a\n{rows}")).etude("check s.yaml").exits(0).says("10000 scenarios");
}

#[test]
fn included_files_add_scenarios_defaults_and_variables() {
    let (_server, project) = echoing("suites");
    project
        .write("all/s.yaml", "agent: {model: openai/agent}\ninclude: [parts/a.yaml, parts/b.yaml]\nvars: {shop: Own}\nscenarios: [{id: own, turns: ['{{shop}} {{town}}']}]")
        .write("all/parts/a.yaml", "include: b.yaml\nscenarios: [{id: a, cases_file: rows.csv, turns: ['{{word}}']}]")
        .write("all/parts/b.yaml", "include: a.yaml\nvars: {shop: Shared, town: Leeds}\ndefaults: {must_not_contain: [rude]}")
        .write("all/parts/rows.csv", "word\nkind\n");
    assert_eq!(replies(&project, "all"), ["a/1: kind", "own: Own Leeds"]);
    project.write("all/parts/rows.csv", "word\nrude\n").etude("run all").exits(1);
    project.write("all/parts/a.yaml", "scenarios: [{id: own, turns: [Hi]}]");
    project.etude("check all").exits(2).says("the id `own` is repeated").says("a.yaml has it too");
    project.write("all/parts/a.yaml", "threshold: 50").etude("check all").exits(2).says("cannot set `threshold`");
    project.write("all/parts/a.yaml", "defaults: {max_words: many}").etude("check all").exits(2).says("a.yaml:1:");
}

#[test]
fn a_csv_report_has_a_row_for_each_conversation_and_no_formula() {
    let (server, project) = echoing("suites");
    with_cases(project.write("f.csv", "q\n=1+1\n\"@x, \"\"é\"\"\"\n"), "f.csv", "{{q}}");
    let printed = project.etude("run s.yaml --format csv").exits(0).stdout;
    let mut table = csv::Reader::from_reader(printed.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    let cells = Vec::from_iter(rows.iter().map(|row| ["scenario_id", "status", "last_reply"].map(|key| &*row[key])));
    assert_eq!(cells, [["qa/1", "pass", "'=1+1"], ["qa/2", "pass", "'@x, \"é\""]]);
    project.etude("show latest -o out.csv").exits(0);
    assert_eq!(project.read("out.csv"), format!("\u{feff}{printed}"));
    project.etude("promote").exits(0);
    project.etude("run s.yaml --baseline --format csv").exits(0).says("\"same\"");
    server.take_count();
    for command in ["cover", "draft", "fix", "blame"] {
        project.etude(&format!("{command} s.yaml --format csv")).exits(2).says("CSV has a row for each conversation");
    }
    assert_eq!(server.take_count(), 0);
}
