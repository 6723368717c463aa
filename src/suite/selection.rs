//! Choosing scenarios by their ids and tags.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Scenario, Suite};
use crate::text;

/// With neither ids nor tags, it selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub ids: Vec<String>,
    pub tags: Vec<String>,
}

impl Scenario {
    /// Whether `name` is its id, or that of the scenario that it is a case of.
    pub fn is_named(&self, name: &str) -> bool {
        self.id == name || self.case_of() == Some(name)
    }

    /// The scenarios that it may be a case of, when nothing says.
    fn guessed_names(&self) -> impl Iterator<Item = &str> {
        let id = if self.written_id.is_none() { self.id.as_str() } else { "" };
        id.match_indices('/').map(|(slash, _)| &id[..slash])
    }
}

impl Selection {
    pub fn of_ids(ids: Vec<String>) -> Self {
        Self { ids, tags: Vec::new() }
    }

    pub fn is_everything(&self) -> bool {
        self.ids.is_empty() && self.tags.is_empty()
    }

    /// In the suite's order.
    pub fn within(&self, suite: &Suite) -> Vec<Arc<Scenario>> {
        let ids: HashSet<&str> = self.ids.iter().map(String::as_str).collect();
        // A scenario with cases is played only as those, so an id that is played itself has none.
        let mut with_cases = ids.clone();
        suite.scenarios.iter().for_each(|scenario| _ = with_cases.remove(scenario.id.as_str()));
        let is_named = |scenario: &Scenario| {
            ids.contains(scenario.id.as_str())
                || scenario.case_of().is_some_and(|name| ids.contains(name))
                || scenario.guessed_names().any(|name| with_cases.contains(name))
        };
        let is_selected = |scenario: &&Arc<Scenario>| {
            (ids.is_empty() || is_named(scenario))
                && (self.tags.is_empty() || scenario.tags.iter().any(|tag| self.tags.contains(tag)))
        };
        suite.scenarios.iter().filter(is_selected).cloned().collect()
    }

    /// Fails on an id or tag that none of `suites` has, since a typing error must not shrink a run unnoticed.
    pub fn check(&self, suites: &[Suite]) -> Result<()> {
        let scenarios = || suites.iter().flat_map(|suite| &suite.scenarios);
        let hint = |closest: Option<&str>| closest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        let has = |id: &str| scenarios().any(|it| it.is_named(id) || it.guessed_names().any(|name| name == id));
        if let Some(id) = self.ids.iter().find(|id| !has(id)) {
            bail!(
                "no scenario has the id `{id}`{}",
                hint(text::closest(id, scenarios().map(|scenario| scenario.id.as_str())))
            );
        }
        let known = || scenarios().flat_map(|scenario| &scenario.tags).map(String::as_str);
        if let Some(tag) = self.tags.iter().find(|tag| !known().any(|known| known == *tag)) {
            bail!("no scenario has the tag `{tag}`{}", hint(text::closest(tag, known())));
        }
        Ok(())
    }
}
