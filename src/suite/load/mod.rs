//! Reads suite and agent files and checks them. Loading runs nothing and calls nothing.

mod agent;
mod cases;
mod checks;
mod data;
mod http_agent;
mod include;
mod json_schema;
mod keys;
mod matchers;
mod phrases;
mod reader;
mod request;
mod scenario;
mod sheet;
mod tool_schema;
mod tools;
mod unfilled;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include::Layer;
pub use json_schema::{agent_schema, suite_schema};
pub(super) use reader::cannot_read;
use reader::{Fields, Load, Reader};
pub use request::RequestKind;
use scenario::Context;

use super::given::{self, TODAY, dated, given_date, given_vars};
use super::tree::{self, Node};
use super::{
    Agent, Examiner, GateLimits, Limits, Policy, Problem, Problems, Program, Scenario, StateFile, Suite, template,
};

use crate::formats::log::FileKind;

const MAX_TURNS: u32 = 1000;
const MAX_REPEATS: u32 = 10_000;
const MAX_SCENARIOS: usize = 100_000;
const MAX_REQUEST_SCENARIOS: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Loader {
    /// The agent for a file that has none of its own.
    pub agent: Option<PathBuf>,
    /// Text that stands in for files on disk.
    pub unsaved: HashMap<PathBuf, String>,
}

/// Why a suite is being read.
enum Purpose {
    Run,
    Grade,
    /// With the agent that it is for, and the back end and state file of that agent's suite.
    Request(RequestKind, Arc<Agent>, Option<Program>, Option<StateFile>),
}

impl Loader {
    pub fn suite(&self, path: impl AsRef<Path>) -> Result<Suite, Problems> {
        self.suite_on(path.as_ref(), false, None)
    }

    /// A suite for grading stored conversations, which needs no agent, no turns, and no more than `defaults`.
    pub fn for_grading(&self, path: impl AsRef<Path>) -> Result<Suite, Problems> {
        self.suite_on(path.as_ref(), true, None)
    }

    pub fn agent(&self, path: impl AsRef<Path>) -> Result<Agent, Problems> {
        self.agent_alone(path.as_ref()).map(|suite| Arc::unwrap_or_clone(suite.agent))
    }

    /// An agent in an empty suite, which lists the files that were read for it.
    pub fn agent_alone(&self, path: &Path) -> Result<Suite, Problems> {
        let load = Load::new(self, false);
        let agent = Arc::new(load.finish(load.file(FileKind::Agent, path, |file| file.agent_file()))?);
        Ok(Suite {
            name: agent.name.clone(),
            today: (load.wants_date.get() && !agent.vars.contains_key(TODAY)).then(given::today),
            vars: given_vars().clone().into(),
            agent,
            path: Some(path.into()),
            files: load.files.take(),
            warnings: load.warnings.take(),
            ..Suite::default()
        }
        .with_credentials_marked())
    }

    /// A request body of the HTTP API. It reads no file, and can name no agent, file, command, address or model.
    /// This is the API's one validator.
    pub fn request(&self, kind: RequestKind, body: &str, agent: Arc<Agent>, served: &Suite) -> Result<Suite, Problems> {
        let (load, path) = (Load::new(self, true), Path::new("request"));
        if let Err(error) = serde_json::from_str::<serde_json::Value>(body) {
            return Err(Problem::in_file(path, format!("the body is not JSON: {error}")).into());
        }
        let purpose = Purpose::Request(kind, agent, served.backend.clone(), served.defaults.state_file.clone());
        load.finish(load.document(path, body, |body| body.suite(purpose)))
    }

