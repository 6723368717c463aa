//! What has been measured of a suite, as it is stored, and what that says about the suite as it is now.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{Coverage, Evidence, RuleCoverage, RuleStatus};
use crate::compare::{Probe, Probed, Protection, Way};
use crate::record::Fingerprints;
use crate::secrets;
use crate::suite::{Agent, Role, Rule, Scenario, Scripts, Suite, rules_of};
use crate::text::digest;
use crate::workflow::RunOptions;

/// Rules go by [`key_of`], so they keep their findings when they move.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::workflow) struct Findings {
    /// Empty for a rule that has none.
    pub reversals: HashMap<String, String>,
    /// Reversals are to be left out of account.
    pub by_removal_only: bool,
    scenarios: HashMap<String, OfScenario>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct OfScenario {
    /// Of all that bears on it but the prompt.
    fingerprint: String,
    /// The digest of the last prompt that it played whole, whether it passed that, and the tools that it called.
    prompt: String,
    passes: bool,
    tools: IndexSet<String>,
    /// Those that it called with any prompt.
    tools_met: IndexSet<String>,
    protected: HashMap<String, Protection>,
    removed_in_vain: Vec<String>,
    reversed_in_vain: Vec<String>,
}

pub(in crate::workflow) fn key_of(text: &str) -> String {
    digest(text)[..12].into()
}

/// A suite as it is now.
pub(in crate::workflow) struct Present {
    fingerprints: Fingerprints,
    prompt: String,
    /// Each rule's key, with the places where the prompt has it. A rule that is repeated is weakened everywhere.
    pub rules: IndexMap<String, Vec<Rule>>,
}

impl Present {
    pub fn of(suite: &Suite, agent: &Agent, options: &RunOptions) -> Self {
        let mut rest = Suite {
            agent: Agent { prompt: String::new(), ..agent.clone() }.into(),
            scripts: Scripts::of(suite, options.live_tools),
            ..suite.clone()
        };
        for (role, examiner) in [(Role::Caller, &mut rest.caller), (Role::Judge, &mut rest.judge)] {
            examiner.model = options.models[role].clone().or(examiner.model.take());
        }
        let mut rules = IndexMap::<String, Vec<Rule>>::new();
        for rule in rules_of(&agent.prompt) {
            rules.entry(key_of(&rule.text)).or_default().push(rule);
        }
        Self { fingerprints: Fingerprints::of_suite(&rest, options.live_tools), prompt: key_of(&agent.prompt), rules }
    }
}

impl Findings {
    fn of(&self, scenario: &Scenario, present: &Present) -> Option<&OfScenario> {
        let known = self.scenarios.get(&scenario.id)?;
        (known.fingerprint == present.fingerprints.digest_for(scenario, |tool| known.tools_met.contains(tool)))
            .then_some(known)
    }

    pub fn reversal(&self, key: &str) -> Option<&String> {
        self.reversals.get(key).filter(|reversal| !reversal.is_empty())
    }

