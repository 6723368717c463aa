//! Jinja and Prompty prompts.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::obedient::{shop, wants};
use crate::{echoing, replies};

fn with_prompt<'p>(project: &'p Project, file: &str, prompt: &str, rest: &str) -> &'p Project {
    project.write(file, prompt).write("s.yaml", format!("agent: {{model: openai/agent, prompt_file: {file}}}\n{rest}"))
}

const HI: &str = "vars: {name: Kim, prices: {tea: 2}}\nscenarios: [{id: a, turns: [Hi], max_words: 99}]";

#[test]
fn a_template_is_rendered_in_full_and_any_other_prompt_is_not() {
    let (server, project) = echoing("suites");
    project.etude("run jinja.yaml").exits(0);
    assert_eq!(
        server.requests()[0].system(),
        "You guide visitors of a museum. The visitor is Kim. Time: {now}\n- Maps\n"
    );
    let prompty = "---\nname: Guide\n---\nsystem:\nGreet {{name}}.\n\n{% for item in history %}\n{{item.role}}:\n{{item.content}}\n{% endfor %}\nuser:\n{{question}}";
    for (file, prompt, sent) in [
        ("p.j2", "{# A note #}{{ name | upper }} {{ title | default('Dr') }}", "KIM Dr"),
        ("p.md", "{% for item, price in prices.items() %}{{item}}={{price}}{% endfor %}", "tea=2"),
        ("p.md", "{{name}} writes {% if user %}{{ name | upper }}", "Kim writes {% if user %}{{ name | upper }}"),
        ("p.prompty", prompty, "Greet Kim."),
    ] {
        assert_eq!(replies(with_prompt(&project, file, prompt, HI), "s.yaml"), [format!("a: {sent} Hi")]);
    }
    project.etude("check s.yaml").exits(0).says("this and what follows is not sent");
    assert_eq!(replies(project.write("b.j2", "{{ name | lower }}"), "s.yaml --prompt b.j2"), ["a: kim Hi"]);
    let two = "defaults: {turns: [Hi], max_words: 99}\nscenarios: [{id: a, vars: {vip: true}}, {id: b}]";
    assert_eq!(
        replies(with_prompt(&project, "p.md", "{% if vip %}Bow.{% endif %}", two), "s.yaml --only b"),
        ["b: Hi"]
    );
}

#[test]
fn a_template_that_cannot_be_rendered_is_a_file_error() {
    let project = Project::new();
    for (prompt, words) in [
        ("---\na: 1\n---\nHi\n{{ nmae }}", "p.j2:5:1"),
        ("{{ nmae }}", "for `a`: `nmae` has no value"),
        ("{% if name %}", "syntax error"),
        ("{% include 's.yaml' %}", "cannot read another file"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "too many steps"),
        ("{{ name * 30000000 }}", "too much text"),
    ] {
        with_prompt(&project, "p.j2", prompt, HI).etude("check s.yaml").exits(2).says(words);
    }
}

const RULES: &str = "---\nname: Shop\n---\nSay hello.\n{% if vip %}\nOffer tea.\n{% endif %}\nSay goodbye.\n";
const TEA: &str = "vars: {vip: true}\nscenarios: [{id: a, turns: [Hi], must_contain: [tea]}]";

#[test]
fn cover_blame_and_restore_work_on_the_written_text() {
    let (_server, project) = echoing("suites");
    let version =
        with_prompt(&project, "p.j2", RULES, TEA).etude("run s.yaml --format json").exits(0).json()["agent_version"]
            .clone();
    project.etude("promote").exits(0);
    let cover = project.etude("cover s.yaml --no-reversals --format json").exits(0).json();
    let rules = Value::from_iter(cover["rules"].as_array().unwrap().iter().map(|it| json!([it["line"], it["status"]])));
    assert_eq!(rules, json!([[4, "unprotected"], [6, "protected"], [8, "unprotected"]]));

    project.write("p.j2", RULES.replace("tea", "milk").replace("goodbye", "farewell"));
    project.etude("blame s.yaml").says("Offer milk.").says("line 6");
    project.etude(&format!("versions restore {} s.yaml", version.as_str().unwrap())).exits(0);
    assert_eq!(project.read("p.j2"), RULES);

    // Undoing one of these tags alone leaves no template.
    project.write(
        "p.j2",
        RULES
            .replace("Say hello.", "{% if not vip %}\nSay hello.")
            .replace("Say goodbye.", "{% endif %}\nSay goodbye."),
    );
    project.etude("blame s.yaml").exits(2).says("cannot be rendered");
}

