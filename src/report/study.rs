//! What `cover`, `draft` and `fix` found, in words, for every format and the studio.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Account, Conclusion};
use crate::compare::{AgentDiff, Fate, Way};
use crate::text::{cost, count, excerpt, sentence, some_of};
use crate::transcript::{Status, Transcript};
use crate::workflow::{
    Coverage, Draft, DraftStatus, Drafts, Dropped, Effort, Fix, FixVerdict, RuleCoverage, RuleStatus,
};

const LONGEST_RULE: usize = 160;
const LONGEST_LINE: usize = 300;

pub struct StudyReport {
    pub suite: String,
    pub conclusion: Conclusion,
    pub diff: AgentDiff,
    pub accounts: Vec<Account>,
    pub json: Value,
}

impl StudyReport {
    fn new(
        suite: &str,
        found: &impl Serialize,
        effort: &Effort,
        mut accounts: Vec<Account>,
        conclusion: Conclusion,
    ) -> Self {
        accounts.extend(effort.notes.iter().cloned().chain([took(effort)]).map(remark));
        Self { suite: suite.into(), conclusion, diff: AgentDiff::default(), accounts, json: json!(found) }
    }
}

fn remark(headline: String) -> Account {
    Account { status: Status::Ungraded, headline, rows: Vec::new() }
}

fn conclusion(exit_code: u8, word: &'static str, reason: String) -> Conclusion {
    Conclusion {
        exit_code,
        word,
        status: [Status::Pass, Status::Fail, Status::Error][usize::from(exit_code)],
        reason: Some(reason),
    }
}

pub fn took(effort: &Effort) -> String {
    let price = effort.cost_cents.filter(|cents| *cents > 0.0).map(|cents| format!(" and {}", cost(Some(cents))));
    let stopped = effort.stopped.as_ref().map(|why| format!("Stopped: {}. ", why.trim_end_matches('.')));
    format!(
        "{}It took {}{}.",
        stopped.unwrap_or_default(),
        count(effort.conversations, "conversation"),
        price.unwrap_or_default()
    )
}

/// "4 of 6 rules are protected".
pub fn coverage_in_short(coverage: &Coverage) -> String {
    let unsettled =
        Some(coverage.count(RuleStatus::Unsettled)).filter(|open| *open > 0).map(|open| format!(", {open} unsettled"));
    let protected = coverage.count(RuleStatus::Protected);
    format!("{protected} of {} protected{}", count(coverage.rules.len(), "rule"), unsettled.unwrap_or_default())
}

/// `least` is the share of the rules that has to be protected.
pub fn of_coverage(coverage: &Coverage, least: Option<f64>) -> StudyReport {
    let mut accounts: Vec<Account> = coverage.rules.iter().map(of_rule).collect();
    let lists = [
        ("Never called", &coverage.tools_never_called),
        ("Failing with the whole prompt, and so protecting nothing", &coverage.failing_scenario_ids),
    ];
    accounts.extend(
        lists.iter().filter(|(_, it)| !it.is_empty()).map(|(label, it)| remark(format!("{label}: {}.", it.join(", ")))),
    );
    let [protected, unsettled] = [RuleStatus::Protected, RuleStatus::Unsettled].map(|it| coverage.count(it));
    let reaches = |rules: usize| least.is_none_or(|least| rules as f64 / coverage.rules.len() as f64 + 1e-9 >= least);
    let (exit_code, word) = match () {
        _ if !reaches(protected + unsettled) => (1, "too few"),
        _ if !reaches(protected) || (least.is_none() && unsettled > 0) => (2, "unsettled"),
        _ => (0, "measured"),
    };
    let needed = least.map(|least| format!(", and {:.0}% must be", least * 100.0)).unwrap_or_default();
    let conclusion = conclusion(exit_code, word, coverage_in_short(coverage) + &needed);
    StudyReport::new(&coverage.suite, coverage, &coverage.effort, accounts, conclusion)
}

