//! Reads a scenario: first `defaults`, then its own keys, once for each of its cases.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::data::ANY;
use super::include::Layer;
use super::keys;
use super::reader::{Fields, Reader};
use crate::formats::read_messages;
use crate::suite::given::{self, dated};
use crate::suite::tree::Node;
use crate::suite::value::weight;
use crate::suite::{Agent, Checks, Criterion, Persona, Scenario, ScriptedTurn, StateFile, Vars, template};
use crate::transcript::{Speaker, ToolCall, Turn};

const MAX_CRITERIA: usize = 50;
const MAX_REQUEST_CRITERIA: usize = 10;
const MAX_GOALS: usize = 50;
const MAX_REQUEST_REPEATS: u32 = 20;

/// What a suite gives each of its scenarios.
pub struct Context<'c> {
    pub agent: &'c Agent,
    /// Those of included files come first.
    pub defaults: &'c [Layer<'c>],
    /// With the reader of the suite's own file.
    pub setting: Option<(Reader<'c>, &'c Node<'c>)>,
    pub state_file: Option<StateFile>,
    pub vars: &'c Vars,
    pub max_turns: u32,
    /// The file has the shape of a request body.
    pub is_body: bool,
    /// The one `scenario` of a dry run, which needs neither an id nor a check.
    pub is_dry_run: bool,
    /// A program may change the state in any way.
    pub has_backend: bool,
    /// The scenarios will grade stored conversations, so they need not be playable.
    pub is_for_grading: bool,
}

