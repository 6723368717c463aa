//! Blame in Compare: starting it, the edits as they are cleared, and undoing the guilty one.

use ratatui::text::{Line, Span};

use super::Compare;
use super::jobs::{Blamed, Job, UndoJob};
use crate::compare::{Blame, Finding, FindingVerdict, ScenarioRow, Standing};
use crate::report::blame::{accounts, counts, headline, status};
use crate::text::excerpt;
use crate::tui::action::Action;
use crate::tui::message::Effect;
use crate::tui::shell::{Shell, Tab};
use crate::tui::stored::archive::Play;
use crate::tui::theme::{self, BAD, MUTED, PLAIN};
use crate::tui::view::Pane;
use crate::tui::widgets::marks::CHANGED;
use crate::tui::widgets::wrap::{Rows, hanging, wrap};

impl Compare {
    pub(super) fn can_blame(&self) -> bool {
        self.pair.as_ref().is_some_and(|pair| {
            !pair.is_recorded()
                && !pair.agents.is_empty()
                && pair.comparison.scenarios.iter().any(ScenarioRow::is_worth_blaming)
        })
    }

    pub(super) fn start_blame(&mut self, shell: &mut Shell) {
        if self.pair.as_ref().is_some_and(|pair| pair.comparison.scenarios.iter().all(|row| !row.is_worth_blaming())) {
            return shell.inform("Nothing got worse, so there is nothing to blame.");
        }
        if let Some(job) = self.replay_job(Action::Blame, shell) {
            self.focus.pane = Pane::Diff;
            shell.perform(Effect::Compare(Job::Blame(job)));
        }
    }

    pub(super) fn take_blame(&mut self, blamed: Blamed, is_final: bool, shell: &mut Shell) {
        let Some(pair) = &mut self.pair else { return };
        let first = blamed.blame.findings.first().filter(|_| is_final).cloned();
        let guilty = blamed.blame.findings.iter().flat_map(|finding| finding.edits.clone()).collect();
        shell.editor.accuse(pair.runs[0].run.suite.agent.clone(), guilty, &shell.workspace);
        (pair.blamed, self.edition, self.step) = (Some(blamed), self.edition + 1, 0);
        if let Some(finding) = first {
            shell.tell(status(&finding), headline(&finding));
            self.sift(finding.scenario_ids.first().map(String::as_str));
        }
    }

    /// That of the selected scenario, or else the first.
    pub(super) fn accusation(&self) -> Option<&Finding> {
        let findings =
            self.pair.as_ref()?.blamed.as_ref()?.blame.findings.iter().filter(|it| it.verdict == FindingVerdict::Found);
        let selected = self.row().map(|row| &row.id);
        findings
            .clone()
            .find(|it| selected.is_some_and(|id| it.scenario_ids.contains(id)))
            .or(findings.into_iter().next())
    }

    pub(super) fn example(&self) -> Option<&[Play; 2]> {
        let (blamed, id) = (self.pair.as_ref()?.blamed.as_ref()?, &self.row()?.id);
        blamed.examples.iter().find(|[_, with]| with.result().key.scenario_id == *id).filter(|_| self.step == 0)
    }

    pub(super) fn undo_edit(&mut self, shell: &mut Shell) {
        let Some((finding, pair)) = self.accusation().zip(self.pair.as_ref()).filter(|_| self.settling.is_none())
        else {
            return shell
                .inform(format!("No edit has been named. {} looks for one.", shell.keymap.label(Action::Blame)));
        };
        let Some(suite) =
            shell.playable(Tab::Compare, Action::UndoEdit).filter(|it| it.name == pair.runs[1].header().suite)
        else {
            return;
        };
        // Of two that break it only together, one may stay.
        let edits = finding.edits[usize::from(finding.together)..].to_vec();
        shell.perform(Effect::Compare(Job::Undo(UndoJob { suite, old: pair.runs[0].clone(), edits })));
    }
}

/// The findings, and then every edit: the guilty first, and the cleared last and dim.
pub(super) fn rows(blame: &Blame, is_over: bool, room: usize) -> Rows {
    let mut rows = Rows::new();
    for finding in blame.findings.iter().filter(|it| is_over || it.verdict != FindingVerdict::Unsettled) {
        let style = theme::of_status(status(finding));
        let passed = counts(finding).map(|counts| Span::styled(format!(" It passed {counts}."), PLAIN));
        let words = Line::from_iter([Span::styled(headline(finding), style.bold())].into_iter().chain(passed));
        rows.extend(hanging(theme::mark(status(finding)), words, room));
    }
    for standing in [Standing::Guilty, Standing::Suspect, Standing::Cleared] {
        if standing == Standing::Suspect {
            rows.extend(
                accounts(blame).pop().into_iter().flat_map(|whole| wrap(&Line::styled(whole.headline, MUTED), room)),
            );
        }
        for edit in blame.edits.iter().filter(|it| it.status == standing).map(|it| &it.edit) {
            let (mark, style, most) = match standing {
                Standing::Guilty => (Span::styled("✗ ", BAD), BAD.bold(), 6 * room),
                Standing::Suspect => ("? ".into(), PLAIN, room),
                Standing::Cleared => (Span::styled("· ", MUTED), MUTED, room),
            };
            let place =
                edit.line.filter(|_| edit.name.is_empty()).map_or_else(|| edit.name.clone(), |line| line.to_string());
            let sides = match edit.old == edit.new {
                true => vec![(if edit.old.is_empty() { "" } else { "↕" }, &edit.new, PLAIN)],
                false => [("-", &edit.old, CHANGED[0]), ("+", &edit.new, CHANGED[1])]
                    .into_iter()
                    .filter(|(_, text, _)| !text.is_empty())
                    .collect(),
            };
            for (at, (sign, text, colour)) in sides.into_iter().enumerate() {
                let lead =
                    if at == 0 { format!("{}{place:>3} ", mark.content) } else { " ".repeat(place.len().max(3) + 3) };
                let words = excerpt(&format!("{sign} {text}"), most.saturating_sub(lead.chars().count() + 1).max(8));
                let colour = if standing == Standing::Cleared { MUTED } else { style.patch(colour) };
                rows.extend(hanging(Span::styled(lead, style), Line::styled(words, colour), room));
            }
        }
    }
    rows
}
