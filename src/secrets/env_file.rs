//! A project's `.env`. Someone else may have written it, so it never enters the environment of this process or of a
//! child. Only a provider's settings and `${NAME}` are looked up in it.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

const MAX_BYTES: u64 = 1 << 20;

/// These stand for `$` and `\$` while a line is parsed, since the parser would copy the user's own variables in.
const DOLLAR: char = '\u{f8f0}';
const ESCAPED_DOLLAR: char = '\u{f8f1}';

static VALUES: OnceLock<HashMap<String, String>> = OnceLock::new();

/// Reads the `.env` in `folder`, if there is one. Returns what it had to pass over, in words that quote no value.
pub fn read_env_file(folder: &Path) -> Vec<String> {
    let (path, mut bytes) = (folder.join(".env"), Vec::new());
    // A Python virtual environment may have this name too.
    if !path.is_file() {
        return Vec::new();
    }
    let (values, faults) =
        match std::fs::File::open(&path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 > MAX_BYTES => (HashMap::new(), vec!["it is over 1 MiB".into()]),
            Ok(_) => parse(&encoding_rs::UTF_8.decode(&bytes).0),
            Err(error) => (HashMap::new(), vec![error.to_string()]),
        };
    values.iter().for_each(|(name, value)| super::remember_if_secret(name, value));
    let _ = VALUES.set(values);
    faults.into_iter().take(3).map(|fault| format!("Passed over in {}: {fault}.", path.display())).collect()
}

fn parse(text: &str) -> (HashMap<String, String>, Vec<String>) {
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let (mut values, mut faults, mut next, mut room) = (HashMap::new(), Vec::new(), 0, 4 * MAX_BYTES as usize);
    while let Some(line) = lines.get(next) {
        next += 1;
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (number, (name, written)) = (next, line.split_once('=').unwrap_or_default());
        let (name, written) = (name.strip_prefix("export ").unwrap_or(name).trim(), written.trim());
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            faults.push(format!("line {number} is not NAME=value"));
            continue;
        }
        let value = match written.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            Some(quote) => {
                let is_closed = written[1..].replace("\\\"", "").contains(quote);
                let more = lines[next..].iter().take(200).position(|line| line.contains(quote)).filter(|_| !is_closed);
                let more = &lines[next..more.map_or(next, |last| next + last + 1)];
                let whole = [&[written], more].concat().join("\n");
                // A Windows path has backslashes that escape nothing.
                let as_written = || Some(whole[1..].strip_suffix(quote).filter(|it| !it.contains(quote))?.into());
                value_of(&whole).or_else(as_written).inspect(|_| next += more.len())
            }
            // Other readers take spaces, quotes and backslashes in such a value as they are, and so users write them.
            None => Some(
                format!(" {written}").split(" #").next().unwrap_or_default().trim().replace('$', &DOLLAR.to_string()),
            ),
        };
        let Some(value) = value else {
            faults.push(format!("the quotes of {name}, on line {number}, do not enclose its value"));
            continue;
        };
        let left = std::cell::Cell::new(room);
        let earlier = |other: &str| {
            let value: &String =
                values.get(other).ok_or_else(|| anyhow::anyhow!("{other}, which no line above sets"))?;
            left.set(left.get().checked_sub(value.len()).ok_or_else(|| anyhow::anyhow!("too much text"))?);
            Ok(value.clone())
        };
        let value = value.replace(DOLLAR, "$");
        let expanded = if written.starts_with('\'') { Ok(value) } else { super::expand(&value, earlier) };
        room = left.get();
        match expanded {
            Ok(value) => _ = values.insert(name.to_owned(), value.replace(ESCAPED_DOLLAR, "$")),
            Err(error) => faults.push(format!("{name}, on line {number}, reads {error}")),
        }
    }
    values.retain(|_, value| !value.trim().is_empty());
    (values, faults)
}

/// Of a value in quotes, with any comment after it.
fn value_of(quoted: &str) -> Option<String> {
    let quoted =
        if quoted.starts_with('"') { quoted.replace("\\$", &ESCAPED_DOLLAR.to_string()) } else { quoted.into() };
    let line = format!("NAME={}\n", quoted.replace('$', &DOLLAR.to_string()));
    dotenvy::from_read_iter(line.as_bytes()).next()?.ok().map(|(_, value)| value)
}

/// What the file says, whatever the environment does.
pub fn in_env_file(name: &str) -> Option<&'static str> {
    VALUES.get()?.get(name).map(String::as_str)
}

pub fn env_file_entries() -> impl Iterator<Item = (&'static str, &'static str)> {
    VALUES.get().into_iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()))
}
