//! Edits to a suite's list of scenarios.

use serde_json::{Value, json};

use super::document::{Document, EditError, meaning};
use super::outline::id_of;
use super::{emit, outline};
use crate::suite::tree::{Kind, Node};

/// Adds one scenario, given as a YAML mapping or a list of one, to the end of a suite in the suite's own style.
pub fn append_scenario(text: &str, scenario: &str) -> Result<String, EditError> {
    let (file, given) = (Document::parse(text)?, Document::parse(scenario)?);
    let ([new], None) = (given.root.items(), file.root.get("scenario")) else { return Err(EditError::Entangled) };
    if file.scenarios().iter().any(|other| id_of(other) == id_of(new)) {
        return Err(EditError::Repeated(id_of(new).into()));
    }
    let edited = match (file.root.get("scenarios"), file.scenarios().last()) {
        (Some(list), Some(last)) if file.is_flow(list) => file.after_flow(last, &file.flow(new, last.span.start)),
        (_, Some(last)) => file.after_block(last, &given.as_item(new, file.margin(file.dash(last)).len())),
        _ if file.is_flow(&file.root) => {
            let list = Node { kind: Kind::List([new.clone()].into()), span: 0..0 };
            file.set(&file.root, "scenarios", &list)
        }
        _ => {
            let item = given.as_item(new, file.margin(file.root.span.start).len() + 2);
            file.put(&file.root, "scenarios", format!("scenarios:\n{item}").trim_end())
        }
    };
    file.confirm(edited, |root| {
        root["scenarios"] = file.scenarios().iter().chain([new]).map(meaning).collect();
    })
}

/// Puts a copy after the scenario, and returns the text and the copy's id.
pub fn duplicate_scenario(text: &str, id: &str) -> Result<(String, String), EditError> {
    let file = Document::parse(text)?;
    let (list, index) = file.find(id)?;
    let node = &list.items()[index];
    let new_id = outline(text).unused_id(id_of(node));
    let span = if file.is_flow(list) { node.span.clone() } else { file.block_lines(node) };
    let old = node.get("id").map(|id| &id.span).filter(|id| span.contains(&id.start)).ok_or(EditError::Entangled)?;
    let written = if file.is_json() { json!(new_id).to_string() } else { emit::string(&new_id, true) };
    let copy = format!("{}{written}{}", &text[span.start..old.start], &text[old.end..span.end]);
    let edited = if file.is_flow(list) { file.after_flow(node, &copy) } else { file.after_block(node, &copy) };
    let edited = file.confirm(edited, |root| {
        let mut copy = meaning(node);
        copy["id"] = new_id.as_str().into();
        root["scenarios"].as_array_mut().into_iter().for_each(|all| all.insert(index + 1, copy.take()));
    })?;
    Ok((edited, new_id))
}

/// Given a case, it removes the whole scenario.
pub fn delete_scenario(text: &str, id: &str) -> Result<String, EditError> {
    let file = Document::parse(text)?;
    let (list, index) = file.find(id)?;
    let node = &list.items()[index];
    let edited = if file.is_flow(list) {
        file.without_flow(node.span.clone())
    } else {
        let lines = file.block_lines(node);
        let is_spaced = text[..lines.start].trim_end_matches(['\r', '\n']).len() + 1 < lines.start
            && text[..lines.start].lines().next_back() == Some("")
            && text[lines.end..].lines().next().is_none_or(str::is_empty);
        let start = if is_spaced { file.line_start(lines.start - 1) } else { lines.start };
        file.replace(start..lines.end, "")
    };
    file.confirm(edited, |root| {
        root["scenarios"].as_array_mut().into_iter().for_each(|all| _ = all.remove(index));
        if list.items().len() == 1 && !file.is_flow(list) {
            root["scenarios"] = Value::Null;
        }
    })
}
