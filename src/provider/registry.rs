//! Finds the model behind a name.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;

use super::catalog::models_of;
use super::cloud::SECRET_VARIABLES;
use super::endpoint::Endpoint;
use super::presets::{FORCED, PRESETS, Preset, Variables, Vendor};
use super::remote::RemoteModel;
use super::{Model, ProviderError, builtin};
use crate::config::Config;
use crate::home::Home;
use crate::suite::ModelId;
use crate::{secrets, text};

/// One per process, so that connections, rate limits and a loaded model are shared.
pub struct Providers {
    config: Config,
    config_path: PathBuf,
    /// The user's own first. One that cannot be used holds the reason.
    endpoints: Vec<(String, Result<Arc<Endpoint>, String>)>,
    models: Mutex<HashMap<ModelId, Arc<dyn Model>>>,
}

/// By provider, the variable of `.env` that gives its address, and the server there. Like that file, it holds for the
/// whole process.
static IN_ENV_FILE: Mutex<BTreeMap<&str, (&str, String)>> = Mutex::new(BTreeMap::new());

/// The user's `own` variables win over those `in_file`, and no key of theirs goes to an address that the file chose.
fn with_env_file(preset: &Preset, own: Variables<'_>, in_file: Variables<'_>) -> Result<Endpoint, String> {
    let keys = || preset.key_variables.iter().map(|(name, _)| *name);
    let has_address = |variables: Variables<'_>| preset.url_variables.iter().any(|name| variables(name).is_some());
    let has_key = |variables: Variables<'_>| keys().any(|name| variables(name).is_some());
    // A cloud finds credentials by itself, and its region and project are a part of its address.
    let is_cloud = matches!(preset.vendor, Vendor::Bedrock | Vendor::Vertex);
    let address = preset.url_variables.iter().find(|name| in_file(name).is_some());
    if let Some(&variable) = address.filter(|_| !is_cloud && !has_address(own)) {
        let key = preset.key_variables[0].0;
        let why = "an address from .env gets no key from anywhere else";
        let endpoint =
            Endpoint::from_preset(preset, in_file).map_err(|error| format!("{error} (in .env, since {why})"))?;
        let server = endpoint.base.origin().ascii_serialization();
        IN_ENV_FILE.lock().unwrap_or_else(PoisonError::into_inner).insert(preset.name, (variable, server));
        return Ok(endpoint.with_settings_in(".env", format!("{key} in .env, since {why}")));
    }
    let may_add = has_key(in_file) && !has_key(own);
    let added = |name: &str| in_file(name).filter(|_| may_add && !preset.url_variables.contains(&name));
    Endpoint::from_preset(preset, &|name| own(name).or_else(|| added(name))).map_err(|error| {
        let names_a_setting = error.split([' ', ',']).any(|word| in_file(word).is_some());
        if is_cloud && !may_add && names_a_setting {
            format!("{error} (in the environment, since .env counts only with a token of its own)")
        } else {
            error
        }
    })
}

impl Providers {
    /// Reads the environment and the user's config file. Touches no network.
    pub fn new(home: &Home) -> anyhow::Result<Self> {
        Self::with_variables(home, |name| std::env::var(name).ok())
    }

