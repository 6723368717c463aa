//! Tells a variable that is test data from one that is a credential, by what it fills.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::declared::{Declared, Masks};
use super::template::{placeholders, strings};
use super::{Agent, Scenario, Suite, Vars};
use crate::secrets::{self, MASK, Typed};

/// A variable's text that is a credential unless it turns out to be test data.
struct Suspect {
    shown: String,
    credentials: Vec<String>,
}

/// What the texts in a suite's variables are used for.
#[derive(Default)]
pub(super) struct Uses {
    suspects: HashMap<String, Suspect>,
    data: HashSet<String>,
    /// These are credentials whatever else they fill.
    certain: HashSet<String>,
    /// These fill the place of a credential.
    placed: HashSet<String>,
}

impl Uses {
    pub fn of(suite: &Suite) -> Self {
        let (agent, mut uses) = (&suite.agent, Self::default());
        let scenarios = || suite.scenarios.iter().chain([&suite.defaults]);
        if agent.vars.is_empty() && suite.vars.is_empty() && scenarios().all(|scenario| scenario.vars.is_empty()) {
            return uses;
        }
        let has_variable = |text: &String| placeholders(text).next().is_some();
        let places: Vec<String> = suite.typed_credentials().into_iter().filter(has_variable).collect();
        let headers: Vec<&String> = suite.addresses().flat_map(|address| address.headers.values()).collect();
        let tools = agent.tools.iter().map(|tool| json!([tool.description, tool.parameters, tool.mock]));
        let servers = agent.mcp.iter().map(|server| json!(server.mocks));
        let shared = json!([agent.prompt, Value::from_iter(tools.chain(servers)), suite.caller, suite.judge]);

        // A value that a later layer replaces is judged as if it were not replaced.
        let (none, all) = (Scenario::default(), || scenarios().map(|scenario| (&*suite.vars, &**scenario)));
        for (of_suite, scenario) in [(&*none.vars, &none), (&*suite.vars, &none)].into_iter().chain(all()) {
            let layers = [&*agent.vars, of_suite, &*scenario.vars];
            let vars: Vars = layers.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
            let mut here = Vec::new();
            vars.iter().for_each(|(name, value)| uses.suspect(name, value, &vars, &mut here));
            for place in &places {
                let filling = uses.place(place, &vars, &mut here);
                uses.certain.extend(filling.into_iter().filter(|_| headers.contains(&place)));
            }
            here.retain(|text| !uses.data.contains(text) && !uses.certain.contains(text));
            if here.is_empty() {
                continue;
            }
            // Turns and checks were filled in when they were read, so they are searched for the value itself.
            let own = json!(Scenario { vars: Declared::default(), ..scenario.clone() });
            let texts = [strings(&shared), strings(&own)].concat();
            let filling = filling(&texts, &vars);
            uses.data.extend(here.into_iter().filter(|value| {
                let in_pattern = regex::escape(value);
                filling.contains(value) || texts.iter().any(|text| text.contains(value) || text.contains(&in_pattern))
            }));
        }
        uses
    }

    /// Notes the texts of `value` that look like credentials by their name or their form.
    fn suspect(&mut self, name: &str, value: &Value, vars: &Vars, here: &mut Vec<String>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.suspect(name, item, vars, here)),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| self.suspect(name, field, vars, here)),
            Value::String(text) if !secrets::is_placeholder(text) => {
                let mut typed = Typed::default();
                let Value::String(shown) = typed.field(name, value) else { return };
                for found in &typed.found {
                    self.place(found, vars, here);
                }
                if shown != *text {
                    self.certain.extend(secrets::is_unmistakable(text).then(|| text.clone()));
                    self.suspects.entry(text.clone()).or_insert(Suspect { shown, credentials: typed.found });
                    here.push(text.clone());
                }
            }
            _ => {}
        }
    }

    /// Notes and returns the texts that fill `template`, which stands where a credential does.
    fn place(&mut self, template: &str, vars: &Vars, here: &mut Vec<String>) -> HashSet<String> {
        let mut texts = filling(&[template], vars);
        texts.retain(|text| !secrets::is_placeholder(text) && placeholders(text).next().is_none());
        for text in &texts {
            self.suspects.insert(text.clone(), Suspect { shown: MASK.into(), credentials: vec![text.clone()] });
            self.placed.insert(text.clone());
            here.push(text.clone());
        }
        texts
    }

    fn credentials(&self) -> impl Iterator<Item = (&String, &Suspect)> {
        self.suspects.iter().filter(|(text, _)| self.certain.contains(*text) || !self.data.contains(*text))
    }

    /// Has the credentials masked wherever they turn up.
    pub fn remember(&self, suite: &Suite) {
        // A run may play only some scenarios, and what fills the others is still test data.
        let is_marked = |text| suite.vars.masks.contains_key(text) || suite.agent.vars.masks.contains_key(text);
        let credentials = self.credentials().filter(|&(text, _)| self.placed.contains(text) || is_marked(text));
        credentials.flat_map(|(_, suspect)| &suspect.credentials).for_each(|credential| secrets::remember(credential));
    }
}

/// The texts that fill `templates`, those of variables within variables included.
fn filling(templates: &[&str], vars: &Vars) -> HashSet<String> {
    let mut open: Vec<String> = templates.iter().filter(|text| text.contains("{{")).map(|&text| text.into()).collect();
    let mut texts = HashSet::new();
    while let Some(template) = open.pop() {
        for value in placeholders(&template).filter_map(|placeholder| placeholder.value(vars)) {
            open.extend(strings(&value).into_iter().map(String::from).filter(|text| texts.insert(text.clone())));
        }
    }
    texts
}

impl Suite {
    /// For `agent` to play. The variables may fill other places of an agent from another file.
    pub fn with_agent(&self, agent: Arc<Agent>) -> Self {
        let is_another = agent.path.is_some() && agent.path != self.agent.path;
        let suite = Self { today: self.date_for(&agent), agent, ..self.clone() }.with_syntax_chosen();
        let agent = suite.agent.clone();
        // The agent keeps its own marks, and so its version.
        if is_another { Self { agent, ..suite.with_credentials_marked() } } else { suite }
    }

    /// Decides which variables are masked when any part of it is serialised.
    pub(super) fn with_credentials_marked(mut self) -> Self {
        let uses = Uses::of(&self);
        // What was a credential for another agent still is, unless it is test data now.
        let earlier = self.vars.masks.iter().filter(|(text, _)| !uses.data.contains(*text));
        let masks = earlier.chain(uses.credentials().map(|(text, it)| (text, &it.shown)));
        let masks: Arc<Masks> = Arc::new(masks.map(|(text, shown)| (text.clone(), shown.clone())).collect());
        if masks != self.vars.masks {
            for scenario in self.scenarios.iter_mut().chain([&mut self.defaults]) {
                Arc::make_mut(scenario).vars.masks = masks.clone();
            }
            Arc::make_mut(&mut self.agent).vars.masks = masks.clone();
            self.vars.masks = masks;
        }
        self
    }
}
