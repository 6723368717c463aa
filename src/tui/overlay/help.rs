//! The two ways to find an action: a page of keys, and a palette to search. Both come from the action table.

use indexmap::IndexMap;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::picker::{Item, Picker};
use crate::tui::action::{Action, Context, Spec, TABLE};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::{Keymap, Mode};
use crate::tui::message::Intent;
use crate::tui::shell::Shell;
use crate::tui::theme::{ACCENT, STRONG};
use crate::tui::view::{Pane, Pointer, View};
use crate::tui::widgets::pager::Pager;
use crate::tui::widgets::wrap::{Rows, hanging};

fn in_force(mode: &Mode) -> impl Iterator<Item = &'static Spec> {
    TABLE.iter().filter(|spec| mode.contexts.contains(&spec.context))
}

pub fn commands(mode: &Mode, shell: &Shell) -> Picker {
    let item = |spec: &Spec| {
        let key = shell.keymap.key_in(spec.action, mode).map(|key| key.to_string());
        Item::new(spec.description, Intent::Act(shell.tab, spec.action)).note(key.unwrap_or_default())
    };
    let worth_listing =
        |spec: &&Spec| spec.context != Context::Browse && !matches!(spec.action, Action::Commands | Action::Back);
    Picker::new("Commands", in_force(mode).filter(worth_listing).map(item).collect())
}

pub struct Help {
    /// Under each heading, keys and what they do.
    sections: IndexMap<&'static str, Vec<(String, &'static str)>>,
    pager: Pager,
}

impl Help {
    /// The keys that work in `mode`.
    pub fn new(mode: &Mode, keymap: &Keymap) -> Self {
        let mut sections: IndexMap<_, Vec<_>> = IndexMap::new();
        for spec in in_force(mode) {
            let working = keymap.keys(spec.action).filter(|key| keymap.action(*key, mode) == Some(spec.action));
            let keys: Vec<String> = working.take(2).map(|key| key.to_string()).collect();
            if !keys.is_empty() {
                sections.entry(spec.context.title()).or_default().push((keys.join("  "), spec.description));
            }
        }
        Self { sections, pager: Pager::default() }
    }
}

impl View for Help {
    fn mode(&self, _: &Shell) -> Mode {
        Mode::browsing(&[])
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        vec![Action::Down, Action::PageDown, Action::Back, Action::Help]
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        if !self.pager.act(action) && action == Action::Back {
            shell.close();
        }
    }

    fn point(&mut self, _: Pane, pointer: Pointer, _: &mut Shell) {
        self.pager.point(pointer);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &mut Shell) {
        let height: usize = self.sections.values().map(|keys| keys.len() + 2).sum();
        self.pager.begin(canvas.popup(area, (80, height as u16 + 1), "Keys", ""));
        for (index, (title, keys)) in self.sections.iter().enumerate() {
            self.pager.add(None, title, |room| {
                let mut rows: Rows = (index > 0).then(Line::default).into_iter().collect();
                rows.push(Line::styled(*title, STRONG));
                let row = |(keys, does): &(String, &'static str)| {
                    hanging(Span::styled(format!("  {keys:<18}"), ACCENT), *does, room)
                };
                rows.extend(keys.iter().flat_map(row));
                rows
            });
        }
        self.pager.draw(canvas, false, false);
    }
}
