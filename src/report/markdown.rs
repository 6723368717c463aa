//! Markdown for a pull request. Text from users and models cannot add markup, link, or notify anyone.

use std::fmt::Write;

use super::Account;
use super::study::StudyReport;
use super::{Conclusion, Purpose, Subject, Versus, comparison, grid, wording};
use crate::compare::{AgentDiff, Change, Grid};
use crate::record::{Cause, Run, Tally};
use crate::text::{excerpt, printable};
use crate::transcript::Status;

/// A comment on GitHub holds 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 50;
const MOST_DIFF_LINES: usize = 60;

/// With too much to say, every part is shortened, and then the parts that passed go first.
pub fn report(subjects: &[Subject<'_>]) -> String {
    let of_grid = |(suite, grid): (&&str, &Grid)| {
        format!("**{}**\n\n{}", text(&grid::lead(grid)), cells(&grid::table(suite, grid, MOST_ROWS)))
    };
    let overview: String = grid::of(subjects).iter().map(of_grid).collect();
    let mut subjects: Vec<&Subject<'_>> = subjects.iter().collect();
    subjects.sort_by_cached_key(|subject| subject.conclusion().exit_code == 0);
    let with = |rows| overview.clone() + &subjects.iter().map(|subject| part(subject, rows)).collect::<String>();
    let mut whole =
        [MOST_ROWS, 15, 4].map(with).into_iter().find(|whole| whole.len() <= MOST_BYTES).unwrap_or_else(|| with(0));
    if whole.len() > MOST_BYTES {
        whole.truncate(whole[..whole.floor_char_boundary(MOST_BYTES)].rfind('\n').unwrap_or(0));
        whole += "\n\nThe rest is left out.\n";
    }
    whole.trim_end().to_owned() + "\n"
}

fn part(subject: &Subject<'_>, most_rows: usize) -> String {
    let (run, conclusion) = (subject.run, subject.conclusion());
    let mut out = format!(
        "## {} {}: {}\n\n",
        badge(conclusion.status),
        text(format!("{} {}", run.header.suite, run.header.name).trim_end()),
        conclusion.word
    );
    out += &accounts(subject.blamed().iter().take(most_rows.max(1)));
    let grounds = [Some(wording::outcome_counts(&run.header.summary)), conclusion.reason];
    let _ = writeln!(out, "**{}**\n", text(&grounds.into_iter().flatten().collect::<Vec<_>>().join(" · ")));
    if let Some(Conclusion { word, reason, .. }) = subject.aside() {
        let _ = writeln!(out, "The comparison says **{word}**: {}\n", text(&reason.unwrap_or_default()));
    }
    let cause = |it: &Cause| [it.conversations.to_string(), it.cause.clone(), wording::about_cause(it)];
    out += &table(
        ["Conversations", "Cause", "In"],
        wording::telling_causes(run).iter().map(cause).collect(),
        most_rows.min(10),
    );
    let remarks =
        run.conversations.iter().flat_map(|it| wording::remarks(it).map(|remark| [it.key.scenario_id.clone(), remark]));
    let remarks = table(["Scenario", "Review"], remarks.collect(), most_rows);
    let mut notes = Vec::new();
    if subject.versus.is_none_or(|versus| versus.purpose == Purpose::Rival) {
        out += &results(run, most_rows);
    }
    if let Some(versus) = subject.versus {
        out += &changes(versus, run, most_rows);
        notes = wording::comparison_notes(versus.comparison);
    }
    out += &remarks;
    for note in notes.iter().chain(&run.header.notes).take(most_rows) {
        let _ = writeln!(out, "- {}", text(note));
    }
    out + "\n"
}

pub fn study(study: &StudyReport) -> String {
    let Conclusion { status, word, reason, .. } = &study.conclusion;
    let heading = format!(
        "## {} {}: {word}\n\n**{}**\n\n",
        badge(*status),
        text(&study.suite),
        text(reason.as_deref().unwrap_or(word))
    );
    heading + &agent_diff(&study.diff, usize::MAX) + &accounts(study.accounts.iter())
}

fn accounts<'a>(accounts: impl Iterator<Item = &'a Account>) -> String {
    let mut out = String::new();
    for &Account { status, ref headline, ref rows } in accounts {
        let _ = match status {
            Status::Ungraded => writeln!(out, "{}\n", text(headline)),
            _ => writeln!(out, "### {} {}\n", badge(status), text(headline)),
        };
        out.extend(
            rows.iter().map(|(label, words)| {
                format!("- {label}{}{}\n", if label.is_empty() { "" } else { ": " }, text(words))
            }),
        );
        out += if rows.is_empty() { "" } else { "\n" };
    }
    out
}

