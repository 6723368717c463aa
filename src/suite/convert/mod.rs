//! Makes a suite of another tool's tests. Whatever is left out or changed is named, in the suite and beside it.

mod adk;
mod assertions;
mod promptfoo;
mod providers;
mod references;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::load::cannot_read;
use super::value::plain_data;
use super::write::{entry_yaml, item_yaml};
use super::{Loader, Problems, read_text, tree};
use crate::formats::log::FileKind;
use crate::text::{excerpt, some_of};

pub struct Converted {
    /// The suite, as YAML that names no other file.
    pub text: String,
    pub notes: Vec<String>,
    /// No test and no check was left out.
    pub is_whole: bool,
}

type Object = Map<String, Value>;

/// A suite while it is being made.
#[derive(Default)]
struct Conversion {
    /// The folder that the file's paths start from.
    dir: PathBuf,
    settings: Object,
    scenarios: Vec<Object>,
    ids: IndexSet<String>,
    /// The variables that an HTTP agent is sent, each with the template that gives its value in a test.
    sent: IndexMap<String, String>,
    /// Each remark, with the tests that it is about.
    notes: IndexMap<String, Vec<String>>,
    has_losses: bool,
    /// The provider has code that changes each reply before it is checked.
    transforms_replies: bool,
}

pub fn convert(path: &Path) -> Result<Converted> {
    let (name, text) = (path.to_string_lossy(), read_text(path));
    let kind = FileKind::of(text.as_deref().unwrap_or_default(), &name);
    let mut conversion = Conversion { dir: path.parent().unwrap_or(path).into(), ..Conversion::default() };
    match (kind, data_in(path)) {
        (Some(FileKind::AdkEvalSet), file) => adk::read(&file?, &mut conversion),
        (Some(FileKind::Promptfoo), file) => promptfoo::read(&file?, &mut conversion)?,
        // Its tests may be lacking, or the whole file may be on one line.
        (_, Ok(file)) if ["prompts", "providers"].iter().all(|key| file.get(key).is_some()) => {
            promptfoo::read(&file, &mut conversion)?;
        }
        (Some(kind), _) if path.is_file() => bail!("{name}: {}", kind.advice(&name)),
        (_, file) => return file.and(Err(anyhow!("{name} is neither a promptfoo config nor an ADK eval set"))),
    }
    conversion.finish(&name)
}

fn data_in(path: &Path) -> Result<Value> {
    let text = read_text(path).map_err(|error| anyhow!(cannot_read(path, &error)))?.replace("\r\n", "\n");
    Ok(plain_data(&tree::parse_records(path, &text).map_err(|problem| Problems::from(*problem))?))
}

/// A list's items. Any other value is a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Adds to the list under `key`.
fn push(object: &mut Object, key: &str, item: Value) {
    if let Value::Array(items) = object.entry(key).or_insert(json!([])) {
        items.push(item);
    }
}

/// Adds a criterion that has to be met on its own, as each check of the other tools has.
fn require(scenario: &mut Object, label: &str, description: String) {
    let key = format!("criterion_{}", scenario.get("rubric").map_or(0, |all| items(all).len()) + 1);
    let label = excerpt(label, 60);
    let description = Some(description).filter(|text| *text != label);
    let criterion = json!({"key": key, "label": label, "description": description, "required": true});
    push(scenario, "rubric", super::write::tidy(criterion));
}

impl Conversion {
    /// `test` is empty for a remark on the whole file.
    fn note(&mut self, test: &str, remark: impl Into<String>) {
        let tests = self.notes.entry(remark.into()).or_default();
        if !test.is_empty() && tests.last().is_none_or(|last| last != test) {
            tests.push(test.into());
        }
    }

    /// For a test or a check, without which the suite asks less than the file did.
    fn lose(&mut self, test: &str, what: impl std::fmt::Display) {
        self.has_losses = true;
        self.note(test, format!("Left out: {what}"));
    }

    /// Names the keys of `object` that hold something and are not `known`. Their values may be secrets.
    fn note_others(&mut self, test: &str, place: &str, object: &Value, known: &[&str]) {
        let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
        for (key, value) in object.as_object().into_iter().flatten() {
            if !known.contains(&key.as_str()) && !is_empty(value) {
                self.note(test, format!("Not carried over: `{}` of {place}", excerpt(key, 60)));
            }
        }
    }

    fn new_id(&mut self, title: &str, number: usize) -> String {
        let words = title.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let id: String = words.take(8).collect::<Vec<_>>().join("-").chars().take(45).collect();
        let id = if id.is_empty() { format!("test-{number}") } else { id };
        let mut choices = std::iter::once(id.clone()).chain((2..).map(|count| format!("{id}-{count}")));
        choices.find(|choice| self.ids.insert(choice.clone())).unwrap_or_default()
    }

    /// A scenario that would not load is kept as a comment, so that the rest can be played and it can be mended.
    fn finish(mut self, source: &str) -> Result<Converted> {
        let (mut scenarios, mut sound) = (String::new(), 0);
        let agent = self.settings.get("agent").cloned().unwrap_or(json!({"command": "agent"}));
        for scenario in std::mem::take(&mut self.scenarios) {
            let (id, yaml) = (text_of(&scenario["id"]), item_yaml(&scenario.into()));
            let (path, text) =
                (PathBuf::from("converted.yaml"), format!("{}scenarios:\n{yaml}", entry_yaml("agent", &agent)));
            match (Loader { unsaved: [(path.clone(), text)].into(), agent: None }).suite(path) {
                Ok(_) => (scenarios, sound) = (scenarios + &yaml, sound + 1),
                Err(problems) => {
                    self.lose(&id, format!("a test, kept as a comment, since {}", problems[0].message));
                    scenarios.extend(yaml.lines().map(|line| format!("# {line}\n")));
                }
            }
        }
        if sound == 0 {
            self.lose("", "everything, since no test could be carried over");
        }
        let note = |(remark, tests): (&String, &Vec<String>)| {
            let about = if tests.is_empty() { String::new() } else { format!(" ({})", some_of(tests)) };
            crate::secrets::mask(format!("{}{about}.", excerpt(remark, 400)))
        };
        let notes: Vec<String> = self.notes.iter().map(note).collect();
        let heading = std::iter::once(format!("Converted from {}.", excerpt(source, 200))).chain(notes.iter().cloned());
        let mut text: String = heading.map(|line| format!("# {}\n", crate::text::printable(&line))).collect();
        text.extend(self.settings.iter().map(|(key, value)| entry_yaml(key, value)));
        Ok(Converted { text: format!("{text}scenarios:\n{scenarios}"), notes, is_whole: !self.has_losses })
    }
}
