//! Asks the caller, the judge or the author for JSON, and asks again when the answer cannot be used.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::provider::{Call, Delta, Model, OutputSchema, ProviderError, Request};
use crate::secrets;
use crate::suite::{Examiner, Role};

use crate::transcript::{Activity, Ending, Fault, FaultSource, Speaker, Step, Turn, UnusableAnswer, Usage};

const ATTEMPTS: usize = 3;

/// A model in any role but the agent's.
pub struct ExaminerModel {
    pub role: Role,
    pub model: Arc<dyn Model>,
    pub settings: Examiner,
    pub slots: Arc<Semaphore>,
}

pub struct Question<'a> {
    pub system: &'a str,
    /// A turn that the model has yet to answer.
    pub message: &'a Turn,
    pub output: &'a OutputSchema,
}

impl ExaminerModel {
    /// The built-in model gets prompts and guards of its own, which would only hamper a capable one.
    pub fn is_small(&self) -> bool {
        self.model.id().is_builtin()
    }

    /// `read` turns the reply into a value or says what is wrong with it. Every attempt is added to `usage`.
    pub async fn ask<T>(
        &self,
        question: &Question<'_>,
        mut read: impl FnMut(&Map<String, Value>) -> Result<T, String>,
        usage: &mut Usage,
        on_activity: &(dyn Fn(Activity) + Sync),
    ) -> Result<T, Fault> {
        let (role, time_limit) = (self.role.name(), self.settings.timeout());
        let mut message = Cow::Borrowed(question.message);
        let mut unusable_answers = Vec::new();
        for _ in 0..ATTEMPTS {
            let (params, turns) = (&self.settings.params, std::slice::from_ref(&*message));
            let request = Request { system: question.system, turns, tools: &[], params, output: Some(question.output) };
            let on_delta = &mut |delta: Delta<'_>| {
                if let Delta::Retrying { reason, wait } = delta {
                    tracing::info!("the {role} is asked again: {reason}");
                    on_activity(Activity::Waiting { reason: reason.into(), ms: wait.as_millis() as u64 });
                }
            };
            let reply = self.model.complete(&request, Call { slots: &self.slots, time_limit, on_delta }).await;
            let reply =
                reply.map_err(|error| Fault { unusable_answers: unusable_answers.clone(), ..self.fault(error) })?;
            *usage += reply.step.usage;
            let Step { text, calls, .. } = reply.step;
            let said = calls.last().filter(|_| text.is_empty()).map_or(text, |call| call.args_text().into());
            let complaint = match json_object(&said) {
                _ if reply.cut == Some(Ending::Refusal) => "the model or its content filter refused to finish".into(),
                _ if reply.cut == Some(Ending::MalformedCall) => "it is a malformed tool call".into(),
                _ if reply.cut.is_some() => "it was cut at the output limit".into(),
                None => "it is not one JSON object".into(),
                Some(object) => match read(&object) {
                    Ok(value) => return Ok(value),
                    Err(complaint) => complaint,
                },
            };
            tracing::warn!("an answer of the {role} could not be used: {complaint}\n{said}");
            // The bad answer itself is left out, since a small model would only give it again.
            message.to_mut().user =
                format!("{}\n\nAn earlier answer could not be used: {complaint}.", question.message.user);
            unusable_answers.push(UnusableAnswer { problem: complaint, text: secrets::mask(said) });
        }
        let UnusableAnswer { problem, text } = &unusable_answers[ATTEMPTS - 1];
        let problem = format!("{problem}. It said \"{}\"", secrets::excerpt(text, 160));
        let model = self.model.id();
        let message = format!("the {role} ({model}) gave no usable answer in {ATTEMPTS} tries: {problem}");
        Err(Fault { unusable_answers, ..Fault::new(self.fault_source(), message) })
    }

    /// See [`Model::weigh`], which only the built-in model has.
    pub async fn weigh(
        &self,
        system: &str,
        message: &str,
        answers: &[&str],
        usage: &mut Usage,
    ) -> Result<Vec<f32>, Fault> {
        let turns = &[Turn::from_user(message, Speaker::Script)];
        let request = Request { system, turns, tools: &[], params: &self.settings.params, output: None };
        let call = Call { slots: &self.slots, time_limit: self.settings.timeout(), on_delta: &mut |_| {} };
        let (reply, odds) = self.model.weigh(&request, answers, call).await.map_err(|error| self.fault(error))?;
        *usage += reply.step.usage;
        Ok(odds)
    }

    fn fault_source(&self) -> FaultSource {
        match self.role {
            Role::Caller => FaultSource::Caller,
            Role::Judge => FaultSource::Judge,
            // In a conversation, the author only ever stands in for a tool.
            Role::Agent | Role::Author => FaultSource::Tool,
        }
    }

    fn fault(&self, error: ProviderError) -> Fault {
        let (role, time_limit) = (self.role.name(), self.settings.timeout());
        let fault =
            error.into_fault(self.fault_source(), &format!("the {role}"), time_limit, &format!("{role}.timeout_s"));
        // The gate holds timeouts against the agent, and this one is not its own.
        Fault { origin: self.fault_source(), ..fault }
    }
}

/// Tolerates a code fence or a sentence around the object. Two objects are refused: one could be a quotation.
fn json_object(reply: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}

/// An object schema in which every property is required and no other is allowed.
pub fn strict_object<K: Into<String>>(properties: impl IntoIterator<Item = (K, Value)>) -> Value {
    let properties: Map<String, Value> = properties.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
    let required = properties.keys().map(String::as_str).collect();
    let fields = [("type", "object".into()), ("properties", properties.into()), ("required", required)];
    fields.into_iter().chain([("additionalProperties", Value::Bool(false))]).collect()
}
