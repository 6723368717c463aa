//! Puts a server's complaint in words that say what to do about it.

use super::ProviderError;
use super::address::shown;
use super::endpoint::Endpoint;
use super::failure::{Complaint, Meaning};
use super::presets::{Vendor, how_to_switch};
use crate::config::Protocol;
use crate::text;

impl Complaint {
    /// The status and the server's words, masked before they are shortened so that no part of a key is left.
    pub fn quote(&self, endpoint: &Endpoint) -> String {
        let words = text::excerpt(&endpoint.mask(&self.message), 400);
        match (self.status, text::printable(words.trim_end_matches('.')).as_ref()) {
            (Some(status), "") => format!("HTTP {status}"),
            (Some(status), words) => format!("HTTP {status}: {words}"),
            (None, words) => words.into(),
        }
    }

    /// The error for a complaint that is not worth another attempt.
    pub fn into_error(self, endpoint: &Endpoint, model: &str) -> ProviderError {
        use ProviderError::{Failed, Unusable};
        let (provider, quote) = (&endpoint.name, self.quote(endpoint));
        match (self.meaning(), &endpoint.key) {
            (Meaning::BadKey, Some(key)) => {
                Unusable(format!("{provider} refused the API key ({quote}); check {} and its access", key.variable))
            }
            (Meaning::BadKey, None) if endpoint.signer.is_some() => Unusable(format!(
                "{provider} refused your credentials ({quote}); check that they are current and may use `{model}`"
            )),
            (Meaning::BadKey, None) => {
                Unusable(format!("{provider} needs an API key ({quote}); set {}", endpoint.key_setting))
            }
            (Meaning::NoCredit, _) => {
                Unusable(format!("the quota at {provider} is spent ({quote}); add credit or raise the spending limit"))
            }
            (Meaning::UnknownModel, _) if endpoint.vendor == Vendor::Ollama => {
                Unusable(format!("Ollama has no model `{model}`; run `ollama pull {model}`, or see `ollama list`"))
            }
            (Meaning::UnknownModel, _) => {
                Unusable(format!("{provider} has no model `{model}` for you ({quote}); check the model's name"))
            }
            (Meaning::WrongAddress, _) => wrong_address(endpoint, &quote),
            (Meaning::Filtered, _) => Failed(format!(
                "the content filter at {provider} blocked the request ({quote}); reword the scenario or relax the filter"
            )),
            (Meaning::TooLong, _) => Failed(format!(
                "the conversation is too long for `{model}` ({quote}); shorten it or use a model with a larger context"
            )),
            _ if self.mentions(&["/v1/responses"]) => Unusable(format!(
                "`{model}` needs the Responses API for this ({quote}); {}",
                how_to_switch(provider, model, Protocol::Responses)
            )),
            _ => Failed(format!("{provider} refused the request for `{model}` ({quote})")),
        }
    }
}

pub(super) fn wrong_address(endpoint: &Endpoint, sign: &str) -> ProviderError {
    let is_usual = endpoint.base.path().ends_with("/v1") || endpoint.vendor == Vendor::Vertex;
    let hint = if is_usual { "" } else { ", which usually ends in /v1" };
    let (address, setting) = (shown(&endpoint.base), &endpoint.url_setting);
    ProviderError::Unusable(format!("there is no model API at {address} ({sign}); check {setting}{hint}"))
}