    /// As [`Providers::new`], with `variables` in place of the environment.
    pub fn with_variables(home: &Home, variables: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let config = Config::load(home)?;
        // Pasting and `.env` files leave these around a value.
        let is_stray = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}');
        let tidy = |value: &str| Some(value.trim_matches(is_stray).to_owned()).filter(|text| !text.is_empty());
        let (own, in_file) = (|name: &str| tidy(&variables(name)?), |name: &str| tidy(secrets::in_env_file(name)?));
        let mut endpoints = Vec::new();
        for (name, named) in &config.endpoints {
            let name = name.to_ascii_lowercase();
            let endpoint = Endpoint::from_config(&name, named, &|name| own(name).or_else(|| in_file(name)));
            endpoints.push((name, endpoint.map(Arc::new)));
        }
        for preset in PRESETS {
            if !endpoints.iter().any(|(name, _)| name == preset.name) {
                endpoints.push((preset.name.into(), with_env_file(preset, &own, &in_file).map(Arc::new)));
            }
        }
        Ok(Self { config, config_path: Config::path(home), endpoints, models: Mutex::default() })
    }

    /// The variable and the server, if it is `.env` that says where this model is.
    pub fn address_in_env_file(id: &ModelId) -> Option<(&'static str, String)> {
        let forced = FORCED.iter().find(|(name, ..)| *name == id.provider);
        let provider = forced.map_or(id.provider.as_str(), |(_, preset, _)| preset);
        IN_ENV_FILE.lock().unwrap_or_else(PoisonError::into_inner).get(provider).cloned()
    }

    /// Fails at once on an unknown provider or a missing key. Touches no network.
    pub fn connect(&self, id: &ModelId) -> Result<Arc<dyn Model>, ProviderError> {
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(model) = models.get(id) {
            return Ok(model.clone());
        }
        let model =
            if id.is_builtin() { builtin::connect(id)? } else { self.remote(id).map_err(ProviderError::Unusable)? };
        models.insert(id.clone(), model.clone());
        Ok(model)
    }

    /// What the configured providers offer: those with a key first, the built-in model last.
    pub async fn catalog(&self) -> Vec<ModelId> {
        let mut endpoints: Vec<&Endpoint> = self.usable().collect();
        endpoints.sort_by_key(|endpoint| endpoint.key.is_none());
        [join_all(endpoints.into_iter().map(models_of)).await.concat(), builtin::catalog()].concat()
    }

    /// Fails on a provider that does not exist, but not on one that only lacks its key.
    pub fn check_name(&self, id: &ModelId) -> Result<(), ProviderError> {
        let mut known =
            self.endpoints.iter().map(|(name, _)| name.as_str()).chain(FORCED.iter().map(|(name, ..)| *name));
        if id.is_builtin() || known.any(|name| name == id.provider) {
            return Ok(());
        }
        Err(ProviderError::Unusable(self.unknown_provider(&id.provider)))
    }

    /// Whether this variable is where some provider's key is kept, so that a suite must not get to read it.
    pub fn is_key_variable(&self, name: &str) -> bool {
        let preset = PRESETS.iter().flat_map(|preset| preset.key_variables).map(|(variable, _)| *variable);
        let named = self.config.endpoints.values().filter_map(|endpoint| endpoint.key_env.as_deref());
        named.chain(preset).chain(SECRET_VARIABLES).any(|variable| variable.eq_ignore_ascii_case(name))
    }

    fn usable(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().filter_map(|(_, endpoint)| endpoint.as_deref().ok())
    }

    fn remote(&self, id: &ModelId) -> Result<Arc<dyn Model>, String> {
        let find = |provider: &str| self.endpoints.iter().find(|(name, _)| name == provider);
        let forced = FORCED.iter().find(|(name, ..)| *name == id.provider && find(name).is_none());
        let provider = forced.map_or(id.provider.as_str(), |(_, preset, _)| preset);
        let endpoint = find(provider).ok_or_else(|| self.unknown_provider(provider))?.1.clone()?;
        let protocol = forced.map_or(endpoint.protocol, |(.., protocol)| *protocol);
        let unforced = ModelId { provider: provider.into(), name: id.name.clone() };
        let price = self.config.prices.get(id).or(self.config.prices.get(&unforced)).copied();
        Ok(Arc::new(RemoteModel::new(id.clone(), endpoint, protocol, price)))
    }

    fn unknown_provider(&self, provider: &str) -> String {
        let mut names: Vec<&str> = self.endpoints.iter().map(|(name, _)| name.as_str()).collect();
        names.extend(FORCED.iter().map(|(name, ..)| *name).chain(["builtin"]));
        let by_company = PRESETS.iter().find(|preset| preset.priced_as == provider).map(|preset: &Preset| preset.name);
        match by_company.or(text::closest(provider, names.iter().copied())) {
            Some(meant) => format!("unknown provider `{provider}`; did you mean `{meant}`?"),
            None => format!(
                "unknown provider `{provider}`; use one of {}, or add it to `endpoints` in {}",
                names.join(", "),
                self.config_path.display()
            ),
        }
    }
}
