//! Gets a model from its source into the cache, once.
//!
//! The quantised weights appear by a rename, so if they exist they are whole. Everything that writes holds the
//! folder's lock, which the system releases when a process dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::error::InstallError;
use super::network::Config;
use super::source::{CONFIG, HostedFile, Source, TOKENIZER, safetensors_in};
use super::{Watcher, download, quantise};
use crate::provider::Preparing;
use crate::text;

const LOCK_POLL: Duration = Duration::from_millis(100);

pub struct Installation {
    source: Source,
    /// This model's folder in the cache.
    dir: PathBuf,
}

/// What it takes to load a model.
pub struct Files {
    pub config: Config,
    pub tokenizer: PathBuf,
    pub weights: PathBuf,
}

impl Installation {
    pub fn new(source: Source, cache: &Path) -> Self {
        let name = match &source {
            Source::Hosted(hosted) => hosted.name.clone(),
            Source::Folder(folder) => format!("folder-{}", &text::digest(folder.as_os_str().as_encoded_bytes())[..12]),
        };
        Self { source, dir: cache.join(name) }
    }

    pub fn pending_download(&self) -> Option<u64> {
        let missing = self.files_to_fetch().iter().map(|file| file.bytes - download::bytes_held(&self.dir, file)).sum();
        (missing > 0).then_some(missing)
    }

    /// Does whatever remains to be done.
    pub fn complete(&self, watcher: &Watcher<'_>) -> Result<Files> {
        let weights = self.weights()?;
        // A finished installation is only read, so the cache may be read-only.
        if !weights.is_file() || !self.files_to_fetch().is_empty() {
            self.install(&weights, watcher).map_err(|error| error.explain(&self.dir))?;
        }
        let config = Config::read(&self.originals().join(CONFIG))?;
        Ok(Files { config, tokenizer: self.originals().join(TOKENIZER), weights })
    }

    fn install(&self, weights: &Path, watcher: &Watcher<'_>) -> Result<(), InstallError> {
        let _lock = self.lock(watcher)?;
        if let Source::Hosted(hosted) = &self.source {
            download::fetch(&hosted.url, &self.files_to_fetch(), &self.dir, watcher)?;
        }
        if !weights.is_file() {
            let config = Config::read(&self.originals().join(CONFIG))?;
            let unfinished = self.dir.join("unfinished.gguf");
            let written = quantise::convert(&safetensors_in(self.originals())?, &config, &unfinished, watcher);
            written.inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
            fs::rename(unfinished, weights)?;
        }
        // The download has served its purpose, as have weights made from a folder's earlier contents.
        for path in self.dir.read_dir()?.flatten().map(|entry| entry.path()) {
            if path != weights && path.extension().is_some_and(|kind| kind == "safetensors" || kind == "gguf") {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// Waits for any other process that is installing this model, and shows how its download goes.
    fn lock(&self, watcher: &Watcher<'_>) -> Result<File, InstallError> {
        fs::create_dir_all(&self.dir)?;
        let lock = File::create(self.dir.join("lock"))?;
        let total_bytes = self.files_to_fetch().iter().map(|file| file.bytes).sum::<u64>();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            }
            watcher.report(self.pending_download().map_or(Preparing::Loading, |missing| Preparing::Downloading {
                done_bytes: total_bytes.saturating_sub(missing),
                total_bytes,
            }))?;
        }
    }

    /// The folder that holds the model's files as they were published.
    fn originals(&self) -> &Path {
        match &self.source {
            Source::Hosted(_) => &self.dir,
            Source::Folder(folder) => folder,
        }
    }

    /// The name follows a folder's contents, so that changed weights are quantised again.
    fn weights(&self) -> Result<PathBuf> {
        let Source::Folder(folder) = &self.source else { return Ok(self.dir.join("weights.gguf")) };
        let mut stamps = Vec::new();
        for file in safetensors_in(folder)?.into_iter().chain([folder.join(CONFIG)]) {
            let facts = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
            stamps.push((file, facts.len(), facts.modified()?));
        }
        Ok(self.dir.join(format!("weights-{}.gguf", &text::digest(format!("{stamps:?}"))[..12])))
    }

    fn files_to_fetch(&self) -> Vec<&HostedFile> {
        let Source::Hosted(hosted) = &self.source else { return Vec::new() };
        let quantised = self.weights().is_ok_and(|weights| weights.is_file());
        let needed = |file: &&HostedFile| !(quantised && file.name.ends_with(".safetensors"));
        hosted.files.iter().filter(needed).filter(|file| !self.dir.join(&file.name).is_file()).collect()
    }
}
