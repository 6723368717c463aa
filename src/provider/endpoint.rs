//! One server with its credentials. Its models share its connections and its rate limit.

use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url};
use tokio::sync::OnceCell;

use super::address::{base_url, ollama_url, shown};
use super::cloud::{self, Signer};
use super::http::{Redirects, http_client, root_cause};
use super::limiter::Limiter;
use super::presets::{Preset, Variables, Vendor};
use super::secret::Key;
use crate::config::{NamedEndpoint, Protocol};
use crate::secrets::{self, Typed};

/// The version that still takes sampling parameters, and that compatible servers know.
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub(super) struct Endpoint {
    pub name: String,
    pub vendor: Vendor,
    pub protocol: Protocol,
    pub base: Url,
    /// What to change when the address is wrong.
    pub url_setting: String,
    /// What to set when the server wants a key.
    pub key_setting: String,
    pub key: Option<Key>,
    /// Signs each request, for a cloud that was given no key.
    pub signer: Option<Box<Signer>>,
    pub limiter: Limiter,
    headers: HeaderMap,
    /// Its key, and whatever else it sends that may be a credential.
    credentials: Vec<String>,
    client: OnceCell<Client>,
    has_answered: AtomicBool,
}

impl Endpoint {
    pub fn from_preset(preset: &Preset, variables: Variables<'_>) -> Result<Self, String> {
        let name = preset.name;
        let set = preset.url_variables.iter().find_map(|&variable| Some((variable, variables(variable)?)));
        let (url_setting, address) = set.unwrap_or((preset.url_variables[0], preset.url.into()));
        let base = match preset.vendor {
            Vendor::Ollama => ollama_url(&address),
            Vendor::Bedrock if address.is_empty() => base_url(&cloud::bedrock_address(variables)?, preset.url_suffix),
            Vendor::Vertex => cloud::vertex_url(&address, variables)?,
            _ => base_url(&address, preset.url_suffix),
        };
        let base =
            base.ok_or_else(|| format!("set {url_setting} to an address that starts with https:// or http://"))?;
        let host = Preset::hosting(&base).map(|host| host.vendor);
        // These two protocols are spoken by many other servers.
        let is_generic = matches!(preset.vendor, Vendor::OpenAi | Vendor::Anthropic);
        let vendor = if is_generic { host.unwrap_or(Vendor::Other) } else { preset.vendor };
        let protocol = match (preset.vendor, vendor) {
            (Vendor::Anthropic, _) => Protocol::Anthropic,
            (_, Vendor::OpenAi) => Protocol::Responses,
            _ => Protocol::Chat,
        };
        let key_setting = preset.key_variables[0].0;
        let mut endpoint = Self::new(name, vendor, protocol, base, url_setting.into(), key_setting.into())?;
        match preset.key_variables.iter().find_map(|&(variable, header)| Some((variable, variables(variable)?, header)))
        {
            Some((variable, value, header)) => endpoint.set_key(Key::new(variable, &value), header)?,
            None if vendor == Vendor::Bedrock => {
                endpoint.signer = Some(Signer::aws(&endpoint.base, variables)?.into());
            }
            None if vendor == Vendor::Vertex => endpoint.signer = Some(Signer::google().into()),
            None if host.is_some_and(|host| host != Vendor::Ollama) => return Err(missing_key(name, key_setting)),
            None => {}
        }
        if preset.vendor == Vendor::OpenAi {
            for (variable, header) in
                [("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")]
            {
                variables(variable).map_or(Ok(()), |value| endpoint.set_header(header, &value))?;
            }
        }
        Ok(endpoint)
    }

    /// Has messages point at the file that gave its address.
    pub fn with_settings_in(self, file: &str, key_setting: String) -> Self {
        Self { url_setting: format!("{} in {file}", self.url_setting), key_setting, ..self }
    }

