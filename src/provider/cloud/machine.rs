//! How a credential chain reaches files, token services and the user's own credential program.

use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{CommandExecute, CommandOutput, Error, FileRead, HttpSend, Result};

use crate::provider::http::{Redirects, http_client, root_cause};

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Outside its cloud, nothing answers at a metadata service's address.
const METADATA_CONNECT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(super) struct Machine;

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        // The chain looks at the source to tell a missing file from a broken one.
        tokio::fs::read(path).await.map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        send(request).await.map_err(|error| Error::unexpected(root_cause(error.as_ref())).set_retryable(true))
    }
}

async fn send(request: http::Request<Bytes>) -> anyhow::Result<http::Response<Bytes>> {
    let request = reqwest::Request::try_from(request)?;
    let mut builder = http_client(request.url(), Redirects::Refuse).timeout(TIME_LIMIT);
    // Only the machine's own metadata services speak plain HTTP, and a proxy must not see what they hand out.
    if request.url().scheme() == "http" {
        builder = builder.no_proxy().connect_timeout(METADATA_CONNECT_LIMIT);
    }
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let response = client.execute(request).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut whole = http::Response::new(response.bytes().await?);
    (*whole.status_mut(), *whole.headers_mut()) = (status, headers);
    Ok(whole)
}

/// The program is the user's own, named by their cloud's settings, so nothing in its words or its output is changed.
impl CommandExecute for Machine {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let output = tokio::process::Command::new(program).args(args).stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            output.await.map_err(|error| Error::unexpected(format!("cannot run {program}")).with_source(error))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}
