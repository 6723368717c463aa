//! Whether found JSON matches expected JSON, and if not, where they first differ.

use serde_json::{Map, Value};

use crate::suite::{ArgsMatch, ExpectedCall};
use crate::text::excerpt;
use crate::transcript::{AnswerSource, State, ToolCall};

/// One place at which two values differ.
#[derive(Debug, PartialEq)]
pub struct Difference<'a> {
    /// From the innermost key outwards.
    path: Vec<String>,
    expected: Option<&'a Value>,
    found: Option<&'a Value>,
}

/// The first listed argument that `args` does not match, at any depth. With `exact`, unlisted ones count too.
pub fn args_difference<'a>(expected: &'a Map<String, Value>, args: &'a Value, exact: bool) -> Option<Difference<'a>> {
    let missing =
        expected.iter().find_map(|(key, value)| difference(value, args.get(key), exact).map(|d| d.within(key)));
    missing.or_else(|| {
        let (key, extra) = args.as_object().filter(|_| exact)?.iter().find(|(key, _)| !expected.contains_key(*key))?;
        Some(Difference { path: vec![key.clone()], expected: None, found: Some(extra) })
    })
}

/// As for arguments, except that a variable that was never set also counts as `false`.
pub fn state_difference<'a>(expected: &'a State, state: &'a State) -> Option<Difference<'a>> {
    expected.iter().find_map(|(key, value)| match (value, state.get(key)) {
        (Value::Bool(false), None) => None,
        (value, found) => difference(value, found, false).map(|d| d.within(key)),
    })
}

fn difference<'a>(expected: &'a Value, found: Option<&'a Value>, exact: bool) -> Option<Difference<'a>> {
    let same = match (expected, found) {
        (Value::Object(fields), Some(found @ Value::Object(_))) => return args_difference(fields, found, exact),
        (Value::Array(items), Some(Value::Array(found))) if items.len() == found.len() => {
            let mut pairs = items.iter().zip(found).enumerate();
            return pairs.find_map(|(at, (item, found))| {
                difference(item, Some(found), exact).map(|d| d.within(&format!("[{at}]")))
            });
        }
        // 2 and 2.0 are one number, but large integers must not be rounded into equality.
        (Value::Number(a), Some(Value::Number(b))) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Null, None) => !exact,
        (expected, found) => Some(expected) == found,
    };
    (!same).then_some(Difference { path: Vec::new(), expected: Some(expected), found })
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
        let [expected, found] =
            [self.expected, self.found].map(|value| value.map(|value| excerpt(&value.to_string(), 80)));
        match (expected, found) {
            (Some(expected), Some(found)) => write!(f, "{path} is {found}, expected {expected}"),
            (Some(expected), None) => write!(f, "{path} is missing, expected {expected}"),
            (None, found) => write!(f, "{path} is {}, expected no such argument", found.unwrap_or_default()),
        }
    }
}

impl ExpectedCall {
    /// The call has this name and these arguments, whatever came of it.
    pub fn describes(&self, call: &ToolCall) -> bool {
        self.name == call.name && self.difference(call).is_none()
    }

    /// A call that the sandbox rejected satisfies no expectation.
    pub fn is_met_by(&self, call: &ToolCall) -> bool {
        !call.was(AnswerSource::Rejected) && self.describes(call)
    }

    pub fn difference<'a>(&'a self, call: &'a ToolCall) -> Option<Difference<'a>> {
        let args = self.args.as_ref().filter(|_| self.matching != ArgsMatch::Ignore)?;
        args_difference(args, &call.args, self.matching == ArgsMatch::Exact)
    }

    /// How many of the listed arguments the call got right, to find the nearest miss.
    pub(super) fn closeness(&self, call: &ToolCall) -> usize {
        self.args.iter().flatten().filter(|(key, value)| difference(value, call.args.get(key), false).is_none()).count()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differs(expected: Value, found: Value, exact: bool) -> Option<String> {
        args_difference(expected.as_object().unwrap(), &found, exact).map(|difference| difference.to_string())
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
