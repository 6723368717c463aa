//! The grid of variants in words and cells, for every format and the studio.

use indexmap::IndexMap;

use super::wording::percent;
use super::{Purpose, Subject};
use crate::compare::Grid;
use crate::record::{Run, Tally};
use crate::text::{cost, count, duration};

/// A grid for each suite that several variants played.
pub fn of<'a>(subjects: &[Subject<'a>]) -> IndexMap<&'a str, Grid> {
    let mut by_suite: IndexMap<&str, Vec<&Run>> = IndexMap::new();
    for subject in subjects.iter().filter(|it| it.versus.is_none_or(|versus| versus.purpose != Purpose::Compare)) {
        by_suite.entry(&subject.run.header.suite).or_default().push(subject.run);
    }
    by_suite.into_iter().filter(|(_, runs)| runs.len() > 1).map(|(suite, runs)| (suite, Grid::of(&runs))).collect()
}

/// Who leads, and whether that is more than luck.
pub fn lead(grid: &Grid) -> String {
    let Some(lead) = &grid.lead else { return "No scenario was decided for every variant, so none leads.".into() };
    let [first, second] = [lead.leader, lead.runner_up].map(|at| &grid.variants[at]);
    let points = first.pass_rate.zip(second.pass_rate).map_or(0.0, |(a, b)| (a - b) * 100.0);
    let chance = if lead.p_value < 0.001 { "p < 0.001".into() } else { format!("p = {:.3}", lead.p_value) };
    let by = format!("{} leads {} by {}", first.name, second.name, count(points.round().max(1.0) as usize, "point"));
    match lead.more_than_luck {
        _ if points < 1e-6 => format!("{} and {} pass equally often.", first.name, second.name),
        true => format!("{by}, which is more than luck ({chance})."),
        false if lead.left_out > 0 => format!(
            "{by}, which proves nothing: they share the plays of {}, or tested them differently.",
            count(lead.left_out, "scenario")
        ),
        false => format!("{by}, which may be luck ({chance}). More repeats would tell."),
    }
}

/// The figures that any variant has, each with its label and then a cell for each variant.
pub fn figures(grid: &Grid) -> Vec<Vec<String>> {
    let row = |label: &str, figure: &dyn Fn(usize) -> Option<String>| {
        let cells: Vec<Option<String>> = (0..grid.variants.len()).map(figure).collect();
        let is_known = cells.iter().any(Option::is_some);
        is_known.then(|| {
            [label.into()].into_iter().chain(cells.into_iter().map(|cell| cell.unwrap_or("–".into()))).collect()
        })
    };
    let of = |at: usize| &grid.variants[at];
    let rows = [
        row("Pass rate", &|at| of(at).pass_rate.map(percent)),
        row("Mean score", &|at| of(at).mean_score.map(|score| format!("{score:.0}"))),
        row("Cost per play", &|at| of(at).cost_cents.filter(|cents| *cents > 0.0).map(|cents| cost(Some(cents)))),
        row("Median turn", &|at| of(at).latency_ms.map(duration)),
    ];
    rows.into_iter().flatten().collect()
}

/// "✗ 3/5".
pub fn cell(tally: &Tally) -> String {
    match (tally.decided(), tally.status().symbol()) {
        (0 | 1, symbol) => symbol.into(),
        (decided, symbol) => format!("{symbol} {}/{decided}", tally.passed),
    }
}

/// The scenarios on which the variants differ most come first.
pub fn scenarios(grid: &Grid) -> Vec<(&String, &Vec<Tally>)> {
    let standing = |cells: &[Tally]| {
        let rates = cells.iter().map(|cell| (cell.pass_rate().unwrap_or(0.0) * 1e6) as i64);
        let (low, high) = (rates.clone().min().unwrap_or(0), rates.max().unwrap_or(0));
        (low - high, high)
    };
    let mut rows: Vec<_> = grid.scenarios.iter().collect();
    rows.sort_by_cached_key(|(_, cells)| standing(cells));
    rows
}

/// The names, the figures, and then at most so many scenarios.
pub fn table(suite: &str, grid: &Grid, most_scenarios: usize) -> Vec<Vec<String>> {
    let names = [suite.into()].into_iter().chain(grid.variants.iter().map(|variant| variant.name.clone())).collect();
    let row = |(id, cells): (&String, &Vec<Tally>)| [id.clone()].into_iter().chain(cells.iter().map(cell)).collect();
    let left_out =
        grid.scenarios.len().checked_sub(most_scenarios + 1).map(|more| vec![format!("and {} more", more + 1)]);
    [names]
        .into_iter()
        .chain(figures(grid))
        .chain(scenarios(grid).into_iter().take(most_scenarios).map(row))
        .chain(left_out)
        .collect()
}
