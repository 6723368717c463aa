//! Picks the model of the agent, the caller or the judge, from what the providers offer or by its name.

use indicatif::HumanBytes;
use ratatui::layout::Rect;

use super::picker::{Item, Picker};
use crate::suite::{ModelId, Role};
use crate::text::cost;
use crate::tui::action::{Action, Context};
use crate::tui::canvas::Canvas;
use crate::tui::keymap::Mode;
use crate::tui::message::{Effect, Intent};
use crate::tui::shell::Shell;
use crate::tui::view::{Pane, Pointer, Typed, View};
use crate::tui::workspace::models::{Job, Offer};
use crate::tui::workspace::{Workspace, files};

const GROUPS: [(&str, &[Role]); 4] = [
    ("the agent", &[Role::Agent]),
    ("the caller", &[Role::Caller]),
    ("the judge", &[Role::Judge]),
    ("agent, caller and judge", Role::IN_PLAY),
];

pub struct ModelPicker {
    picker: Picker,
    group: usize,
    has_catalog: bool,
}

impl ModelPicker {
    pub fn open(shell: &mut Shell) {
        let workspace = &mut shell.workspace;
        let Some(suite) = workspace.suite.clone() else { return shell.inform("Models are picked for an open suite.") };
        let in_use: Vec<ModelId> = Role::IN_PLAY.iter().filter_map(|role| workspace.model(*role)).cloned().collect();
        // A comparison needs the examiners to stay, but the built-in model is a stand-in that all three should leave.
        let is_trial = in_use.iter().all(ModelId::is_builtin);
        let group = if suite.agent.is_outside() || is_trial { GROUPS.len() - 1 } else { 0 };
        let project = workspace.project.clone();
        workspace.catalog = None;
        shell.perform(Effect::Models(Job::Catalog { project, suite, in_use }));
        let mut picker = Self { picker: Picker::new("", Vec::new()), group, has_catalog: false };
        picker.refill(&shell.workspace);
        shell.open(picker);
    }

    fn refill(&mut self, workspace: &Workspace) {
        let (who, roles) = GROUPS[self.group];
        let offers = workspace.catalog.as_deref().unwrap_or_default();
        let item = |offer: &Offer| {
            let is_in_use = roles.iter().all(|role| workspace.model(*role) == Some(&offer.model));
            let price = match (offer.download, offer.cents_in(roles)) {
                (Some(bytes), _) => Some(format!("{} to download", HumanBytes(bytes))),
                _ if offer.model.is_local() => Some("free, on this machine".into()),
                (_, cents) => cents.map(|cents| format!("about {} a run", cost(Some(cents)))),
            };
            let notes: Vec<String> = is_in_use.then(|| "in use".into()).into_iter().chain(price).collect();
            Item::new(offer.model.to_string(), Intent::Pick(roles, Some(offer.model.clone()))).note(notes.join(" · "))
        };
        let mut items: Vec<Item> = offers.iter().map(item).collect();
        let typed = self.picker.query.text().parse::<ModelId>().ok();
        let is_listed =
            |typed: &ModelId| offers.iter().any(|offer| offer.model.to_string().starts_with(&typed.to_string()));
        if let Some(model) = typed.filter(|typed| !is_listed(typed)) {
            items.push(Item::new(model.to_string(), Intent::Pick(roles, Some(model))).note("as typed"));
        }
        if roles.iter().any(|role| workspace.is_picked(*role)) {
            items.push(Item::new("What the suite's files name", Intent::Pick(roles, None)));
        }
        self.has_catalog = workspace.catalog.is_some();
        self.picker.title = format!("Model for {who}");
        self.picker.note = if self.has_catalog { "or type provider/name" } else { "asking the providers…" }.into();
        self.picker.set_items(items);
    }
}

impl View for ModelPicker {
    fn mode(&self, shell: &Shell) -> Mode {
        let mut mode = self.picker.mode(shell);
        mode.contexts.insert(0, Context::Models);
        mode
    }

    fn hints(&self, _: &Shell) -> Vec<Action> {
        vec![Action::Choose, Action::WriteModel, Action::NextGroup, Action::Back]
    }

    fn act(&mut self, action: Action, shell: &mut Shell) {
        if action == Action::NextGroup {
            self.group = (self.group + 1) % GROUPS.len();
            self.refill(&shell.workspace);
        }
        if let (Action::WriteModel, Some(Intent::Pick(roles, Some(model)))) = (action, self.picker.selected()) {
            let write = Effect::Files(files::Job::Amend(files::Amendment::Model(roles, model.clone())));
            shell.intend(Intent::Pick(roles, None));
            shell.intend(Intent::AfterSaving(Box::new(write.into())));
            return shell.close();
        }
        self.picker.act(action, shell);
    }

    fn typed(&mut self, typed: &Typed, shell: &mut Shell) {
        self.picker.typed(typed, shell);
        self.refill(&shell.workspace);
    }

    fn point(&mut self, pane: Pane, pointer: Pointer, shell: &mut Shell) {
        self.picker.point(pane, pointer, shell);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, shell: &mut Shell) {
        if self.has_catalog != shell.workspace.catalog.is_some() {
            self.refill(&shell.workspace);
        }
        self.picker.draw(canvas, area, shell);
    }
}
