//! Edits to the file that defines an agent. Each one touches only the values that differ.

use serde_json::{Map, Value, json};

use super::document::{Document, EditError, Item, meaning};
use super::outline::agent_of;
use super::{emit, values};
use crate::suite::tree::Node;
use crate::suite::{Agent, MockRule, ModelId, Role, Tool};

/// One step on the way from an agent to a value in it.
#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Item(usize),
}

const TOOLS: Step = Step::Key("tools");

/// Sets a key of the inline agent if there is one, and otherwise of the file. `None` removes the key.
pub fn set_agent_value(text: &str, key: &str, value: Option<&Value>) -> Result<String, EditError> {
    set(text, &[], key, value, None)
}

/// Adds a last rule to a tool's `mock`, or with `replaces` makes it the only one.
pub fn add_mock_rule(text: &str, tool: &str, rule: &MockRule, replaces: bool) -> Result<String, EditError> {
    let (listed, rule) = (listed_names(text)?, values::rule(rule));
    let Some(at) = listed.iter().position(|name| name == tool) else {
        let entry = Item::New(json!({"name": tool, "mock": [rule]}));
        return arrange(text, &[], "tools", &(0..listed.len()).map(Item::Kept).chain([entry]).collect::<Vec<_>>());
    };
    let (path, _) = place_in_tool(text, at, "mock")?;
    let file = Document::parse(text)?;
    let rules =
        find(&file, &path)?.0.get("mock").filter(|it| !replaces && !it.is_null()).map_or(0, |it| it.items().len());
    arrange(text, &path, "mock", &(0..rules).map(Item::Kept).chain([Item::New(rule)]).collect::<Vec<_>>())
}

/// A suite's settings under another name and with no scenarios. `moved` gives the new way to a file that it names.
pub fn as_empty_suite(text: &str, name: &str, moved: impl Fn(&str) -> String) -> Result<String, EditError> {
    let at_root = |text: &str, key, value: Option<Value>| {
        let file = Document::parse(text)?;
        set_in(&file, (&file.root, String::new()), key, value.as_ref(), None)
    };
    let mut text = at_root(&at_root(text, "scenarios", None)?, "name", Some(name.into()))?;
    for key in ["agent", "state_file"] {
        let path = Document::parse(&text)?.root.get(key).and_then(Node::scalar).map(&moved);
        if let Some(path) = path {
            text = at_root(&text, key, Some(path.into()))?;
        }
    }
    let included = |list: &Node| list.items().iter().filter_map(Node::scalar).map(&moved).collect();
    if let Some(paths) = Document::parse(&text)?.root.get("include").map(included) {
        text = at_root(&text, "include", Some(paths))?;
    }
    Ok(text)
}

/// Names the model of a role, in the agent's file or else the suite's. An examiner's other keys stay.
pub fn set_model(text: &str, role: Role, model: &ModelId) -> Result<String, EditError> {
    let model = json!(model);
    if role == Role::Agent {
        return set_agent_value(text, "model", Some(&model));
    }
    let file = Document::parse(text)?;
    let examiner = entry(&file.root, role.name());
    match examiner.filter(|[_, settings]| !settings.entries().is_empty()) {
        Some([key, settings]) => set_in(&file, (settings, format!("/{}", key.name())), "model", Some(&model), None),
        None => set_in(&file, (&file.root, String::new()), role.name(), Some(&model), None),
    }
}

/// Edits the file that defines `current` to give it the model, parameters, variables, tools and prompt of `wanted`.
///
/// Tools keep their present mocks and addresses. One from `tools_file` is changed by an entry under `tools`, which
/// cannot remove or move it: see [`inline_tools`]. A prompt that has a file of its own is left for the caller to save.
pub fn restore_agent(text: &str, current: &Agent, wanted: &Agent) -> Result<String, EditError> {
    let settings = |agent: &Agent| {
        let prompt = current.prompt_file.is_none().then_some(&agent.prompt);
        let model = current.model().and(wanted.model()).and(agent.model());
        values::tidy(json!({"model": model, "prompt": prompt, "params": agent.params, "vars": *agent.vars}))
    };
    let mut text = change_keys(text, &[], &settings(current), &settings(wanted))?;
    text = list_tools(&text, current, wanted)?;
    for (at, name) in listed_names(&text)?.iter().enumerate() {
        if let Some((now, then)) = current.tool(name).zip(wanted.tool(name)) {
            text = change_tool(&text, at, &definition(now), &definition(then))?;
        }
    }
    Ok(text)
}

