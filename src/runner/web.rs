//! Calls the user's own URLs. They may read the environment, but never a provider's key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER, TRANSFER_ENCODING,
};
use reqwest::{Client, Response, StatusCode, Url, Version};
use serde_json::Value;
use tokio::sync::Mutex;

use super::cookies::Cookies;
use crate::process::{self, Failure, MAX_OUTPUT_BYTES};
use crate::provider::{Providers, Redirects, http_client, root_cause};
use crate::suite::template::unfilled;
use crate::suite::{Vars, WebAddress};
use crate::{secrets, text};

/// Shorter than servers keep a connection, since a POST that meets a closing one cannot be sent again.
const IDLE_LIMIT: Duration = Duration::from_secs(1);

/// The clients of one run.
pub(super) struct Web {
    providers: Arc<Providers>,
    provider_keys: Vec<String>,
    clients: Mutex<Vec<(String, HeaderMap, Client)>>,
    has_answered: AtomicBool,
}

/// A response whose body is still coming.
pub(super) struct Arriving {
    response: Response,
    bytes: Vec<u8>,
    has_ended: bool,
    credentials: Vec<String>,
}

pub(super) struct WebReply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub is_plain_text: bool,
    /// Not yet masked. The text, when it is not JSON.
    pub body: Result<Value, String>,
    /// Those that were typed into the address, when the server refused the request.
    credentials: Vec<String>,
}

impl Web {
    /// Also has every provider's key masked from now on.
    pub fn new(providers: Arc<Providers>) -> Self {
        let keys = std::env::vars_os().filter(|(name, _)| providers.is_key_variable(&name.to_string_lossy()));
        let mut provider_keys: Vec<String> =
            keys.filter_map(|(_, value)| secrets::core(value.to_str()?).map(Into::into)).collect();
        let of_file = secrets::env_file_entries().filter(|(name, _)| providers.is_key_variable(name));
        provider_keys.extend(of_file.filter_map(|(_, value)| secrets::core(value).map(Into::into)));
        provider_keys.iter().for_each(|key| secrets::guard(key));
        Self { providers, provider_keys, clients: Mutex::default(), has_answered: AtomicBool::new(false) }
    }

    /// Whether any [`Web::open`] has reached a server.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    /// The URL to call, and a client that sends the address's headers with every request.
    pub async fn client(&self, address: &WebAddress, vars: &Vars) -> Result<(Url, Client), Failure> {
        let (url, headers) = self.fill(&address.on_server(vars), vars)?;
        let client = self.kept_client(&url, headers).await?;
        Ok((url, client))
    }

    pub async fn post(
        &self,
        address: &WebAddress,
        vars: &Vars,
        body: &impl serde::Serialize,
    ) -> Result<WebReply, Failure> {
        self.open(address, vars, body, &[], None).await?.whole().await
    }

    /// Posts `body`, with those of `usual_headers` that `address` does not replace. `address` has its server filled in
    /// already. Errors continue a sentence that starts with the URL.
    pub async fn open(
        &self,
        address: &WebAddress,
        vars: &Vars,
        body: &impl serde::Serialize,
        usual_headers: &[(&'static str, &'static str)],
        cookies: Option<&mut Cookies>,
    ) -> Result<Arriving, Failure> {
        let (url, mut headers) = self.fill(address, vars)?;
        for (name, value) in usual_headers {
            headers.entry(*name).or_insert(HeaderValue::from_static(value));
        }
        cookies.iter().for_each(|cookies| cookies.add_to(&mut headers, &url));
        // Headers may differ for each conversation, and connections are still shared.
        let client = self.kept_client(&url, HeaderMap::new()).await?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        let request = client.post(url).headers(headers).json(body).build().map_err(broken)?;
        // A login goes out encoded, and that is how a server would repeat it.
        let login = request.headers().get(AUTHORIZATION).filter(|_| has_login).and_then(|login| login.to_str().ok());
        login.into_iter().for_each(secrets::remember);
        let response = client.execute(request).await.map_err(broken)?;
        self.has_answered.store(true, Ordering::Relaxed);
        cookies.into_iter().for_each(|cookies| cookies.take(response.url(), response.headers()));
        let status = response.status();
        if status.is_redirection() {
            return Err(anyhow!("redirects ({status}), which Etude does not follow; give the final address").into());
        }
        let credentials = if status.is_success() { Vec::new() } else { address.credentials() };
        Ok(Arriving { response, bytes: Vec::new(), has_ended: false, credentials })
    }