    fn protection<'a>(&self, known: &'a OfScenario, key: &str) -> Option<&'a Protection> {
        known.protected.get(key).filter(|it| it.by == Way::Removal || !self.by_removal_only)
    }

    /// Whether the scenario has yet to be played with the rule weakened in this way.
    fn lacks(&self, known: &OfScenario, key: &String, way: Way) -> bool {
        self.protection(known, key).is_none()
            && match way {
                Way::Removal => !known.removed_in_vain.contains(key),
                Way::Reversal => {
                    let has_none = self.reversals.get(key).is_some_and(String::is_empty);
                    !self.by_removal_only && !has_none && !known.reversed_in_vain.contains(key)
                }
            }
    }

    /// What is still to be found out about a scenario. After any edit to the prompt, that includes whether it passes.
    pub fn probe(&self, scenario: &Scenario, present: &Present) -> Option<Probe> {
        let nothing = OfScenario::default();
        let known = self.of(scenario, present).unwrap_or(&nothing);
        let keys = || present.rules.keys().enumerate();
        let lacking = |way| keys().filter(move |(_, key)| self.lacks(known, key, way));
        let probe = Probe {
            scenario_id: scenario.id.clone(),
            by_reversal: lacking(Way::Reversal)
                .filter(|(_, key)| self.reversal(key).is_some())
                .map(|(at, _)| at)
                .collect(),
            by_removal: lacking(Way::Removal).map(|(at, _)| at).collect(),
            named_rule: present.rules.get_index_of(&key_of(&scenario.rule)),
        };
        let has_rules_left = known.passes && probe.by_reversal.len() + probe.by_removal.len() > 0;
        (known.prompt != present.prompt || has_rules_left).then_some(probe)
    }

    /// With the tools that it called with the whole prompt, and with any.
    pub fn record(
        &mut self,
        scenario: &Scenario,
        found: &Probed,
        [tools, met]: [IndexSet<String>; 2],
        present: &Present,
    ) {
        let Some(passes) = found.passes else { return };
        let mut known = self.of(scenario, present).filter(|_| passes).cloned().unwrap_or_default();
        let key = |rule: usize| present.rules.get_index(rule).map(|(key, _)| key.clone()).unwrap_or_default();
        known.protected.extend(found.protected.iter().map(|(rule, protection)| (key(*rule), protection.clone())));
        for (way, cleared) in [(Way::Removal, &mut known.removed_in_vain), (Way::Reversal, &mut known.reversed_in_vain)]
        {
            cleared.extend(found.cleared.iter().filter(|(_, by)| *by == way).map(|(rule, _)| key(*rule)));
            cleared.sort_unstable();
            cleared.dedup();
        }
        known.tools_met.extend(met);
        let fingerprint = present.fingerprints.digest_for(scenario, |tool| known.tools_met.contains(tool));
        self.scenarios.insert(
            scenario.id.clone(),
            OfScenario { fingerprint, prompt: present.prompt.clone(), passes, tools, ..known },
        );
    }

    /// Forgets the scenarios that `suite` no longer has.
    pub fn tidy(&mut self, suite: &Suite) {
        let present = suite.scenarios_by_id();
        self.scenarios.retain(|id, _| present.contains_key(id.as_str()));
    }

    /// `tools` are all that the agent has.
    pub fn coverage<'a>(
        &self,
        suite: &Suite,
        scenarios: impl Iterator<Item = &'a Scenario>,
        tools: impl Iterator<Item = &'a String>,
        present: &Present,
    ) -> Coverage {
        // A scenario that has not been played with the present prompt may fail it.
        let current = |scenario| self.of(scenario, present).filter(|known| known.prompt == present.prompt);
        let known: Vec<(&String, Option<&OfScenario>)> = scenarios.map(|it| (&it.id, current(it))).collect();
        let measured = || known.iter().filter_map(|(id, known)| Some((*id, (*known)?)));
        let is_complete = measured().count() == known.len();
        let mut rules = Vec::new();
        for (key, places) in &present.rules {
            let evidence = measured().filter_map(|(id, known)| {
                Some(Evidence { scenario_id: id.clone(), protection: self.protection(known, key)?.clone() })
            });
            let evidence: Vec<Evidence> = evidence.collect();
            let is_open = |known: &OfScenario| {
                known.passes && [Way::Removal, Way::Reversal].into_iter().any(|way| self.lacks(known, key, way))
            };
            let status = match () {
                _ if !evidence.is_empty() => RuleStatus::Protected,
                _ if is_complete && !measured().any(|(_, known)| is_open(known)) => RuleStatus::Unprotected,
                _ => RuleStatus::Unsettled,
            };
            rules.extend(places.iter().map(|rule| RuleCoverage {
                line: rule.line,
                rule: rule.clone(),
                text: secrets::mask(&rule.text),
                status,
                scenario_ids: evidence.iter().map(|it| it.scenario_id.clone()).collect(),
                reversal: self.reversal(key).filter(|_| !self.by_removal_only).cloned(),
                evidence: evidence.clone(),
            }));
        }
        rules.sort_by_key(|it| it.rule.span.start);
        let is_uncalled = |tool: &&String| is_complete && measured().all(|(_, known)| !known.tools.contains(*tool));
        Coverage {
            suite: suite.name.clone(),
            rules,
            tools_never_called: tools.filter(is_uncalled).cloned().collect(),
            failing_scenario_ids: measured().filter(|(_, known)| !known.passes).map(|(id, _)| id.clone()).collect(),
            effort: Default::default(),
        }
    }
}
