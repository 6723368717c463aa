//! Vertex's address, and access tokens from Google's application default credentials.

use std::path::{Path, PathBuf};

use reqsign_core::{Context, Error, ProvideCredential, Result, Signer};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, OAuth2Credentials, RequestSigner,
    ServiceAccountTokenCredentialProvider, StaticCredentialProvider, VmMetadataCredentialProvider,
};
use reqwest::Url;
use serde_json::Value;

use super::{name_in, none_found};
use crate::provider::address::{base_url, with_route};
use crate::provider::presets::Variables;
use crate::secrets;

pub(super) const ADVICE: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// The crate's own chain passes over a broken file in silence, and would go on as the machine's account.
#[derive(Debug)]
struct Chain;

/// `address` is the user's own, if any: a host, or the whole URL of an endpoint.
pub(in crate::provider) fn vertex_url(
    address: &str,
    variables: Variables<'_>,
) -> std::result::Result<Option<Url>, String> {
    if address.contains("/endpoints/") {
        return Ok(base_url(address, ""));
    }
    let project = name_in("GOOGLE_CLOUD_PROJECT", variables, &['.', ':'])?
        .ok_or("vertex needs a project: set GOOGLE_CLOUD_PROJECT")?;
    let location = name_in("GOOGLE_CLOUD_LOCATION", variables, &[])?.unwrap_or("global".into());
    let address = match location.as_str() {
        _ if !address.is_empty() => address.into(),
        "global" => "https://aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        _ => format!("https://{location}-aiplatform.googleapis.com"),
    };
    let route = format!("projects/{project}/locations/{location}/endpoints/openapi");
    Ok(base_url(&address, "/v1").map(|root| with_route(&root, &route)))
}

pub(super) fn signer(context: Context) -> Signer<Credential> {
    Signer::new(context, Chain, RequestSigner::new("aiplatform"))
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let found = match credentials_file(context) {
            Some(path) => from_file(context, &path).await?,
            None => VmMetadataCredentialProvider::new().provide_credential(context).await.ok().flatten(),
        };
        secrets::guard(found.as_ref().and_then(Credential::token).ok_or_else(none_found)?.access_token());
        Ok(found)
    }
}

/// The one that the user names, or else the one that `gcloud` has written.
fn credentials_file(context: &Context) -> Option<PathBuf> {
    let path_in = |variable| context.env_var(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    path_in("GOOGLE_APPLICATION_CREDENTIALS").or_else(|| {
        let settings =
            if cfg!(windows) { path_in("APPDATA") } else { context.home_dir().map(|home| home.join(".config")) };
        let folder = path_in("CLOUDSDK_CONFIG").or(settings.map(|settings| settings.join("gcloud")))?;
        Some(folder.join("application_default_credentials.json")).filter(|path| path.exists())
    })
}

/// Trades what the file holds for an access token, at the address that the file gives.
async fn from_file(context: &Context, path: &Path) -> Result<Option<Credential>> {
    let unreadable = |error| Error::config_invalid("their file cannot be read").with_source(error);
    let text = &tokio::fs::read_to_string(path).await.map_err(unreadable)?;
    let file: Value = serde_json::from_str(text).map_err(|_| Error::config_invalid("their file is not JSON"))?;
    let field = |name: &str| file[name].as_str().unwrap_or_default();
    for secret in ["refresh_token", "client_secret", "private_key"] {
        secrets::guard(field(secret));
    }
    let token_url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    match field("type") {
        "authorized_user" => {
            let user = OAuth2Credentials::new(field("client_id"), field("client_secret"), field("refresh_token"));
            AuthorizedUserCredentialProvider::new(user).with_token_uri(token_url)?.provide_credential(context).await
        }
        "service_account" => {
            let account = ServiceAccountTokenCredentialProvider::from_provider(StaticCredentialProvider::new(text));
            account.with_token_uri(token_url)?.provide_credential(context).await
        }
        _ => StaticCredentialProvider::new(text).provide_credential(context).await,
    }
}
