//! Notices changes to a suite's files. It watches their folders, because editors replace a file to save it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

const CANNOT: &str = "changes to the files will not be noticed";

pub struct Watch {
    watcher: RecommendedWatcher,
    folders: HashSet<PathBuf>,
}

impl Watch {
    /// `touched` is called on another thread. Merely reading a file does not count.
    pub fn new(touched: impl Fn(PathBuf) + Send + 'static) -> Result<Self> {
        let hear =
            move |event: notify::Result<Event>| event.into_iter().flat_map(|event| event.paths).for_each(&touched);
        let watcher = RecommendedWatcher::new(hear, Config::default().with_event_kinds(EventKindMask::CORE));
        Ok(Self { watcher: watcher.context(CANNOT)?, folders: HashSet::new() })
    }

    pub fn add(&mut self, folder: &Path) -> Result<()> {
        if folder.is_dir() && self.folders.insert(folder.into()) {
            self.watcher.watch(folder, RecursiveMode::NonRecursive).context(CANNOT)?;
        }
        Ok(())
    }
}
