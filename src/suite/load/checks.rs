//! Reads checks, and refuses those that could never fail.

use serde_json::Value;
use strum::VariantArray;

use super::keys;
use super::matchers::Place;
use super::reader::{Fields, Reader, suggest};
use super::scenario::Context;
use super::tools::lists_every_tool;
use crate::suite::tree::Node;
use crate::suite::value::boolean;
use crate::suite::value::plain_value;
use crate::suite::{
    ANY, Agent, ArgsMatch, CallOrder, Check, CheckKind, Checks, ExpectedCall, MockRule, Only, ReplyJson, Scenario,
    Shape, Trajectory, TrajectoryMode,
};

const MAX_LISTED: usize = 1000;
const CANNOT_FAIL: &str = "this check cannot fail";
const NO_CALLS: &str = "to expect no calls at all, write `trajectory: {mode: strict, calls: []}`";
const MATCHES: [(&str, ArgsMatch); 3] =
    [("partial", ArgsMatch::Partial), ("exact", ArgsMatch::Exact), ("ignore", ArgsMatch::Ignore)];

impl<'r> Reader<'r> {
    pub fn add_checks(self, fields: &Fields<'r>, context: &Context, checks: &mut Checks) {
        for &kind in CheckKind::VARIANTS {
            for node in fields.entry(kind.name()).map_or(&[][..], |entry| self.listed(kind, entry, context)) {
                let Some(check) = self.check(kind, node, context) else { continue };
                match check.unfilled().filter(|_| !self.may_lack_vars) {
                    Some(name) => self.refuse_unfilled(node, &name),
                    None => checks.add(check),
                }
            }
        }
    }