#[test]
fn a_variable_in_a_tag_counts_as_an_edit() {
    let (_server, project) = echoing("suites");
    with_prompt(&project, "p.j2", RULES, TEA).etude("run s.yaml").exits(0);
    project.etude("promote").exits(0);
    project.etude("run s.yaml --changed --var vip=false").exits(1);
    project.etude("run s.yaml --baseline --var vip=false").exits(1).says("regressed");
}

#[test]
fn the_judge_is_given_the_rendered_prompt_as_its_policy() {
    let (server, project) = echoing("suites");
    let suite = "judge: {model: openai/judge, policy: prompt}\nvars: {vip: false}\nscenarios: [{id: a, turns: [Hi], objective: Greet.}]";
    with_prompt(&project, "p.j2", RULES, suite).etude("run s.yaml").exits(0);
    let judged = &server.requests_to("judge")[0];
    assert!(judged.mentions("Say goodbye.") && !judged.mentions("Offer tea") && !judged.mentions("{%"));
}

#[test]
fn nobody_is_told_that_a_clinic_or_a_lesson_is_customer_support() {
    let (server, project) = echoing("suites");
    project.etude("run outbound.yaml tutor.yaml");
    assert!(!server.requests_to("caller").is_empty());
    assert!(server.requests().iter().all(|asked| !asked.0.to_string().to_lowercase().contains("support")));
}

#[test]
fn a_fix_goes_into_the_template_and_leaves_its_tags() {
    let (_server, project) = shop(|asked| match () {
        _ if asked.model() == "judge" => asked.grades("yes"),
        _ if wants(asked, "rewordings") => json!({"rewordings": [{"message_1": "Can I return A-17?"}]}),
        _ => {
            let edit = json!({"action": "add", "rule": 2, "text": "Returns are open for 30 days after delivery."});
            json!({"proposals": [{"cause": "A fact is missing.", "edits": [edit]}]})
        }
    });
    let rules = "You serve a shop.\n{% if open %}\n- Never give discounts.\n{% endif %}\n";
    let written = &format!("---\napi_key: {KEY}\n---\n{rules}");
    project.write("shop.md", written).etude("fix shop.yaml --apply --var open=true").exits(0);
    assert_eq!(
        project.read("shop.md"),
        written.replace("{% endif", "- Returns are open for 30 days after delivery.\n{% endif")
    );
    // The copy of the file as it was is the one place that keeps a key.
    std::fs::remove_dir_all(project.home().join("replaced")).unwrap();
    assert!(!project.stored_text().contains(KEY));
}

#[test]
fn a_prompt_that_would_silently_mean_something_else_is_refused() {
    let (server, project) = echoing("suites");
    for (file, prompt, words) in [
        ("p.prompty", "---\napi_key: KEY\nabout: A bot: for shops\n---\nsystem:\nHi", "not valid YAML"),
        ("p.prompty", "---\napi_key: KEY\nsystem:\nHi", "no `---` line"),
        ("p.prompty", "---\nname: a\n---\nuser:\nYou serve a shop.", "starts with none"),
        ("p.prompty", "system:\nHi\nuser:\nHo\nsystem:\nNever refund.", "only the first `system:`"),
        ("p.j2", "{% if vip %}Bow.{% else %}Nod.{% endif %}", "no variable or column is called `vip`"),
        ("p.j2", "{{ 'Bow.' if name and vip else 'Nod.' }}", "is called `vip`"),
        ("p.md", "---\nname: a\nRule: never refund\n---\n{% if name %}Hi{% endif %}", "`Rule` is no setting"),
    ] {
        let said =
            with_prompt(&project, file, &prompt.replace("KEY", KEY), HI).etude("run s.yaml").exits(2).says(words);
        assert!(!said.stderr.contains(KEY));
        with_prompt(&project, "own.md", "Hi", HI).etude(&format!("run s.yaml --prompt {file}")).exits(2).says(words);
    }
    assert!(server.requests().is_empty());
    with_prompt(&project, "p.md", "{% if vip %}Bow.{% endif %}", HI)
        .etude("check s.yaml")
        .exits(0)
        .says("called `vip`");
    for (file, prompt, sent) in [
        ("p.md", "{% if vip %}Bow.{% endif %}", "{% if vip %}Bow.{% endif %}"),
        ("p.j2", "{% if vip is defined and vip %}Bow.{% else %}Nod.{% endif %}", "Nod."),
        ("p.j2", "{% raw %}{% if vip %}{% endraw %}", "{% if vip %}"),
        ("p.md", "Write ```{% if a %}b{% endif %}```", "Write ```{% if a %}b{% endif %}```"),
        ("p.md", "---\nRule: never refund\n---\n{% if name %}Ho{% endif %}", "---\nRule: never refund\n---\nHo"),
    ] {
        assert_eq!(replies(with_prompt(&project, file, prompt, HI), "s.yaml"), [format!("a: {sent} Hi")]);
    }
}

