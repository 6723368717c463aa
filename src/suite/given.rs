//! Values from outside the files: those of `--var`, and the date.

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::{Value, json};

use super::value::cell_value;
use super::{Suite, Vars, template};

/// The variable that holds the date, unless a file declares it.
pub const TODAY: &str = "today";

/// They hold for every suite that the process loads, however often an edit has it loaded again.
static GIVEN: OnceLock<(Vars, Option<String>)> = OnceLock::new();

/// Has these variables win over those of every file. `today` sets the date. Only the first call counts.
pub fn give_vars<'a>(pairs: impl IntoIterator<Item = &'a (String, String)>) {
    let (dates, others): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(name, _)| name == TODAY);
    let vars = others.into_iter().map(|(name, text)| (name.clone(), cell_value(text))).collect();
    let _ = GIVEN.set((vars, dates.last().map(|(_, date)| date.clone())));
}

pub fn given_vars() -> &'static Vars {
    static NONE: LazyLock<Vars> = LazyLock::new(Vars::new);
    GIVEN.get().map_or(&NONE, |(vars, _)| vars)
}

/// Lays them over declared variables.
pub(super) fn apply(vars: &mut Vars) {
    vars.extend(given_vars().iter().map(|(name, value)| (name.clone(), value.clone())));
    if let Some((date, declared)) = given_date().and_then(|date| Some((date, vars.get_mut(TODAY)?))) {
        *declared = date.into();
    }
}

pub(super) fn given_date() -> Option<&'static str> {
    GIVEN.get()?.1.as_deref()
}

/// The local date, such as 2027-03-01.
pub fn today() -> String {
    given_date().map_or_else(
        || jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date().to_string(),
        Into::into,
    )
}

/// The variables that lie under all declared ones.
pub(super) fn dated(today: Option<&str>) -> Vars {
    today.map(|date| (TODAY.into(), date.into())).into_iter().collect()
}

/// `value` with `{{today}}` where it has the date, so that it is the same on every day.
pub fn undated(value: Value, date: Option<&str>) -> Value {
    let Some(date) = date.filter(|date| !date.is_empty()) else { return value };
    let put_back = |text: String| text.replace(date, "{{today}}").replace(&regex::escape(date), "{{today}}");
    match value {
        Value::String(text) => put_back(text).into(),
        Value::Array(items) => items.into_iter().map(|item| undated(item, Some(date))).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (put_back(key), undated(item, Some(date)))).collect(),
        other => other,
    }
}

impl Suite {
    /// Another agent may ask for the date where the suite's own files do not.
    pub(super) fn date_for(&self, agent: &Arc<super::Agent>) -> Option<String> {
        let asks = || !Arc::ptr_eq(agent, &self.agent) && template::names(&json!(**agent).to_string(), TODAY);
        self.today.clone().or_else(|| (asks() && !self.vars.contains_key(TODAY)).then(today))
    }
}
