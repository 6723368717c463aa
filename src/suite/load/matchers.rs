//! Reads what a call, the state or a reply is matched against, and refuses what could never match.

use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::reader::{Reader, suggest};
use crate::suite::template::placeholders;
use crate::suite::tree::{Kind, Node};
use crate::suite::value::plain_value;
use crate::suite::{ANY, Matcher, Shape, Tool};
use crate::text::{closest, excerpt};

/// What the values belong to.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// One that cannot match makes the check useless, so it is held to the schema.
    Check,
    /// A rule may answer what a real system was once sent, whether or not that fits the schema.
    Rule,
}

impl Reader<'_> {
    pub fn arguments(self, node: &Node, tool: Option<&Tool>, place: Place) -> Option<Map<String, Value>> {
        let shape = Shape::of(tool.map_or(ANY, |tool| &tool.parameters));
        if let Some(tool) = tool {
            self.refuse_unknown(node, shape, &format!("`{}` has no argument", tool.name));
        }
        self.wanted_fields(node, shape, place)
    }

    /// With no schema to refuse it, `{amount: {$gte: 500}}` would be read as data that no call ever has.
    pub fn refuse_foreign_matchers(self, args: &Node, tool: Option<&Tool>) {
        let shape = Shape::of(tool.map_or(ANY, |tool| &tool.parameters));
        let is_foreign = |[key, operand]: &[Node; 2]| {
            let is_operator = key.name().starts_with('$') || Matcher::named(&format!("${}", key.name())).is_some();
            is_operator && meant_matcher(key.name()).is_none() && !operand.items().iter().any(Node::is_map)
        };
        for [name, value] in args.entries().iter().filter(|[name, _]| shape.property(name.name()).is_unknown()) {
            if let Some([key, _]) = value.entries().first().filter(|_| value.entries().iter().all(is_foreign)) {
                let matchers: Vec<&str> = Matcher::VARIANTS.iter().map(|matcher| matcher.into_str()).collect();
                let (matchers, name) = (matchers.join(", "), name.name());
                let help =
                    format!("use {matchers}; or, if the tool takes this as data, declare `{name}` in its `parameters`");
                self.report(key, format!("`{}` is not a matcher", excerpt(key.name(), 40)), help);
            }
        }
    }

    pub fn wanted_state(self, node: &Node) -> Option<Map<String, Value>> {
        self.wanted_fields(node, Shape::of(ANY), Place::Check)
    }

    pub fn wanted_fields(self, node: &Node, shape: Shape, place: Place) -> Option<Map<String, Value>> {
        if !node.is_map() {
            return self.object(node, ANY);
        }
        let entries = node.entries().iter().filter(|entry| self.is_whole_entry(entry)).filter_map(|[key, value]| {
            self.spend(key, key.name().len())?;
            if Matcher::named(key.name()).is_some() {
                let help = format!("write it as the value of a key: {{amount: {{{}: …}}}}", key.name());
                return self.refuse(key, "a matcher cannot stand among keys", help);
            }
            Some((key.name().to_owned(), self.wanted(value, shape.property(key.name()), place)?))
        });
        Some(entries.collect())
    }

    fn wanted(self, node: &Node, shape: Shape, place: Place) -> Option<Value> {
        self.spend(node, 0)?;
        let value = match &node.kind {
            Kind::Map(entries) if entries.iter().any(|[key, _]| meant_matcher(key.name()).is_some()) => {
                return self.matchers(node, shape, place);
            }
            Kind::Map(_) => {
                if place == Place::Check {
                    self.refuse_unknown(node, shape, "this argument has no field");
                }
                self.wanted_fields(node, shape, place)?.into()
            }
            Kind::List(items) => items.iter().filter_map(|item| self.wanted(item, shape.items(), place)).collect(),
            Kind::Plain(_) | Kind::Quoted(_) => self.shaped(node, shape)?,
        };
        if place == Place::Check && !is_template(&value) {
            self.refuse_misfit(node, &value, shape);
        }
        Some(value)
    }

    fn matchers(self, node: &Node, shape: Shape, place: Place) -> Option<Value> {
        let mut read = Map::new();
        for [key, operand] in node.entries() {
            let Some(matcher) = Matcher::named(key.name()) else {
                let help = suggest(key.name(), Matcher::VARIANTS.iter().map(|matcher| matcher.into_str()));
                return self.refuse(key, format!("`{}` is not a matcher", excerpt(key.name(), 40)), help);
            };
            let (value, fits) = match matcher {
                Matcher::AnyOrder => (self.wanted(operand, shape, place)?, &["array"][..]),
                Matcher::Matches => (self.pattern(operand)?.into(), &["string", "number", "integer"][..]),
                Matcher::AtLeast | Matcher::AtMost => {
                    (self.data(operand, &json!({"type": "number"}))?, &["number", "integer", "string"][..])
                }
            };
            match matcher {
                _ if is_template(&value) => {}
                Matcher::AnyOrder if !value.is_array() => return self.expected(operand, "a list", ""),
                Matcher::AtLeast | Matcher::AtMost if !value.is_number() => {
                    return self.expected(operand, "a number", "for a date or other text, use `$matches`");
                }
                _ => {}
            }
            let types = shape.types();
            if !types.is_empty() && !types.iter().any(|kind| fits.contains(kind)) {
                let message = format!("`{}` can never match a value of type {}", key.name(), types.join(" or "));
                return self.refuse(key, message, "");
            }
            read.insert(matcher.into_str().into(), value);
        }
        let bound = |matcher: Matcher| read.get(matcher.into_str()).and_then(Value::as_f64);
        if bound(Matcher::AtLeast).zip(bound(Matcher::AtMost)).is_some_and(|(least, most)| least > most) {
            return self.refuse(node, "no number is in this range", "`$at_least` must not be above `$at_most`");
        }
        Some(read.into())
    }

    fn refuse_unknown(self, node: &Node, shape: Shape, lacks: &str) {
        let Some(known) = shape.closed_properties() else { return };
        for entry @ [key, _] in node.entries() {
            if !known.clone().any(|name| name == key.name()) && self.is_whole_entry(entry) {
                self.report(key, format!("{lacks} `{}`", key.name()), suggest(key.name(), known.clone()));
            }
        }
    }

    fn refuse_misfit(self, node: &Node, value: &Value, shape: Shape) {
        let (what, kinds): (_, &[&str]) = match value {
            // It stands for an argument that is left out.
            Value::Null => return,
            Value::Bool(_) => ("true or false", &["boolean"]),
            Value::Number(_) => ("a number", &["number", "integer"]),
            // An integer too long for 64 bits is kept as its digits.
            Value::String(text)
                if text.len() > 18 && text.trim_start_matches('-').bytes().all(|b| b.is_ascii_digit()) =>
            {
                return;
            }
            Value::String(_) => ("text", &["string"]),
            Value::Array(_) => ("a list", &["array"]),
            Value::Object(_) => ("a mapping", &["object"]),
        };
        let types = shape.types();
        if !types.is_empty() && !types.iter().any(|kind| kinds.contains(kind)) {
            let is_quoted = value.as_str().is_some_and(|text| !plain_value(text).is_string());
            let message = format!("this is {what} and the schema says {}, so it would never match", types.join(" or "));
            return self.report(node, message, if is_quoted { "remove the quotes" } else { "" });
        }
        // A value far from every choice may be what the agent is feared to invent.
        let choices = shape.choices();
        let meant = value.as_str().and_then(|text| closest(text, choices.iter().filter_map(Value::as_str)));
        if let Some(meant) = meant.filter(|_| !choices.contains(value)) {
            self.report(
                node,
                "this is not one of the values that the schema allows",
                format!("did you mean `{meant}`?"),
            );
        }
    }
}

/// The matcher that `key` is, or is a slip for. Other keys with a `$`, such as a query's `$gt`, are data.
fn meant_matcher(key: &str) -> Option<Matcher> {
    let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let is_near = |matcher: &Matcher| strsim::damerau_levenshtein(&letters(key), &letters(matcher.into_str())) <= 1;
    key.starts_with('$').then(|| Matcher::VARIANTS.iter().copied().find(is_near))?
}

/// It is filled in later, so its type is not known yet.
fn is_template(value: &Value) -> bool {
    value.as_str().is_some_and(|text| placeholders(text).next().is_some())
}
