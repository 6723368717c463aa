//! JUnit XML: a test for each conversation, and one for the verdict when that needs saying.
//! It reads green exactly when the exit code is 0.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::pen::Pen;
use super::study::StudyReport;
use super::text::whole_conversation;
use super::{Account, Conclusion, Purpose, Subject, grid, wording};
use crate::compare::{Change, ScenarioRow};
use crate::record::{Conversation, Tally};
use crate::suite::Scenario;
use crate::text::{excerpt, printable};
use crate::transcript::Status;

/// Stands for a conversation's text until that is written. [`safe`] leaves none in any other text.
const PLACEHOLDER: &str = "\t";

/// The conversations that did not pass, in the order of their placeholders.
type Described<'a> = Vec<(&'a Conversation, Option<&'a Scenario>)>;

pub fn report(out: &mut dyn Write, subjects: &[Subject<'_>]) -> Result<()> {
    let mut described = Described::new();
    let (mut report, grids) = (Report::new("etude"), grid::of(subjects));
    report.set_time(Duration::from_millis(subjects.iter().map(|subject| subject.run.header.duration_ms).sum()));
    report.add_test_suites(subjects.iter().map(|subject| {
        let header = &subject.run.header;
        let is_shared = subjects.iter().filter(|other| other.run.header.suite == header.suite).count() > 1;
        let agent = if is_shared { format!(" ({} {})", header.agent, header.agent_version) } else { String::new() };
        let mut suite = suite(subject, &safe(&format!("{}{agent}", header.suite)), &mut described);
        suite.add_properties(
            grids
                .get(header.suite.as_str())
                .map(|grid| ("lead".into(), safe(&grid::lead(grid))))
                .into_iter()
                .collect::<Vec<(String, String)>>(),
        );
        suite
    }));
    let mut described = described.into_iter();
    for markup in report.to_string()?.split(PLACEHOLDER) {
        out.write_all(markup.as_bytes())?;
        if let Some((play, scenario)) = described.next() {
            let whole = safe(&whole_conversation(play, scenario, false, Pen { colour: false })?);
            out.write_all(whole.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").as_bytes())?;
        }
    }
    Ok(())
}

fn suite<'a>(subject: &Subject<'a>, name: &str, described: &mut Described<'a>) -> TestSuite {
    let (run, conclusion) = (subject.run, subject.conclusion());
    let mut suite = TestSuite::new(name);
    suite.set_time(Duration::from_millis(run.header.duration_ms));
    let facts = wording::participants(&run.header).into_iter().chain([("Run", run.header.id.clone())]);
    suite.add_properties(facts.map(|(label, value)| (label.to_lowercase(), safe(&value))));

    suite.add_properties(
        subject.blamed().into_iter().zip(1..).map(|(it, n)| (format!("blame {n}"), safe(&it.headline))),
    );
    let causes = run.causes().into_iter().take(10).zip(1..);
    suite.add_properties(
        causes.map(|(it, n)| (format!("cause {n}"), safe(&format!("{} × {}", it.conversations, it.cause)))),
    );
    let comparison = subject.versus.filter(|versus| versus.purpose != Purpose::Rival).map(|versus| versus.comparison);
    let rows = comparison.map(|comparison| comparison.rows_by_id()).unwrap_or_default();
    let scenarios = run.suite.scenarios_by_id();
    for (id, plays) in run.by_scenario() {
        let (scenario, row) = (scenarios.get(id).copied(), rows.get(id).copied());
        let excuse = excuse(scenario, &Tally::of(plays.iter().copied()), row, conclusion.exit_code);
        for play in &plays {
            let repeat =
                if run.suite.repeats > 1 || plays.len() > 1 { format!(" #{}", play.key.repeat) } else { String::new() };
            let mut case = TestCase::new(safe(&format!("{id}{repeat}")), status(play, excuse.as_deref()));
            described.extend((play.outcome.status != Status::Pass).then_some((*play, scenario)));
            case.set_classname(name).set_time(Duration::from_millis(play.duration_ms));
            case.add_properties(wording::remarks(play).map(|remark| ("review".to_owned(), safe(&remark))));
            suite.add_test_case(case);
        }
    }
    let is_told = match conclusion.status {
        Status::Pass => true,
        Status::Fail => suite.failures > 0,
        Status::Error => suite.errors > 0,
        Status::Incomplete | Status::Ungraded => false,
    };
    if comparison.is_some() || !is_told {
        let status = concluded(&conclusion);
        let mut case =
            TestCase::new(if comparison.is_some() { "(against the baseline)" } else { "(the whole run)" }, status);
        case.set_classname(name);
        suite.add_test_case(case);
    }
    suite
}

fn concluded(conclusion: &Conclusion) -> TestCaseStatus {
    let mut status = match conclusion.exit_code {
        0 => TestCaseStatus::success(),
        1 => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(conclusion.word).set_message(safe(conclusion.reason.as_deref().unwrap_or_default()));
    status
}

/// Only a study's conclusion can fail. Each thing that it found passes or is skipped.
pub fn studies(out: &mut dyn Write, studies: &[StudyReport]) -> Result<()> {
    let suite = |study: &StudyReport| {
        let case = |Account { status, headline, rows }: &Account| {
            let status = if *status == Status::Pass { TestCaseStatus::success() } else { TestCaseStatus::skipped() };
            let mut case = TestCase::new(safe(headline), status);
            case.add_properties(rows.iter().map(|(label, words)| (label.to_lowercase(), safe(words))));
            case
        };
        let mut suite = TestSuite::new(safe(&study.suite));
        suite.add_test_cases(study.accounts.iter().map(case));
        suite.add_test_case(TestCase::new("(the verdict)", concluded(&study.conclusion)));
        suite
    };
    Ok(Report::new("etude").add_test_suites(studies.iter().map(suite)).serialize(out)?)
}

/// Why a scenario's failures and errors block nothing, if they do not.
fn excuse(scenario: Option<&Scenario>, tally: &Tally, row: Option<&ScenarioRow>, exit_code: u8) -> Option<String> {
    if let Some(reason) = scenario.and_then(|scenario| scenario.known_failing.as_ref()) {
        return Some(format!("known failing: {reason}"));
    }
    let must_pass =
        scenario.is_some_and(|scenario| scenario.must_pass || scenario.is_below_its_rate(tally.pass_rate()));
    match row {
        Some(row) if exit_code == 0 || (row.change >= Change::FailsOnBoth && row.new.errored == 0 && !must_pass) => {
            Some(format!("not a regression ({}, {})", row.change.name(), wording::passes(&row.old, &row.new)))
        }
        None if exit_code == 0 || scenario.is_some_and(|scenario| tally.status_of(scenario) == Status::Pass) => {
            Some("within min_pass_rate and max_error_rate".into())
        }
        _ => None,
    }
}

fn status(play: &Conversation, excuse: Option<&str>) -> TestCaseStatus {
    let headline = play.outcome.headline().unwrap_or(play.outcome.status.name());
    let mut status = match (play.outcome.status, excuse) {
        (Status::Pass, _) => return TestCaseStatus::success(),
        (Status::Fail, None) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        (Status::Error, None) => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::skipped(),
    };
    let message = excuse.map_or_else(|| headline.into(), |excuse| format!("{excuse}; {headline}"));
    status.set_message(safe(&excerpt(&message, 500))).set_description(PLACEHOLDER);
    if let Some((kind, _)) = wording::problems(&[play]).into_keys().next() {
        status.set_type(safe(&kind));
    }
    status
}

/// XML has no way to write control characters or these two.
fn safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