    /// `today` is the date to fill in, if that is not the present one.
    pub(super) fn suite_on(&self, path: &Path, for_grading: bool, today: Option<&str>) -> Result<Suite, Problems> {
        let load = Load::new(self, false).on(today.map(Into::into));
        let (plays, purpose) = (!for_grading, if for_grading { Purpose::Grade } else { Purpose::Run });
        let suite = load.file(FileKind::Suite, path, |file| file.suite(purpose)).map(Suite::with_syntax_chosen);
        given_vars().values().filter_map(|value| value.as_str()).for_each(|text| load.notice_date_in(text));
        if load.lacks_date(suite.as_ref()) {
            return self.suite_on(path, for_grading, Some(&given::today()));
        }
        if let Some(suite) = suite.as_ref().filter(|_| plays) {
            match suite.check_size() {
                Ok(()) => load.find_unfilled(suite, path),
                Err(error) => load.note(Problem::in_file(path, error.to_string())),
            }
        }
        Ok(Suite {
            path: Some(path.into()),
            files: load.files.take(),
            warnings: load.warnings.take(),
            ..load.finish(suite)?.with_credentials_marked()
        })
    }
}

impl Load<'_> {
    fn lacks_date(&self, suite: Option<&Suite>) -> bool {
        let declares_it = |suite: &Suite| suite.vars.contains_key(TODAY) || suite.agent.vars.contains_key(TODAY);
        self.today.is_none()
            && self.wants_date.get()
            && (given::given_date().is_some() || !suite.is_some_and(declares_it))
    }
}

/// Whether the file is named like `support.agent.yaml`.
pub fn is_agent_file(path: &Path) -> bool {
    is_data_file(path) && path.file_stem().is_some_and(|stem| stem.to_string_lossy().to_lowercase().ends_with(".agent"))
}

pub(super) fn is_data_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// `support`, for both `support.yaml` and `support.agent.yaml`.
pub fn file_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().trim_end_matches(".agent").into()
}

impl<'r> Reader<'r> {
    fn suite(self, purpose: Purpose) -> Option<Suite> {
        if self.root.is_null() {
            return self.refuse(self.root, "there is nothing here", "a suite lists its `scenarios`");
        } else if self.root.is_list() {
            return self.expected(self.root, "a suite", "put the list under `scenarios`");
        } else if is_agent_file(self.path) && self.root.get("scenarios").is_none() {
            return self.refuse(self.root, "this is an agent, not a suite", "name a suite that uses it");
        }
        let (what, keys) = if self.load.is_request { ("a request", keys::REQUEST) } else { ("a suite", keys::SUITE) };
        let fields = self.fields(self.root, what, keys)?;
        let texts = self.included(&fields);
        let roots: Vec<Node> = texts.iter().filter_map(|(path, text)| tree::parse(path, text).ok()).collect();
        let parts =
            texts.iter().zip(&roots).filter_map(|((path, text), root)| self.load.reader(path, text, root).part());
        let parts: Vec<Layer> = parts.collect();
        let files = || parts.iter().map(|part| (part.file, &part.fields)).chain([(self, &fields)]);
        let mut suite = self.settings(&fields, &parts);
        let problems = self.load.problem_count();
        let mut state_file = fields.get("state_file").and_then(|file| self.state_file(file));
        let agent = match &purpose {
            Purpose::Request(_, agent, backend, served) => {
                (suite.backend, state_file) = (backend.clone(), served.clone());
                Some(agent.clone())
            }
            _ => self.suite_agent(&fields, &suite.name, &purpose).map(Arc::new),
        };
        // Against an agent that is only half read, every tool name would be reported as well.
        suite.agent = agent.filter(|_| self.load.problem_count() == problems).unwrap_or_default();
        if suite.name.is_empty() {
            suite.name.clone_from(&suite.agent.name);
        }

        // It is going to be read again, with the date.
        if self.load.lacks_date(Some(&suite)) {
            return None;
        }
        self.at_most_one(&fields, &["scenarios", "scenario"]);
        let defaults: Vec<Layer> = files()
            .filter_map(|(file, fields)| {
                Some(Layer { file, fields: file.fields(fields.get("defaults")?, "`defaults`", keys::DEFAULTS)? })
            })
            .collect();
        let is_dry_run = fields.get("scenario").is_some() && fields.get("agent").is_none();
        let context = Context {
            agent: &suite.agent,
            defaults: &defaults,
            setting: fields.get("setting").map(|node| (self, node)),
            state_file,
            vars: &suite.vars,
            max_turns: suite.limits.max_turns,
            is_body: fields.get("agent").is_none() && self.source.trim_start().starts_with('{'),
            is_dry_run,
            has_backend: suite.backend.is_some(),
            is_for_grading: matches!(purpose, Purpose::Grade),
        };
        let listed: Vec<(Reader, &Node)> = files()
            .flat_map(|(file, fields)| {
                let nodes = fields.get("scenario").map_or(fields.items("scenarios"), std::slice::from_ref);
                nodes.iter().map(move |node| (file, node))
            })
            .collect();
        let alone = Reader { may_lack_vars: !listed.is_empty(), ..self };
        let shared =
            (!defaults.is_empty()).then(|| alone.layered(&Vec::from_iter(&defaults), None, &context)).flatten();
        let lacks_a_part = fields.get("include").is_some() && self.load.problem_count() > 0;
        let needs_none = context.is_for_grading && shared.is_some();
        if listed.is_empty() && !fields.has_strays && !lacks_a_part && !needs_none {
            self.missing(self.root, what, "scenarios", "list at least one");
        }
        let scenarios = self.scenarios(&listed, &context);
        for defaults in defaults.iter().filter(|_| self.load.problem_count() == problems) {
            defaults.file.refuse_constant_state(
                defaults.fields.node,
                &scenarios.iter().map(Arc::as_ref).collect::<Vec<_>>(),
                &context,
            );
        }
        let of_the_suite = || Scenario {
            setting: context
                .setting
                .map(|(_, node)| Reader { vars: &suite.vars, ..alone }.lines(node))
                .unwrap_or_default(),
            state_file: context.state_file.clone(),
            ..Scenario::default()
        };
        let suite = Suite { scenarios, defaults: shared.unwrap_or_else(of_the_suite).into(), ..suite };
        if let Some(judge) = fields.get("judge").filter(|_| self.load.problem_count() == 0) {
            self.check_policy(judge, &suite, &purpose);
        }
        if let Purpose::Request(kind, ..) = purpose
            && self.load.problem_count() == 0
        {
            self.check_request(kind, &fields, &suite);
        }
        Some(suite)
    }

