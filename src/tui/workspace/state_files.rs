//! What the studio keeps between sessions, beside the runs: unsaved text, and where the user was.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::replacement::{Owner, replace};
use crate::suite::{ByRole, ModelId};
use crate::text;

/// A file as the editor has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    /// What was on disk when the editing began, against which other changes are merged.
    pub base: Arc<str>,
    pub text: Arc<str>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub suite_file: Option<PathBuf>,
    pub scenario: Option<String>,
    pub picked: ByRole<Option<ModelId>>,
    pub named: ByRole<Option<ModelId>>,
}

pub(super) struct StateFiles(PathBuf);

impl StateFiles {
    pub fn in_home(home: &Home) -> Self {
        Self(home.data.join("studio"))
    }

    pub fn unsaved(&self, of: &Path) -> Option<Edit> {
        read(&self.place("draft", of))
    }

    /// Text that no longer differs from its file need not be kept.
    pub fn keep_unsaved(&self, edit: &Edit) -> Result<()> {
        let place = self.place("draft", &edit.path);
        match edit.text == edit.base {
            true if place.exists() => Ok(std::fs::remove_file(place)?),
            true => Ok(()),
            false => self.write(&place, edit).context("unsaved text cannot be kept safe from a crash"),
        }
    }

    pub fn memory(&self, root: &Path) -> Option<Memory> {
        read(&self.place("place", root))
    }

    pub fn remember(&self, root: &Path, memory: &Memory) -> Result<()> {
        self.write(&self.place("place", root), memory)
    }

    fn place(&self, kind: &str, of: &Path) -> PathBuf {
        let of = of.canonicalize().unwrap_or_else(|_| of.into());
        self.0.join(format!("{kind}-{}.json", &text::digest(of.as_os_str().as_encoded_bytes())[..16]))
    }

    fn write(&self, place: &Path, value: &impl Serialize) -> Result<()> {
        std::fs::create_dir_all(&self.0)?;
        Ok(replace(place, Owner::Etude, &serde_json::to_vec(value)?)?)
    }
}

fn read<T: DeserializeOwned>(place: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(place).ok()?).ok()
}
