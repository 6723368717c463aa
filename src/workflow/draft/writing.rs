//! Gets sketches from the author, and takes those that load and are new.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use minijinja::context;
use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::sketch::{self, Sketch, Sketches};
use super::{Drafting, Dropped, Loaded, Subject};
use crate::grade::{Prompt, quoted};
use crate::secrets;
use crate::suite::{self, Scenario, substitute};
use crate::text::excerpt;
use crate::workflow::author::{Commission, mocks_sample, state_sample, words_of};
use crate::workflow::cover::key_of;

const EXISTING_SHOWN: usize = 30;
/// With the same mocks and checks, scenarios that share this much of their words are one.
const ALIKE: f64 = 0.7;

impl Drafting<'_> {
    pub(super) async fn sketches(&self, subject: &Subject, most: usize) -> Option<Sketches> {
        let (plan, means) = (&self.study.plan, self.means);
        let (defaults, vars) = (&plan.suite.defaults, plan.suite.vars_of(&plan.suite.defaults));
        let filled = |text: &str| quoted(&substitute(text, &vars));
        let most = if subject.rule().is_some() { most } else { 1 };
        let is_akin =
            |it: &&Arc<Scenario>| it.rule.is_empty() || subject.rule().is_some_and(|rule| rule.text == it.rule);
        let existing = self.known.iter().filter(is_akin).filter_map(|it| it.turns.first()).rev().take(EXISTING_SHOWN);
        let failure =
            if let Subject::Failure { cause, conversation } = subject { Some((cause, conversation)) } else { None };
        let of_agent =
            means.tools.iter().map(|tool| (&tool.name, &tool.mock)).filter(|(_, rules)| !suite::is_stub(rules));
        let above = &plan.agent.prompt[..subject.rule().map_or(0, |rule| rule.span.start)];
        let values = context! {
            has_tools => !means.tools.is_empty(),
            can_simulate => means.can_simulate,
            can_judge => means.can_judge,
            mocks => mocks_sample(defaults.mocks.iter().chain(of_agent)),
            // Each rule gets other records, or every draft would be about the same customer.
            state => state_sample(&defaults.whole_state_after(&[]).whole(), &Value::Null, above.len()),
            heading => above.lines().rfind(|line| line.starts_with('#')).map(quoted),
            existing => Serde(IndexSet::<_>::from_iter(existing.map(|turn| quoted(&excerpt(&turn.user_msg, 200))))),
            most,
            rule => subject.rule().map(|rule| filled(&rule.text)),
            reversal => subject.rule().and_then(|rule| self.findings.reversal(&key_of(&rule.text))).map(|it| filled(it)),
            tool => subject.tool(),
            cause => failure.map(|(cause, _)| quoted(cause)),
            conversation => failure.map(|(_, conversation)| conversation.as_str()),
            rules => Serde(Vec::from_iter(plan.rules.iter().map(|rule| filled(&rule.text)))),
        };
        let author = self.study.author();
        let (prompt, schema) = match subject.rule().filter(|_| author.is_small()) {
            Some(rule) => (Prompt::SmallAuthorScenarios, sketch::small_schema(author, means, &rule.text)),
            None => (Prompt::AuthorScenarios, sketch::schema(author, means, most, failure.is_some())),
        };
        let mut has_been_told = false;
        let check = |mut sketches: Sketches| {
            if sketches.scenarios.is_empty() && failure.is_none() {
                return Err("it has no scenario".into());
            }
            sketches
                .scenarios
                .iter_mut()
                .zip(subject.tool().into_iter().cycle())
                .for_each(|(it, tool)| it.expect(tool));
            let fault = sketches.scenarios.iter().take(most).find_map(|sketch| {
                let fault = self.load(sketch, "trial", "").err()?;
                Some(format!("the scenario `{}` is not valid: {fault}", sketch.wanted_id()))
            });
            // After a second try, the scenarios that load are worth more than a third.
            fault.filter(|_| !std::mem::replace(&mut has_been_told, true)).map_or(Ok(sketches), Err)
        };
        self.study.ask(Commission { prompt, values, schema }, check).await
    }

    fn load(&self, sketch: &Sketch, id: &str, rule: &str) -> Result<(Arc<Scenario>, Map<String, Value>), String> {
        let mut keys =
            Map::from_iter([("id".into(), json!(id)), ("tags".into(), json!(["draft"])), ("rule".into(), json!(rule))]);
        let own = sketch.keys(self.means, self.study.plan.suite.limits.max_turns)?;
        if json!(own).to_string().contains(secrets::MASK) {
            return Err("it holds a credential".into());
        }
        keys.extend(own);
        Ok((self.scenario_of(&keys)?, keys))
    }

    pub(super) fn scenario_of(&self, keys: &Map<String, Value>) -> Result<Arc<Scenario>, String> {
        let suite = self.file.load(&suite::item_yaml(&keys.clone().into())).map_err(|error| error.in_short())?;
        Ok(suite.scenarios[0].clone())
    }

    /// Adds those that load and are new to `loaded`, and drops the rest.
    pub(super) fn take(&mut self, subject: &Subject, sketches: Sketches, most: usize, loaded: &mut Vec<Loaded>) {
        let named = sketches.rule.checked_sub(1).and_then(|at| self.study.plan.rules.get(at));
        let rule = subject.rule().or(named.filter(|_| subject.tool().is_none()));
        let text = rule
            .map(|rule| secrets::mask(&rule.text))
            .or(subject.tool().map(|tool| format!("Call {tool} when it is needed.")));
        for sketch in sketches.scenarios.iter().take(most) {
            let is_free = |id: &String| {
                self.known.iter().all(|it| !it.is_named(id)) && self.dropped.iter().all(|it| it.id != *id)
            };
            let wanted = sketch.wanted_id();
            let id = [wanted.clone()]
                .into_iter()
                .chain((2..).map(|n| format!("{wanted}-{n}")))
                .find(is_free)
                .unwrap_or_default();
            let (reason, detail) = match text.as_ref().map(|text| self.load(sketch, &id, text)) {
                None => ("the author found no rule that was broken", String::new()),
                Some(Err(fault)) => ("it does not load", fault),
                Some(Ok((scenario, keys))) => match self.known.iter().find(|other| are_alike(other, &scenario)) {
                    Some(other) => ("it is a duplicate", format!("of {}", other.id)),
                    None => {
                        self.known.push(scenario.clone());
                        let tool = subject.tool().map(Into::into);
                        loaded.push(Loaded {
                            scenario,
                            keys,
                            kind: sketch.kind(),
                            rule: rule.cloned(),
                            tool,
                            is_lenient: false,
                        });
                        continue;
                    }
                },
            };
            self.dropped.push(Dropped {
                id,
                rule: text.clone().unwrap_or_default(),
                reason,
                detail,
                yaml: String::new(),
            });
        }
    }
}

fn are_alike(a: &Scenario, b: &Scenario) -> bool {
    let [of_a, of_b] = [a, b].map(|it| {
        let said = it.turns.iter().map(|turn| &turn.user_msg).chain(&it.goals);
        said.flat_map(|text| words_of(text)).collect::<HashSet<_>>()
    });
    let shared = 2.0 * of_a.intersection(&of_b).count() as f64 / (of_a.len() + of_b.len()).max(1) as f64;
    // Two edges may differ in nothing but a number.
    let has_other_numbers = of_a.symmetric_difference(&of_b).any(|word| word.contains(|c: char| c.is_ascii_digit()));
    (&a.mocks, &a.state) == (&b.mocks, &b.state)
        && a.all_checks().flat_map(|it| it.iter()).eq(b.all_checks().flat_map(|it| it.iter()))
        && a.success_criteria == b.success_criteria
        && shared >= ALIKE
        && !has_other_numbers
}
