//! Whether a result still speaks for a suite: one fingerprint of all that shaped a play, and another of all that
//! graded it. They are worked out from snapshots whenever they are needed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value, json};

use super::Conversation;
use crate::suite::{CheckKind, Examiner, Scenario, Suite, template, undated};

/// Something that can differ between two plays of one scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Agent,
    McpTools,
    /// What is said to the agent, and the state that it starts from.
    Scenario,
    Mocks,
    Backend,
    LiveTools,
    Limits,
    Caller,
    /// This and those after it bear on grading alone.
    Checks,
    Rubric,
    Judge,
    Policy,
    Threshold,
}

/// What within a part differs, where that tells which plays it can have touched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Piece {
    Tool(String),
    Variable(String),
    /// The checks with this key.
    Checks(String),
    Other(String),
}

/// A digest for each piece of each part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(BTreeMap<(Part, Piece), u64>);

/// A play has those of its suite and those of its scenario.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprints {
    pub play: Fingerprint,
    pub grading: Fingerprint,
}

/// The pieces that differ, in the order of [`Part`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits(pub BTreeSet<(Part, Piece)>);

impl Part {
    /// As it reads after "the".
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::McpTools => "MCP tools",
            Self::Scenario => "scenario",
            Self::Mocks => "mocks",
            Self::Backend => "back end",
            Self::LiveTools => "live tools",
            Self::Limits => "limits",
            Self::Caller => "caller",
            Self::Checks => "checks",
            Self::Rubric => "rubric",
            Self::Judge => "judge",
            Self::Policy => "policy",
            Self::Threshold => "threshold",
        }
    }

    fn bears_on(self, scenario: &Scenario) -> bool {
        match self {
            Self::Caller => scenario.persona.is_some(),
            Self::Judge | Self::Policy | Self::Threshold => scenario.is_judged(),
            _ => true,
        }
    }
}

impl Fingerprint {
    fn add(&mut self, part: Part, piece: &str, value: Value) {
        self.add_piece(part, Piece::Other(piece.into()), value);
    }

    fn add_piece(&mut self, part: Part, piece: Piece, value: Value) {
        // The hash of a JSON object does not depend on the order of its keys.
        self.0.insert((part, piece), BuildHasherDefault::<DefaultHasher>::default().hash_one(value));
    }

    fn add_examiner(&mut self, part: Part, examiner: &Examiner, today: Option<&str>) {
        if let Some(model) = &examiner.model {
            self.add(part, "model", json!(model));
        }
        if let Some(prompts) = &examiner.prompts {
            self.add(part, "prompts", json!(prompts));
        }
        let settings = json!(Examiner { model: None, timeout_s: None, prompts: None, ..examiner.clone() });
        self.add(part, "settings", undated(settings, today));
    }

    /// With `lack_counts`, a piece that only one of them has differs too.
    fn differences<'a>(&'a self, other: &'a Self, lack_counts: bool) -> impl Iterator<Item = (Part, Piece)> + 'a {
        let differs = move |piece: &&(Part, Piece)| {
            self.0.get(*piece).zip(other.0.get(*piece)).map_or(lack_counts, |(a, b)| a != b)
        };
        self.0.keys().chain(other.0.keys()).filter(differs).cloned()
    }
}

