//! The agent under test, as the conversation loop sees it.

use std::sync::Arc;

use async_trait::async_trait;

use crate::provider::{Call, Model, ProviderError, Reply, Request};
use crate::suite::{Agent, Params, Tool, Vars, substitute, substitute_json};
use crate::transcript::Turn;

/// One agent in one conversation.
#[async_trait]
pub(super) trait AgentUnderTest: Send + Sync {
    /// Its next message. Calls without an answer go to the sandbox, and it is asked again after any call.
    async fn respond(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Reply, ProviderError>;

    /// What [`AgentUnderTest::respond`] sends for these turns, without credentials.
    fn show_request(&self, turns: &[Turn]) -> String;
}

/// A prompt and tools on a model.
pub(super) struct PromptedModel {
    model: Arc<dyn Model>,
    prompt: String,
    tools: Vec<Tool>,
    params: Params,
}

impl PromptedModel {
    pub(super) fn new(model: Arc<dyn Model>, agent: &Agent, tools: &[Tool], vars: &Vars) -> Self {
        let definition = |tool: &Tool| Tool {
            name: tool.name.clone(),
            description: substitute(&tool.description, vars).into_owned(),
            parameters: substitute_json(&tool.parameters, vars),
            strict: tool.strict,
            ..Tool::default()
        };
        let prompt = substitute(&agent.prompt, vars).into_owned();
        Self { model, prompt, tools: tools.iter().map(definition).collect(), params: agent.params.clone() }
    }

    fn request<'a>(&'a self, turns: &'a [Turn]) -> Request<'a> {
        Request { system: &self.prompt, turns, tools: &self.tools, params: &self.params, output: None }
    }
}

#[async_trait]
impl AgentUnderTest for PromptedModel {
    async fn respond(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Reply, ProviderError> {
        self.model.complete(&self.request(turns), call).await
    }

    fn show_request(&self, turns: &[Turn]) -> String {
        self.model.show_request(&self.request(turns))
    }
}
