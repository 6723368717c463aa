//! The rows around every screen: the header, the status line and the footer of keys.

use indicatif::HumanBytes;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::action::Action;
use super::canvas::{Canvas, Hit, padded, row_of};
use super::keymap::Mode;
use super::shell::{Shell, Tab};
use super::theme::{self, ACCENT, HEADING, MUTED, PLAIN, STRONG, WARNING};
use super::widgets::bar;
use super::widgets::wrap::{dotted, hanging, width_of};
use super::workspace::Workspace;
use crate::provider::Preparing;
use crate::suite::Role;
use crate::text::excerpt;
use crate::transcript::Status;

pub struct Areas {
    pub header: Rect,
    pub body: Rect,
    pub status: Rect,
    pub footer: Rect,
}

impl Areas {
    /// A low window gives all its rows to the body.
    pub fn of(all: Rect) -> Self {
        let (none, height) = (Rect::default(), usize::from(all.height));
        if height < 7 {
            return Self { header: none, body: all, status: none, footer: none };
        }
        let body = Rect { y: all.y + 1, height: all.height - 3, ..all };
        Self { header: row_of(all, 0), body, status: row_of(all, height - 2), footer: row_of(all, height - 1) }
    }
}

/// Writes `line` at the start of `rest` and takes that room off it. A click there means `action`.
fn put(canvas: &mut Canvas, rest: &mut Rect, line: &Line, action: Option<Action>) {
    let written = canvas.line(*rest, line);
    canvas.hits.extend(action.map(|action| (written, Hit::Action(action))));
    let taken = if written.width == 0 { 0 } else { (written.width + 2).min(rest.width) };
    (rest.x, rest.width) = (rest.x + taken, rest.width - taken);
}

pub fn header(canvas: &mut Canvas, area: Rect, shell: &Shell, mut summary: Vec<Line<'static>>) {
    let (mut rest, workspace) = (padded(area), &shell.workspace);
    if area.width >= 100 || workspace.name().is_empty() {
        put(canvas, &mut rest, &Line::styled("etude", HEADING), None);
    }
    let more = if workspace.suite_files.len() > 1 { " ▾" } else { "" };
    put(canvas, &mut rest, &Line::styled(excerpt(&workspace.name(), 20) + more, STRONG), Some(Action::Suites));
    for (tab, action) in Tab::ALL {
        let (key, name) = (shell.keymap.label(*action), action.spec().hint);
        let line = match *tab == shell.tab {
            true => Line::from(vec![Span::styled(key, ACCENT), " ".into(), Span::styled(name, HEADING.underlined())]),
            false if area.width < 70 => Line::styled(key, MUTED),
            false => Line::from(vec![Span::styled(key, MUTED), " ".into(), name.into()]),
        };
        put(canvas, &mut rest, &line, Some(*action));
    }
    while width_of(&dotted(summary.clone())) > rest.width.into() {
        summary.pop();
    }
    canvas.ends(rest, &Line::default(), &dotted(summary));
}

/// A notice, which may grow upwards over the body; or else progress; or else `study`; or else the models in use.
pub fn status(canvas: &mut Canvas, area: Rect, shell: &Shell, study: Option<Line>) {
    let room = padded(area);
    if let Some(notice) = &shell.notice {
        let mark = if notice.status == Status::Ungraded { Span::default() } else { theme::mark(notice.status) };
        let rows = hanging(mark, excerpt(&notice.text, 1000), room.width.into());
        let height = (rows.len() as u16).min(5).min(area.y);
        let grown = Rect { y: area.bottom() - height, height, ..area };
        canvas.clear(grown);
        canvas.paragraph(padded(grown), &rows);
    } else if let Some(progress) = shell.workspace.preparing {
        canvas.line(room, &preparing(progress));
    } else if let Some(line) = study {
        let written = canvas.line(room, &line);
        canvas.hits.push((written, Hit::Action(Action::Proposals)));
    } else {
        let written = canvas.line(room, &models_line(&shell.workspace));
        canvas.hits.push((written, Hit::Action(Action::Models)));
    }
}

fn preparing(progress: Preparing) -> Line<'static> {
    let (doing, done, total, amount) = match progress {
        Preparing::Loading => return Line::styled("Loading the built-in model…", MUTED),
        Preparing::Downloading { done_bytes, total_bytes } if done_bytes == total_bytes => {
            return Line::styled("Checking the download…", MUTED);
        }
        Preparing::Downloading { done_bytes: done, total_bytes: total } => {
            ("Downloading the model ", done, total, format!(" {} of {}", HumanBytes(done), HumanBytes(total)))
        }
        Preparing::Quantising { done, total } => {
            ("Quantising the model, once ", done, total, format!(" {}%", done * 100 / total.max(1)))
        }
    };
    let [filled, empty] = bar(done as f64 / total.max(1) as f64, 20, ACCENT);
    Line::from(vec![doing.into(), filled, empty, amount.into()])
}

fn models_line(workspace: &Workspace) -> Line<'static> {
    let Some(suite) = &workspace.suite else { return Line::default() };
    if suite.agent.is_outside() {
        let warning = Line::styled("Etude cannot sandbox the tools that this agent runs by itself", WARNING);
        return dotted([warning, Line::styled(suite.agent.label(), MUTED)]);
    }
    let named: Vec<_> = Role::IN_PLAY.iter().filter_map(|&role| Some((role, workspace.model(role)?))).collect();
    let alike = |a: &(Role, _), b: &(Role, _)| a.1 == b.1 && workspace.is_picked(a.0) == workspace.is_picked(b.0);
    let live = workspace.given.live_tools.then(|| Line::styled("read-only tools are live", WARNING));
    let stored =
        suite.candidate_version.as_ref().map(|_| Line::styled("candidate_version plays, not the files", WARNING));
    dotted(stored.into_iter().chain(live).chain(named.chunk_by(alike).map(|roles| {
        let names: Vec<&str> = roles.iter().map(|(role, _)| role.name()).collect();
        let (style, note) = if workspace.is_picked(roles[0].0) { (PLAIN, " (picked)") } else { (MUTED, "") };
        let model = Span::styled(format!("{}{note}", roles[0].1), style);
        Line::from(vec![Span::styled(format!("{}: ", names.join(", ")), MUTED), model])
    })))
}

/// As many of `hints` as fit. On a screen, help and the way out always do.
pub fn footer(canvas: &mut Canvas, area: Rect, hints: &[Action], mode: &Mode, on_screen: bool) {
    let keymap = canvas.keymap;
    let hint = |action: &Action| {
        let key = Span::styled(keymap.key_in(*action, mode)?.short(), HEADING);
        Some((*action, Line::from(vec![key, Span::raw(format!(" {}", action.spec().hint))])))
    };
    let pinned: &[Action] = match (on_screen, mode.typing) {
        (false, _) => &[],
        (true, true) => &[Action::Help],
        (true, false) => &[Action::Help, Action::Quit],
    };
    let pinned: Vec<_> = pinned.iter().filter_map(hint).collect();
    let mut rest = padded(area);
    let mut room =
        (usize::from(rest.width) + 2).saturating_sub(pinned.iter().map(|(_, line)| width_of(line) + 2).sum());
    let fits = |(_, line): &(Action, Line)| room.checked_sub(width_of(line) + 2).map(|left| room = left).is_some();
    for (action, line) in hints.iter().filter_map(hint).filter(fits).chain(pinned) {
        put(canvas, &mut rest, &line, Some(action));
    }
}