impl Fingerprints {
    /// Of what all its scenarios share.
    pub fn of_suite(suite: &Suite, live_tools: bool) -> Self {
        let (mut play, mut grading) = (Fingerprint::default(), Fingerprint::default());
        let agent = &suite.agent;
        play.add(Part::Agent, "", json!([agent.written_version(), agent.syntax]));
        for tool in &agent.tools {
            play.add_piece(Part::Mocks, Piece::Tool(tool.name.clone()), json!([tool.mock, tool.read_only]));
            if live_tools {
                play.add_piece(Part::LiveTools, Piece::Tool(tool.name.clone()), json!(tool.live));
            }
        }
        for (at, server) in agent.mcp.iter().enumerate() {
            play.add(Part::Mocks, &format!("server {at}"), json!([server.mocks, server.read_only]));
            if let Some(listed) = &server.tools {
                play.add(Part::McpTools, &format!("server {at}"), json!(listed));
            }
        }
        play.add(Part::Backend, "command", json!(suite.backend));
        if let Some(scripts) = &suite.scripts {
            play.add(Part::Backend, "files", json!(scripts.backend));
            play.add(Part::LiveTools, "files", json!(scripts.live_tools));
            grading.add_piece(
                Part::Checks,
                Piece::Checks(CheckKind::CheckCommand.name().into()),
                json!(scripts.checks),
            );
        }
        play.add(Part::LiveTools, "", json!(live_tools));
        play.add(Part::Limits, "", json!(suite.limits));
        play.add_examiner(Part::Caller, &suite.caller, suite.today.as_deref());
        grading.add_examiner(Part::Judge, &suite.judge, suite.today.as_deref());
        grading.add(Part::Judge, "votes", json!(suite.votes));
        grading.add(Part::Policy, "source", json!(suite.policy.as_ref().map(|policy| policy.is_prompt)));
        if let Some(policy) = suite.policy.as_ref().filter(|policy| !policy.text.is_empty()) {
            grading.add(Part::Policy, "text", json!(policy));
        }
        grading.add(Part::Threshold, "", json!(suite.threshold));
        Self { play, grading }
    }

    /// Any field that is not named here counts as shaping the play, so that a new one is never overlooked.
    pub fn of_scenario(scenario: &Scenario) -> Self {
        const LABELS: [&str; 10] = [
            "today",
            "id",
            "written_id",
            "title",
            "tags",
            "rule",
            "repeats",
            "min_pass_rate",
            "must_pass",
            "known_failing",
        ];
        let Ok(Value::Object(mut fields)) =
            serde_json::to_value(scenario).map(|it| undated(it, scenario.today.as_deref()))
        else {
            return Self::default();
        };
        let take = |fields: &mut Map<String, Value>, key: &str| fields.remove(key).unwrap_or_default();
        fields.retain(|key, _| !LABELS.contains(&key.as_str()));
        let mut checks = vec![take(&mut fields, "checks")];
        let turns = fields.get_mut("turns").and_then(Value::as_array_mut).into_iter().flatten();
        checks.extend(turns.filter_map(Value::as_object_mut).map(|turn| take(turn, "checks")));
        let rubric = ["objective", "success_criteria", "rubric", "context"].map(|key| take(&mut fields, key));
        // Only the examiners are told the setting.
        let setting = if scenario.persona.is_some() { Value::Null } else { take(&mut fields, "setting") };

        let (mut play, mut grading) = (Fingerprint::default(), Fingerprint::default());
        let entries = |value: Value| if let Value::Object(entries) = value { entries } else { Map::new() };
        let mut by_key: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for (place, checks) in checks.into_iter().enumerate() {
            entries(checks)
                .into_iter()
                .for_each(|(key, alike)| by_key.entry(key).or_default().push(json!([place, alike])));
        }
        by_key.into_iter().for_each(|(key, alike)| grading.add_piece(Part::Checks, Piece::Checks(key), alike.into()));
        grading.add(Part::Rubric, "", json!(scenario.is_judged().then_some((rubric, setting))));
        for (tool, rules) in entries(take(&mut fields, "mocks")) {
            play.add_piece(Part::Mocks, Piece::Tool(tool), rules);
        }
        for (name, value) in entries(take(&mut fields, "vars")) {
            play.add_piece(Part::Scenario, Piece::Variable(name), value);
        }
        play.add(Part::Scenario, "", fields.into());
        Self { play, grading }
    }

