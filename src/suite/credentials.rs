//! The credentials that were typed into a suite's files. They are sent as written, but serialising a suite masks them,
//! so whatever is played from the store or a report has to take them from the present files.

use anyhow::{Result, bail};
use serde_json::Value;

use super::declared::Masks;
use super::masking::masked_in;
use super::template::placeholders;
use super::variables::Uses;
use super::{Agent, AgentKind, Examiner, Suite, Target, WebAddress};
use crate::secrets::{self, MASK, Typed};

impl Suite {
    /// Has its credentials masked wherever they turn up, such as in a server's complaint or a program's stderr.
    pub fn remember_credentials(&self) {
        self.typed_credentials().iter().filter(|text| placeholders(text).next().is_none()).for_each(|credential| {
            secrets::remember(credential);
        });
        Uses::of(self).remember(self);
    }

    /// As [`Self::remember_credentials`], with the values of the `${NAME}`s that playing its agent would read.
    pub fn remember_as_if_played(&self) {
        self.remember_credentials();
        let mut templates: Vec<&str> = Vec::new();
        match &self.agent.kind {
            AgentKind::Url(http) => templates.extend(http.requests().flat_map(|request| request.body)),
            AgentKind::Command(program) => {
                let names = program.argv.iter().flat_map(|word| secrets::variables_in(word));
                names.for_each(|name| _ = secrets::read_variable(name));
            }
            AgentKind::Model(_) | AgentKind::Unknown => {}
        }
        for address in self.addresses() {
            let (server, path) = address.server_and_path();
            secrets::variables_in(server).for_each(|name| _ = secrets::read_server(name));
            templates.extend(address.headers.values().map(String::as_str).chain([path]));
        }
        templates.into_iter().flat_map(secrets::variables_in).for_each(|name| _ = secrets::read_for_server(name));
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = &WebAddress> {
        let own = if let AgentKind::Url(http) = &self.agent.kind { Some(http) } else { None };
        let own = own.into_iter().flat_map(|http| http.requests()).map(|request| request.address);
        let live = self.agent.tools.iter().filter_map(|tool| tool.live.as_ref());
        live.chain(self.agent.mcp.iter().map(|server| &server.target)).filter_map(Target::address).chain(own)
    }

    /// What stands in the places of credentials, which may hold `{{variables}}`.
    pub(super) fn typed_credentials(&self) -> Vec<String> {
        masked_in(self)
    }
}

impl Agent {
    /// Gives a stored agent the credentials that `present` has in the same places.
    pub fn take_credentials(&mut self, present: &Self) -> Result<()> {
        unmask_all("params", self.params.iter_mut(), |name| present.params.get(name))?;
        self.prompt = super::front_matter::unmasked(&self.prompt, &present.prompt);
        let taken = unmask_all("vars", self.vars.iter_mut(), |name| present.vars.get(name))?;
        std::sync::Arc::make_mut(&mut self.vars.masks).extend(taken);
        Ok(())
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

/// Returns the texts that it put in, each with the mask that it replaced.
fn unmask_all<'s, 'p>(
    path: &str,
    mut stored: impl Iterator<Item = (&'s String, &'s mut Value)>,
    present: impl Fn(&str) -> Option<&'p Value>,
) -> Result<Masks> {
    let mut taken = Masks::new();
    stored.try_for_each(|(name, value)| unmask(&format!("{path}.{name}"), value, present(name), &mut taken))?;
    Ok(taken)
}

fn unmask(path: &str, stored: &mut Value, present: Option<&Value>, taken: &mut Masks) -> Result<()> {
    match stored {
        Value::Object(fields) => {
            for (name, field) in fields {
                unmask(&format!("{path}.{name}"), field, present.and_then(|present| present.get(name)), taken)?;
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                unmask(&format!("{path}[{at}]"), item, present.and_then(|present| present.get(at)), taken)?;
            }
        }
        Value::String(text) if secrets::was_masked(text) => {
            let is_alike = |present: &&Value| text == MASK || Typed::default().field("", present) == text.as_str();
            match present.filter(is_alike) {
                Some(present) => {
                    taken.extend(present.as_str().map(|present| (present.into(), text.clone())));
                    stored.clone_from(present);
                }
                None => bail!("`{path}` held a credential, which is never stored; put it back in the file first"),
            }
        }
        _ => {}
    }
    Ok(())
}
