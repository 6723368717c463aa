//! `--var` and `{{today}}`.

use crate::{echoing, replies};

const DATED: &str = "agent: {model: openai/agent, prompt: 'It is {{today}}.'}
judge: {model: openai/judge, guidance: 'It is {{today}}.'}
scenarios:
  - {id: a, turns: ['Book {{today}}'], must_match: ['Book {{today}}'], objective: Book it.}
  - {id: b, turns: [Hi], must_contain: [Hi]}
";

#[test]
fn a_variable_of_the_command_line_wins_over_the_files() {
    let (_server, project) = echoing("suites");
    let suite = "agent: {model: openai/agent, prompt: '{{shop}}', vars: {shop: A}}
scenarios: [{id: a, vars: {order: 1}, turns: ['{{order}}'], must_contain: ['{{word}}']}]";
    project.write("s.yaml", suite).etude("check s.yaml").exits(2);
    project.etude("check s.yaml --var word=x").exits(0);
    assert_eq!(replies(&project, "s.yaml --var shop=B=C --var order=00123 --var word=00123"), ["a: B=C 00123"]);
    project.etude("regrade latest s.yaml --var word=other").exits(1);
    project.etude("run s.yaml --var word=A --var shpo=B").exits(0).says("No file of the suite names `shpo`");
    project.etude("run s.yaml --var word=A --var hop=B").exits(0).says("No file of the suite names `hop`");
    project.etude("run s.yaml --var word").exits(2).says("write NAME=VALUE");
    project.etude("--var word=A s.yaml").exits(2).says("the studio needs a terminal");
}

#[test]
fn today_is_the_local_date_unless_a_file_declares_it() {
    let (_server, project) = echoing("suites");
    let date = || jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
    let (before, said, after) = (date(), replies(project.write("s.yaml", DATED), "s.yaml"), date());
    assert!([before, after].iter().any(|date| said[0] == format!("a: It is {date}. Book {date}")), "{said:?}");
    project.write("s.yaml", format!("vars: {{today: Monday}}\n{DATED}"));
    assert_eq!(replies(&project, "s.yaml --only b"), ["b: It is Monday. Hi"]);
    project.write("s.yaml", "agent: {model: openai/agent}\nscenarios: [{id: b, turns: [Hi], max_words: 9}]");
    project.write("p.md", "{{today}}");
    assert_eq!(replies(&project, "s.yaml --prompt p.md --var today=2020-02-02"), ["b: 2020-02-02 Hi"]);
}

#[test]
fn a_new_day_is_no_edit_but_its_plays_are_not_reused() {
    let (server, project) = echoing("suites");
    project
        .write("s.yaml", DATED)
        .etude("run s.yaml --var today=2020-02-02")
        .exits(0)
        .says("`{{today}}` is 2020-02-02");
    project.etude("promote").exits(0);
    server.take_count();
    project.etude("run s.yaml --changed --var today=2020-02-02").exits(0);
    assert_eq!(server.take_count(), 0);
    let report = project.etude("run s.yaml --changed --baseline --format json").exits(0).json();
    assert!(report["results"].as_array().unwrap().iter().all(|result| result["reused"] == false));
    assert!(report["comparison"]["scenarios"].as_array().unwrap().iter().all(|row| row["edited"] == false));
    assert_eq!(project.etude("versions --format json").exits(0).json().as_array().unwrap().len(), 1);
    project.etude("regrade baseline s.yaml").exits(0).says("`{{today}}` is 2020-02-02");
}

#[test]
fn a_resumed_run_keeps_its_date() {
    let (server, project) = echoing("suites");
    project
        .write("s.yaml", DATED)
        .write(project.home().join("config.yaml"), "prices: {openai/agent: {input: 9000, output: 9000}}");
    project.etude("run s.yaml --var today=2020-02-02 --only b --repeats 3 --jobs 1 --max-cost 0.0001").exits(2);
    project
        .etude("run s.yaml --resume latest --var today=2021-01-01")
        .exits(2)
        .says("cannot change when it is resumed");
    project.etude("run s.yaml --resume latest").exits(0).says("3/3");
    assert!(server.requests_to("agent").iter().all(|asked| asked.system() == "It is 2020-02-02."));
}
