//! Reads checks, and refuses those that could never fail.

use super::data::ANY;
use super::keys;
use super::reader::{Fields, Reader};
use super::scenario::Context;
use crate::suite::tree::Node;
use crate::suite::{Agent, ArgsMatch, Checks, ExpectedCall, Only, Trajectory, TrajectoryMode};

const MAX_LISTED: usize = 1000;
const CANNOT_FAIL: &str = "this check cannot fail";
const NO_CALLS: &str = "to expect no calls at all, write `trajectory: {mode: strict, calls: []}`";
const MATCHES: [(&str, ArgsMatch); 3] =
    [("partial", ArgsMatch::Partial), ("exact", ArgsMatch::Exact), ("ignore", ArgsMatch::Ignore)];

impl<'r> Reader<'r> {
    pub fn add_checks(self, fields: &Fields<'r>, context: &Context, checks: &mut Checks) {
        let agent = context.agent;
        // Programs that write request bodies send an empty list for a check that they do not use.
        let given = |name: &str| {
            let [key, value] = fields.entry(name)?;
            let is_empty = value.items().is_empty() || (value.is_map() && value.entries().is_empty());
            if is_empty && !context.is_body && self.uncut(value).is_some() {
                let help = if matches!(name, "expected_tool_calls" | "trajectory") {
                    NO_CALLS
                } else {
                    "fill it in or remove it"
                };
                self.report(key, format!("`{}` is empty, so it cannot fail", key.name()), help);
            }
            if value.items().len() > MAX_LISTED {
                return self.refuse(key, format!("a check may list at most {MAX_LISTED} things"), "");
            }
            (!is_empty).then_some(value)
        };
        let items = |name| given(name).map_or(&[][..], Node::items);
        let calls = |name| items(name).iter().filter_map(|call| self.call(call, agent, ArgsMatch::Partial));
        add_new(&mut checks.expected_tool_calls, calls("expected_tool_calls"));
        add_new(&mut checks.forbidden_tool_calls, calls("forbidden_tool_calls"));
        add_new(&mut checks.must_contain, self.phrases(items("must_contain")));
        add_new(&mut checks.must_not_contain, self.phrases(items("must_not_contain")));
        items("must_not_contain").iter().for_each(|phrase| self.refuse_unsayable(phrase));
        add_new(&mut checks.must_match, items("must_match").iter().filter_map(|pattern| self.pattern(pattern)));
        if let Some(node) = given("trajectory") {
            let is_several = node.items().iter().all(|item| item.get("calls").is_some());
            let listed = if is_several { node.items() } else { std::slice::from_ref(node) };
            add_new(
                &mut checks.trajectories,
                listed.iter().filter_map(|trajectory| self.trajectory(trajectory, agent)),
            );
        }
        checks
            .expected_state
            .extend(given("expected_state").and_then(|state| self.object(state, ANY)).unwrap_or_default());
        if let Some(limit) = given("max_latency_ms") {
            checks.max_latency_ms = self.count(limit, 86_400_000).map(u64::from);
        }
        if let Some(limit) = given("max_cost_cents") {
            checks.max_cost_cents = self.number(limit, 0.0..=1e6);
        }
        if let Some(node) = given("check_command") {
            let listed = if node.items().iter().all(Node::is_list) { node.items() } else { std::slice::from_ref(node) };
            add_new(&mut checks.check_commands, listed.iter().filter_map(|command| self.program(command)));
        }
    }

    fn phrases(self, nodes: &[Node]) -> Vec<String> {
        for pair in nodes.windows(2) {
            let splits_number = pair[0].plain().is_some_and(|text| text.ends_with(|c: char| c.is_ascii_digit()))
                && pair[1].plain().is_some_and(|text| text.starts_with(|c: char| c.is_ascii_digit()))
                && pair[0].span.end + 1 == pair[1].span.start;
            if splits_number {
                let help = "put a number that holds a comma in quotes, or a space after the comma";
                self.report(&pair[0], "the comma splits this into two phrases", help);
            }
        }
        nodes.iter().filter_map(|node| self.filled_text(node)).collect()
    }

