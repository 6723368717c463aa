//! What a model does not take, known beforehand or learnt from its complaints.

use serde::de::IgnoredAny;

use crate::config::Protocol;
use crate::provider::failure::{Complaint, Meaning};
use crate::provider::presets::Vendor;
use crate::provider::{Reply, Request};

pub(super) const SAMPLING: &[&str] = &["temperature", "top_p", "top_k", "seed"];
pub(super) const LIMIT_NAMES: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens"];

#[derive(Clone, Copy)]
pub(super) enum Quirk {
    /// The schema goes in the prompt instead.
    RefusesSchema,
    /// The schema goes in the prompt as well.
    IgnoresSchema,
    /// Heeded for caller and judge only: the agent is tested with the user's parameters or not at all.
    RefusesSampling,
    /// Wants `max_tokens` where its vendor takes `max_completion_tokens`, or the reverse.
    OtherLimitName,
    RefusesStreamOptions,
    RefusesEncryptedReasoning,
    RefusesCacheMarks,
    /// Cannot write as many tokens as are asked for by default.
    SmallOutput,
    /// Holds for one request, since the next conversation's signatures may be good.
    RefusesEcho,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::provider) struct Quirks(u16);

impl Quirks {
    pub fn known(vendor: Vendor, protocol: Protocol) -> Self {
        let mut quirks = Self::default();
        match (vendor, protocol) {
            (Vendor::Anthropic, Protocol::Anthropic) => false,
            (Vendor::Anthropic, _) | (_, Protocol::Anthropic) => quirks.add(Quirk::IgnoresSchema),
            (Vendor::DeepSeek, _) => quirks.add(Quirk::RefusesSchema),
            (Vendor::Mistral, _) => quirks.add(Quirk::RefusesStreamOptions),
            _ => false,
        };
        quirks
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn has(self, quirk: Quirk) -> bool {
        self.0 & 1 << quirk as u16 != 0
    }

    /// Whether it is new.
    pub(super) fn add(&mut self, quirk: Quirk) -> bool {
        let is_new = !self.has(quirk);
        self.0 |= 1 << quirk as u16;
        is_new
    }

    /// Takes on a quirk that may explain `complaint`, and says what the next attempt does differently.
    pub fn adapt(&mut self, complaint: &Complaint, request: &Request<'_>) -> Option<&'static str> {
        let about_schema =
            complaint.mentions(&["response_format", "json_schema", "output_config", "structured output"]);
        let meaning = complaint.meaning();
        if meaning != Meaning::BadRequest
            && !(about_schema && matches!(meaning, Meaning::Passing | Meaning::UnknownModel))
        {
            return None;
        }
        let is_examiner = request.output.is_some();
        let sets = |names: &[&str]| names.iter().any(|name| request.params.contains_key(*name));
        let has_echo = request.turns.iter().flat_map(|turn| &turn.steps).any(|step| step.echo.is_some());
        let about_echo = ["signature", "thinking` block", "thinking block", "reasoning_content", "encrypted", "rs_"];
        let remedies = [
            (is_examiner && about_schema, Quirk::RefusesSchema, "the model refuses schema output"),
            (
                is_examiner && sets(SAMPLING) && complaint.mentions(SAMPLING),
                Quirk::RefusesSampling,
                "the model refuses sampling parameters",
            ),
            (
                sets(LIMIT_NAMES) && complaint.mentions(&["max_completion_tokens"]),
                Quirk::OtherLimitName,
                "the model has another name for its output limit",
            ),
            (
                !sets(LIMIT_NAMES) && complaint.mentions(&["max_tokens"]),
                Quirk::SmallOutput,
                "the model has a low output limit",
            ),
            (complaint.mentions(&["stream_options"]), Quirk::RefusesStreamOptions, "the server refuses stream options"),
            (complaint.mentions(&["cache_control"]), Quirk::RefusesCacheMarks, "the server refuses prompt caching"),
            (
                has_echo && complaint.mentions(&about_echo),
                Quirk::RefusesEcho,
                "the model refuses its earlier reasoning",
            ),
            (
                complaint.mentions(&["encrypted content is not supported", "\"include\""]),
                Quirk::RefusesEncryptedReasoning,
                "the model has no reasoning to return",
            ),
            // Servers word this refusal in too many ways to list.
            (is_examiner, Quirk::RefusesSchema, "the model may be refusing schema output"),
        ];
        remedies.into_iter().find(|&(applies, quirk, _)| applies && self.add(quirk)).map(|(.., reason)| reason)
    }

    /// Keeps the quirks with which a request succeeded.
    pub fn learn(&mut self, used: Self, request: &Request<'_>, reply: &Reply) {
        self.0 |= used.0 & !(1 << Quirk::RefusesEcho as u16);
        let is_json = || serde_json::from_str::<IgnoredAny>(&reply.step.text).is_ok();
        if request.output.is_some() && reply.cut.is_none() && !is_json() {
            self.add(Quirk::IgnoresSchema);
        }
    }
}
