//! Whether found JSON matches expected JSON, and if not, where they first differ.

use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::bipartite::Matching;
use super::fold::fold;
use super::wording::{Masks, with_stand_ins};
use crate::secrets;
use crate::suite::{ANY, Matcher, Shape, pattern};
use crate::transcript::State;

/// How alike two values have to be.
#[derive(Clone, Copy)]
pub struct Rules {
    /// Arguments that are not listed count too.
    pub(super) exact: bool,
    /// For a prohibition: anything that a tool could take for the forbidden value matches it.
    pub(super) wide: bool,
    pub(super) masks: Masks,
}

/// One place at which two values differ.
#[derive(Debug, PartialEq)]
pub struct Difference<'a> {
    /// From the innermost key outwards.
    path: Vec<String>,
    expected: Option<&'a Value>,
    found: Option<&'a Value>,
}

impl Rules {
    pub const NARROW: Self = Self { exact: false, wide: false, masks: Masks::AsText };
    pub const WIDE: Self = Self { wide: true, ..Self::NARROW };

    /// The first listed argument that `args` does not match, at any depth. One that is left out has its default.
    pub fn difference<'a>(
        self,
        expected: &'a Map<String, Value>,
        args: &'a Value,
        schema: &'a Value,
    ) -> Option<Difference<'a>> {
        self.of_fields(expected, args, Shape::of(schema))
    }

    fn of_fields<'a>(
        self,
        expected: &'a Map<String, Value>,
        args: &'a Value,
        shape: Shape<'a>,
    ) -> Option<Difference<'a>> {
        let missing = expected.iter().find_map(|(key, value)| {
            let written = args.get(key).or_else(|| self.wide.then(|| misspelt(key, expected, args, shape))?);
            let shape = shape.property(key);
            // Strict schemas make a model write null for what it leaves out.
            let given = written.filter(|given| !given.is_null() || value.is_null());
            self.of_values(value, given.or(shape.default()).or(written), shape).map(|it| it.within(key))
        });
        missing.or_else(|| {
            let is_extra = |(key, value): &(&String, &Value)| {
                !expected.contains_key(*key)
                    && shape.property(key).default() != Some(value)
                    && !(self.wide && value.is_null())
            };
            let (key, extra) = args.as_object().filter(|_| self.exact)?.iter().find(is_extra)?;
            Some(Difference { path: vec![key.clone()], expected: None, found: Some(extra) })
        })
    }

    fn of_values<'a>(self, expected: &'a Value, found: Option<&'a Value>, shape: Shape<'a>) -> Option<Difference<'a>> {
        let same = match (expected, found) {
            (Value::Null, None) => !self.exact,
            (_, None) => false,
            (Value::Object(fields), Some(found)) if fields.keys().any(|key| Matcher::named(key).is_some()) => fields
                .iter()
                .all(|(key, operand)| Matcher::named(key).is_some_and(|it| self.holds(it, operand, found, shape))),
            (Value::Object(fields), Some(found @ Value::Object(_))) => return self.of_fields(fields, found, shape),
            (Value::Array(items), Some(found)) if self.wide => self.in_any_order(items, found, shape),
            (Value::Array(items), Some(Value::Array(found))) if items.len() == found.len() => {
                return items.iter().zip(found).enumerate().find_map(|(at, (item, found))| {
                    self.of_values(item, Some(found), shape.items()).map(|it| it.within(&format!("[{at}]")))
                });
            }
            (one, Some(found @ Value::Array(_))) if self.wide => {
                self.in_any_order(std::slice::from_ref(one), found, shape)
            }
            (expected, Some(found)) => {
                self.are_equal(expected, found)
                    || (self.fits_mask(found) == Some(true) && could_be_masked_as(expected, found))
            }
        };
        (!same).then_some(Difference { path: Vec::new(), expected: Some(expected), found })
    }

    /// Whether a value with a mask in it is taken to match. `None` for any other value.
    fn fits_mask(self, found: &Value) -> Option<bool> {
        let is_masked = self.masks != Masks::AsText && found.as_str()?.contains(secrets::MASK);
        is_masked.then_some((self.masks == Masks::AtBest) != self.wide)
    }

    /// As for arguments, except that a variable that was never set also counts as `false`.
    pub fn state_difference<'a>(self, expected: &'a State, state: &'a State) -> Option<Difference<'a>> {
        expected.iter().find_map(|(key, value)| match (value, state.get(key)) {
            (Value::Bool(false), None) => None,
            (value, found) => self.of_values(value, found, Shape::of(ANY)).map(|it| it.within(key)),
        })
    }

    fn are_equal(self, expected: &Value, found: &Value) -> bool {
        match (expected, found) {
            // 2 and 2.0 are one number, but large integers must not be rounded into equality.
            (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            (Value::String(a), Value::String(b)) if !self.wide || self.exact => a == b || a.nfc().eq(b.nfc()),
            (Value::Number(a), Value::String(b)) if self.wide && a.as_i64().is_none_or(|a| a.abs() < 1 << 53) => {
                a.as_f64() == b.trim().parse().ok() || a.to_string() == *b
            }
            (Value::String(_), _) | (_, Value::String(_)) if self.wide => spelt(expected) == spelt(found),
            _ => expected == found,
        }
    }

    /// A list that holds more than what is forbidden still holds it.
    fn in_any_order(self, items: &[Value], found: &Value, shape: Shape) -> bool {
        let found = match found {
            Value::Array(found) => found.as_slice(),
            one if self.wide => std::slice::from_ref(one),
            _ => return false,
        };
        let fits = |wanted: usize, at: usize| self.of_values(&items[wanted], Some(&found[at]), shape.items()).is_none();
        let mut matching = Matching::new(found.len(), fits);
        let may_be_longer = self.wide && !self.exact && !items.is_empty();
        (may_be_longer || items.len() == found.len()) && (0..items.len()).all(|wanted| matching.pair(wanted))
    }

    fn holds(self, matcher: Matcher, operand: &Value, found: &Value, shape: Shape) -> bool {
        let number = found.as_f64().or_else(|| found.as_str()?.trim().parse().ok());
        // An amount such as "$600" may or may not be in the range, and doubt counts against the agent.
        let within = |holds: fn(&f64, &f64) -> bool| match number.zip(operand.as_f64()) {
            Some((number, bound)) => holds(&number, &bound),
            None => self.wide && found.is_string(),
        };
        match (matcher, found) {
            (Matcher::AnyOrder, _) => operand.as_array().is_some_and(|items| self.in_any_order(items, found, shape)),
            (_, Value::String(text)) if let Some(fits) = self.fits_mask(found) => {
                let as_text =
                    |found: &Value| Self { masks: Masks::AsText, ..self }.holds(matcher, operand, found, shape);
                fits || (as_text(found) && as_text(&with_stand_ins(text).into()))
            }
            (_, Value::Array(items)) if self.wide => items.iter().any(|item| self.holds(matcher, operand, item, shape)),
            (Matcher::Matches, Value::Null | Value::Array(_) | Value::Object(_)) => false,
            (Matcher::Matches, _) => {
                let text = found.as_str().map_or_else(|| found.to_string(), |text| text.nfc().collect());
                let is_found = |written: &str| pattern::compiled(written).is_ok_and(|regex| regex.is_match(&text));
                let in_any_case = |written: &str| self.wide && !self.exact && is_found(&format!("(?i){written}"));
                operand.as_str().is_some_and(|written| is_found(written) || in_any_case(written))
            }
            (Matcher::AtLeast, _) => within(f64::ge),
            (Matcher::AtMost, _) => within(f64::le),
        }
    }
}

