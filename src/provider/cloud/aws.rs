//! Bedrock's address, and the AWS credential chain.

use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner};
use reqsign_core::{Context, ProvideCredential, Signer};
use reqwest::Url;

use super::{name_in, none_found};
use crate::provider::presets::Variables;
use crate::secrets;

pub(in crate::provider) const SECRET_VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub(super) const ADVICE: &str = "set AWS_BEARER_TOKEN_BEDROCK or AWS_PROFILE, or run `aws sso login`";

#[derive(Debug)]
struct Chain(DefaultCredentialProvider);

pub(in crate::provider) fn bedrock_address(variables: Variables<'_>) -> Result<String, String> {
    Ok(format!("https://bedrock-runtime.{}.amazonaws.com", region(variables)?))
}

/// A signature names the service and the region, which AWS's own hosts spell out.
pub(super) fn signer(context: Context, base: &Url, variables: Variables<'_>) -> Result<Signer<Credential>, String> {
    let mut labels = base.host_str().unwrap_or_default().split('.');
    let service = labels.find(|label| ["bedrock-runtime", "bedrock-runtime-fips", "bedrock-mantle"].contains(label));
    let region = labels.next().map_or_else(|| region(variables), |label| Ok(label.into()))?;
    let service = service.filter(|service| *service == "bedrock-mantle").unwrap_or("bedrock");
    Ok(Signer::new(context, Chain(DefaultCredentialProvider::new()), RequestSigner::new(service, &region)))
}

fn region(variables: Variables<'_>) -> Result<String, String> {
    let set = ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| name_in(name, variables, &[]).transpose());
    set.unwrap_or_else(|| Err("bedrock needs a region: set AWS_REGION, such as us-east-1".into()))
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        let found = self.0.provide_credential(context).await?.ok_or_else(none_found)?;
        for secret in [&found.access_key_id, &found.secret_access_key].into_iter().chain(&found.session_token) {
            secrets::guard(secret);
        }
        Ok(Some(found))
    }
}