    /// Slips that turn a forbidden phrase into one that no agent would say, so that the check passes for ever.
    fn refuse_unsayable(self, node: &Node) {
        let Some(phrase) = self.text(node).filter(|_| !self.load.is_request) else { return };
        let is_word_list = |text: &str| text.contains(", ") && text.split(',').all(|word| !word.trim().contains(' '));
        if node.plain().is_some_and(is_word_list) || phrase.trim().contains('\n') {
            self.report(
                node,
                "this reads as one phrase, not several",
                "write a list, or one phrase on one line in quotes",
            );
        }
        for (name, _) in phrase.split("{{").skip(1).filter_map(|rest| rest.split_once("}}")) {
            let meant = crate::text::closest(name.trim(), self.vars.keys().map(String::as_str));
            if let Some(meant) = meant.filter(|meant| *meant != name.trim()) {
                self.report(node, format!("`{}` is not a variable", name.trim()), format!("did you mean `{meant}`?"));
            }
        }
    }

    fn pattern(self, node: &Node) -> Option<String> {
        let pattern = self.text(node)?;
        let mut seen = self.load.patterns.borrow_mut();
        let is_new = !seen.contains_key(&pattern);
        // Compiling is slow, so each new pattern counts for more than its text.
        self.spend(node, if is_new && self.load.is_request { 256 << 10 } else { 0 })?;
        match seen.entry(pattern.clone()).or_insert_with(|| pattern_fault(&pattern)) {
            Some(fault) => self.refuse(node, fault.as_str(), "for plain text, use `must_contain`"),
            None => Some(pattern),
        }
    }

    fn call(self, node: &'r Node<'r>, agent: &Agent, matching: ArgsMatch) -> Option<ExpectedCall> {
        if !node.is_map() {
            let name = self.word(node)?;
            self.known_tool(node, &name, agent);
            return Some(ExpectedCall { name, args: None, matching });
        }
        let fields = self.fields(node, "a tool call", keys::CALL)?;
        let Some(place) = fields.get("name") else {
            self.missing(node, "a tool call", "name", "write {name: lookup_order, args: {order_id: A-1}}");
            return None;
        };
        let name = self.word(place)?;
        let tool = self.known_tool(place, &name, agent);
        let own = fields.get("match").and_then(|node| self.choice(node, "a way to match arguments", &MATCHES));
        let args = fields.get("args").and_then(|args| self.arguments(args, tool));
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
        if matches!(trajectory.mode, InOrder | Superset) {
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
        match node.items() {
            [] => self.refuse(node, CANNOT_FAIL, "list some tools, or write `only: writes`").unwrap_or_default(),
            [one] if one.name() == "writes" && (!node.is_list() || agent.tool("writes").is_none()) => Only::Writes,
            names => Only::Tools(names.iter().filter_map(|name| self.call_name(name, agent)).collect()),
        }
    }

    fn call_name(self, node: &Node, agent: &Agent) -> Option<String> {
        self.word(node).inspect(|name| _ = self.known_tool(node, name, agent))
    }
}

/// Adds what `defaults` have not already given.
pub fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    let inherited = list.len();
    for item in items {
        if !list[..inherited].contains(&item) {
            list.push(item);
        }
    }
    list.shrink_to_fit();
}

/// `^[^!]*$` forbids something, though it matches most texts.
fn is_anchored(pattern: &str) -> bool {
    let whole =
        (pattern.contains('^') || pattern.contains("\\A")) && (pattern.contains('$') || pattern.contains("\\z"));
    whole && !pattern.ends_with("^.*$")
}

fn pattern_fault(pattern: &str) -> Option<String> {
    const PROBES: [&str; 4] = ["a", "0", " ", "Yes, é.\n\nNo?"];
    if pattern.contains('\u{8}') {
        return Some("in double quotes `\\b` is a backspace; use single quotes, or write `\\\\b`".into());
    }
    match regex::Regex::new(pattern) {
        // It is found in no text at all, and whatever the text starts and ends with.
        Ok(regex) if regex.is_match("") && PROBES.iter().all(|text| regex.is_match(text)) && !is_anchored(pattern) => {
            Some(format!("{CANNOT_FAIL}: the pattern matches any text"))
        }
        Ok(_) => None,
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Some(format!("this is not a regular expression: {cause}"))
        }
    }
}
