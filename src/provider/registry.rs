//! Finds the model behind a name.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;

use super::catalog::models_of;
use super::cloud::SECRET_VARIABLES;
use super::endpoint::Endpoint;
use super::presets::{FORCED, PRESETS, Preset};
use super::remote::RemoteModel;
use super::{Model, ProviderError, builtin};
use crate::config::Config;
use crate::home::Home;
use crate::suite::ModelId;
use crate::text;

/// One per process, so that connections, rate limits and a loaded model are shared.
pub struct Providers {
    config: Config,
    config_path: PathBuf,
    /// The user's own first. One that cannot be used holds the reason.
    endpoints: Vec<(String, Result<Arc<Endpoint>, String>)>,
    models: Mutex<HashMap<ModelId, Arc<dyn Model>>>,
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
        let tidy =
            |name: &str| Some(variables(name)?.trim_matches(is_stray).to_owned()).filter(|text| !text.is_empty());
        let mut endpoints = Vec::new();
        for (name, named) in &config.endpoints {
            let name = name.to_ascii_lowercase();
            let endpoint = Endpoint::from_config(&name, named, &tidy);
            endpoints.push((name, endpoint.map(Arc::new)));
        }
        for preset in PRESETS {
            if !endpoints.iter().any(|(name, _)| name == preset.name) {
                endpoints.push((preset.name.into(), Endpoint::from_preset(preset, &tidy).map(Arc::new)));
            }
        }
        Ok(Self { config, config_path: Config::path(home), endpoints, models: Mutex::default() })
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
