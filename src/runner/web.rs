//! Calls the user's own URLs. Headers may read the environment, but never a provider's key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::process::{self, MAX_OUTPUT_BYTES};
use crate::provider::{Providers, Redirects, http_client, root_cause};
use crate::secrets;
use crate::suite::template::unfilled;
use crate::suite::{Vars, WebAddress};

/// Shorter than servers keep a connection, since a POST that meets a closing one cannot be sent again.
const IDLE_LIMIT: Duration = Duration::from_secs(1);

/// The clients of one run.
pub(super) struct Web {
    providers: Arc<Providers>,
    provider_keys: Vec<String>,
    clients: Mutex<Vec<(String, HeaderMap, Client)>>,
    has_answered: AtomicBool,
}

pub(super) struct WebReply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub is_plain_text: bool,
    /// Not yet masked. The text, when it is not JSON.
    pub body: Result<Value, String>,
}

/// No request left this machine, or no server took it.
#[derive(Debug, thiserror::Error)]
#[error("cannot be called: {0}")]
pub(super) struct Unreachable(String);

impl Web {
    /// Also has every provider's key masked from now on.
    pub fn new(providers: Arc<Providers>) -> Self {
        let keys = std::env::vars_os().filter(|(name, _)| providers.is_key_variable(&name.to_string_lossy()));
        let provider_keys: Vec<String> =
            keys.filter_map(|(_, value)| secrets::core(value.to_str()?).map(Into::into)).collect();
        provider_keys.iter().for_each(|key| secrets::remember(key));
        Self { providers, provider_keys, clients: Mutex::default(), has_answered: AtomicBool::new(false) }
    }

    /// Whether any [`Web::post`] has reached a server.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// The URL to call, and a client that sends the address's headers with every request.
    pub async fn client(&self, address: &WebAddress, vars: &Vars) -> Result<(Url, Client)> {
        let (url, headers) = self.fill(&address.on_server(vars), vars)?;
        let client = self.kept_client(&url, headers).await?;
        Ok((url, client))
    }

    /// `address` has its server filled in already. Errors continue a sentence that starts with the URL.
    pub async fn post(&self, address: &WebAddress, vars: &Vars, body: &impl serde::Serialize) -> Result<WebReply> {
        let broken = |error: reqwest::Error| match root_cause(&error) {
            cause if error.is_connect() => Unreachable(format!("{cause}; check that the server is running")).into(),
            cause => anyhow!("broke off its answer: {cause}"),
        };
        let (url, headers) = self.fill(address, vars)?;
        // Headers may differ for each conversation, and connections are still shared.
        let client = self.kept_client(&url, HeaderMap::new()).await?;
        let mut response = client.post(url).headers(headers).json(body).send().await.map_err(broken)?;
        self.has_answered.store(true, Ordering::Relaxed);
        let (status, mut bytes) = (response.status(), Vec::new());
        ensure!(!status.is_redirection(), "redirects ({status}), which Etude does not follow; give the final address");
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend(chunk);
            ensure!(bytes.len() < MAX_OUTPUT_BYTES, process::flood());
        }
        let header = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());
        Ok(WebReply {
            status,
            retry_after: header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs),
            is_plain_text: header(reqwest::header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/plain")),
            body: process::output(&bytes),
        })
    }

    /// One for each server and set of headers. It follows no redirect.
    async fn kept_client(&self, url: &Url, headers: HeaderMap) -> Result<Client> {
        let (mut clients, server) = (self.clients.lock().await, url.origin().ascii_serialization());
        if let Some((.., client)) = clients.iter().find(|(known, sent, _)| *known == server && *sent == headers) {
            return Ok(client.clone());
        }
        let builder =
            http_client(url, Redirects::Refuse).default_headers(headers.clone()).pool_idle_timeout(IDLE_LIMIT);
        let client =
            tokio::task::spawn_blocking(|| builder.build()).await?.map_err(|error| Unreachable(root_cause(&error)))?;
        clients.push((server, headers, client.clone()));
        Ok(client)
    }

    fn fill(&self, address: &WebAddress, vars: &Vars) -> Result<(Url, HeaderMap), Unreachable> {
        let header = |(name, template): (&String, &String)| {
            // The environment comes first, so that a variable's value cannot name a part of it.
            let value = self.expand(template).map(|template| WebAddress::filled_header(&template, vars));
            let mut value = value
                .and_then(|value| Ok(HeaderValue::try_from(value)?))
                .with_context(|| format!("in the header `{name}`"))?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(name)?, value))
        };
        let filled = || {
            let nothing = Vars::new();
            let in_server = unfilled(address.server_and_path().0, &nothing);
            if let Some(name) = in_server.chain(address.templates().flat_map(|text| unfilled(text, vars))).next() {
                bail!("`{{{{{name}}}}}` has no value");
            }
            Ok((Url::parse(&address.filled_url(vars))?, address.headers.iter().map(header).collect::<Result<_>>()?))
        };
        filled().map_err(|error| Unreachable(format!("{error:#}")))
    }

    fn expand(&self, template: &str) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').context("`${` is not closed")?;
            expanded.extend([before, &self.variable(name.trim())?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn variable(&self, name: &str) -> Result<String> {
        const REFUSAL: &str = "a provider's key, which is sent to that provider alone; give this server its own key";
        ensure!(!self.providers.is_key_variable(name), "{name} is {REFUSAL}");
        let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let value = value.with_context(|| format!("the environment variable {name} is not set"))?;
        ensure!(!self.provider_keys.iter().any(|key| value.contains(key)), "{name} holds {REFUSAL}");
        secrets::remember(&value);
        Ok(value.trim().into())
    }
}

impl WebReply {
    pub fn masked(self) -> Value {
        secrets::mask_json(self.body.unwrap_or_else(Value::String))
    }

    pub fn complaint(self) -> anyhow::Error {
        let status = self.status;
        match self
            .body
            .map_or_else(|text| secrets::excerpt(&text, 400), |json| secrets::excerpt_json(&json, 400))
            .as_str()
        {
            "" => anyhow!("answered {status}"),
            words => anyhow!("answered {status}: {words}"),
        }
    }
}
