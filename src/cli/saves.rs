//! Waits for one of a command's files to be saved with other content.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use crate::suite::{discover, read_text};
use crate::text::digest;
use crate::watch::Watch;

/// An editor saves in several steps, and a file is only worth reading after the last.
const DEBOUNCE: Duration = Duration::from_millis(100);

pub struct Saves {
    roots: Vec<PathBuf>,
    files: BTreeSet<PathBuf>,
    /// The digest of each file when it was last followed.
    seen: BTreeMap<PathBuf, Option<String>>,
    watch: Watch,
    touches: mpsc::Receiver<()>,
}

impl Saves {
    /// `roots` are suites, or folders in which one may appear.
    pub fn of(roots: &[PathBuf]) -> Result<Self> {
        let (touch, touches) = mpsc::channel(1);
        let watch = Watch::new(move |_| _ = touch.try_send(()))?;
        Ok(Self { roots: roots.into(), files: BTreeSet::new(), seen: BTreeMap::new(), watch, touches })
    }

    /// Adds `files`, and takes all as they are now.
    pub fn follow(&mut self, files: impl Iterator<Item = PathBuf>) -> Result<()> {
        self.files.extend(files);
        self.seen = self.contents();
        let folders = self.seen.keys().filter_map(|file| std::path::absolute(file).ok()?.parent().map(Path::to_owned));
        folders.chain(self.roots.iter().cloned()).try_for_each(|folder| self.watch.add(&folder))
    }

    /// A save that was made since they were followed counts too.
    pub async fn next(&mut self) {
        while self.contents() == self.seen {
            self.touches.recv().await;
            tokio::time::sleep(DEBOUNCE).await;
        }
    }

    fn contents(&self) -> BTreeMap<PathBuf, Option<String>> {
        let suites = self.roots.iter().filter_map(|root| discover(root).ok()).flat_map(|found| found.suites);
        let with_digest = |file: PathBuf| (file.clone(), read_text(&file).ok().map(digest));
        suites.chain(self.files.iter().cloned()).map(with_digest).collect()
    }
}
