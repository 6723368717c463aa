//! A suite may start a program or call a URL only once the user has seen which and agreed.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::provider::Providers;
use crate::secrets::{self, Typed};
use crate::store::Store;
use crate::suite::{AgentKind, Check, ModelId, Program, Role, Scenario, Suite, Target, WebAddress};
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
        let roles = Role::IN_PLAY.iter().filter(|role| plays || **role == Role::Judge);
        let sendings: BTreeMap<String, String> = roles.filter_map(|role| sending(suite.model(*role)?)).collect();
        if programs.is_empty() && calls.is_empty() && sendings.is_empty() {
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
        let wanted = wanted.into_iter().map(|(record, target)| with_env_file(record, target));
        Self::unless_trusted(folder, wanted.chain(sendings), store)
    }

    /// For a model that has no part in the conversations.
    pub(super) fn of_model(suite: &Suite, model: &ModelId, store: &Store) -> Result<Option<Self>> {
        Self::unless_trusted(canonical(&suite.dir()), sending(model).into_iter(), store)
    }

    /// `wanted` has the record and the words of each target.
    fn unless_trusted(
        folder: String,
        wanted: impl Iterator<Item = (String, String)>,
        store: &Store,
    ) -> Result<Option<Self>> {
        let mut request = Self { folder, targets: Vec::new(), records: Vec::new() };
        for (record, target) in wanted {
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

/// What `.env` fills in is a part of what is agreed to, so an edit to that file is asked about as well.
fn with_env_file(mut record: String, mut target: String) -> (String, String) {
    let names: indexmap::IndexSet<String> = secrets::variables_in(&target).map(Into::into).collect();
    for (name, value) in names.iter().filter_map(|name| Some((name, secrets::only_in_env_file(name)?))) {
        record += &format!(" {}", text::digest(value));
        let shown = server_in(value).unwrap_or_else(|| {
            let is_host = is_in_host(name, &target) && !secrets::is_secret(name, value);
            if is_host && !value.contains(['/', '?', '#', '@']) { value } else { secrets::MASK }.into()
        });
        target += &format!(", with {name}={} from .env", secrets::excerpt(&shown, 200));
    }
    (record, target)
}

/// The bare server of a web address. Its login, path and query may be secrets.
fn server_in(value: &str) -> Option<String> {
    let url = reqwest::Url::parse(value).ok().filter(|url| url.origin().is_tuple() && value.contains("://"))?;
    let more = if url.path() == "/" && url.query().is_none() { "" } else { "/…" };
    Some(url.origin().ascii_serialization() + more)
}

/// Whether `target` is a call whose host or port the variable fills in.
fn is_in_host(name: &str, target: &str) -> bool {
    let address = target.strip_prefix("call ").and_then(|rest| rest.split(' ').next()?.split_once("://"));
    let host = address.and_then(|(_, rest)| rest.split(['/', '?', '#']).next()?.rsplit('@').next());
    host.is_some_and(|host| secrets::variables_in(host).any(|other| other == name))
}

/// The record and the words for a model whose address comes from `.env`.
fn sending(model: &ModelId) -> Option<(String, String)> {
    let (variable, server) = Providers::address_in_env_file(model)?;
    let target = format!("send prompts to {server}, which {variable} in .env names");
    Some((format!("{target} {}", text::digest(secrets::in_env_file(variable).unwrap_or_default())), target))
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