    /// One for each server and set of headers. It follows no redirect.
    async fn kept_client(&self, url: &Url, headers: HeaderMap) -> Result<Client, Failure> {
        let (mut clients, server) = (self.clients.lock().await, url.origin().ascii_serialization());
        if let Some((.., client)) = clients.iter().find(|(known, sent, _)| *known == server && *sent == headers) {
            return Ok(client.clone());
        }
        let builder =
            http_client(url, Redirects::Refuse).default_headers(headers.clone()).pool_idle_timeout(IDLE_LIMIT);
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(Failure::unreachable)?;
        let client = built.map_err(|error| Failure::unreachable(root_cause(&error)))?;
        clients.push((server, headers, client.clone()));
        Ok(client)
    }

    fn fill(&self, address: &WebAddress, vars: &Vars) -> Result<(Url, HeaderMap), Failure> {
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
            let url = address.filled_url(vars, |name, is_server| self.variable(name, !is_server))?;
            let url = WebAddress::parse(&url).context("filled in, it is not an http:// or https:// address")?;
            Ok((url, address.headers.iter().map(header).collect::<Result<_>>()?))
        };
        filled().map_err(Failure::unreachable)
    }

    /// Fills in `${VARIABLES}`.
    pub fn expand(&self, template: &str) -> Result<String> {
        secrets::expand(template, |name| self.variable(name, true))
    }

    fn variable(&self, name: &str, may_be_key: bool) -> Result<String> {
        const REFUSAL: &str = "a provider's key, which is sent to that provider alone; give this server its own key";
        ensure!(!self.providers.is_key_variable(name), "{name} is {REFUSAL}");
        let value = if may_be_key { secrets::read_for_server(name) } else { secrets::read_server(name) }?;
        ensure!(!self.provider_keys.iter().any(|key| value.contains(key)), "{name} holds {REFUSAL}");
        Ok(value)
    }
}

fn broken(error: reqwest::Error) -> Failure {
    match root_cause(&error) {
        cause if error.is_connect() => Failure::unreachable(format!("{cause}; check that the server is running")),
        cause => anyhow!("broke off its answer: {cause}").into(),
    }
}

impl Arriving {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn is_of_type(&self, kind: &str) -> bool {
        self.header(CONTENT_TYPE).is_some_and(|given| given.starts_with(kind))
    }

    /// A body with no length or chunks ends when its connection does, whether or not it is whole.
    pub fn shows_cuts(&self) -> bool {
        self.response.version() >= Version::HTTP_2
            || self.header(CONTENT_LENGTH).or(self.header(TRANSFER_ENCODING)).is_some()
    }

    /// All that has come so far.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Waits for more of the body, and says whether there was any.
    pub async fn more(&mut self) -> Result<bool, Failure> {
        let chunk = if self.has_ended { None } else { self.response.chunk().await.map_err(broken)? };
        self.has_ended = chunk.is_none();
        self.bytes.extend_from_slice(&chunk.unwrap_or_default());
        if self.bytes.len() >= MAX_OUTPUT_BYTES { Err(anyhow!(process::flood()).into()) } else { Ok(!self.has_ended) }
    }

    pub async fn whole(mut self) -> Result<WebReply, Failure> {
        while self.more().await? {}
        Ok(WebReply {
            status: self.status(),
            retry_after: self.header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs),
            is_plain_text: self.is_of_type("text/plain"),
            body: process::output(&self.bytes),
            credentials: self.credentials,
        })
    }

    fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name).and_then(|value| value.to_str().ok())
    }
}

impl WebReply {
    pub fn complaint(self) -> anyhow::Error {
        let said = self.body.map_or_else(|text| text, |json| secrets::masked(&json).to_string());
        match text::excerpt(&secrets::mask_complaint(&said, &self.credentials), 400).as_str() {
            "" => anyhow!("answered {}", self.status),
            words => anyhow!("answered {}: {words}", self.status),
        }
    }
}