    /// Everything but the agent and the scenarios.
    fn settings(self, fields: &Fields<'r>, included: &[Layer]) -> Suite {
        let usual = Suite::default();
        let number = |name, most| fields.get(name).and_then(|node| self.number(node, 0.0..=most));
        let name = fields.get("name").and_then(|name| self.word(name));
        let mut suite = Suite {
            name: name.or_else(|| (!self.load.is_request).then(|| file_stem(self.path))).unwrap_or_default(),
            threshold: number("threshold", 100.0).unwrap_or(usual.threshold),
            min_pass_rate: number("min_pass_rate", 1.0).unwrap_or(usual.min_pass_rate),
            max_error_rate: number("max_error_rate", 1.0).unwrap_or(usual.max_error_rate),
            repeats: fields.get("repeats").and_then(|node| self.count(node, MAX_REPEATS)).unwrap_or(usual.repeats),
            limits: fields.get("limits").and_then(|node| self.limits(node)).unwrap_or_default(),
            gate: fields.get("gate").and_then(|node| self.gate(node)).unwrap_or_default(),
            backend: fields.get("backend").and_then(|node| self.program(node)),
            asks_for_live_tools: fields.get("mock_tools").and_then(|node| self.flag(node)) == Some(false),
            candidate_version: fields
                .get("candidate_version")
                .filter(|node| !node.is_null())
                .and_then(|node| self.word(node)),
            ..usual
        };
        if let Some(node) = fields.get("threshold")
            && suite.threshold > 0.0
            && suite.threshold <= 1.0
        {
            let help = format!("write {:.0}", suite.threshold * 100.0);
            self.report(node, "scores run from 0 to 100, so nearly any conversation would pass", help);
        }
        for Layer { file, fields } in included {
            fields.get("vars").into_iter().for_each(|vars| file.add_vars(vars, &mut suite.vars));
        }
        if let Some(vars) = fields.get("vars") {
            self.add_vars(vars, &mut suite.vars);
        }
        if !self.load.is_request {
            given::apply(&mut suite.vars);
        }
        suite.today.clone_from(&self.load.today);
        let vars = template::layered([&dated(suite.today.as_deref()), &*suite.vars]);
        let examiner = |name, what, keys| Reader { vars: &vars, ..self }.examiner(fields.get(name)?, what, keys);
        let (caller, judge) =
            (examiner("caller", "the caller", keys::CALLER), examiner("judge", "the judge", keys::JUDGE));
        let votes = fields.get("judge").and_then(|judge| self.count(judge.get("votes")?, 25)).unwrap_or(suite.votes);
        let policy = fields.get("judge").filter(|judge| judge.is_map()).and_then(|judge| self.policy(judge));
        let author = examiner("author", "the author", keys::CALLER).unwrap_or_default();
        Suite { caller: caller.unwrap_or_default(), judge: judge.unwrap_or_default(), author, votes, policy, ..suite }
    }

