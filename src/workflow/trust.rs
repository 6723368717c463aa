//! A suite may start a program or call a URL only once the user has seen which and agreed.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Error, Workflows};
use crate::secrets::{self, Typed};
use crate::store::Store;
use crate::suite::{AgentKind, Check, Program, Scenario, Suite, Target, WebAddress};
use crate::text;

/// What a suite wants to do that the user has not yet allowed in its folder.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("this suite would:\n  {}", targets.join("\n  "))]
pub struct TrustRequest {
    pub folder: String,
    /// Such as "run `python backend.py`".
    pub targets: Vec<String>,
    /// What the store keeps of each.
    records: Vec<String>,
}

impl TrustRequest {
    /// `plays` is false when only grading, which starts nothing but checks.
    pub fn of(suite: &Suite, plays: bool, store: &Store) -> Result<Option<Self>> {
        let mut calls = Vec::new();
        let checks = suite.scenarios.iter().chain([&suite.defaults]).flat_map(|scenario| scenario.all_checks());
        let mut programs: Vec<&Program> = checks
            .flat_map(|checks| checks.iter())
            .filter_map(|check| if let Check::CheckCommand(program) = check { Some(program) } else { None })
            .collect();
        if plays {
            programs.extend(&suite.backend);
            match &suite.agent.kind {
                AgentKind::Command(program) => programs.push(program),
                AgentKind::Url(agent) => {
                    for request in agent.requests() {
                        calls.extend(
                            calls_of(request.address, suite).into_iter().map(|call| call + &in_body(&request.body)),
                        );
                    }
                }
                AgentKind::Model(_) | AgentKind::Unknown => {}
            }
            for server in &suite.agent.mcp {
                match &server.target {
                    Target::Command(program) => programs.push(program),
                    Target::Url(address) => calls.extend(calls_of(address, suite)),
                }
            }
        }
        if programs.is_empty() && calls.is_empty() {
            return Ok(None);
        }
        programs.dedup();
        let folder = canonical(&suite.dir());
        let mut wanted: BTreeMap<String, String> = calls.into_iter().map(|call| (call.clone(), call)).collect();
        for program in programs {
            let target = match canonical(&program.dir) {
                dir if dir == folder => format!("run `{program}`"),
                dir => format!("run `{program}` in {dir}"),
            };
            // A masked argument is a part of what was agreed to, so a change to it is asked about as well.
            let mut typed = Typed::default();
            typed.command(&program.argv);
            let masked = (!typed.found.is_empty()).then(|| format!(" {}", text::digest(program.argv.join("\0"))));
            wanted.insert(target.clone() + &masked.unwrap_or_default(), target);
        }
        let mut request = Self { folder, targets: Vec::new(), records: Vec::new() };
        for (record, target) in wanted {
            let (record, target) = with_env_file(record, target);
            if !store.trusts(&request.folder, &record)? {
                request.targets.push(target);
                request.records.push(record);
            }
        }
        Ok((!request.targets.is_empty()).then_some(request))
    }

    /// Remembers the user's yes.
    pub fn grant(&self, store: &Store) -> Result<()> {
        store.trust(&self.folder, &self.records)
    }
}

impl Workflows {
    /// Tries again after each yes. `ask` fails when the answer is no.
    pub fn with_trust<T>(
        &self,
        ask: impl Fn(&TrustRequest) -> Result<()>,
        attempt: impl Fn() -> Result<T, Error>,
    ) -> Result<T> {
        loop {
            match attempt() {
                Err(Error::Untrusted(request)) => ask(&request).and_then(|()| request.grant(&self.store))?,
                result => return Ok(result?),
            }
        }
    }
}

/// What `.env` fills in is a part of what is agreed to, so an edit to that file is asked about as well.
fn with_env_file(mut record: String, mut target: String) -> (String, String) {
    let names: indexmap::IndexSet<String> = secrets::variables_in(&target).map(Into::into).collect();
    for (name, value) in names.iter().filter_map(|name| Some((name, secrets::only_in_env_file(name)?))) {
        record += &format!(" {}", text::digest(value));
        let shown = if secrets::is_secret(name, value) { secrets::MASK.into() } else { Typed::default().url(value) };
        target += &format!(", with {name}={} from .env", secrets::excerpt(&shown, 200));
    }
    (record, target)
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

/// A body can carry them away too.
fn in_body(templates: &[&str]) -> String {
    let names = templates.iter().copied().flat_map(secrets::variables_in);
    names.map(|name| format!(" with `${{{name}}}` in its body")).collect()
}

fn canonical(dir: &std::path::Path) -> String {
    dir.join(".").canonicalize().unwrap_or_else(|_| dir.into()).to_string_lossy().into_owned()
}
