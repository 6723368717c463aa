//! What one request to the author is about.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use crate::grade::transcript_for_a_model;
use crate::record::Run;
use crate::suite::Rule;
use crate::text::excerpt;
use crate::transcript::Status;
use crate::workflow::{Coverage, RuleStatus, StudyPlan};

const MOST_FAILURES: usize = 40;
/// In characters.
const LONGEST_CONVERSATION: usize = 60_000;

pub enum Subject {
    Rule(Rule),
    Tool(String),
    Failure { cause: String, conversation: String },
}

impl Subject {
    pub fn rule(&self) -> Option<&Rule> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    pub fn tool(&self) -> Option<&str> {
        if let Self::Tool(tool) = self { Some(tool) } else { None }
    }

    /// `measured` is of the selected scenarios, and `coverage` of all. A line for which the author found no
    /// reversal only introduces the agent, so it comes last among the rules.
    pub fn unprotected(measured: &Coverage, coverage: &Coverage) -> Vec<Self> {
        let mut seen = HashSet::new();
        let mut rules: Vec<_> =
            coverage.rules.iter().filter(|it| it.status != RuleStatus::Protected && seen.insert(&it.text)).collect();
        rules.sort_by_key(|it| it.reversal.is_none());
        let tools = measured.tools_never_called.iter().cloned().map(Self::Tool);
        rules.into_iter().map(|it| Self::Rule(it.rule.clone())).chain(tools).collect()
    }

    pub fn of_rule(text: &str, plan: &StudyPlan) -> Result<Self> {
        let rule = plan.rules.iter().find(|rule| rule.text == text);
        rule.cloned().map(Self::Rule).with_context(|| format!("the prompt has no rule \"{}\"", excerpt(text, 200)))
    }

    pub fn on_lines(lines: &[usize], plan: &StudyPlan) -> Result<Vec<Self>> {
        let is_on = |rule: &Rule, line: &usize| (rule.line..=rule.last_line).contains(line);
        for line in lines {
            ensure!(plan.rules.iter().any(|rule| is_on(rule, line)), "line {line} of the prompt holds no rule");
        }
        Ok(plan
            .rules
            .iter()
            .filter(|rule| lines.iter().any(|line| is_on(rule, line)))
            .cloned()
            .map(Self::Rule)
            .collect())
    }

    /// Failures are distinct when they differ in their cause or in the tools that were called. Each cause gets its turn
    /// before any gets a second.
    pub fn of_failures(run: &Run) -> Result<Vec<Self>> {
        let (causes, mut distinct) = (run.causes(), Vec::new());
        for cause in causes.iter().filter(|cause| cause.status == Status::Fail) {
            let mut seen = HashSet::new();
            let plays = cause.plays.iter().map(|(at, place)| (&run.conversations[*at], place));
            let plays = plays.filter(|(played, _)| played.has_transcript() && seen.insert(&played.tools));
            distinct.extend(plays.enumerate().map(|(turn, (played, place))| (turn, cause, played, place)));
        }
        ensure!(!distinct.is_empty(), "run {} has no failed conversation to draft from", run.header.id);
        distinct.sort_by_key(|(turn, ..)| *turn);
        let subjects = distinct.into_iter().take(MOST_FAILURES).map(|(_, cause, played, place)| {
            let told = [&cause.cause, &place.reason, &played.review.note].map(String::as_str);
            let cause = told.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": ");
            let mut conversation = transcript_for_a_model(&*played.read_transcript()?);
            conversation.truncate(conversation.floor_char_boundary(LONGEST_CONVERSATION));
            Ok(Self::Failure { cause: excerpt(&cause, 1000), conversation })
        });
        subjects.collect()
    }
}