/// Writes the tools of `tools_file` out under `tools`, so that the exported file itself never has to change.
pub fn inline_tools(text: &str, current: &Agent) -> Result<String, EditError> {
    let listed = listed_names(text)?;
    let item = |tool: &Tool| {
        listed.iter().position(|name| *name == tool.name).map_or_else(|| Item::New(values::tool(tool)), Item::Kept)
    };
    let mut text = arrange(text, &[], "tools", &current.tools.iter().map(item).collect::<Vec<_>>())?;
    for (at, tool) in current.tools.iter().enumerate().filter(|(_, tool)| listed.contains(&tool.name)) {
        for (key, value) in values::tool(tool).as_object().into_iter().flatten() {
            let (path, written) = place_in_tool(&text, at, key)?;
            if written.is_none() {
                text = set(&text, &path, key, Some(value), None)?;
            }
        }
    }
    set_agent_value(&text, "tools_file", None)
}

/// The part of a tool that belongs to a version.
fn definition(tool: &Tool) -> Value {
    let Tool { description, parameters, strict, ends_conversation, .. } = tool;
    let mut definition = values::tidy(json!({"description": description, "ends_conversation": ends_conversation}));
    definition["parameters"] = parameters.clone();
    strict.iter().for_each(|strict| definition["strict"] = json!(strict));
    definition
}

/// Gives `tools` an entry for each tool that needs one, in the order of `wanted`.
fn list_tools(text: &str, current: &Agent, wanted: &Agent) -> Result<String, EditError> {
    let listed = listed_names(text)?;
    let item = |tool: &Tool| match (listed.iter().position(|name| *name == tool.name), current.tool(&tool.name)) {
        (Some(at), _) => Some(Item::Kept(at)),
        (None, Some(now)) => (definition(now) != definition(tool)).then(|| Item::New(json!({"name": tool.name}))),
        (None, None) => Some(Item::New(values::tool(tool))),
    };
    let items: Vec<Item> = wanted.tools.iter().filter_map(item).collect();
    // Entries that add to the tools of a file may stand in any order.
    let is_in_order = current.tools.iter().map(|tool| &tool.name).eq(wanted.tools.iter().map(|tool| &tool.name));
    if is_in_order && items.len() == listed.len() { Ok(text.into()) } else { arrange(text, &[], "tools", &items) }
}

fn listed_names(text: &str) -> Result<Vec<String>, EditError> {
    let file = Document::parse(text)?;
    let name = |tool: &Node| Some(tool.get("function").unwrap_or(tool).get("name")?.name().trim().to_owned());
    let tools = agent_of(&file.root).get("tools").map_or(&[][..], Node::items);
    Ok(tools.iter().map(|tool| name(tool).unwrap_or_default()).collect())
}

/// Makes the list under `key`, in the mapping at `path`, hold `items`.
fn arrange(text: &str, path: &[Step], key: &str, items: &[Item]) -> Result<String, EditError> {
    let file = Document::parse(text)?;
    let entry = find(&file, path)?.0.entry(key);
    let old = entry.map_or(&[][..], |[_, list]| list.items());
    let value = |item: &Item| match item {
        Item::Kept(at) => serde_json::from_str(&emit::json(&old[*at], None)).unwrap_or_default(),
        Item::New(value) => value.clone(),
    };
    let Some(entry) = entry.filter(|[_, list]| list.is_list() && !old.is_empty() && !items.is_empty()) else {
        return set(text, path, key, (!items.is_empty()).then(|| items.iter().map(value).collect()).as_ref(), None);
    };
    let says = |item: &Item| match item {
        Item::Kept(at) => meaning(&old[*at]),
        Item::New(value) => meaning(&emit::node_of(value)),
    };
    let (_, pointer) = find(&file, &[path, &[Step::Key(key)]].concat())?;
    file.confirm(file.arrange(entry, items), |root| {
        root.pointer_mut(&pointer).into_iter().for_each(|list| *list = items.iter().map(says).collect());
    })
}

fn change_tool(text: &str, at: usize, old: &Value, new: &Value) -> Result<String, EditError> {
    differing(old, new).try_fold(text.to_owned(), |text, key| {
        let (path, written) = place_in_tool(&text, at, key)?;
        change(&text, &path, written.unwrap_or(key), old.get(key), new.get(key), None)
    })
}

/// The mapping in which the tool at `at` has or would have `key`, and the key that stands for it there, if any does.
fn place_in_tool<'k>(text: &str, at: usize, key: &'k str) -> Result<(Vec<Step<'k>>, Option<&'k str>), EditError> {
    let file = Document::parse(text)?;
    let (outer, inner) = (vec![TOOLS, Step::Item(at)], vec![TOOLS, Step::Item(at), Step::Key("function")]);
    let names = if key == "parameters" { vec![key, "input_schema"] } else { vec![key] };
    for path in [&outer, &inner] {
        let map = find(&file, path).map(|(map, _)| map);
        if let Some(name) = names.iter().find(|name| map.as_ref().is_ok_and(|map| map.get(name).is_some())) {
            return Ok((path.clone(), Some(name)));
        }
    }
    let is_openais = ["description", "parameters", "strict"].contains(&key) && find(&file, &inner).is_ok();
    Ok((if is_openais { inner } else { outer }, None))
}

