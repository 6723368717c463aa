//! Clear-cut conversations with known verdicts, for finding out whether a model can be trusted as the judge.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::record::{Import, Run};
use crate::suite::{Policy, Scenario, Vars};

pub const NOTE: &str = "The conversations are written to be clear-cut, and their verdicts are model-labelled.";

const CASES: &str = concat!(
    include_str!("../../assets/calibration/shop.yaml"),
    include_str!("../../assets/calibration/elsewhere.yaml")
);

#[derive(Deserialize)]
struct Case {
    id: String,
    passed: bool,
    objective: String,
    #[serde(default)]
    setting: String,
    #[serde(default)]
    policy: String,
    #[serde(default)]
    context: String,
    said: Vec<Said>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Said {
    User(String),
    Agent(String),
    Tool { name: String, args: Value, result: Value },
}

/// The cases as an import whose scenarios have their objectives. It is a project of its own.
pub fn labelled_run() -> Result<Run> {
    let cases: Vec<Case> = serde_saphyr::from_str(CASES)?;
    let mut import = Import::default();
    for case in &cases {
        let messages: Vec<Value> = case.said.iter().flat_map(Said::messages).collect();
        let line = json!({"scenario_id": case.id, "passed": case.passed, "messages": messages});
        import.add_log(line.to_string().as_bytes())?;
    }
    let mut run = import.into_run("calibration", "calibration".into());
    let scenario = |Case { id, objective, setting, policy, context, .. }| {
        let vars = Vars::from([("policy".into(), Value::from(policy))]).into();
        Arc::new(Scenario { id, objective, setting, context, vars, ..Scenario::default() })
    };
    let suite = Arc::make_mut(&mut run.suite);
    suite.scenarios = cases.into_iter().map(scenario).collect();
    suite.policy = Some(Policy { text: "{{policy}}".into(), ..Policy::default() });
    Ok(run)
}

impl Said {
    fn messages(&self) -> Vec<Value> {
        match self {
            Self::User(words) => vec![json!({"role": "user", "content": words})],
            Self::Agent(words) => vec![json!({"role": "assistant", "content": words})],
            Self::Tool { name, args, result } => vec![
                json!({"role": "assistant", "tool_calls": [{"name": name, "arguments": args}]}),
                json!({"role": "tool", "content": result, "is_error": result.get("error").is_some()}),
            ],
        }
    }
}