    fn policy(self, judge: &'r Node<'r>) -> Option<Policy> {
        let fields = self.fields(judge, "the judge", keys::JUDGE)?;
        self.at_most_one(&fields, &["policy", "policy_file"]);
        let (node, text) = match fields.get("policy_file") {
            Some(file) => (file, self.named_file(file)?.1.to_string()),
            None => fields.get("policy").and_then(|node| Some((node, self.text(node)?)))?,
        };
        let is_one_word =
            fields.get("policy").is_some() && text.is_ascii() && !text.trim().contains(char::is_whitespace);
        match text.trim() {
            word if is_one_word && word.eq_ignore_ascii_case("prompt") => {
                Some(Policy { is_prompt: true, ..Policy::default() })
            }
            path if is_one_word || (!path.contains('\n') && (path.ends_with(".md") || path.ends_with(".txt"))) => {
                self.expected(node, "`prompt`, or the rules themselves", "name a file under `policy_file`")
            }
            "" => self.refuse(node, "this policy is empty", ""),
            _ => Some(Policy { text, ..Policy::default() }),
        }
    }

    fn check_policy(self, judge: &Node, suite: &Suite, purpose: &Purpose) {
        let Some(policy) = suite.policy.as_ref().filter(|_| matches!(purpose, Purpose::Run)) else { return };
        let node = judge.get("policy").or(judge.get("policy_file")).unwrap_or(judge);
        if policy.is_prompt && suite.agent.prompt.trim().is_empty() {
            self.report(node, "the policy is the agent's prompt, and this agent has none", "use `policy_file`");
        } else if !suite.scenarios.iter().any(|scenario| scenario.is_judged()) {
            let message = "no scenario has an `objective` or a `rubric`, so the judge holds none to this policy";
            self.load.warn(|| Problem::at(self.path, self.source, node.span.clone(), message));
        }
    }

    fn limits(self, node: &'r Node<'r>) -> Option<Limits> {
        let fields = self.fields(node, "`limits`", keys::LIMITS)?;
        let count = |name, most| fields.get(name).and_then(|node| self.count(node, most));
        let usual = Limits::default();
        Some(Limits {
            max_turns: count("max_turns", MAX_TURNS).unwrap_or(usual.max_turns),
            turn_timeout_s: fields.get("turn_timeout_s").and_then(|node| self.seconds(node)),
            max_tool_calls: count("max_tool_calls", 10_000).unwrap_or(usual.max_tool_calls),
        })
    }

    fn gate(self, node: &'r Node<'r>) -> Option<GateLimits> {
        let fields = self.fields(node, "`gate`", keys::GATE)?;
        let number = |name, most| fields.get(name).and_then(|node| self.number(node, 0.0..=most));
        Some(GateLimits {
            max_cost_increase: number("max_cost_increase", 1000.0),
            max_latency_increase: number("max_latency_increase", 1000.0),
            max_score_drop: number("max_score_drop", 99.0),
        })
    }