    /// A node for each check under one key.
    fn listed(self, kind: CheckKind, [key, value]: &'r [Node<'r>; 2], context: &Context) -> &'r [Node<'r>] {
        let items = value.items();
        let is_bare_map = value.is_map() && value.entries().is_empty() && kind != CheckKind::ReplyJson;
        if items.is_empty() || is_bare_map {
            // Programs that write request bodies send an empty list for a check that they do not use.
            if !context.is_body && self.uncut(value).is_some() {
                let expects_calls = matches!(kind, CheckKind::ExpectedToolCalls | CheckKind::Trajectory);
                let help = if expects_calls { NO_CALLS } else { "fill it in or remove it" };
                self.report(key, format!("`{}` is empty, so it cannot fail", key.name()), help);
            }
            return &[];
        }
        if items.len() > MAX_LISTED {
            self.report(key, format!("a check may list at most {MAX_LISTED} things"), "");
            return &[];
        }
        let is_several = match kind {
            CheckKind::Trajectory => items.iter().all(|item| item.get("calls").is_some()),
            CheckKind::MustContainAny | CheckKind::CheckCommand => items.iter().all(Node::is_list),
            kind => !kind.is_single(),
        };
        if matches!(kind, CheckKind::MustContain | CheckKind::MustContainAny | CheckKind::MustNotContain) {
            self.refuse_split_numbers(items);
        }
        if is_several { items } else { std::slice::from_ref(value) }
    }

    fn check(self, kind: CheckKind, node: &'r Node<'r>, context: &Context) -> Option<Check> {
        let agent = context.agent;
        Some(match kind {
            CheckKind::ExpectedToolCalls => Check::ExpectedToolCalls(self.call(node, agent, ArgsMatch::Partial)?),
            CheckKind::ForbiddenToolCalls => {
                let call = self.call(node, agent, ArgsMatch::Partial)?;
                if let Some(args) = node.get("args") {
                    self.refuse_foreign_matchers(args, agent.tool(&call.name));
                }
                Check::ForbiddenToolCalls(call)
            }
            CheckKind::Trajectory => Check::Trajectory(self.trajectory(node, agent)?),
            CheckKind::CallOrder => Check::CallOrder(self.call_order(node, agent)?),
            CheckKind::MustContain => Check::MustContain(self.filled_text(node)?),
            CheckKind::MustContainAny if node.items().is_empty() => return self.expected(node, "some phrases", ""),
            CheckKind::MustContainAny => {
                Check::MustContainAny(node.items().iter().map(|item| self.filled_text(item)).collect::<Option<_>>()?)
            }
            CheckKind::MustNotContain => Check::MustNotContain(self.forbidden_phrase(node)?),
            CheckKind::MustMatch => Check::MustMatch(self.pattern(node)?),
            CheckKind::MustNotMatch => Check::MustNotMatch(self.forbidden_pattern(node)?),
            CheckKind::MaxWords => Check::MaxWords(self.count(node, 1_000_000)?),
            CheckKind::ReplyJson => Check::ReplyJson(self.reply_json(node)?),
            CheckKind::ExpectedState => Check::ExpectedState(self.wanted_state(node)?),
            CheckKind::MaxLatencyMs => Check::MaxLatencyMs(self.count(node, 86_400_000)?.into()),
            CheckKind::MaxCostCents => Check::MaxCostCents(self.number(node, 0.0..=1e6)?),
            CheckKind::CheckCommand => Check::CheckCommand(self.program(node)?),
        })
    }

    /// Refuses what `node`'s `expected_state` asks for, if no rule of any of `scenarios` could make it true or false.
    pub fn refuse_constant_state(self, node: &Node, scenarios: &[&Scenario], context: &Context) {
        let Some(expected) = node.get("expected_state") else { return };
        let set = || scenarios.iter().flat_map(|one| rules(one, context.agent)).flat_map(MockRule::writes);
        for [key, wanted] in expected.entries() {
            let values: Vec<&Value> =
                set().filter(|(name, _)| *name == key.name() || name.contains("{{")).map(|(_, value)| value).collect();
            let is_text = wanted.plain().is_none_or(|text| plain_value(text).is_string());
            let is_flag = match values.is_empty() {
                // Nothing says what a back end keeps there.
                true => wanted.plain().is_some_and(|text| matches!(text, "yes" | "no")),
                false => values.iter().all(|value| value.is_boolean()),
            };
            if values.is_empty() && !context.has_backend && !context.is_for_grading {
                let help = match crate::text::closest(key.name(), set().map(|(name, _)| name.as_str())) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => {
                        "give it to a mock rule's `set_state` or `update_state`, or check the call with `forbidden_tool_calls`".into()
                    }
                };
                self.report(
                    key,
                    format!("nothing sets `{}`, so this check does not depend on the agent", key.name()),
                    help,
                );
            } else if let Some(meant) = wanted.scalar().and_then(boolean).filter(|_| is_text && is_flag) {
                let or_text = if values.is_empty() { ", or put it in quotes if the state holds text" } else { "" };
                self.report(wanted, "this is text, which is never true or false", format!("write `{meant}`{or_text}"));
            }
        }
    }

    fn call_order(self, node: &'r Node<'r>, agent: &Agent) -> Option<CallOrder> {
        let fields = self.fields(node, "a call order", keys::CALL_ORDER)?;
        let [first, before] = ["first", "before"].map(|key| {
            if fields.get(key).is_none() && !fields.has_strays {
                self.missing(node, "a call order", key, "write {first: find_user, before: writes}");
            }
            fields.get(key)
        });
        let order =
            CallOrder { first: self.call(first?, agent, ArgsMatch::Partial)?, before: self.only(before?, agent) };
        let waits =
            |name: &str| order.before.grades(name, agent) && (name != order.first.name || order.first.args.is_some());
        let can_fail = match &order.before {
            Only::Tools(names) => names.iter().any(|name| waits(name)),
            _ => !lists_every_tool(agent) || agent.tools.iter().any(|tool| waits(&tool.name)),
        };
        if can_fail { Some(order) } else { self.refuse(before?, CANNOT_FAIL, "this leaves no other tool to wait") }
    }

    /// `true` asks only that the reply be JSON.
    fn reply_json(self, node: &'r Node<'r>) -> Option<ReplyJson> {
        if !node.is_map() {
            return match self.flag(node)? {
                true => Some(ReplyJson::default()),
                false => self.refuse(node, CANNOT_FAIL, "remove it"),
            };
        }
        let fields = self.fields(node, "`reply_json`", keys::REPLY_JSON)?;
        let schema = fields.get("schema").and_then(|node| {
            self.refuse_unknown_keywords(node);
            let schema = self.schema(node)?;
            match jsonschema::validator_for(&schema) {
                Ok(_) => Some(schema),
                Err(error) => self.refuse(node, format!("this is not valid JSON Schema: {error}"), ""),
            }
        });
        let shape = Shape::of(schema.as_ref().unwrap_or(ANY));
        let has = fields.get("has").and_then(|has| self.wanted_fields(has, shape, Place::Check)).unwrap_or_default();
        Some(ReplyJson { schema: schema.filter(|schema| *schema != Value::Bool(true)), has })
    }

    /// A validator passes over a keyword that it does not know, so `requird` or `{label: string}` would allow anything.
    fn refuse_unknown_keywords(self, schema: &Node) {
        const KEYWORDS: &str = "type properties required items enum const additionalProperties pattern format minimum \
            maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems \
            prefixItems additionalItems unevaluatedItems contains minContains maxContains minProperties maxProperties \
            patternProperties propertyNames unevaluatedProperties dependentRequired dependentSchemas dependencies anyOf \
            oneOf allOf not if then else definitions title description default examples example deprecated readOnly \
            writeOnly nullable discriminator contentEncoding contentMediaType propertyOrdering";
        for [key, value] in schema.entries() {
            match key.name() {
                "properties" | "$defs" | "definitions" => {
                    value.entries().iter().for_each(|[_, part]| self.refuse_unknown_keywords(part));
                }
                "items" | "anyOf" | "oneOf" | "allOf" => {
                    value.items().iter().for_each(|part| self.refuse_unknown_keywords(part));
                }
                name if name.starts_with('$') || name.starts_with("x-") => {}
                name if KEYWORDS.split(' ').any(|known| known == name) => {}
                name => self.report(
                    key,
                    format!("`{name}` is not a JSON Schema keyword"),
                    suggest(name, KEYWORDS.split(' ').take(11)),
                ),
            }
        }
    }

    fn call(self, node: &'r Node<'r>, agent: &Agent, matching: ArgsMatch) -> Option<ExpectedCall> {
        if !node.is_map() {
            return Some(ExpectedCall { name: self.call_name(node, agent)?, args: None, matching });
        }
        let fields = self.fields(node, "a tool call", keys::CALL)?;
        let Some(place) = fields.get("name") else {
            self.missing(node, "a tool call", "name", "write {name: lookup_order, args: {order_id: A-1}}");
            return None;
        };
        let name = self.call_name(place, agent)?;
        let tool = agent.tool(&name);
        let own = fields.get("match").and_then(|node| self.choice(node, "a way to match arguments", &MATCHES));
        let args = fields.get("args").and_then(|args| self.arguments(args, tool, Place::Check));
        Some(ExpectedCall { name, args, matching: own.unwrap_or(matching) })
    }

    /// A bare list of calls stands for `{mode: in_order, calls: …}`.
    fn trajectory(self, node: &'r Node<'r>, agent: &Agent) -> Option<Trajectory> {
        use TrajectoryMode::{InOrder, Strict, Subset, Superset, Unordered};
        let calls = |list: &'r Node<'r>, matching| {
            list.items().iter().filter_map(|call| self.call(call, agent, matching)).collect::<Vec<_>>()
        };
        if !node.is_map() {
            return Some(Trajectory { calls: calls(node, ArgsMatch::Partial), ..Trajectory::default() });
        }
        let fields = self.fields(node, "a trajectory", keys::TRAJECTORY)?;
        let modes = [Strict, InOrder, Unordered, Superset, Subset].map(|mode| (mode.name(), mode));
        let mode = fields.get("mode").map_or(Some(InOrder), |node| self.choice(node, "a trajectory mode", &modes));
        let matching = fields.get("args").and_then(|node| self.choice(node, "a way to match arguments", &MATCHES));
        let Some(listed) = fields.get("calls") else {
            if !fields.has_strays {
                self.missing(node, "a trajectory", "calls", NO_CALLS);
            }
            return None;
        };
        let trajectory = Trajectory {
            calls: calls(listed, matching.unwrap_or_default()),
            only: fields.get("only").map_or(Only::All, |only| self.only(only, agent)),
            ignore_failed: fields.get("ignore_failed").and_then(|flag| self.flag(flag)).unwrap_or(false),
            mode: mode?,
        };
        if trajectory.only == Only::Writes && lists_every_tool(agent) && agent.tools.iter().all(|tool| tool.read_only) {
            self.report(node, CANNOT_FAIL, "every tool is `read_only`, so `only: writes` leaves none");
        } else if trajectory.mode.allows_extras() {
            if listed.items().is_empty() {
                self.report(listed, CANNOT_FAIL, NO_CALLS);
            } else if !trajectory.calls.is_empty()
                && !trajectory.calls.iter().any(|call| trajectory.only.grades(&call.name, agent))
            {
                self.report(listed, CANNOT_FAIL, "`only` leaves out every one of these calls");
            }
        }
        Some(trajectory)
    }

    fn only(self, node: &Node, agent: &Agent) -> Only {
        let is = |word| node.items()[0].name() == word && (!node.is_list() || agent.tool(word).is_none());
        match node.items() {
            [] => self.refuse(node, CANNOT_FAIL, "list some tools, or write `writes`").unwrap_or_default(),
            [_] if is("writes") => Only::Writes,
            [_] if is("all") => Only::All,
            names => Only::Tools(names.iter().filter_map(|name| self.call_name(name, agent)).collect()),
        }
    }

    fn call_name(self, node: &Node, agent: &Agent) -> Option<String> {
        let name = self.word(node)?;
        // An agent may have tools that its file does not list, but none with such a name.
        if name.contains([',', '*', '|', '?', '^', '$']) {
            let help = "write a list, with each tool's whole name: [refund, cancel]";
            return self.refuse(node, "this is a list or a pattern, and would be taken for one tool's name", help);
        }
        self.known_tool(node, &name, agent);
        Some(name)
    }
}

/// The rules that could answer a call in this scenario.
fn rules<'a>(scenario: &'a Scenario, agent: &'a Agent) -> impl Iterator<Item = &'a MockRule> {
    let of_servers = agent.mcp.iter().flat_map(|server| &server.mocks);
    let of_agent = agent.tools.iter().map(|tool| (&tool.name, &tool.mock)).chain(of_servers);
    let is_hidden = |tool| scenario.mocks.get(tool).is_some_and(|own| own.iter().any(MockRule::catches_all));
    scenario.mocks.values().chain(of_agent.filter(move |(tool, _)| !is_hidden(*tool)).map(|(_, rules)| rules)).flatten()
}
