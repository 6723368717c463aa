//! Signs requests for Bedrock and Vertex. Credentials are looked for when the first request is sent, and never earlier.

mod aws;
mod crypto;
mod google;
mod machine;

use reqsign_core::{Context, Error, OsEnv};
use reqwest::Url;
use reqwest::header::{HOST, HeaderMap};

pub(super) use aws::{SECRET_VARIABLES, bedrock_address};
pub(super) use google::vertex_url;

use super::failure::Failure;
use super::http::root_cause;
use super::presets::Variables;
use crate::text;

/// Keeps its credentials, and fetches new ones shortly before they run out.
pub(super) enum Signer {
    Aws(reqsign_core::Signer<reqsign_aws_v4::Credential>),
    Google(reqsign_core::Signer<reqsign_google::Credential>),
}

impl Signer {
    pub fn aws(base: &Url, variables: Variables<'_>) -> Result<Self, String> {
        aws::signer(context(), base, variables).map(Self::Aws)
    }

    pub fn google() -> Self {
        Self::Google(google::signer(context()))
    }

    /// The headers with which `body` may be posted to `url`. Only a renewal that fails is worth another attempt.
    pub async fn headers(&self, url: &Url, body: &[u8], has_worked: bool) -> Result<HeaderMap, Failure> {
        self.sign(url, body).await.map_err(|error| {
            let (cloud, advice) = match self {
                Self::Aws(_) => ("AWS", aws::ADVICE),
                Self::Google(_) => ("Google", google::ADVICE),
            };
            let cause = match root_cause(&error) {
                root if root == error.to_string() => root,
                root => format!("{error}: {root}"),
            };
            let cause = text::printable(&cause);
            if has_worked && error.is_retryable() {
                return Failure::Passing(format!("could not renew its {cloud} credentials ({cause})"));
            }
            Failure::NoCredentials(format!("cannot get {cloud} credentials ({cause}); {advice}"))
        })
    }

    async fn sign(&self, url: &Url, body: &[u8]) -> Result<HeaderMap, Error> {
        let (mut request, ()) = http::Request::post(url.as_str()).body(())?.into_parts();
        match self {
            Self::Aws(signer) => {
                request.extensions.insert(reqsign_aws_v4::PayloadHash::new(text::digest(body))?);
                signer.sign(&mut request, None).await?;
            }
            Self::Google(signer) => signer.sign(&mut request, None).await?,
        }
        // The client writes it, in the form that the connection's version of HTTP wants.
        request.headers.remove(HOST);
        Ok(request.headers)
    }
}

fn context() -> Context {
    let machine = machine::Machine;
    let context = Context::new().with_env(OsEnv).with_crypto(crypto::Crypto);
    context.with_file_read(machine).with_http_send(machine).with_command_execute(machine)
}

/// A region or a project goes into the address, where any other character could lead the credentials elsewhere.
fn name_in(variable: &str, variables: Variables<'_>, also: &[char]) -> Result<Option<String>, String> {
    match variables(variable) {
        Some(name) if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || also.contains(&c)) => {
            Err(format!("{variable} takes a name of letters, digits and hyphens"))
        }
        name => Ok(name),
    }
}

/// A metadata service that is down for a moment looks like one that is not there, so it may be asked again.
fn none_found() -> Error {
    Error::credential_invalid("none were found").set_retryable(true)
}
