//! The credentials that were typed into a suite's files. They are sent as written, but serialising a suite masks them,
//! so whatever is played from the store or a report has to take them from the present files.

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::template::placeholders;
use super::{Agent, AgentKind, Check, Examiner, Params, Suite, Target, Vars, substitute};
use crate::secrets::{self, MASK, Typed};

pub fn shown_params(params: &Params) -> Params {
    params.iter().map(|(name, value)| (name.clone(), Typed::default().field(name, value))).collect()
}

pub fn shown_vars(vars: &Vars) -> Vars {
    // A variable is often a scenario's own data, such as a password that the agent must keep to itself.
    let shown = |name, value: &Value| match value.as_str() {
        Some(text) if secrets::is_placeholder(text) => value.clone(),
        _ => Typed::default().field(name, value),
    };
    vars.iter().map(|(name, value)| (name.clone(), shown(name, value))).collect()
}

/// Stored variables without those that were masked, so that the present ones apply.
pub fn unmasked_vars(vars: &Vars) -> Vars {
    vars.clone().into_iter().filter(|(_, value)| !value.to_string().contains(MASK)).collect()
}

pub(super) fn serialize_params<S: Serializer>(params: &Params, serializer: S) -> Result<S::Ok, S::Error> {
    shown_params(params).serialize(serializer)
}

pub(super) fn serialize_vars<S: Serializer>(vars: &Vars, serializer: S) -> Result<S::Ok, S::Error> {
    shown_vars(vars).serialize(serializer)
}

pub(super) fn serialize_body<S: Serializer>(body: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    body.as_ref().map(|body| Typed::default().field("", body)).serialize(serializer)
}

pub(super) fn serialize_argv<S: Serializer>(argv: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    Typed::default().command(argv).serialize(serializer)
}

impl Suite {
    /// Has its credentials masked wherever they turn up, such as in a server's complaint or a program's stderr.
    pub fn remember_credentials(&self) {
        let (agent, mut typed) = (&self.agent, Typed::default());
        let live = agent.tools.iter().filter_map(|tool| tool.live.as_ref());
        let targets = || live.clone().chain(agent.mcp.iter().map(|server| &server.target));
        let mut addresses: Vec<_> = targets().filter_map(Target::address).collect();
        let mut programs: Vec<_> = targets().filter_map(Target::program).chain(&self.backend).collect();
        match &agent.kind {
            AgentKind::Url(http) => {
                addresses.push(&http.address);
                http.body.iter().for_each(|body| _ = typed.field("", body));
            }
            AgentKind::Command(program) => programs.push(program),
            AgentKind::Model(_) | AgentKind::Unknown => {}
        }
        let checks = self.scenarios.iter().flat_map(|scenario| scenario.all_checks()).flat_map(|checks| checks.iter());
        programs.extend(checks.filter_map(|check| if let Check::CheckCommand(it) = check { Some(it) } else { None }));
        programs.dedup();
        programs.iter().for_each(|program| _ = typed.command(&program.argv));
        addresses.iter().for_each(|address| typed.found.extend(address.credentials()));
        for (name, value) in agent.params.iter().chain(&self.caller.params).chain(&self.judge.params) {
            typed.field(name, value);
        }

        let has_variable = |text: &String| placeholders(text).next().is_some();
        let (templates, written): (Vec<_>, Vec<_>) = typed.found.into_iter().partition(has_variable);
        written.iter().for_each(|credential| secrets::remember(credential));
        for alike in self.scenarios.chunk_by(|a, b| a.vars == b.vars).take_while(|_| !templates.is_empty()) {
            let vars = self.vars_of(&alike[0]);
            let filled = templates.iter().map(|template| substitute(template, &vars).into_owned());
            filled.filter(|text| !has_variable(text)).for_each(|credential| secrets::remember(&credential));
        }
    }
}

impl Agent {
    /// Gives a stored agent the credentials that `present` has in the same places.
    pub fn take_credentials(&mut self, present: &Self) -> Result<()> {
        unmask_all("params", self.params.iter_mut(), |name| present.params.get(name))?;
        unmask_all("vars", self.vars.iter_mut(), |name| present.vars.get(name))
    }
}

impl Examiner {
    /// As [`Agent::take_credentials`].
    pub fn with_credentials_of(&self, present: &Self) -> Result<Self> {
        let mut examiner = self.clone();
        unmask_all("params", examiner.params.iter_mut(), |name| present.params.get(name))?;
        Ok(examiner)
    }
}

fn unmask_all<'s, 'p>(
    path: &str,
    mut stored: impl Iterator<Item = (&'s String, &'s mut Value)>,
    present: impl Fn(&str) -> Option<&'p Value>,
) -> Result<()> {
    stored.try_for_each(|(name, value)| unmask(&format!("{path}.{name}"), value, present(name)))
}

fn unmask(path: &str, stored: &mut Value, present: Option<&Value>) -> Result<()> {
    match stored {
        Value::Object(fields) => {
            for (name, field) in fields {
                unmask(&format!("{path}.{name}"), field, present.and_then(|present| present.get(name)))?;
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                unmask(&format!("{path}[{at}]"), item, present.and_then(|present| present.get(at)))?;
            }
        }
        Value::String(text) if text.contains(MASK) => {
            let is_alike = |present: &&Value| text == MASK || Typed::default().field("", present) == text.as_str();
            match present.filter(is_alike) {
                Some(present) => stored.clone_from(present),
                None => bail!("`{path}` held a credential, which is never stored; put it back in the file first"),
            }
        }
        _ => {}
    }
    Ok(())
}
