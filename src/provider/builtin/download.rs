//! Fetches files of known size and checksum. A file grows as `NAME.part` and gets its name once verified.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::{Client, StatusCode, header};
use sha2::{Digest, Sha256};

use super::Watcher;
use super::error::InstallError;
use super::source::HostedFile;
use crate::provider::{Preparing, Redirects, http_client};

const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// How often progress is reported and cancellation noticed.
const TICK: Duration = Duration::from_millis(100);
const ADVICE: &str = "check your connection and try again (the download resumes), or set HF_ENDPOINT to a mirror";

/// How much of `file` an earlier download left in `dir`.
pub fn bytes_held(dir: &Path, file: &HostedFile) -> u64 {
    let size = |path: PathBuf| path.metadata().map(|facts| facts.len());
    size(partial(dir, file)).or_else(|_| size(dir.join(&file.name))).unwrap_or(0).min(file.bytes)
}

/// Blocks until every file is in `dir`. The caller holds the folder's lock.
pub fn fetch(url: &str, files: &[&HostedFile], dir: &Path, watcher: &Watcher<'_>) -> Result<(), InstallError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the download")?;
    let client = http_client(&url.parse().context("HF_ENDPOINT is not a URL")?, Redirects::Follow)
        .read_timeout(SILENCE_LIMIT)
        .build()
        .context("cannot set up HTTPS")?;
    let report = || {
        let done_bytes = files.iter().map(|file| bytes_held(dir, file)).sum();
        watcher.report(Preparing::Downloading { done_bytes, total_bytes: files.iter().map(|file| file.bytes).sum() })
    };
    for file in files {
        runtime.block_on(async {
            let mut transfer = std::pin::pin!(persist(&client, url, file, dir));
            let mut ticks = tokio::time::interval(TICK);
            loop {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => report()?,
                    outcome = &mut transfer => return outcome,
                }
            }
        })?;
        report()?;
        accept(file, dir, watcher)?;
    }
    Ok(())
}

fn partial(dir: &Path, file: &HostedFile) -> PathBuf {
    dir.join(format!("{}.part", file.name))
}

/// Reconnects for as long as each attempt gets further than the last.
async fn persist(client: &Client, url: &str, file: &HostedFile, dir: &Path) -> Result<(), InstallError> {
    let url = format!("{url}/{}", file.name);
    loop {
        let held = bytes_held(dir, file);
        if held == file.bytes {
            return Ok(());
        }
        let outcome = transfer(client, &url, held, file.bytes, &partial(dir, file)).await;
        if bytes_held(dir, file) <= held {
            outcome?;
            return Err(anyhow!("the server sent only part of {}; {ADVICE}", file.name).into());
        }
    }
}

async fn transfer(client: &Client, url: &str, held: u64, size: u64, path: &Path) -> Result<(), InstallError> {
    let mut request = client.get(url);
    if held > 0 {
        request = request.header(header::RANGE, format!("bytes={held}-"));
    }
    let mut response = request.send().await.and_then(|response| response.error_for_status()).map_err(explain)?;
    // A server that knows no ranges sends the whole file again.
    let mut written = if response.status() == StatusCode::PARTIAL_CONTENT { held } else { 0 };
    if response.content_length().is_some_and(|length| written.saturating_add(length) != size) {
        return Err(anyhow!("the server sent something other than the model, perhaps a sign-in page; {ADVICE}").into());
    }
    let mut output = if written == 0 { File::create(path)? } else { File::options().append(true).open(path)? };
    while written < size
        && let Some(chunk) = response.chunk().await.map_err(explain)?
    {
        output.write_all(&chunk)?;
        written += chunk.len() as u64;
    }
    Ok(())
}

/// Names the host alone, since the rest of an address may hold a signature.
fn explain(error: reqwest::Error) -> anyhow::Error {
    let host = error.url().and_then(|url| url.host_str()).map(|host| format!(" from {host}")).unwrap_or_default();
    let cause = anyhow::Error::from(error.without_url());
    anyhow!("cannot download the model{host}: {}; {ADVICE}", cause.root_cause())
}

fn accept(file: &HostedFile, dir: &Path, watcher: &Watcher<'_>) -> Result<(), InstallError> {
    let path = partial(dir, file);
    let mut input = File::open(&path)?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
    while let count @ 1.. = input.read(&mut buffer)? {
        watcher.check()?;
        hasher.update(&buffer[..count]);
    }
    drop(input);
    if format!("{:x}", hasher.finalize()) != file.sha256 {
        fs::remove_file(path)?;
        return Err(anyhow!("{} arrived damaged (its checksum is wrong) and was removed; try again", file.name).into());
    }
    Ok(fs::rename(path, dir.join(&file.name))?)
}