/// The argument that `key` is a slip for, when no schema says how it is spelt.
fn misspelt<'a>(key: &str, expected: &Map<String, Value>, args: &'a Value, shape: Shape) -> Option<&'a Value> {
    let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    // One letter tells short names apart, and one digit `line1` from `line2`.
    let slips = usize::from(key.len() > 4 && !key.contains(|c: char| c.is_ascii_digit()));
    let is_meant = |name: &str| {
        !expected.contains_key(name) && strsim::damerau_levenshtein(&letters(name), &letters(key)) <= slips
    };
    let mut given = args.as_object().filter(|_| shape.property(key).is_unknown())?.iter();
    given.find(|(name, _)| name.len() <= 2 * key.len() && is_meant(name)).map(|(_, value)| value)
}

fn spelt(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), fold)
}

/// Whether `value` has the text that stands before and after the masks of `masked`.
fn could_be_masked_as(value: &Value, masked: &Value) -> bool {
    let (text, masked) = (spelt(value), masked.as_str().unwrap_or_default());
    let [start, end] = [masked.split(secrets::MASK).next(), masked.rsplit(secrets::MASK).next()]
        .map(|around| fold(around.unwrap_or_default()));
    text.starts_with(&start) && text.ends_with(&end)
}

impl Difference<'_> {
    fn within(mut self, key: &str) -> Self {
        self.path.push(key.into());
        self
    }
}

