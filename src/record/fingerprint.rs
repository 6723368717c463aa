//! Whether a result still speaks for a suite: one fingerprint of all that shaped a play, and another of all that
//! graded it. They are worked out from snapshots whenever they are needed, and never stored.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value, json};

use crate::suite::{Examiner, Scenario, Suite};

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
    Checks,
    Rubric,
    Judge,
    Threshold,
}

/// A digest for each piece of each part. A piece that only one of two fingerprints has, such as the mocks of a new
/// tool or a judge that is not named yet, is no difference between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(BTreeMap<(Part, String), u64>);

/// A play has those of its suite and those of its scenario.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprints {
    pub play: Fingerprint,
    pub grading: Fingerprint,
}

/// The parts that differ, in the order of [`Part`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits(pub BTreeSet<Part>);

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
            Self::Threshold => "threshold",
        }
    }

    fn bears_on(self, scenario: &Scenario) -> bool {
        match self {
            Self::Caller => scenario.persona.is_some(),
            Self::Judge | Self::Threshold => scenario.is_judged(),
            _ => true,
        }
    }
}

impl Fingerprint {
    fn add(&mut self, part: Part, piece: &str, value: Value) {
        // The hash of a JSON object does not depend on the order of its keys.
        self.0.insert((part, piece.into()), BuildHasherDefault::<DefaultHasher>::default().hash_one(value));
    }

    fn add_examiner(&mut self, part: Part, examiner: &Examiner) {
        if let Some(model) = &examiner.model {
            self.add(part, "model", json!(model));
        }
        self.add(part, "settings", json!(Examiner { model: None, timeout_s: None, ..examiner.clone() }));
    }

    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Part> + 'a {
        let differs = |(piece, digest): &(&(Part, String), &u64)| other.0.get(*piece).is_some_and(|it| it != *digest);
        self.0.iter().filter(differs).map(|((part, _), _)| *part)
    }
}

impl Fingerprints {
    /// Of what all its scenarios share.
    pub fn of_suite(suite: &Suite, live_tools: bool) -> Self {
        let (mut play, mut grading) = (Fingerprint::default(), Fingerprint::default());
        let agent = &suite.agent;
        play.add(Part::Agent, "", json!(agent.written_version()));
        for tool in &agent.tools {
            play.add(Part::Mocks, &format!("tool {}", tool.name), json!([tool.mock, tool.read_only]));
            if live_tools {
                play.add(Part::LiveTools, &format!("tool {}", tool.name), json!(tool.live));
            }
        }
        for (at, server) in agent.mcp.iter().enumerate() {
            play.add(Part::Mocks, &format!("server {at}"), json!([server.mocks, server.read_only]));
            if let Some(listed) = &server.tools {
                play.add(Part::McpTools, &format!("server {at}"), json!(listed));
            }
        }
        play.add(Part::Backend, "command", json!(suite.backend));
        if let Some(digest) = &suite.backend_digest {
            play.add(Part::Backend, "files", json!(digest));
        }
        play.add(Part::LiveTools, "", json!(live_tools));
        play.add(Part::Limits, "", json!(suite.limits));
        play.add_examiner(Part::Caller, &suite.caller);
        grading.add_examiner(Part::Judge, &suite.judge);
        grading.add(Part::Judge, "votes", json!(suite.votes));
        grading.add(Part::Threshold, "", json!(suite.threshold));
        Self { play, grading }
    }

    /// Any field that is not named here counts as shaping the play, so that a new one is never overlooked.
    pub fn of_scenario(scenario: &Scenario) -> Self {
        const LABELS: [&str; 7] = ["id", "title", "tags", "repeats", "min_pass_rate", "must_pass", "known_failing"];
        let Ok(Value::Object(mut fields)) = serde_json::to_value(scenario) else { return Self::default() };
        let take = |fields: &mut Map<String, Value>, key: &str| fields.remove(key).unwrap_or_default();
        fields.retain(|key, _| !LABELS.contains(&key.as_str()));
        let mut checks = vec![take(&mut fields, "checks")];
        let turns = fields.get_mut("turns").and_then(Value::as_array_mut).into_iter().flatten();
        checks.extend(turns.filter_map(Value::as_object_mut).map(|turn| take(turn, "checks")));
        // A turn without checks that is added or removed is an edit to the scenario alone.
        while checks.pop_if(|of_turn| of_turn.is_null()).is_some() {}
        let rubric = ["objective", "success_criteria", "rubric"].map(|key| take(&mut fields, key));

        let (mut play, mut grading) = (Fingerprint::default(), Fingerprint::default());
        grading.add(Part::Checks, "", checks.into());
        grading.add(Part::Rubric, "", json!(rubric));
        play.add(Part::Mocks, "", take(&mut fields, "mocks"));
        play.add(Part::Scenario, "", fields.into());
        Self { play, grading }
    }

    pub fn edits(&self, other: &Self) -> Edits {
        Edits(self.play.differences(&other.play).chain(self.grading.differences(&other.grading)).collect())
    }
}

impl Edits {
    /// Those of these edits to a suite that bear on one scenario, and the edits to the scenario itself.
    pub fn for_scenario(&self, was: &Scenario, is: &Scenario) -> Self {
        let mut parts: BTreeSet<Part> = self.0.iter().copied().filter(|part| part.bears_on(is)).collect();
        if was != is {
            parts.extend(Fingerprints::of_scenario(was).edits(&Fingerprints::of_scenario(is)).0);
        }
        Self(parts)
    }

    pub fn has(&self, part: Part) -> bool {
        self.0.contains(&part)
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
        let mut names: Vec<String> = self.0.iter().map(|part| format!("the {}", part.name())).collect();
        let last = names.pop().unwrap_or_default();
        if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
    }
}