    fn seconds(self, node: &Node) -> Option<f64> {
        self.number(node, 0.001..=86_400.0)
    }

    fn examiner(self, node: &'r Node<'r>, what: &str, keys: keys::Keys) -> Option<Examiner> {
        if !node.is_map() {
            return Some(Examiner { model: self.model(node), ..Examiner::default() });
        }
        let fields = self.fields(node, what, keys)?;
        self.at_most_one(&fields, &["guidance", "guidance_file"]);
        let from_file = fields.get("guidance_file").and_then(|file| self.fill(file, &self.named_file(file)?.1));
        Some(Examiner {
            model: fields.get("model").and_then(|model| self.model(model)),
            guidance: from_file.or_else(|| self.text(fields.get("guidance")?)).unwrap_or_default(),
            params: self.params(&fields),
            timeout_s: fields.get("timeout_s").and_then(|node| self.seconds(node)),
            prompts: None,
        })
    }

    fn suite_agent(self, fields: &Fields<'r>, name: &str, purpose: &Purpose) -> Option<Agent> {
        match (fields.get("agent"), &self.load.loader.agent) {
            (Some(inline), _) if inline.is_map() => self.agent(inline, name.into()),
            (Some(file), _) => self.load.file(FileKind::Agent, &self.named_file(file)?.0, |file| file.agent_file()),
            (None, Some(path)) => self.load.file(FileKind::Agent, path, |file| file.agent_file()),
            (None, None) => {
                if matches!(purpose, Purpose::Run) && !fields.has_strays {
                    self.missing(self.root, "a suite", "agent", "add `agent: support.agent.yaml`");
                }
                None
            }
        }
    }

    fn scenarios<'n>(self, nodes: &[(Reader<'n>, &'n Node<'n>)], context: &Context<'n>) -> Vec<Arc<Scenario>> {
        let most = if self.load.is_request { MAX_REQUEST_SCENARIOS } else { MAX_SCENARIOS };
        let mut scenarios = Vec::with_capacity(nodes.len().min(most));
        let mut places: HashMap<String, (&Path, &Node)> = HashMap::with_capacity(scenarios.capacity());
        for &(file, node) in nodes.iter().take_while(|_| !self.load.is_hopeless()) {
            file.cases(node, context, |scenario, place| {
                match places.insert(scenario.id.clone(), (file.path, place)).filter(|_| !scenario.id.is_empty()) {
                    Some((path, first)) if path == file.path => {
                        file.repeated(place, &format!("the id `{}`", scenario.id), first)
                    }
                    Some((path, _)) => file.report(
                        place,
                        format!("the id `{}` is repeated", scenario.id),
                        format!("{} has it too", path.display()),
                    ),
                    None => {}
                }
                scenarios.push(Arc::new(scenario));
            });
            if scenarios.len() > most {
                let list = file.root.get("scenarios").unwrap_or(node);
                file.report(list, format!("there are more than {most} scenarios"), "split them up");
                break;
            }
        }
        scenarios
    }
}

impl Suite {
    /// As its files read on the date of `run`, so that what is resumed or graded again meets the same words.
    /// `None` when it does so already, or when `--var` names the date.
    pub fn on_the_date_of(&self, run: &Self, for_grading: bool) -> Result<Option<Self>, Problems> {
        let date = run.today.as_ref().filter(|date| given_date().is_none() && self.today.as_ref() != Some(date));
        let (Some(date), Some(path)) = (date, &self.path) else { return Ok(None) };
        let agent = self.agent.path.clone().filter(|agent| agent != path);
        let mut suite = Loader { agent, ..Loader::default() }.suite_on(path, for_grading, Some(date))?;
        suite.today = Some(date.clone());
        Ok(Some(suite))
    }
}