    /// Stands for all that bears on plays of `scenario` that meet only some tools, where this is of its suite. Another build
    /// of Etude may give another digest.
    pub fn digest_for(&self, scenario: &Scenario, meets: impl Fn(&String) -> bool) -> String {
        let own = Self::of_scenario(scenario);
        let pieces = [&self.play, &self.grading, &own.play, &own.grading].into_iter().flat_map(|it| &it.0);
        let bears = |((part, piece), _): &(&(Part, Piece), &u64)| {
            part.bears_on(scenario) && !matches!(piece, Piece::Tool(tool) if !meets(tool))
        };
        format!(
            "{:x}",
            BuildHasherDefault::<DefaultHasher>::default().hash_one(pieces.filter(bears).collect::<Vec<_>>())
        )
    }

    /// Between two suites. A piece that only one has, such as the mocks of a new tool or a judge that is not named yet,
    /// is no edit.
    pub fn edits(&self, other: &Self) -> Edits {
        self.differences(other, false)
    }

    /// Between the snapshots of two runs. Both name their examiners in full, so there a lacking piece is an edit too.
    pub fn edits_between_runs(&self, other: &Self) -> Edits {
        let mut edits = self.differences(other, true);
        edits.0.retain(|(part, _)| [Part::Caller, Part::Judge, Part::Policy].contains(part));
        edits.0.extend(self.edits(other).0);
        edits
    }

    fn differences(&self, other: &Self, lack_counts: bool) -> Edits {
        Edits(
            self.play
                .differences(&other.play, lack_counts)
                .chain(self.grading.differences(&other.grading, lack_counts))
                .collect(),
        )
    }
}

impl Edits {
    /// Those of these edits to a suite that bear on one scenario, and the edits to the scenario itself.
    pub fn for_scenario(&self, was: &Scenario, is: &Scenario) -> Self {
        let runs_a_check = is.has_check(CheckKind::CheckCommand);
        let mut edits = self.clone();
        edits.0.retain(|(part, _)| part.bears_on(is) && (*part != Part::Checks || runs_a_check));
        if was != is {
            edits.0.extend(Fingerprints::of_scenario(was).differences(&Fingerprints::of_scenario(is), true).0);
        }
        edits
    }

    /// Leaves out the edits to mocks that `played` never met, and to variables that only its text or checks use.
    pub fn that_reach(mut self, played: &Conversation, scenario: &Scenario, suite: &Suite) -> Self {
        let names = |templates: Value, name: &str| template::names(&templates.to_string(), name);
        let reach = |(part, piece): (Part, Piece)| match &piece {
            Piece::Tool(tool) => played.tools.contains(tool).then_some((part, piece)),
            Piece::Variable(name)
                if suite.backend.is_none()
                    && !suite.agent.is_outside()
                    && !names(json!([suite.agent, scenario.mocks, scenario.vars]), name) =>
            {
                (scenario.is_judged() && names(json!(suite.policy), name)).then_some((Part::Policy, piece))
            }
            _ => Some((part, piece)),
        };
        self.0 = self.0.into_iter().filter_map(reach).collect();
        self
    }

    /// They can be met by grading again.
    pub fn leave_the_play(&self) -> bool {
        self.0.iter().all(|(part, _)| *part >= Part::Checks)
    }

    pub fn parts(&self) -> BTreeSet<Part> {
        self.0.iter().map(|(part, _)| *part).collect()
    }

    pub fn has(&self, part: Part) -> bool {
        self.0.iter().any(|(edited, _)| *edited == part)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The scenario asks for something else than it did.
    pub fn rewrite_the_scenario(&self) -> bool {
        [Part::Scenario, Part::Checks, Part::Rubric].iter().any(|part| self.has(*part))
    }

    /// "the mocks, the judge and the threshold".
    pub fn names(&self) -> String {
        let mut names: Vec<String> = self.parts().iter().map(|part| format!("the {}", part.name())).collect();
        let last = names.pop().unwrap_or_default();
        if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
    }
}
