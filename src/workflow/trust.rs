//! A suite may start a program or call a URL only once the user has seen which and agreed.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::store::Store;
use crate::suite::{AgentKind, Check, Program, Scenario, Suite, Target, WebAddress};

/// What a suite wants to do that the user has not yet allowed in its folder.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("this suite would:\n  {}", targets.join("\n  "))]
pub struct TrustRequest {
    pub folder: String,
    /// Such as "run `python backend.py`".
    pub targets: Vec<String>,
}

impl TrustRequest {
    /// `plays` is false when only grading, which starts nothing but checks.
    pub fn of(suite: &Suite, plays: bool, store: &Store) -> Result<Option<Self>> {
        let mut wanted = BTreeSet::new();
        let checks = suite.scenarios.iter().chain([&suite.defaults]).flat_map(|scenario| scenario.all_checks());
        let mut programs: Vec<&Program> = checks
            .flat_map(|checks| checks.iter())
            .filter_map(|check| if let Check::CheckCommand(program) = check { Some(program) } else { None })
            .collect();
        if plays {
            programs.extend(&suite.backend);
            match &suite.agent.kind {
                AgentKind::Command(program) => programs.push(program),
                AgentKind::Url(agent) => wanted.extend(calls_of(&agent.address, suite)),
                AgentKind::Model(_) | AgentKind::Unknown => {}
            }
            for server in &suite.agent.mcp {
                match &server.target {
                    Target::Command(program) => programs.push(program),
                    Target::Url(address) => wanted.extend(calls_of(address, suite)),
                }
            }
        }
        if programs.is_empty() && wanted.is_empty() {
            return Ok(None);
        }
        programs.dedup();
        let folder = canonical(&suite.dir());
        wanted.extend(programs.into_iter().map(|program| match canonical(&program.dir) {
            dir if dir == folder => format!("run `{program}`"),
            dir => format!("run `{program}` in {dir}"),
        }));
        let mut targets = Vec::new();
        for target in wanted {
            if !store.trusts(&folder, &target)? {
                targets.push(target);
            }
        }
        Ok((!targets.is_empty()).then_some(Self { folder, targets }))
    }

    /// Remembers the user's yes.
    pub fn grant(&self, store: &Store) -> Result<()> {
        store.trust(&self.folder, &self.targets)
    }
}

/// A call for each server that the suite's variables make of the address.
fn calls_of(address: &WebAddress, suite: &Suite) -> Vec<String> {
    if !address.server_and_path().0.contains("{{") {
        return vec![calling(address)];
    }
    let alone = Scenario::default();
    let scenarios = suite.scenarios.iter().map(|scenario| &**scenario).chain([&alone, &suite.defaults]);
    let filled = scenarios.map(|scenario| address.on_server(&suite.vars_of(scenario)));
    filled.filter(|address| !address.server_and_path().0.contains("{{")).map(|address| calling(&address)).collect()
}

/// Headers are part of the question, since they can carry the user's environment variables away.
pub fn calling(address: &WebAddress) -> String {
    let headers = address.shown_headers().into_iter().map(|(name, value)| format!(" with `{name}: {value}`"));
    format!("call {address}{}", headers.collect::<String>())
}

fn canonical(dir: &std::path::Path) -> String {
    dir.join(".").canonicalize().unwrap_or_else(|_| dir.into()).to_string_lossy().into_owned()
}