/// The keys of two objects whose values differ. The order of keys counts, since it is a part of a version.
fn differing<'v>(old: &'v Value, new: &'v Value) -> impl Iterator<Item = &'v str> {
    let keys = |value: &'v Value| value.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let all = keys(new).chain(keys(old).filter(|key| new.get(key).is_none()));
    all.filter(|key| old.get(key).map(Value::to_string) != new.get(key).map(Value::to_string))
}

/// Turns the mapping at `path`, which says `old`, into `new`.
fn change_keys(text: &str, path: &[Step], old: &Value, new: &Value) -> Result<String, EditError> {
    differing(old, new).try_fold(text.to_owned(), |text, key| {
        let later = new.as_object().into_iter().flat_map(Map::keys).skip_while(|other| *other != key).skip(1);
        let next = later.map(String::as_str).find(|other| old.get(other).is_some());
        change(&text, path, key, old.get(key), new.get(key), next)
    })
}

/// Goes into a mapping that is written just as it is read, and replaces anything else whole.
fn change(
    text: &str,
    path: &[Step],
    key: &str,
    old: Option<&Value>,
    new: Option<&Value>,
    next: Option<&str>,
) -> Result<String, EditError> {
    let (file, inside) = (Document::parse(text)?, [path, &[Step::Key(key)]].concat());
    if let (Some(old @ Value::Object(was)), Some(new @ Value::Object(is)), Ok((written, _))) =
        (old, new, find(&file, &inside))
        && written.entries().iter().map(|[key, _]| key.name()).eq(was.keys())
        && was.keys().any(|key| is.contains_key(key))
        && was.keys().filter(|key| is.contains_key(*key)).eq(is.keys().filter(|key| was.contains_key(*key)))
        && let Ok(edited) = change_keys(text, &inside, old, new)
    {
        return Ok(edited);
    }
    set(text, path, key, new, next)
}

/// Sets or removes `key` in the mapping at `path`. A new key goes before `next`, or else last.
fn set(text: &str, path: &[Step], key: &str, value: Option<&Value>, next: Option<&str>) -> Result<String, EditError> {
    let file = Document::parse(text)?;
    set_in(&file, find(&file, path)?, key, value, next)
}

fn set_in(
    file: &Document,
    (map, pointer): (&Node, String),
    key: &str,
    value: Option<&Value>,
    next: Option<&str>,
) -> Result<String, EditError> {
    let written = entry(map, key).map_or(key, |[written, _]| written.name());
    let node = value.map(emit::node_of);
    let edited = match (&node, entry(map, key), next.and_then(|next| entry(map, next))) {
        (Some(node), None, Some([next, _])) => file.insert(map, key, node, next),
        (Some(node), ..) => file.set(map, written, node),
        (None, Some(old), _) => file.remove(map, old),
        (None, None, _) => file.text.into(),
    };
    file.confirm(edited, |root| match (root.pointer_mut(&pointer), &node) {
        (Some(holder), Some(node)) if holder.is_object() || holder.is_null() => holder[written] = meaning(node),
        (Some(Value::Object(holder)), None) => _ = holder.remove(written),
        _ => {}
    })
}

/// The node at `path`, and the JSON pointer to it in what the file says.
fn find<'n>(file: &'n Document<'n>, path: &[Step]) -> Result<(&'n Node<'n>, String), EditError> {
    let mut node = agent_of(&file.root);
    let mut pointer = String::from(if std::ptr::eq(node, &file.root) { "" } else { "/agent" });
    for step in path {
        let (name, inner) = match *step {
            Step::Key(key) => entry(node, key).map(|[key, value]| (key.name().into(), value)),
            Step::Item(at) => node.items().get(at).map(|item| (at.to_string(), item)),
        }
        .ok_or(EditError::Entangled)?;
        // One tool alone need not stand in a list.
        if node.is_list() || matches!(step, Step::Key(_)) {
            pointer += &format!("/{}", name.replace('~', "~0").replace('/', "~1"));
        }
        node = inner;
    }
    Ok((node, pointer))
}

/// The user's own keys may differ in nothing but their spelling, so the exact one comes first.
fn entry<'n, 't>(map: &'n Node<'t>, key: &str) -> Option<&'n [Node<'t>; 2]> {
    map.entries().iter().find(|[written, _]| written.name() == key).or_else(|| map.entry(key))
}
