//! The selected scenario as the inspector takes it: its latest conversation, or what it will be when it has none.

use std::sync::Arc;

use ratatui::text::{Line, Span};

use super::Practice;
use super::board::Entry;
use crate::record::Edits;
use crate::report::wording::{moment, percent, standing};
use crate::suite::{ModelId, Scenario};
use crate::text::excerpt;
use crate::tui::action::Action;
use crate::tui::inspector::Subject;
use crate::tui::shell::Shell;
use crate::tui::theme::{HEADING, MUTED, WARNING};
use crate::tui::view::Pane;
use crate::tui::widgets::pager::stamp;
use crate::tui::widgets::wrap::dotted;

impl Practice {
    pub(super) fn subject(&self, shell: &Shell) -> Subject {
        let Some(scenario) = self.selected() else {
            return Subject { title: "Conversation".into(), ..Subject::default() };
        };
        let title = Subject::title_of(scenario);
        let Some((entry, position, play)) = self.shown() else {
            let run = if self.focus.pane == Pane::Editor { Action::SaveAndRun } else { Action::Run };
            let (id, agent) = (stamp(Arc::as_ptr(scenario)), self.suite.agent.clone());
            return Subject {
                id,
                title,
                agent,
                scenario: scenario.clone(),
                afterword: brief(scenario, shell.keymap.label(run)),
                ..Subject::default()
            };
        };
        let is_live = play.result.is_none();
        let mut afterword = Vec::new();
        if is_live && play.transcript.is_none() {
            afterword.push(Line::styled("Waiting for its turn…", MUTED));
        }
        if let Some(standing) = standing(scenario, &entry.tally()).filter(|_| !is_live) {
            afterword.push(Line::styled(format!("  ({standing})"), MUTED));
        }
        let is_judged = play.result.as_ref().is_some_and(|result| result.outcome.judgement.is_some());
        if is_judged && entry.header.judge.as_ref().is_some_and(ModelId::is_builtin) {
            afterword.push(Line::styled("The judge is the small built-in model, so its scores are rough.", MUTED));
        }
        let repeat =
            (entry.plays.len() > 1).then(|| Line::from(format!("repeat {} of {}", position + 1, entry.plays.len())));
        let age = match changed_since(entry, scenario, shell).parts().first() {
            _ if is_live => None,
            Some(part) => {
                let has = if part.name().ends_with('s') { "have" } else { "has" };
                Some(Line::styled(format!("the {} {has} changed since", part.name()), WARNING))
            }
            None => Some(moment(entry.header.started_at).into()),
        };
        let baseline = self.board.baseline(&scenario.id).filter(|old| old.header.id != entry.header.id);
        Subject {
            id: stamp((&entry.header.id, &scenario.id, play.repeat)),
            title,
            note: dotted(repeat.into_iter().chain(age)),
            scenario: entry.scenario.clone(),
            agent: entry.agent.clone(),
            transcript: play.transcript.clone().unwrap_or_default(),
            result: play.result.clone(),
            baseline: baseline.and_then(|old| old.plays.get(position).or(old.plays.first())?.result.clone()),
            // A quick run may be over before its first frame.
            opens_at_end: entry.is_fresh,
            activity: play.activity.clone(),
            place: play.result.as_ref().filter(|_| self.is_at_failure).and_then(|result| result.place_of_failure()),
            afterword,
        }
    }
}

/// What makes a result no longer speak for the files as they are.
pub(super) fn changed_since(entry: &Entry, scenario: &Scenario, shell: &Shell) -> Edits {
    let edits = entry.fingerprints.edits(&shell.workspace.fingerprints).for_scenario(&entry.scenario, scenario);
    let Some(suite) = shell.workspace.suite.as_ref().filter(|_| !edits.is_empty()) else { return edits };
    Edits(entry.results().flat_map(|played| edits.clone().that_reach(played, scenario, suite).0).collect())
}

fn brief(scenario: &Scenario, run_key: String) -> Vec<Line<'static>> {
    let fact = |label: &str, text: &str| {
        Line::from(vec![Span::styled(format!("{label}: "), MUTED), excerpt(text, 400).into()])
    };
    let advice = vec!["Not run yet. Press ".into(), Span::styled(run_key, HEADING), " to watch it play.".into()];
    let mut lines = vec![advice.into(), Line::default()];
    let facts = [
        ("Title", &scenario.title),
        ("Setting", &scenario.setting),
        ("Situation", &scenario.situation),
        ("Hidden", &scenario.hidden_context),
    ];
    lines.extend(facts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| fact(label, text)));
    lines.extend(scenario.repeats.map(|repeats| fact("Repeats", &repeats.to_string())));
    lines.extend(scenario.min_pass_rate.map(|rate| fact("Has to pass", &format!("{} of the time", percent(rate)))));
    let numbered = scenario.turns.iter().zip(scenario.history.len() + 1..).take(20);
    lines.extend(numbered.map(|(turn, number)| fact(&format!("Turn {number}"), &turn.user_msg)));
    lines
}
