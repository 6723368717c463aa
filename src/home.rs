//! Where Etude keeps things on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use directories::ProjectDirs;

/// The folders for runs and for configuration. `ETUDE_HOME` puts both in one place.
#[derive(Clone, Debug)]
pub struct Home {
    pub data: PathBuf,
    pub config: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        match std::env::var_os("ETUDE_HOME").filter(|dir| !dir.is_empty()) {
            Some(dir) => Ok(Self::at(dir)),
            None => {
                let dirs = project_dirs().context("cannot find your home folder; set ETUDE_HOME")?;
                Ok(Self { data: dirs.data_dir().into(), config: dirs.config_dir().into() })
            }
        }
    }

    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        Self { data: dir.clone(), config: dir }
    }
}

/// Models are large and can be fetched again, so they stay outside `ETUDE_HOME`.
pub fn model_cache() -> Result<PathBuf> {
    match std::env::var_os("ETUDE_MODEL_CACHE").filter(|dir| !dir.is_empty()) {
        Some(dir) => Ok(dir.into()),
        None => {
            let dirs = project_dirs().context("cannot find your cache folder; set ETUDE_MODEL_CACHE")?;
            Ok(dirs.cache_dir().join("models"))
        }
    }
}

/// Names the project that runs belong to: the git checkout around `dir`, or else `dir` itself. A folder called
/// `scenarios`, which need not exist yet, belongs with its subfolders to the one around it, where commands are typed.
pub fn project_of(dir: &Path) -> String {
    let dir = if dir.as_os_str().is_empty() { Path::new(".") } else { dir };
    if let Some(around) = dir.parent().filter(|_| !dir.exists()) {
        return project_of(around);
    }
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
    let root = dir.ancestors().find(|folder| folder.join(".git").exists());
    let around_scenarios = || dir.ancestors().find(|folder| folder.ends_with("scenarios"))?.parent();
    root.or_else(around_scenarios).unwrap_or(&dir).to_string_lossy().into_owned()
}

fn project_dirs() -> Option<ProjectDirs> {
    ProjectDirs::from("", "", "etude")
}