/// The variables of one case.
#[derive(Clone, Copy)]
pub enum Case<'c> {
    Written(Reader<'c>, &'c Node<'c>),
    Row(&'c Vars),
}

impl<'r> Reader<'r> {
    /// Gives `add` each case of the scenario, with the node that names it.
    pub fn cases(self, node: &'r Node<'r>, context: &Context<'r>, mut add: impl FnMut(Scenario, &'r Node<'r>)) {
        let Some(own) = self.fields(node, "a scenario", keys::SCENARIO) else { return };
        let id = match own.get("id") {
            Some(id) => self.word(id).unwrap_or_default(),
            None if context.is_dry_run => "dry-run".into(),
            None => {
                self.missing(node, "a scenario", "id", "give it a short name that stays the same, such as late-parcel");
                String::new()
            }
        };
        let place = own.get("id").unwrap_or(node);
        if id.len() > 200 || id.contains(char::is_control) {
            return self.report(place, "an id must be one line of at most 200 characters", "");
        }
        let own = Layer { file: self, fields: own };
        let layers: Vec<&Layer> = context.defaults.iter().chain([&own]).collect();
        let own = &own.fields;
        let mut read = |full_id: String, case: Option<Case>, place| {
            let problems = self.load.problem_count();
            let Some(mut scenario) = self.layered(&layers, case, context) else { return };
            scenario.written_id = full_id.contains('/').then(|| id.clone());
            scenario.id = full_id;
            if !own.has_strays && self.load.problem_count() == problems {
                self.validate(&mut scenario, own, context);
            }
            add(scenario, place);
        };
        let has_cases = |layer: &&&Layer| layer.fields.get("cases").or(layer.fields.get("cases_file")).is_some();
        let Some(Layer { file, fields }) = layers.iter().rev().find(has_cases) else {
            return read(id.clone(), None, place);
        };
        file.at_most_one(fields, &["cases", "cases_file"]);
        match fields.get("cases") {
            None => {
                let Some(cases) = fields.get("cases_file").and_then(|node| file.cases_file(node)) else { return };
                let (problems, mut declared) =
                    (self.load.problem_count(), template::layered([&*context.agent.vars, context.vars]));
                for Layer { file, fields } in &layers {
                    fields.get("vars").into_iter().for_each(|node| file.add_vars(node, &mut declared));
                }
                layers.iter().for_each(|layer| layer.file.refuse_missing_columns(layer.fields.node, &cases, &declared));
                let is_sound = self.load.problem_count() == problems;
                for case in cases.rows.iter().take_while(|_| is_sound && !self.load.is_hopeless()) {
                    self.load.row.replace(Some((cases.clone(), case.row)));
                    read(format!("{id}/{}", case.name), Some(Case::Row(&case.vars)), place);
                }
                self.load.row.take();
            }
            Some(cases) if cases.entries().is_empty() => {
                file.expected::<()>(cases, "named cases", "write `cases: {small: {amount: 5}, large: {amount: 500}}`");
            }
            Some(cases) => {
                for [name, vars] in cases.entries().iter().take_while(|_| !self.load.is_hopeless()) {
                    let place = if std::ptr::eq(file.root, self.root) { name } else { place };
                    read(format!("{id}/{}", name.name()), Some(Case::Written(*file, vars)), place);
                }
            }
        }
    }

    /// Later layers replace single values, and add to checks, rubric, tags, state, mocks and variables.
    pub fn layered(self, layers: &[&Layer], case: Option<Case>, context: &Context) -> Option<Scenario> {
        let no_vars = Vars::new();
        let agent_vars = if self.load.is_request { &no_vars } else { &*context.agent.vars };
        let inherited = context.vars.iter().chain(agent_vars).map(|(name, value)| name.len() + weight(value));
        let Layer { file: own, fields: Fields { node: place, .. } } = layers.last()?;
        own.spend(place, size_of::<Scenario>() + inherited.sum::<usize>())?;
        let mut vars = context.vars.clone();
        for Layer { file, fields } in layers {
            fields.get("vars").into_iter().for_each(|node| file.add_vars(node, &mut vars));
        }
        match case {
            Some(Case::Written(file, node)) => file.add_vars(node, &mut vars),
            Some(Case::Row(row)) => {
                own.spend(place, row.values().map(weight).sum())?;
                // An empty cell leaves a declared value as it is.
                for (name, value) in row {
                    if value != "" || !(vars.contains_key(name) || agent_vars.contains_key(name)) {
                        vars.insert(name.clone(), value.clone());
                    }
                }
            }
            None => {}
        }
        if !self.load.is_request {
            given::apply(&mut vars);
        }
        let all = template::layered([&dated(self.load.today.as_deref()), agent_vars, &vars]);
        // Variables that hold variables can be far larger than they were written.
        let [written, filled] = [&[agent_vars, &vars][..], &[&all]]
            .map(|layers| layers.iter().flat_map(|vars| vars.values()).map(weight).sum::<usize>());
        own.spend(place, filled.saturating_sub(written))?;
        self.load.has_used_date.set(false);
        let may_lack_vars = self.may_lack_vars;
        let setting = context
            .setting
            .map(|(file, node)| Reader { vars: &all, may_lack_vars, ..file }.lines(node))
            .unwrap_or_default();
        let mut scenario = Scenario { setting, state_file: context.state_file.clone(), ..Scenario::default() };
        for Layer { file, fields } in layers {
            Reader { vars: &all, may_lack_vars, ..*file }.apply(fields, context, &mut scenario);
        }
        scenario.today = self.load.today.clone().filter(|_| self.load.has_used_date.get());
        // A request's variables must not rewrite the agent's prompt.
        Some(Scenario { vars: if self.load.is_request { no_vars } else { vars }.into(), ..scenario })
    }

    fn apply(self, fields: &Fields<'r>, context: &Context, scenario: &mut Scenario) {
        self.set_texts(
            fields,
            [
                ("title", &mut scenario.title),
                ("setting", &mut scenario.setting),
                ("context", &mut scenario.context),
                ("situation", &mut scenario.situation),
                ("hidden_context", &mut scenario.hidden_context),
                ("objective", &mut scenario.objective),
                ("success_criteria", &mut scenario.success_criteria),
            ],
        );
        for tag in fields.items("tags").iter().filter_map(|tag| self.word(tag)).take(100) {
            if !scenario.tags.contains(&tag) {
                scenario.tags.push(tag);
            }
        }
        if let Some(rule) = fields.get("rule") {
            scenario.rule = Reader { vars: &Vars::new(), ..self }.text(rule).unwrap_or_default().trim().into();
        }
        if let Some(file) = fields.get("state_file") {
            scenario.state_file = self.state_file(file);
        }
        self.at_most_one(fields, &["context", "context_file"]);
        if let Some(text) = fields.get("context_file").and_then(|file| self.fill(file, &self.named_file(file)?.1)) {
            scenario.context = text.trim().into();
        }
        if let Some(goals) = fields.get("goals") {
            scenario.goals = self.goals(goals);
        }
        if let Some(history) = fields.get("history") {
            scenario.history = self.history(history).unwrap_or_default();
        }
        if let Some(opens) = fields.get("opens") {
            self.opens(opens, scenario);
        }
        if let Some(turns) = fields.get("turns") {
            scenario.turns = turns.items().iter().filter_map(|turn| self.turn(turn, context)).collect();
            scenario.turns.shrink_to_fit();
        }
        if let Some(persona) = fields.get("persona") {
            self.persona(persona, scenario.persona.get_or_insert_default());
        }
        self.add_rubric(fields.items("rubric"), &mut scenario.rubric);
        if let Some(limit) = fields.get("max_turns") {
            scenario.max_turns = self.count(limit, super::MAX_TURNS);
            if scenario.max_turns > Some(context.max_turns) {
                let help = if self.load.is_request { "" } else { "raise `limits.max_turns` for the suite" };
                self.report(limit, format!("this is over the limit of {} turns", context.max_turns), help);
            }
        }
        self.add_checks(fields, context, &mut scenario.checks);
        scenario.state.extend(fields.get("state").and_then(|state| self.object(state, ANY)).unwrap_or_default());
        for (tool, rules) in fields.get("mocks").map(|mocks| self.mocks(mocks, context.agent)).unwrap_or_default() {
            let all = scenario.mocks.entry(tool).or_default();
            let inherited = std::mem::replace(all, rules);
            if !all.last().is_some_and(crate::suite::MockRule::catches_all) {
                let fresh: Vec<_> = inherited.into_iter().filter(|rule| !all.contains(rule)).collect();
                all.extend(fresh);
            }
        }
        if let Some(repeats) = fields.get("repeats") {
            scenario.repeats =
                self.count(repeats, if self.load.is_request { MAX_REQUEST_REPEATS } else { super::MAX_REPEATS });
        }
        if let Some(rate) = fields.get("min_pass_rate") {
            scenario.min_pass_rate = self.number(rate, 0.0..=1.0);
            if scenario.min_pass_rate == Some(0.0) {
                self.report(
                    rate,
                    "with this the scenario cannot fail",
                    "give the reason under `known_failing` instead",
                );
            }
        }
        if let Some(flag) = fields.get("must_pass") {
            scenario.must_pass = self.flag(flag).unwrap_or(false);
        }
        if let Some(reason) = fields.get("known_failing") {
            scenario.known_failing = match reason.plain().and_then(crate::suite::value::boolean) {
                Some(false) => None,
                Some(true) => self.expected(reason, "the reason why it fails", "write `known_failing: Refunds twice`"),
                None => self.filled_text(reason),
            };
        }
    }

    fn set_texts<const N: usize>(self, fields: &Fields, texts: [(&str, &mut String); N]) {
        for (name, text) in texts {
            if let Some(node) = fields.get(name) {
                *text = self.lines(node);
            }
        }
    }

    /// A list of texts reads as one line each.
    pub fn lines(self, node: &Node) -> String {
        let lines: Vec<String> = node.items().iter().filter_map(|line| self.text(line)).collect();
        let text: String = lines.join("\n").trim().into();
        self.warn_of_unfilled(node, &text);
        text
    }

    fn goals(self, node: &Node) -> Vec<String> {
        if node.items().len() > MAX_GOALS {
            self.report(node, format!("a scenario may have at most {MAX_GOALS} goals"), "split it up");
        }
        let goal = |goal| self.filled_text(goal).inspect(|text| self.warn_of_unfilled(goal, text));
        node.items().iter().filter_map(goal).map(|goal| goal.trim().into()).collect()
    }

    fn opens(self, node: &Node, scenario: &mut Scenario) {
        match self.choice(node, "someone who can open", &[("user", false), ("agent", true)]) {
            Some(true) if scenario.history.is_empty() => scenario.history = vec![Turn::from_user("", Speaker::Script)],
            Some(true) if !scenario.agent_opens() => {
                let help = "end the history with the user's message, and the agent speaks next";
                self.report(node, "`opens: agent` cannot go with `history`", help);
            }
            Some(false) if scenario.agent_opens() => scenario.history.clear(),
            _ => {}
        }
    }

    fn turn(self, node: &'r Node<'r>, context: &Context) -> Option<ScriptedTurn> {
        self.spend(node, size_of::<ScriptedTurn>())?;
        let mut checks = Checks::default();
        let message = |node| self.filled_text(node).inspect(|text| self.warn_of_unfilled(node, text));
        if !node.is_map() {
            return Some(ScriptedTurn { user_msg: message(node)?, checks });
        }
        if let [[key, value]] = node.entries()
            && value.scalar().is_some()
            && !self.load.is_request
            && crate::text::closest(key.name(), keys::names(keys::TURN)).is_none()
        {
            let help = format!("put the message in quotes: \"{}: …\"", crate::text::excerpt(key.name(), 40));
            return self.refuse(node, "the colon makes this message a mapping", help);
        }
        let fields = self.fields(node, "a turn", keys::TURN)?;
        self.add_checks(&fields, context, &mut checks);
        if fields.get("user_msg").is_none() && !fields.has_strays {
            self.missing(node, "a turn", "user_msg", "a turn's checks go beside its `user_msg`, under the same dash");
        }
        Some(ScriptedTurn { user_msg: message(fields.get("user_msg")?)?, checks })
    }

    fn history(self, node: &Node) -> Option<Vec<Turn>> {
        static MESSAGE: LazyLock<Value> = LazyLock::new(|| json!({"properties": {"content": {"type": "string"}}}));
        let nodes = node.items();
        for message in nodes {
            self.spend(message, size_of::<Turn>())?;
            let says = ["content", "parts", "tool_calls", "function_call", "refusal", "type"];
            if !says.iter().any(|key| message.get(key).is_some()) {
                self.missing(message, "a message", "content", "write {role: user, content: Hello}");
            }
        }
        let messages = nodes.iter().map(|message| self.data(message, &MESSAGE)).collect::<Option<Vec<_>>>()?;
        let read = read_messages(&messages).and_then(|read| read.unsendable.map_or(Ok(read.transcript.turns), Err));
        let mut turns = match read {
            Ok(turns) => turns,
            Err(error) => return self.refuse(&nodes[error.index], format!("in this message, {}", error.problem), ""),
        };
        if let Some(call) = turns.iter().flat_map(Turn::calls).find(|call| call.answer.is_none()) {
            let help = format!("add {{role: tool, tool_call_id: {}, content: …}} after it", call.id);
            return self.refuse(node, format!("the call to `{}` in this history has no result", call.name), help);
        }
        for step in turns.iter_mut().flat_map(|turn| &mut turn.steps) {
            step.frozen = true;
            step.calls.iter_mut().for_each(ToolCall::assume_no_args);
        }
        Some(turns)
    }

    fn persona(self, node: &'r Node<'r>, persona: &mut Persona) {
        let Some(fields) = self.fields(node, "a persona", keys::PERSONA) else { return };
        self.set_texts(
            &fields,
            [
                ("name", &mut persona.name),
                ("role", &mut persona.role),
                ("background", &mut persona.background),
                ("style", &mut persona.style),
                ("language", &mut persona.language),
            ],
        );
        if let Some(mood) = fields.get("mood") {
            let written = match self.load.is_request {
                true => self.choice(mood, "a mood", &Persona::MOODS.map(|mood| (mood, mood))).map(Into::into),
                false => self.uncut(mood).and_then(|()| self.word(mood)),
            };
            let Some(written) = written else { return };
            let usual = Persona::MOODS.into_iter().find(|mood| mood.eq_ignore_ascii_case(&written));
            persona.mood = usual.map_or(written, Into::into);
        }
    }

    /// A scenario's criterion replaces the default one with the same key.
    fn add_rubric(self, nodes: &'r [Node<'r>], rubric: &mut Vec<Criterion>) {
        let mut own: Vec<(String, &Node)> = Vec::new();
        for node in nodes {
            let Some(criterion) = self.criterion(node) else { continue };
            if let Some((key, first)) = own.iter().find(|(key, _)| *key == criterion.key) {
                return self.repeated(node, &format!("the criterion `{key}`"), first);
            }
            own.push((criterion.key.clone(), node));
            rubric.retain(|other| other.key != criterion.key);
            rubric.push(criterion);
            let most = if self.load.is_request { MAX_REQUEST_CRITERIA } else { MAX_CRITERIA };
            if rubric.len() > most {
                let message = format!("a rubric may have at most {most} criteria, those of `defaults` included");
                return self.report(node, message, "");
            }
        }
    }

    /// Plain text is a criterion's label.
    fn criterion(self, node: &'r Node<'r>) -> Option<Criterion> {
        let mut criterion = Criterion {
            key: String::new(),
            label: String::new(),
            description: String::new(),
            applies_when: String::new(),
            weight: 1.0,
            required: false,
        };
        if node.is_map() {
            let fields = self.fields(node, "a criterion", keys::CRITERION)?;
            let Criterion { key, label, description, applies_when, .. } = &mut criterion;
            self.set_texts(
                &fields,
                [("key", key), ("label", label), ("description", description), ("applies_when", applies_when)],
            );
            criterion.weight = fields.get("weight").map_or(Some(1.0), |weight| self.number(weight, 0.0..=1000.0))?;
            criterion.required = fields.get("required").map_or(Some(false), |flag| self.flag(flag))?;
        } else {
            criterion.label = self.filled_text(node)?.trim().into();
        }
        if criterion.key.is_empty() {
            let words = criterion.label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            criterion.key = words.take(8).collect::<Vec<_>>().join("_").to_lowercase();
        }
        if criterion.key.is_empty() {
            self.missing(node, "a criterion", "key", "write {key: empathy, description: Acknowledges the delay.}");
            return None;
        }
        if Criterion::RESERVED_KEYS.contains(&criterion.key.as_str()) {
            let message = format!("the judge uses the key `{}` itself", criterion.key);
            return self.refuse(node.get("key").unwrap_or(node), message, "choose another key");
        }
        if criterion.label.is_empty() {
            criterion.label.clone_from(&criterion.key);
        }
        Some(criterion)
    }

    /// The rules that concern a scenario as a whole.
    fn validate(self, scenario: &mut Scenario, own: &Fields, context: &Context) {
        let at = |name| own.entry(name).map_or(own.node, |[key, _]| key);
        // A persona in `defaults` is for the scenarios that have a situation or goals for it to play.
        if own.get("persona").is_none() && scenario.situation.is_empty() && scenario.goals.is_empty() {
            scenario.persona = None;
        }
        let awaits_agent = scenario.history.last().is_some_and(Turn::awaits_agent);
        if let Some(persona) = &scenario.persona {
            let required =
                [("title", &scenario.title), ("situation", &scenario.situation), ("objective", &scenario.objective)];
            for (key, _) in required.iter().filter(|(_, text)| text.is_empty() && scenario.goals.is_empty()) {
                self.missing(own.node, "a persona scenario", key, "");
            }
            if persona.name.is_empty() {
                self.missing(own.get("persona").unwrap_or(own.node), "a persona", "name", "");
            }
        } else if context.is_for_grading {
            // Stored conversations stand in for the turns.
        } else if !scenario.goals.is_empty() {
            return self.missing(
                own.node,
                "a scenario with `goals`",
                "persona",
                "the caller raises them as that person",
            );
        } else if scenario.turns.is_empty() && !awaits_agent {
            let key = if scenario.situation.is_empty() { "turns" } else { "persona" };
            let help = "give it `turns` to say, a `persona` to play, or a `history` that ends with the user";
            return self.missing(own.node, "this scenario", key, help);
        }
        let limit = scenario.max_turns.unwrap_or(context.max_turns);
        if scenario.turns.len() > limit as usize {
            let help = if self.load.is_request { "" } else { "raise `max_turns`, or split the scenario" };
            self.report(at("turns"), format!("{} turns are over the limit of {limit}", scenario.turns.len()), help);
        }
        if !scenario.goals.is_empty() && scenario.turns.len() == limit as usize {
            self.report(at("goals"), "the script takes every turn, so no goal can be raised", "raise `max_turns`");
        }
        if !scenario.rubric.is_empty()
            && scenario.objective.is_empty()
            && scenario.rubric.iter().all(|one| one.weight == 0.0)
        {
            self.report(at("rubric"), "every weight is 0, so there is no score", "give a criterion some weight");
        }
        for node in own.items("turns").iter().chain([own.node]) {
            self.refuse_constant_state(node, &[scenario], context);
        }
        if scenario.must_pass && scenario.known_failing.is_some() {
            self.report(at("known_failing"), "`known_failing` cannot go with `must_pass`", "set `must_pass: false`");
        }
        if scenario.must_pass && scenario.min_pass_rate.is_some_and(|rate| rate < 1.0) {
            let help = "`must_pass` allows no failure, so keep one of them";
            self.report(at("min_pass_rate"), "`min_pass_rate` below 1 cannot go with `must_pass`", help);
        }
        if !context.is_dry_run && !scenario.is_judged() && scenario.all_checks().all(|checks| checks.is_empty()) {
            let help = "add a check such as `must_contain`, or an `objective` for the judge";
            self.report(own.get("id").unwrap_or(own.node), "nothing decides whether this scenario passes", help);
        }
    }
}