fn of_rule(rule: &RuleCoverage) -> Account {
    let (status, word) = match rule.status {
        RuleStatus::Protected => (Status::Pass, "protected"),
        RuleStatus::Unprotected if rule.reversal.is_none() => (Status::Fail, "unprotected (removed, not reversed)"),
        RuleStatus::Unprotected => (Status::Fail, "unprotected"),
        RuleStatus::Unsettled => (Status::Incomplete, "unsettled"),
    };
    let by = |way| {
        rule.evidence.iter().filter(move |it| it.protection.by == way).map(|it| &it.scenario_id).collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    if let ids @ [_, ..] = by(Way::Removal).as_slice() {
        rows.push(("Without it, fails", some_of(ids)));
    }
    if let (ids @ [_, ..], Some(reversal)) = (by(Way::Reversal).as_slice(), &rule.reversal) {
        rows.push(("Reversed, fails", format!("{} (\"{}\")", some_of(ids), excerpt(reversal, LONGEST_RULE))));
    }
    Account { status, headline: format!("Line {}, {word}: {}", rule.line, excerpt(&rule.text, LONGEST_RULE)), rows }
}

pub fn of_draft(draft: &Draft) -> Account {
    let line = draft.line.map(|line| format!(" (line {line})")).unwrap_or_default();
    let mut rows = vec![("Rule", excerpt(&draft.rule, LONGEST_LINE) + &line)];
    let (status, verdict) = match draft.status {
        DraftStatus::Proved => {
            rows.extend(draft.reversal.iter().map(|reversal| ("Reversed", excerpt(reversal, LONGEST_LINE))));
            let how = if draft.reversal.is_some() { "with it reversed" } else { "without it" };
            rows.push((
                "Passed",
                format!("{} with the rule, and {} {how}", draft.with.passes(), draft.without.passes()),
            ));
            (Status::Pass, "is proved")
        }
        DraftStatus::Finding => {
            rows.push(("Passed", format!("{}, and the judge finds that the rule was broken", draft.with.passes())));
            rows.push(("Plays", format!("in run {}", draft.run_id)));
            (Status::Fail, "is a finding: the agent breaks its rule today")
        }
    };
    Account { status, headline: format!("{} {verdict}", draft.id), rows }
}

/// "2 proved, 1 finding, 3 dropped".
pub fn drafts_in_short(drafts: &Drafts) -> String {
    let of = |status| drafts.drafts.iter().filter(|draft| draft.status == status).count();
    format!(
        "{} proved, {}, {} dropped",
        of(DraftStatus::Proved),
        count(of(DraftStatus::Finding), "finding"),
        drafts.dropped.len()
    )
}

/// A line for each reason.
pub fn dropped(drafts: &Drafts) -> Vec<String> {
    let mut by_reason: IndexMap<&str, Vec<&String>> = IndexMap::new();
    drafts.dropped.iter().for_each(|it| by_reason.entry(it.reason).or_default().push(&it.id));
    by_reason.iter().map(|(reason, ids)| format!("Dropped {} ({}): {reason}.", ids.len(), some_of(ids))).collect()
}

/// `saved` is the file that they were added to, or why they could not be.
pub fn of_drafts(drafts: &Drafts, saved: Result<String, String>) -> StudyReport {
    let accounts = drafts.drafts.iter().map(of_draft).chain(dropped(drafts).into_iter().map(remark));
    let (counts, is_empty) = (drafts_in_short(drafts), drafts.drafts.is_empty());
    let conclusion = match &saved {
        Err(why) => conclusion(2, "not saved", why.clone()),
        Ok(file) if !is_empty => conclusion(
            if drafts.effort.stopped.is_some() { 2 } else { 0 },
            "drafted",
            format!("{counts} · added to {file}"),
        ),
        _ if drafts.effort.stopped.is_some() => conclusion(2, "stopped", counts),
        _ if drafts.dropped.is_empty() && drafts.effort.notes.is_empty() => {
            conclusion(0, "nothing to draft", "the file is as it was".into())
        }
        _ => conclusion(if drafts.dropped.iter().all(Dropped::is_undecided) { 2 } else { 1 }, "nothing kept", counts),
    };
    let mut report = StudyReport::new(&drafts.suite, drafts, &drafts.effort, accounts.collect(), conclusion);
    report.json["file"] = json!(saved.ok().filter(|_| !is_empty));
    report
}

/// The plays that speak for a fix.
pub fn evidence(fix: &Fix) -> Vec<(&'static str, String)> {
    let pairs = [("Fresh plays", fix.with, fix.without), ("Reworded", fix.reworded_with, fix.reworded_without)];
    let pairs = pairs.into_iter().filter(|(_, with, _)| with.decided() > 0);
    let rows = pairs.map(|(label, with, without)| {
        (label, format!("{} with the edit, and {} without", with.passes(), without.passes()))
    });
    rows.chain([("The gate", "found nothing else worse".into())]).collect()
}

/// The last turn's calls and reply.
fn last_words(transcript: &Transcript) -> String {
    let Some(turn) = transcript.turns.last() else { return String::new() };
    let calls = turn.calls().map(|call| format!("⚙ {} ", call.name));
    excerpt(&(calls.collect::<String>() + &turn.reply()), LONGEST_LINE)
}

/// `applied` has the files that were written, or why none could be.
pub fn of_fix(fix: &Fix, applied: Result<Vec<String>, String>) -> StudyReport {
    let mut accounts = Vec::new();
    if fix.verdict == FixVerdict::Fixed {
        let mut rows = evidence(fix);
        if let Some(example) = fix.examples.first() {
            let user = example.after.transcript.turns.last().map(|turn| excerpt(&turn.user, LONGEST_LINE));
            rows.extend(user.filter(|user| !user.is_empty()).map(|user| ("User", user)));
            rows.extend([
                ("Before", last_words(&example.before.transcript)),
                ("After", last_words(&example.after.transcript)),
            ]);
            rows.push(("Plays", format!("in run {}, and in run {}", example.before.run_id, example.after.run_id)));
        }
        accounts.push(Account {
            status: Status::Pass,
            headline: format!("The edit fixes {}.", fix.fixed.join(", ")),
            rows,
        });
    }
    for proposal in fix.proposals.iter().filter(|it| it.fate != Fate::Accepted && fix.verdict != FixVerdict::Fixed) {
        let status = if proposal.fate == Fate::Undecided { Status::Incomplete } else { Status::Fail };
        let rows = proposal.edits.iter().map(|line| ("", excerpt(line, LONGEST_LINE))).collect();
        accounts.push(Account { status, headline: sentence(&proposal.outcome()), rows });
    }
    accounts.extend(
        (!fix.still_failing.is_empty()).then(|| remark(format!("Still failing: {}.", some_of(&fix.still_failing)))),
    );
    let reason = fix.reason.clone().unwrap_or_default();
    let conclusion = match (fix.verdict, &applied) {
        (_, Err(why)) => conclusion(2, "not applied", why.clone()),
        (FixVerdict::Fixed, Ok(files)) if files.is_empty() => conclusion(0, "fixed", "no file was changed".into()),
        (FixVerdict::Fixed, Ok(files)) => conclusion(0, "fixed", format!("applied to {}", files.join(", "))),
        (FixVerdict::NothingToFix, _) => conclusion(0, "nothing to fix", reason),
        (FixVerdict::NotFixed, _) => conclusion(if fix.effort.stopped.is_some() { 2 } else { 1 }, "not fixed", reason),
    };
    let mut report = StudyReport::new(&fix.suite, fix, &fix.effort, accounts, conclusion);
    report.json["applied"] = applied.is_ok_and(|files| !files.is_empty()).into();
    StudyReport { diff: fix.changes.clone(), ..report }
}