    pub fn from_config(name: &str, named: &NamedEndpoint, variables: Variables<'_>) -> Result<Self, String> {
        let setting = |key: &str| format!("`endpoints.{name}.{key}` in config.yaml");
        let is_anthropic = named.protocol == Protocol::Anthropic;
        let base = base_url(named.url.trim(), if is_anthropic { "/v1" } else { "" })
            .ok_or_else(|| format!("set {} to an address that starts with https:// or http://", setting("url")))?;
        let vendor = Preset::hosting(&base).map_or(Vendor::Other, |host| host.vendor);
        let mut endpoint = Self::new(name, vendor, named.protocol, base, setting("url"), setting("key_env"))?;
        for (header, value) in &named.headers {
            endpoint.set_header(header, value)?;
            let mut typed = Typed::default();
            typed.header(header, value);
            typed.found.iter().for_each(|credential| secrets::guard(credential));
            endpoint.credentials.push(value.clone());
        }
        if let Some(variable) = &named.key_env {
            // Many keys would pass for a variable's name, so one that does not look like a name is not repeated.
            let is_name = !variable.contains(|c: char| c.is_ascii_lowercase());
            let wanted =
                if is_name { variable.clone() } else { format!("the variable named by {}", setting("key_env")) };
            let value = variables(variable).ok_or_else(|| missing_key(name, &wanted))?;
            let header = named.key_header.as_deref().or(is_anthropic.then_some("x-api-key"));
            endpoint.set_key(Key::new(variable, &value), header)?;
        }
        Ok(endpoint)
    }

    fn new(
        name: &str,
        vendor: Vendor,
        protocol: Protocol,
        base: Url,
        url_setting: String,
        key_setting: String,
    ) -> Result<Self, String> {
        let mut typed = Typed::default();
        typed.url(base.as_str());
        typed.found.iter().for_each(|credential| secrets::guard(credential));
        let mut endpoint = Self {
            name: name.into(),
            vendor,
            protocol,
            base,
            url_setting,
            key_setting,
            key: None,
            signer: None,
            limiter: Limiter::default(),
            headers: HeaderMap::new(),
            credentials: typed.found,
            client: OnceCell::new(),
            has_answered: AtomicBool::new(false),
        };
        endpoint.set_header("content-type", "application/json")?;
        if protocol == Protocol::Anthropic {
            endpoint.set_header("anthropic-version", ANTHROPIC_VERSION)?;
        }
        Ok(endpoint)
    }

    fn set_key(&mut self, key: Key, header: Option<&str>) -> Result<(), String> {
        if !key.expose().chars().all(|c| c.is_ascii_graphic()) {
            return Err(format!("{} holds a space or another character that no key has; paste it again", key.variable));
        }
        match header {
            Some(header) => self.set_header(header, key.expose())?,
            None => self.set_header("authorization", &format!("Bearer {}", key.expose()))?,
        }
        self.credentials.push(key.expose().into());
        self.key = Some(key);
        Ok(())
    }

    fn set_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (Ok(header), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(format!("the header `{name}` of {} holds a character that HTTP does not allow", self.name));
        };
        value.set_sensitive(true);
        self.headers.insert(header, value);
        Ok(())
    }

    /// Made on first use, since it may have to read the certificate store.
    pub async fn client(&self) -> Result<&Client, String> {
        let build = || async {
            let builder = http_client(&self.base, Redirects::Refuse).default_headers(self.headers.clone());
            let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?;
            built.map_err(|error| {
                format!("cannot set up HTTPS: {}; install CA certificates or set SSL_CERT_FILE", root_cause(&error))
            })
        };
        self.client.get_or_try_init(build).await
    }

    /// Posts `body`, or gets the URL when there is none.
    pub async fn send(&self, client: &Client, url: Url, body: Option<Vec<u8>>) -> reqwest::Result<Response> {
        let request = match body {
            Some(body) => client.request(Method::POST, url).body(body),
            None => client.request(Method::GET, url),
        };
        self.send_request(request).await
    }

    pub async fn send_request(&self, request: RequestBuilder) -> reqwest::Result<Response> {
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(response)
    }

    /// Tells a server that is down for a moment from an address where there is none.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn unreachable(&self, cause: &str) -> String {
        let advice = match self.vendor {
            _ if cause.contains("certificate") => {
                "add its certificate to the system's store or to SSL_CERT_FILE".into()
            }
            Vendor::Ollama => format!("start it with `ollama serve`, or check {}", self.url_setting),
            Vendor::Other => format!("check that the server is running, and {}", self.url_setting),
            _ => format!("check your network, HTTPS_PROXY and {}", self.url_setting),
        };
        format!("cannot reach {} at {}: {cause}; {advice}", self.name, shown(&self.base))
    }

    pub fn mask(&self, message: &str) -> String {
        secrets::mask_complaint(message, &self.credentials)
    }
}

fn missing_key(provider: &str, variable: &str) -> String {
    format!("{provider} needs an API key: set {variable}, or choose another model")
}
