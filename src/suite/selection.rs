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
        self.names().any(|own| own == name)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.id.match_indices('/').map(|(slash, _)| &self.id[..slash]).chain([self.id.as_str()])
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
        let is_selected = |scenario: &&Arc<Scenario>| {
            (ids.is_empty() || scenario.names().any(|name| ids.contains(name)))
                && (self.tags.is_empty() || scenario.tags.iter().any(|tag| self.tags.contains(tag)))
        };
        suite.scenarios.iter().filter(is_selected).cloned().collect()
    }

    /// Fails on an id or tag that none of `suites` has, since a typing error must not shrink a run unnoticed.
    pub fn check(&self, suites: &[Suite]) -> Result<()> {
        let scenarios = || suites.iter().flat_map(|suite| &suite.scenarios);
        let hint = |closest: Option<&str>| closest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        if let Some(id) = self.ids.iter().find(|id| !scenarios().any(|scenario| scenario.is_named(id))) {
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