fn results(run: &Run, most_rows: usize) -> String {
    let scenarios = run.suite.scenarios_by_id();
    let mut rows = Vec::new();
    for (id, plays) in run.by_scenario() {
        let tally = Tally::of(plays.iter().copied());
        let standing = scenarios.get(id).and_then(|scenario| wording::standing(scenario, &tally));
        let problem = wording::problems(&plays).into_keys().next().map(|(name, why)| format!("{name}: {why}"));
        let cells = [
            format!("{} {id}", badge(tally.status())),
            format!("{}/{}", tally.passed, tally.decided()),
            tally.mean_score().map(|score| format!("{score:.0}")).unwrap_or_default(),
            standing.into_iter().chain(problem).collect::<Vec<_>>().join(" · "),
        ];
        rows.push((tally.status(), cells));
    }
    rows.sort_by_key(|(status, _)| (*status != Status::Fail, *status != Status::Error));
    let facts = wording::participants(&run.header)
        .into_iter()
        .chain(wording::totals(run))
        .map(|(label, value)| [label.into(), value]);
    table(["Scenario", "Passed", "Score", "Why"], rows.into_iter().map(|(_, cells)| cells).collect(), most_rows)
        + &table(["Run", &run.header.id], facts.collect(), most_rows)
}

fn changes(versus: Versus<'_>, new: &Run, most_rows: usize) -> String {
    let compared = versus.comparison;
    let news = compared.scenarios.iter().filter(|row| wording::is_news(row)).map(|row| {
        let problem = row.problem.clone().filter(|_| row.change <= Change::FailsOnBoth);
        let details = [wording::row_facts(row)].into_iter().chain(wording::moved_criteria(row)).chain(problem);
        [
            row.id.clone(),
            format!("{} {}", row.change.symbol(), row.change.name()),
            wording::passes(&row.old, &row.new),
            details.filter(|detail| !detail.is_empty()).collect::<Vec<_>>().join(" · "),
        ]
    });
    let mut out = table(["Scenario", "Change", "Passed", "Details"], news.collect(), most_rows);
    out.extend(wording::the_rest(compared).map(|rest| format!("{}\n\n", text(&rest))));
    let moved = compared.failures.iter().filter(|count| count.rise() != 0.0);
    out += &table(
        ["Check or criterion", "Failed"],
        moved.map(|it| [it.cause.clone(), wording::failure_shift(it)]).collect(),
        most_rows.min(10),
    );
    let sides = [("Old", wording::contender(&compared.old)), ("New", wording::contender(&compared.new))];
    let figures = wording::changes(compared).into_iter().chain(sides).map(|(label, value)| [label.into(), value]);
    out += &table(["Figure", "Old → new"], figures.collect(), most_rows);
    out + &agent_diff(&comparison::agents(versus.old, new), most_rows * MOST_DIFF_LINES / MOST_ROWS)
}

fn agent_diff(diff: &AgentDiff, most_lines: usize) -> String {
    let lines = comparison::diff_lines(diff);
    if lines.is_empty() || most_lines == 0 {
        return String::new();
    }
    let mut body = String::new();
    for (kind, spans) in lines.iter().take(most_lines) {
        let _ = writeln!(body, "{} {}", kind.sign(), printable(&excerpt(&comparison::joined(spans), 400)));
    }
    body.extend((lines.len() > most_lines).then(|| format!("… {} more\n", lines.len() - most_lines)));
    // No run of backticks inside is long enough to end the block.
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("<details><summary>Changed: {}</summary>\n\n{fence}diff\n{body}{fence}\n\n</details>\n\n", diff.summary())
}

fn table<const N: usize>(titles: [&str; N], rows: Vec<[String; N]>, most_rows: usize) -> String {
    if rows.is_empty() || most_rows == 0 {
        return String::new();
    }
    let shown = [titles.map(String::from)].into_iter().chain(rows.iter().take(most_rows).cloned()).map(Vec::from);
    let more = (rows.len() > most_rows).then(|| format!("And {} more.\n\n", rows.len() - most_rows));
    cells(&shown.collect::<Vec<_>>()) + &more.unwrap_or_default()
}

/// The first row holds the titles.
fn cells(rows: &[Vec<String>]) -> String {
    let line =
        |row: &Vec<String>| format!("| {} |\n", row.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | "));
    line(&rows[0]) + &"|---".repeat(rows[0].len()) + "|\n" + &rows[1..].iter().map(line).collect::<String>() + "\n"
}

fn badge(status: Status) -> &'static str {
    match status {
        Status::Pass => "✅",
        Status::Fail => "❌",
        Status::Error | Status::Incomplete => "⚠️",
        Status::Ungraded => "➖",
    }
}

/// One short line that renders as itself.
fn text(raw: &str) -> String {
    // GitHub finds mentions, references and addresses after it has undone escapes, so these are parted invisibly.
    const PARTING: &str = "&#8203;";
    let letters: Vec<char> = printable(&excerpt(raw, 300)).chars().collect();
    let mut out = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let (before, next) = (&letters[..at], letters.get(at + 1).copied().unwrap_or(' '));
        let follows = |word: &str| {
            let start = before.len().checked_sub(word.len());
            start.is_some_and(|start| String::from_iter(&before[start..]).eq_ignore_ascii_case(word))
        };
        match letter {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '_' if next.is_alphanumeric() && before.last().is_some_and(|last| last.is_alphanumeric()) => out.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => out.extend(['\\', letter]),
            '#' | '-' | '+' | '=' if at == 0 => out.extend([PARTING, &letter.to_string(), PARTING]),
            '@' | '#' => out.extend([&letter.to_string(), PARTING]),
            ':' if next != ' ' => out.extend([":", PARTING]),
            '.' if follows("www") => out.extend([PARTING, "."]),
            '-' if follows("gh") && next.is_ascii_digit() => out.extend([PARTING, "-"]),
            _ => out.push(letter),
        }
    }
    out
}