impl std::fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = self.path.iter().rev().map(String::as_str).collect::<Vec<_>>().join(".").replace(".[", "[");
        let expected = self.expected.map(|value| crate::text::excerpt(&in_words(value), 120));
        let found = self.found.map(|value| secrets::excerpt_json(value, 80));
        match (expected, found) {
            (Some(expected), Some(found)) => write!(f, "{path} is {found}, expected {expected}"),
            (Some(expected), None) => write!(f, "{path} is missing, expected {expected}"),
            (None, found) => write!(f, "{path} is {}, expected no such argument", found.unwrap_or_default()),
        }
    }
}

/// A value as JSON, or what its matchers ask for.
fn in_words(expected: &Value) -> String {
    let wish = |(key, operand): (&String, &Value)| {
        Some(match Matcher::named(key)? {
            Matcher::AnyOrder => format!("{operand} in any order"),
            Matcher::Matches => format!("a match for /{}/", operand.as_str()?),
            Matcher::AtLeast => format!("at least {operand}"),
            Matcher::AtMost => format!("at most {operand}"),
        })
    };
    let wishes: Vec<String> = expected.as_object().into_iter().flatten().filter_map(wish).collect();
    if wishes.is_empty() { expected.to_string() } else { wishes.join(" and ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differs(expected: Value, found: Value, exact: bool) -> Option<String> {
        Rules { exact, ..Rules::NARROW }
            .difference(expected.as_object().unwrap(), &found, ANY)
            .map(|difference| difference.to_string())
    }

    #[test]
    fn partial_matching_reaches_into_objects_and_arrays() {
        let found = json!({"items": [{"sku": "a", "n": 2.0}, {"sku": "b"}], "note": "x"});
        assert_eq!(differs(json!({"items": [{"n": 2}, {}]}), found.clone(), false), None);
        let wrong = differs(json!({"items": [{}, {"sku": "c"}]}), found.clone(), false);
        assert_eq!(wrong.unwrap(), r#"items[1].sku is "b", expected "c""#);
        assert!(differs(json!({"items": [{"n": 2}]}), found, false).is_some());
    }

    #[test]
    fn exact_matching_refuses_extra_arguments() {
        let extra = differs(json!({"a": 1}), json!({"a": 1, "b": 2}), true);
        assert_eq!(extra.unwrap(), "b is 2, expected no such argument");
    }

    #[test]
    fn large_ids_are_not_rounded() {
        assert!(differs(json!({"id": 9007199254740993_u64}), json!({"id": 9007199254740992_u64}), false).is_some());
    }
}
