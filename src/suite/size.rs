//! How large a suite may become once it is played. Repeats and variables multiply what a small file holds.

use std::collections::HashMap;

use serde_json::Value;

use super::file::MAX_FILE_BYTES;
use super::syntax::RenderError;
use super::template::{Placeholder, placeholders, strings_and_keys};
use super::{AgentKind, MockRule, Suite};
use crate::suite::value::weight;

const MAX_CONVERSATIONS: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Unplayable {
    #[error("this makes {0} conversations, and a run may have {MAX_CONVERSATIONS}; use fewer repeats or scenarios")]
    Conversations(usize),
    /// With the id of the scenario.
    #[error(
        "in scenario `{0}`, variables make the agent's prompt, tools and mocks larger than the limit of {limit} MiB",
        limit = MAX_FILE_BYTES >> 20
    )]
    Agent(String),
    /// Blame and fixes make prompts that no file holds.
    #[error(
        "a prompt that was to be played cannot be rendered{about}: {error}; if it is the files' prompt with an edit made or \
undone, keep each `{{% … %}}` block whole within one edit"
    )]
    Prompt { about: String, error: RenderError },
}

impl Suite {
    pub fn check_playable(&self) -> Result<(), Unplayable> {
        self.check_size()?;
        self.check_prompt().map_err(|(id, error)| Unplayable::Prompt {
            about: id.map(|id| format!(" for `{id}`")).unwrap_or_default(),
            error,
        })
    }

    /// It only adds up lengths, and fills nothing in.
    pub(super) fn check_size(&self) -> Result<(), Unplayable> {
        if self.conversations() > MAX_CONVERSATIONS {
            return Err(Unplayable::Conversations(self.conversations()));
        }
        let (in_prompt, elsewhere) = (uses([self.agent.prompt.as_str()]), uses(self.other_templates()));
        if in_prompt.is_empty() && elsewhere.is_empty() {
            return Ok(());
        }
        // A `body` may hold the whole prompt any number of times.
        let prompts = 1 + elsewhere.get("prompt").map_or(0, |(_, times)| *times);
        for alike in self.scenarios.chunk_by(|a, b| a.vars == b.vars) {
            let vars = self.vars_of(&alike[0]);
            let length = |value: &Value| value.as_str().map_or_else(|| weight(value), str::len) as u64;
            let growth = |uses: &Uses| -> u64 {
                uses.values().filter_map(|(one, times)| Some(length(&*one.value(&vars)?) * times)).sum()
            };
            let prompt = self.agent.prompt.len() as u64 + growth(&in_prompt);
            if prompt.saturating_mul(prompts).saturating_add(growth(&elsewhere)) > MAX_FILE_BYTES {
                return Err(Unplayable::Agent(alike[0].id.clone()));
            }
        }
        Ok(())
    }

    /// The texts besides the prompt that are filled in only when a conversation is played.
    fn other_templates(&self) -> Vec<&str> {
        let (agent, mut texts) = (&self.agent, Vec::new());
        if let AgentKind::Url(http) = &agent.kind {
            texts.extend(http.templates());
        }
        let live = agent.tools.iter().flat_map(|tool| &tool.live);
        for address in live.chain(agent.mcp.iter().map(|server| &server.target)).filter_map(|it| it.address()) {
            texts.extend(address.templates());
        }
        for tool in &agent.tools {
            texts.push(&tool.description);
            texts.extend(strings_and_keys(&tool.parameters));
        }
        let of_servers = agent.mcp.iter().flat_map(|server| server.mocks.values().flatten());
        texts.extend(agent.tools.iter().flat_map(|tool| &tool.mock).chain(of_servers).flat_map(MockRule::templates));
        texts
    }
}

/// Each expression, and how many times it is used.
type Uses<'t> = HashMap<&'t str, (Placeholder<'t>, u64)>;

fn uses<'t>(texts: impl IntoIterator<Item = &'t str>) -> Uses<'t> {
    let mut uses = Uses::new();
    for placeholder in texts.into_iter().flat_map(placeholders) {
        uses.entry(placeholder.expression).or_insert((placeholder, 0)).1 += 1;
    }
    uses
}
