//! A request that owns its parts, and what comes back from it.

use std::time::Duration;

use etude::provider::{Call, Delta, Model, OutputSchema, ProviderError, Reply, Request};
use etude::suite::{Params, Tool};
use etude::transcript::{Speaker, Turn};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

#[derive(Clone)]
pub struct Ask {
    pub system: String,
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub params: Params,
    pub output: Option<OutputSchema>,
    pub time_limit: Duration,
}

impl Ask {
    /// Greedy and short.
    pub fn new(user: &str) -> Self {
        let ask = Self {
            system: String::new(),
            turns: vec![Turn::from_user(user, Speaker::Script)],
            tools: Vec::new(),
            params: Params::new(),
            output: None,
            time_limit: Duration::from_secs(600),
        };
        ask.with("temperature", json!(0)).with("max_tokens", json!(12))
    }

    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.params.insert(key.into(), value);
        self
    }

    pub fn system(self, system: &str) -> Self {
        Self { system: system.into(), ..self }
    }

    pub fn shaped(self, schema: &Value) -> Self {
        let output = Some(OutputSchema { name: "answer", schema: schema.clone() });
        Self { output, ..self }.with("max_tokens", Value::Null)
    }

    pub fn followed_by(mut self, reply: &Reply, user: &str) -> Self {
        self.turns.last_mut().unwrap().steps.push(reply.step.clone());
        self.turns.push(Turn::from_user(user, Speaker::Script));
        self
    }

    pub fn request(&self) -> Request<'_> {
        let Self { system, turns, tools, params, output, .. } = self;
        Request { system, turns, tools, params, output: output.as_ref() }
    }

    pub async fn stream(
        &self,
        model: &dyn Model,
        slots: &Semaphore,
        mut on_text: impl FnMut(&str) + Send,
    ) -> Result<Reply, ProviderError> {
        let on_delta = &mut |delta: Delta<'_>| match delta {
            Delta::Text(text) => on_text(text),
            other => panic!("unexpected {other:?}"),
        };
        model.complete(&self.request(), Call { slots, time_limit: self.time_limit, on_delta }).await
    }

    /// Also checks that the reply's text is what streamed.
    pub async fn of(&self, model: &dyn Model) -> Result<Reply, ProviderError> {
        let mut streamed = String::new();
        let reply = self.stream(model, &Semaphore::new(1), |text| streamed += text).await?;
        assert_eq!(streamed, reply.step.text);
        Ok(reply)
    }
}

pub fn lookup_order() -> Tool {
    Tool {
        name: "lookup_order".into(),
        description: "Find an order.".into(),
        parameters: json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}),
        ..Tool::default()
    }
}

/// Every kind of value that a caller or judge is asked for.
pub fn verdict_schema() -> Value {
    let object = |properties: Value| {
        let required: Vec<String> = properties.as_object().unwrap().keys().cloned().collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    object(json!({
        "reasoning": {"type": "string"},
        "quotes": {"type": "array", "items": object(json!({"turn": {"type": "integer"}, "text": {"type": "string"}}))},
        "score": {"type": "integer", "minimum": 0, "maximum": 100},
        "mood": {"type": "string", "enum": ["calm", "angry"]},
        "done": {"type": "boolean"},
    }))
}

pub fn assert_is_verdict(reply: &Reply) {
    let value: Value = serde_json::from_str(&reply.step.text).expect(&reply.step.text);
    assert!(jsonschema::is_valid(&verdict_schema(), &value), "{value}");
    assert!(value.as_object().unwrap().keys().eq(["reasoning", "quotes", "score", "mood", "done"]));
    assert!(reply.cut.is_none());
}