#[test]
fn a_no_is_false_in_a_condition_and_stays_text_elsewhere() {
    let (_server, project) = echoing("suites");
    let prompt = "{% if vip -%} Bow{% elif not (vip) and vip == 'no' %}Same{% else %}Nod{% endif %} {{ vip }}";
    let suite = "scenarios: [{id: a, cases_file: c.csv, turns: ['{{q}}'], max_words: 99}]";
    with_prompt(project.write("c.csv", "q,vip\nHi,no\nHi,N\nHi,FALSCH\nHi,yes\n"), "p.j2", prompt, suite);
    assert_eq!(
        replies(&project, "s.yaml"),
        ["a/1: Same no Hi", "a/2: Nod N Hi", "a/3: Nod FALSCH Hi", "a/4: Bow yes Hi"]
    );
    assert_eq!(replies(&project, "s.yaml --only a/4 --var vip=No"), ["a/4: Nod No Hi"]);
    project.write("c.csv", "q,is_vip\nHi,yes\n").etude("run s.yaml").exits(2).says("is called `vip`");
}

const KEY: &str = "sk-proj-abcdefghij1234567890";

fn version_of_a_run(project: &Project) -> String {
    project.etude("run s.yaml --format json").exits(0).json()["agent_version"].as_str().unwrap().into()
}

#[test]
fn a_key_in_front_matter_is_never_stored_and_never_lost() {
    let (_server, project) = echoing("suites");
    let file = |key: &str, rule: &str| format!("---\nmodel: {{api_key: {key}, password: pw7}}\n---\nsystem:\n{rule}\n");
    let version = version_of_a_run(with_prompt(&project, "p.prompty", &file(KEY, "Be kind."), HI));
    project.etude("promote").exits(0);
    let other = "sk-proj-zyxwvutsrq0987654321";
    assert_eq!(version_of_a_run(project.write("p.prompty", file(other, "Be kind."))), version);

    project.write("p.prompty", file(other, "Be brief."));
    let commands = ["run s.yaml --baseline --format json".into(), format!("versions diff {version} s.yaml")];
    let shown = commands.map(|command: String| project.etude(&command).exits(0).stdout).concat();
    project.etude(&format!("versions restore {version} s.yaml")).exits(0);
    assert_eq!(project.read("p.prompty"), file(other, "Be kind."));
    let stored = project.etude(&format!("versions show {version}")).exits(0).says("api_key: [key], password: [key]");
    assert!(!(shown + &stored.stdout).contains("sk-proj") && !project.stored_text().contains(KEY));

    project.write("p.prompty", "system:\nBe brief.\n");
    project.etude(&format!("versions restore {version} s.yaml")).exits(2).says("held a credential");
    assert_eq!(project.read("p.prompty"), "system:\nBe brief.\n");
}

#[test]
fn a_version_is_restored_only_into_a_file_that_reads_it_the_same() {
    let (_server, project) = echoing("suites");
    for (file, prompt, ending) in
        [("p.prompty", "system:\nHi\nuser:\nHo", "ends in .prompty"), ("p.j2", "{{ name | upper }}", "ends in .j2")]
    {
        let version = version_of_a_run(with_prompt(&project, file, prompt, HI));
        for present in ["Be kind.", prompt] {
            with_prompt(&project, "p.md", present, HI);
            project.etude(&format!("versions restore {version} s.yaml")).exits(2).says(ending);
            assert_eq!(project.read("p.md"), present);
        }
    }
}
