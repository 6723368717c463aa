//! The agent under test, as the conversation loop sees it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::provider::{Call, Model, Reply, Request, RequestCache};
use crate::suite::{Params, Suite, Tool, Vars, substitute, substitute_json};
use crate::transcript::{Fault, FaultSource, Turn};

/// One agent in one conversation.
#[async_trait]
pub(super) trait AgentUnderTest: Send + Sync {
    /// Its next message. Calls without an answer go to the sandbox, and it is asked again after any call.
    /// `turns` go on from those of the last request, in which nothing may have changed.
    async fn respond(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Reply, Fault>;

    /// What [`AgentUnderTest::respond`] sends for these turns, without credentials.
    fn show_request(&self, turns: &[Turn]) -> String;
}

/// A prompt and tools on a model.
pub(super) struct PromptedModel {
    model: Arc<dyn Model>,
    prompt: String,
    tools: Vec<Tool>,
    params: Params,
    turn_timeout: Duration,
    cache: RequestCache,
}

impl PromptedModel {
    pub(super) fn new(model: Arc<dyn Model>, suite: &Suite, tools: &[Tool], vars: &Vars) -> Self {
        let (agent, turn_timeout) = (&suite.agent, suite.limits.turn_timeout(&suite.agent));
        let definition = |tool: &Tool| Tool {
            name: tool.name.clone(),
            description: substitute(&tool.description, vars).into_owned(),
            parameters: substitute_json(&tool.parameters, vars),
            strict: tool.strict,
            ..Tool::default()
        };
        let prompt = agent.prompt_for(vars).into_owned();
        Self {
            model,
            prompt,
            tools: tools.iter().map(definition).collect(),
            params: agent.params.clone(),
            turn_timeout,
            cache: RequestCache::default(),
        }
    }

    fn request<'a>(&'a self, turns: &'a [Turn]) -> Request<'a> {
        Request { system: &self.prompt, turns, tools: &self.tools, params: &self.params, output: None }
    }
}

#[async_trait]
impl AgentUnderTest for PromptedModel {
    async fn respond(&mut self, turns: &[Turn], call: Call<'_>) -> Result<Reply, Fault> {
        let mut cache = std::mem::take(&mut self.cache);
        let reply = self.model.complete_cached(&self.request(turns), &mut cache, call).await;
        self.cache = cache;
        reply.map_err(|error| {
            error.into_fault(FaultSource::Provider, "the agent's turn", self.turn_timeout, "limits.turn_timeout_s")
        })
    }

    fn show_request(&self, turns: &[Turn]) -> String {
        self.model.show_request(&self.request(turns))
    }
}
