//! What blame found, in words, for every format and the studio.

use super::{Account, Conclusion};
use crate::compare::{Blame, Comparison, Finding, FindingVerdict, Standing, Verdict};
use crate::text::{cost, count, excerpt, sentence, some_of};
use crate::transcript::Status;

const MOST_SUSPECTS: usize = 10;

/// One for each finding, and then one for the search as a whole.
pub fn accounts(blame: &Blame) -> Vec<Account> {
    let of = |status| blame.edits.iter().filter(move |it| it.status == status).map(|it| &it.edit);
    let price = blame.cost_cents.filter(|cents| *cents > 0.0).map(|cents| format!(" and {}", cost(Some(cents))));
    let (cleared, edits) = (of(Standing::Cleared).count(), count(blame.edits.len(), "edit"));
    let tally = format!(
        "{cleared} of {edits} cleared, in {}{}.",
        count(blame.conversations, "conversation"),
        price.unwrap_or_default()
    );
    let headline = match &blame.stopped {
        Some(why) if blame.edits.is_empty() => format!("Nothing can be blamed: {}.", why.trim_end_matches('.')),
        Some(why) => format!("Stopped: {}. {tally}", why.trim_end_matches('.')),
        None if blame.findings.is_empty() => return Vec::new(),
        None => tally,
    };
    let words = |edit: &crate::compare::Edit| {
        format!("{}: {}", edit.deed(), excerpt(if edit.new.is_empty() { &edit.old } else { &edit.new }, 80))
    };
    let mut rows: Vec<_> = of(Standing::Suspect).take(MOST_SUSPECTS).map(|edit| ("Suspect", words(edit))).collect();
    rows.extend(
        of(Standing::Suspect).count().checked_sub(MOST_SUSPECTS + 1).map(|more| ("", format!("and {} more", more + 1))),
    );
    let whole = Account { status: Status::Ungraded, headline, rows };
    blame.findings.iter().map(account).chain([whole]).collect()
}

pub fn headline(finding: &Finding) -> String {
    let (ids, deeds) =
        (some_of(&finding.scenario_ids), finding.edits.iter().map(|edit| edit.deed()).collect::<Vec<_>>());
    sentence(&match (finding.verdict, deeds.as_slice()) {
        (FindingVerdict::Found, [a, b]) if finding.together => format!("{a} and {b} broke {ids}, but only together"),
        (FindingVerdict::Found, [a, b]) => format!("{a} and {b} each broke {ids}"),
        (FindingVerdict::Found, _) => format!("{} broke {ids}", deeds.concat()),
        (FindingVerdict::NoEdit, _) => format!("no edit broke {ids}: {}", finding.reason),
        (FindingVerdict::Unsettled, _) => format!("what broke {ids} is not settled: {}", finding.reason),
    })
}

pub fn status(finding: &Finding) -> Status {
    match finding.verdict {
        FindingVerdict::Found => Status::Fail,
        _ if finding.is_luck() => Status::Pass,
        _ => Status::Error,
    }
}

/// "0/5 with the edit, and 5/5 without".
pub fn counts(finding: &Finding) -> Option<String> {
    let [with, without] = [finding.with, finding.without].map(|it| it.passes());
    let what = ["all edits", "the edit", "the first edit"][finding.edits.len().min(2)];
    (finding.with.decided() > 0).then(|| format!("{with} with {what}, and {without} without"))
}

fn account(finding: &Finding) -> Account {
    let mut rows = Vec::new();
    for edit in &finding.edits {
        rows.extend((finding.edits.len() > 1).then(|| ("Edit", edit.deed())));
        let sides =
            if edit.old == edit.new { vec![("Rule", &edit.new)] } else { vec![("Was", &edit.old), ("Now", &edit.new)] };
        rows.extend(
            sides.into_iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| (label, excerpt(text, 600))),
        );
    }
    rows.extend(counts(finding).map(|counts| ("Passed", counts)));
    if let Some(example) = &finding.example {
        let (id, with, without) = (&example.scenario_id, &example.with, &example.without);
        rows.extend(
            (!with.user.is_empty()).then(|| ("User", format!("{} ({id}, turn {})", with.user, example.turn + 1))),
        );
        rows.extend([("With it", with.agent.clone()), ("Without it", without.agent.clone())]);
        rows.push((
            "Plays",
            format!(
                "repeat {} in run {}, and repeat {} in run {}",
                with.repeat + 1,
                with.run_id,
                without.repeat + 1,
                without.run_id
            ),
        ));
    }
    Account { status: status(finding), headline: headline(finding), rows }
}

pub fn conclusion(blame: &Blame, comparison: &Comparison) -> Conclusion {
    let worst = blame.findings.iter().find(|finding| !finding.is_luck());
    let is_whole = comparison.verdict.exit_code() == 0
        || (comparison.verdict == Verdict::Inconclusive && !blame.findings.is_empty());
    let (exit_code, word, status) = match worst {
        Some(finding) if finding.verdict == FindingVerdict::Found => (1, "found", Status::Fail),
        Some(finding) if finding.verdict == FindingVerdict::NoEdit => (2, "no edit", Status::Error),
        None if blame.stopped.is_none() && is_whole => (0, "nothing broke", Status::Pass),
        _ => (2, "unsettled", Status::Error),
    };
    let reason = worst.map(headline).or(blame.stopped.clone()).or((exit_code != 0).then(|| comparison.reason.clone()));
    Conclusion { exit_code, word, status, reason: reason.map(|it| it.trim_end_matches('.').into()) }
}
