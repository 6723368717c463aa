//! What a promptfoo config takes from elsewhere: files, other parts of itself, and variables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::suite::load::cannot_read;
use crate::suite::template::{names, statements};
use crate::suite::{Vars, read_text, syntax};
use crate::text::excerpt;

const CODE: [&str; 7] = ["js", "cjs", "mjs", "ts", "py", "rb", "sh"];

/// `room` is the number of values that may still be copied.
pub fn with_references(value: &Value, file: &Value, room: &mut usize, depth: usize) -> Result<Value> {
    *room = room.checked_sub(1).filter(|_| depth < 100).context("its `$ref`s go in a circle, or copy too much")?;
    let target = value["$ref"].as_str().and_then(|reference| file.pointer(reference.strip_prefix('#')?));
    let mut copy = |inner| with_references(inner, file, room, depth + 1);
    match (target, value) {
        (Some(target), _) => copy(target),
        (_, Value::Array(items)) => items.iter().map(copy).collect(),
        (_, Value::Object(fields)) => fields.iter().map(|(key, item)| Ok((key, copy(item)?))).collect(),
        (_, other) => Ok(other.clone()),
    }
}

/// The file of data that `file://…` names.
pub fn path_of(reference: &str, dir: &Path) -> Result<PathBuf> {
    let name = reference.strip_prefix("file://").unwrap_or(reference);
    let is_code =
        CODE.iter().any(|ending| name.ends_with(&format!(".{ending}")) || name.contains(&format!(".{ending}:")));
    ensure!(!is_code, "{} is code, which is not run", excerpt(name, 80));
    ensure!(!name.contains("://"), "it comes from the web or a service; save it as a file");
    Ok(dir.join(name))
}

/// The files that a reference stands for, whose last part may have a `*`.
pub fn paths_of(reference: &str, dir: &Path) -> Result<Vec<PathBuf>> {
    let path = path_of(reference, dir)?;
    let Some((before, after)) = path.file_name().and_then(|name| name.to_str()?.split_once('*')) else {
        return Ok(vec![path]);
    };
    let folder = Path::new(".").join(path.parent().unwrap_or(dir));
    let fits = |name: &str| name.strip_prefix(before).is_some_and(|rest| rest.ends_with(after));
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> =
        entries.filter(|it| fits(&it.file_name().to_string_lossy())).map(|it| it.path()).collect();
    ensure!(!paths.is_empty(), "no file fits {}", excerpt(reference, 80));
    paths.sort();
    Ok(paths)
}

pub fn text_in(path: &Path) -> Result<String> {
    Ok(read_text(path).map_err(|error| anyhow!(cannot_read(path, &error)))?.replace("\r\n", "\n"))
}

pub fn rendered(text: &str, vars: &Vars) -> Result<String> {
    if !text.contains("{{") && statements(text).next().is_none() {
        return Ok(text.into());
    }
    ensure!(
        !names(text, "_conversation"),
        "it goes on from other tests through `_conversation`; list its `turns` instead"
    );
    syntax::render_nunjucks(text, vars).map_err(|error| anyhow!("in its template {}", error.message))
}
