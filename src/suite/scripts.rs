//! Digests of the files that a suite's commands name, so that an edit to a script is seen as an edit to the suite.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Check, Program, Suite, Target};
use crate::text;

const LARGEST_SCRIPT: u64 = 1 << 20;
/// A program is more likely to write these than to read them.
const LOG_ENDINGS: [&str; 4] = ["log", "out", "txt", "jsonl"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scripts {
    pub backend: String,
    pub checks: String,
    pub live_tools: String,
}

impl Scripts {
    /// `None` when no command names a file.
    pub fn of(suite: &Suite, live_tools: bool) -> Option<Self> {
        let [backend, checks, live_tools] = named(suite, live_tools).map(digest);
        let scripts = Self { backend, checks, live_tools };
        (scripts != Self::default()).then_some(scripts)
    }

    pub fn files(suite: &Suite) -> impl Iterator<Item = PathBuf> + use<> {
        named(suite, true).into_iter().flatten()
    }
}

/// The scripts of the back end, of the checks and of the live tools.
fn named(suite: &Suite, live_tools: bool) -> [Vec<PathBuf>; 3] {
    let checks = suite.scenarios.iter().flat_map(|scenario| scenario.all_checks()).flat_map(|checks| checks.iter());
    let checks = checks.filter_map(|check| if let Check::CheckCommand(program) = check { Some(program) } else { None });
    let tools = suite.agent.tools.iter().filter(|_| live_tools);
    let tools =
        tools.filter_map(|tool| if let Some(Target::Command(program)) = &tool.live { Some(program) } else { None });
    [named_by(&suite.backend), named_by(checks), named_by(tools)]
}

fn named_by<'a>(programs: impl IntoIterator<Item = &'a Program>) -> Vec<PathBuf> {
    let is_log = |word: &Path| word.extension().is_some_and(|ending| LOG_ENDINGS.iter().any(|log| ending == *log));
    let named = programs.into_iter().flat_map(|program| {
        let words = program.argv.iter().map(Path::new);
        words.filter(|word| word.is_relative() && !is_log(word)).map(|word| program.dir.join(word))
    });
    let is_script = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SCRIPT);
    named.collect::<BTreeSet<_>>().into_iter().filter(is_script).collect()
}

fn digest(scripts: Vec<PathBuf>) -> String {
    // A checkout on Windows has other line endings.
    let bytes: Vec<u8> =
        scripts.iter().filter_map(|path| std::fs::read(path).ok()).flatten().filter(|byte| *byte != b'\r').collect();
    if bytes.is_empty() { String::new() } else { text::digest(bytes)[..16].into() }
}
