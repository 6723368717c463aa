//! Edits change what they name and nothing else, and what is written loads back equal.

use etude::suite::{self, Scenario, ScriptedTurn, append_scenario, outline, scenario_yaml};
use serde_json::json;

use super::{examples, loaded};

const LAYOUTS: [&str; 6] = [
    "# keep\nscenarios:\n  - id: a  # keep\n    turns: Hi\n    objective: |\n      Help.\n\n  # keep\n  - id: b\n    turns: [Hi]\n    objective: x\nrepeats: 2  # keep\n",
    "scenarios:\n-\n  id: a\n  turns:\n  - Hi\n  objective: 'x' # keep",
    "scenarios:\r\n    - {id: a, turns: Hi, objective: x}\r\n",
    "scenarios: [{id: a, turns: Hi, objective: x}]  # keep\n",
    "{\n\t\"scenarios\": [\n\t\t{\"id\": \"a\", \"turns\": [\"Hi\"], \"objective\": \"x\"}\n\t]\n}\n",
    r#"{"scenarios":[{"id":"a","turns":["Hi"],"objective":"x"}]}"#,
];

fn awkward_text(random: &mut fastrand::Rng) -> String {
    let parts = [
        "no", "1.50", "007", ": ", " #1", "\n", "\n\n", " ", "\t", "'", "\"", "\\", "- ", "{", "]", ",", "é😀", "word",
        "\r", "\u{85}", "\x1b", "null", "|",
    ];
    let mut part = || random.choice(parts).unwrap();
    Some([part(), part(), part()].concat()).filter(|text| !text.trim().is_empty()).unwrap_or("~".into())
}

fn ids(text: &str) -> Vec<String> {
    loaded(text).scenarios.iter().map(|scenario| scenario.id.clone()).collect()
}

#[test]
fn an_appended_scenario_loads_back_equal_in_every_layout() {
    let mut random = fastrand::Rng::with_seed(3);
    for layout in
        LAYOUTS.iter().chain(&["scenarios: []  # keep\n", "scenarios:\nrepeats: 2", "name: x", "{}"]).cycle().take(300)
    {
        let mut scenario = Scenario { id: "new".into(), ..Scenario::default() };
        scenario.turns.push(ScriptedTurn { user_msg: awkward_text(&mut random), ..ScriptedTurn::default() });
        let phrases = [awkward_text(&mut random), awkward_text(&mut random)].map(etude::suite::Check::MustContain);
        scenario.checks = phrases.into_iter().filter(|check| check.unfilled().is_none()).collect();
        scenario.state.insert(awkward_text(&mut random), json!([awkward_text(&mut random), 1.5, null, {}]));
        let yaml = scenario_yaml(&scenario);
        let edited = append_scenario(layout, &yaml).unwrap_or_else(|error| panic!("{error}\n{layout}\n{yaml}"));
        assert_eq!(**loaded(&edited).scenarios.last().unwrap(), scenario, "{edited}");
        assert_eq!(edited.matches("# keep").count(), layout.matches("# keep").count());
        assert!(!layout.starts_with('{') || serde_json::from_str::<serde_json::Value>(&edited).is_ok());
    }
}

#[test]
fn the_manuals_scenarios_survive_being_written_out() {
    for (_, text) in &examples()[1..] {
        for scenario in &loaded(text).scenarios {
            let copy = Scenario { id: "copy".into(), written_id: None, ..(**scenario).clone() };
            let edited = append_scenario(text, &scenario_yaml(&copy)).unwrap();
            assert_eq!(**loaded(&edited).scenario("copy").unwrap(), copy);
        }
    }
}

#[test]
fn deleting_a_copy_or_a_template_restores_the_file() {
    for layout in LAYOUTS {
        let (copied, id) = suite::duplicate_scenario(layout, "a").unwrap();
        assert_eq!(ids(&copied)[..2], ["a", "a-2"]);
        assert_eq!(suite::delete_scenario(&copied, &id).unwrap().trim_end(), layout.trim_end());
        for template in [suite::scripted_template("new"), suite::persona_template("new")] {
            let longer = append_scenario(layout, &template).unwrap();
            assert_eq!(ids(&longer).last().unwrap(), "new");
            assert_eq!(ids(&suite::delete_scenario(&longer, "new").unwrap()), ids(layout));
        }
    }
}

#[test]
fn an_anchor_in_use_is_not_deleted() {
    let text = "scenarios:\n  - {id: a, turns: &t [Hi]}\n  - {id: b, turns: *t}\n";
    assert_eq!(suite::delete_scenario(text, "a"), Err(suite::EditError::Entangled));
}

#[test]
fn the_outline_finds_a_case_by_its_scenario() {
    let found = outline(LAYOUTS[0]);
    assert_eq!((found.scenario("a/case"), found.scenario_at(9)), (None, Some("b")));
    assert_eq!(outline(&format!("{}\ndefaults: {{cases: {{case: {{}}}}}}", LAYOUTS[0])).scenario("a/case"), Some(2..6));
}

#[test]
fn restoring_an_agent_gives_back_its_version() {
    let scenarios = "scenarios: [{id: a, turns: Hi, objective: x}]\n";
    let wanted = loaded(scenarios).agent;
    for agent in
        ["agent:\n  model: a/b  # keep\n  prompt: >\n    Old.\n  vars: {a: 1}\n", "agent: {model: a/b}  # keep\n"]
    {
        let text = format!("{agent}{scenarios}");
        let restored = suite::restore_agent(&text, &loaded(&text).agent, &wanted).unwrap();
        assert_eq!(loaded(&restored).agent.version(), wanted.version());
        assert!(restored.contains("# keep") && restored.ends_with(scenarios));
    }
}

#[cfg(unix)]
#[test]
fn saving_keeps_encoding_line_endings_permissions_and_links() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let dir = tempfile::tempdir().unwrap();
    let (real, link) = (dir.path().join("real"), dir.path().join("link"));
    fs::write(&real, utf16("\u{feff}a\r\n")).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    suite::save(&link, "é\nb\n").unwrap();
    assert_eq!(fs::read(&real).unwrap(), utf16("\u{feff}é\r\nb\r\n"));
    assert_eq!(suite::read_text(&link).unwrap(), "é\r\nb\r\n");
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
}

#[test]
fn whatever_is_saved_reads_back_in_the_form_that_the_file_had() {
    let (mut random, dir) = (fastrand::Rng::with_seed(4), tempfile::tempdir().unwrap());
    let path = dir.path().join("suite.yaml");
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for _ in 0..64 {
        let (encode, ending) = (random.choice(encodings).unwrap(), random.choice(["\n", "\r\n"]).unwrap());
        let text = (0..random.usize(..6)).map(|_| awkward_text(&mut random)).collect::<String>().replace('\r', "");
        std::fs::write(&path, encode(&format!("old{ending}"))).unwrap();
        suite::save(&path, &text).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), encode(&text.replace('\n', ending)));
        assert_eq!(suite::read_text(&path).unwrap().replace(ending, "\n"), text);
    }
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 1);
}
