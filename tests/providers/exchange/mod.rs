//! Puts a model in front of a scripted server.

mod rules;
mod server;
pub mod streams;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use etude::home::Home;
use etude::provider::{Call, Delta, Model, OutputSchema, ProviderError, Providers, Reply, Request};
use etude::suite::{Params, Tool};
use etude::transcript::{Answer, AnswerSource, Speaker, Turn};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub use server::{Ending, Received, Response, Server};
pub use streams::Said;

pub const KEY: &str = "sk-test-0123456789abcdef";
pub const PROTOCOLS: [&str; 3] = ["openai/m", "openai-responses/m", "anthropic/m"];

/// Providers that see only these variables and this `config.yaml`.
pub fn providers(variables: &[(&str, &str)], config: &str) -> Providers {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.yaml"), config).unwrap();
    let lookup = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
    Providers::with_variables(&Home::at(home.path()), lookup).unwrap()
}

/// A conversation with one model, which starts with the user's "Hello".
pub struct Exchange {
    pub server: Server,
    pub providers: Providers,
    pub model: Arc<dyn Model>,
    pub system: String,
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub params: Params,
    pub output: Option<OutputSchema>,
    pub time_limit: Duration,
    pub heard: Mutex<Heard>,
}

/// What a live view would show.
#[derive(Clone, Default)]
pub struct Heard {
    pub text: String,
    pub retries: Vec<(String, Duration)>,
}

impl Exchange {
    pub async fn new(model: &str, script: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        Self::with_config(model, "", script).await
    }

    /// Every provider is the scripted server. `SERVER` in `config` stands for its address.
    pub async fn with_config(
        model: &str,
        config: &str,
        script: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        let server = Server::start(script).await;
        let (url, v1) = (server.url.as_str(), format!("{}/v1", server.url));
        let vendors = ["OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "GROQ", "DEEPSEEK", "MISTRAL"];
        let names = vendors.map(|vendor| (format!("{vendor}_BASE_URL"), format!("{vendor}_API_KEY")));
        let mut variables = vec![("OLLAMA_HOST", url), ("AZURE_OPENAI_ENDPOINT", url), ("AZURE_OPENAI_API_KEY", KEY)];
        variables.extend(names.iter().flat_map(|(url, key)| [(url.as_str(), v1.as_str()), (key.as_str(), KEY)]));
        let providers = providers(&variables, &config.replace("SERVER", url));
        Self {
            model: providers.connect(&model.parse().unwrap()).unwrap(),
            server,
            providers,
            system: "Be kind.".into(),
            turns: vec![Turn::from_user("Hello", Speaker::Script)],
            tools: vec![Tool { name: "lookup".into(), description: "Finds an order.".into(), ..Tool::default() }],
            params: Params::new(),
            output: None,
            time_limit: Duration::from_secs(120),
            heard: Mutex::default(),
        }
    }

    pub async fn always(model: &str, response: Response) -> Self {
        Self::new(model, move |_| response.clone()).await
    }

    /// Gives `first` once, and then says "Hi there".
    pub async fn after(model: &str, first: Response) -> Self {
        Self::new(model, move |request| if request.number == 0 { first.clone() } else { hi(request) }).await
    }

    pub fn switch_to(&mut self, model: &str) {
        self.model = self.providers.connect(&model.parse().unwrap()).unwrap();
    }

    pub fn set_params(&mut self, params: Value) {
        self.params = serde_json::from_value(params).unwrap();
    }

    /// Asks for a score, as a judge does.
    pub fn examine(&mut self) {
        let score = json!({"type": "integer", "maximum": 100, "description": "How good."});
        let schema = json!({"type": "object", "properties": {"score": score}, "required": ["score"], "additionalProperties": false});
        self.output = Some(OutputSchema { name: "verdict", schema });
        self.tools.clear();
    }

    pub fn request(&self) -> Request<'_> {
        let Self { system, turns, tools, params, output, .. } = self;
        Request { system, turns, tools, params, output: output.as_ref() }
    }

    pub async fn ask(&self) -> Result<Reply, ProviderError> {
        let (slots, mut heard) = (Semaphore::new(1), Heard::default());
        let on_delta = &mut |delta: Delta<'_>| match delta {
            Delta::Text(piece) => heard.text.push_str(piece),
            Delta::Reasoning(_) => {}
            Delta::Retrying { reason, wait } => {
                heard.text.clear();
                heard.retries.push((reason.into(), wait));
            }
        };
        let reply =
            self.model.complete(&self.request(), Call { slots: &slots, time_limit: self.time_limit, on_delta }).await;
        *self.heard.lock().unwrap() = heard;
        reply
    }

    /// Asks, answers the reply's calls, and adds it to the conversation.
    pub async fn advance(&mut self) -> Reply {
        let reply = self.ask().await.unwrap();
        let mut step = reply.step.clone();
        for call in &mut step.calls {
            call.answer = Some(Answer::ok(json!({"status": "shipped"}), AnswerSource::Mocked));
        }
        self.turns.last_mut().unwrap().steps.push(step);
        reply
    }

    /// Asks, and gives the body that the server got last.
    pub async fn sent(&self) -> Value {
        self.ask().await.unwrap();
        self.server.received().pop().unwrap().body
    }

    pub fn heard(&self) -> Heard {
        self.heard.lock().unwrap().clone()
    }

    pub async fn failed(&self) -> String {
        match self.ask().await {
            Err(ProviderError::Failed(message)) => message,
            other => panic!("expected a failed request, got {other:?}"),
        }
    }

    pub async fn unusable(&self) -> String {
        match self.ask().await {
            Err(ProviderError::Unusable(message)) if !message.contains("broken rule") => message,
            other => panic!("expected an unusable model, got {other:?}"),
        }
    }
}

pub fn hi(request: &Received) -> Response {
    Said::words("Hi there").to(request)
}

/// Each call as its name and arguments.
pub fn calls_of(reply: &Reply) -> Vec<String> {
    reply.step.calls.iter().map(|call| format!("{} {}", call.name, call.args)).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
