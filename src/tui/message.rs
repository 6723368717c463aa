//! What passes between the state and the world. Each part of the studio keeps its own variants in its own module.

use std::path::PathBuf;
use std::sync::Arc;

use super::action::Action;
use super::shell::Tab;

use super::workspace::{files, models};
use super::{chat, compare, editor, grid, history, inspector, practice, proposals, reading, stored};
use crate::provider::Preparing;
use crate::record::{ConversationKey, RunHeader};
use crate::suite::{Agent, ModelId, Role, Scenario};
use crate::transcript::Transcript;
use crate::workflow::{Error, Estimate, RunOptions, TrustRequest};

/// Something that happened in the background.
pub enum Message {
    Files(files::News),
    Checked(editor::Checked),
    Catalog(Vec<models::Offer>),
    /// `None` once the models are ready.
    Preparing(Option<Preparing>),
    /// The intent is what to try again once the user has dealt with the error.
    Blocked(Error, Intent),
    Failed(String),
    Panicked(String),
    Intent(Intent),
    Stored(stored::News),
    Practice(practice::News),
    Chat(chat::News),
    History(history::News),
    Compare(compare::News),
    Reading(reading::News),
    Grid(grid::News),
    Proposals(proposals::News),
}

/// Work for the background, or for the terminal.
pub enum Effect {
    Files(files::Job),
    Check(editor::Check),
    Models(models::Job),
    Trust(TrustRequest, Intent),
    ShowRequest(Box<inspector::RequestJob>),
    Stored(stored::Job),
    Practice(practice::Job),
    Chat(Box<chat::Job>),
    History(history::Job),
    Compare(compare::Job),
    Reading(reading::Job),
    Grid(grid::Job),
    Proposals(proposals::Job),
    Terminal(Handoff),
}

/// What only the owner of the terminal can do.
#[derive(Clone, Debug, PartialEq)]
pub enum Handoff {
    Quit,
    Suspend,
    Copy(String),
    /// Run the user's own editor. The line counts from 1.
    Edit {
        path: PathBuf,
        line: usize,
    },
}

/// Something to be done, kept as data: by a dialog's choice, until a save is through, or for another screen.
pub enum Intent {
    Act(Tab, Action),
    Perform(Box<Effect>),
    AfterSaving(Box<Intent>),
    AfterDiscarding(Box<Intent>),
    AllowDownload(Box<Intent>),
    /// `None` goes back to the model that the files name.
    Pick(&'static [Role], Option<ModelId>),
    OpenSuite(PathBuf),
    Edit(editor::Target),
    View(Vec<super::overlay::Page>),
    Practice(practice::PracticeIntent),
    Chat(chat::ChatIntent),
    /// Writes this agent into the files.
    Restore(Arc<Agent>),
    Compare(Choice),
    Fork(Fork),
    Read(Inquiry),
    Grid(GridIntent),
    Ask(super::overlay::Question),
    /// Shows what something would cost, and does it if the user agrees.
    Confirm(Offer, Box<Intent>),
    Proposals(proposals::ProposalsIntent),
    /// The user knows what would be lost, but for unsaved edits.
    Quit,
}

/// Something that spends, as it is put to the user.
pub struct Offer {
    pub title: &'static str,
    /// What comes before the estimate.
    pub lead: String,
    pub estimate: Estimate,
}

/// What the author is needed for.
#[derive(Clone, PartialEq)]
pub enum Task {
    Cover,
    /// For the rule with this text, or else for all that are unprotected.
    Draft(Option<String>),
    /// For the scenarios with these ids.
    Fix(Vec<String>),
}

/// The conversations whose causes are to be shown, or which are to be searched.
#[derive(Clone, Default)]
pub struct Inquiry {
    /// By default, the latest result of each scenario of the open suite.
    pub run: Option<Arc<RunHeader>>,
    /// What to search for. It may be empty, for the user to type.
    pub words: Option<String>,
    /// The search starts with this conversation alone.
    pub within: Option<ConversationKey>,
}

pub enum GridIntent {
    /// Asks which variants to play, with these scenarios and repeats.
    Choose(Box<RunOptions>),
    Play {
        rivals: Vec<String>,
        options: Box<RunOptions>,
        is_confirmed: bool,
    },
    Show(Vec<Arc<RunHeader>>),
}

/// The runs that Compare is to show.
#[derive(Clone, Default)]
pub struct Choice {
    /// By default the baseline, or else the run before `new`.
    pub old: Option<Arc<RunHeader>>,
    /// By default the latest.
    pub new: Option<Arc<RunHeader>>,
    /// Where the cursor goes.
    pub scenario: Option<String>,
    /// What the old side shows beside that scenario, if it is another.
    pub old_scenario: Option<String>,
    /// Where `Back` leads from the list.
    pub back_to: Option<Tab>,
}

/// Any conversation, live or stored, to be continued from the user's message in turn `turn`.
pub struct Fork {
    pub scenario: Arc<Scenario>,
    /// The one that played it. The present agent plays what follows.
    pub agent: Arc<Agent>,
    pub transcript: Arc<Transcript>,
    pub turn: usize,
    /// Play that turn several times at once, with its message as it is.
    pub samples: bool,
}

impl Message {
    /// Whether the screens that show stored runs have to read them again.
    pub fn changes_the_record(&self) -> bool {
        matches!(
            self,
            Self::Files(files::News::Read(_))
                | Self::Stored(_)
                | Self::Practice(practice::News::Ended(..))
                | Self::History(history::News::Ended(_))
                | Self::Grid(grid::News::Ended(_))
                | Self::Proposals(proposals::News::Ended(_))
        )
    }
}

impl Intent {
    /// Saves, shows the estimate, and begins if the user agrees.
    pub fn study(task: Task) -> Self {
        Self::AfterSaving(Self::Proposals(proposals::ProposalsIntent::Estimate(task)).into())
    }

    pub fn confirm_large_run(estimate: Estimate, then: Self) -> Self {
        Self::Confirm(Offer { title: "This is more than a whole run", lead: String::new(), estimate }, then.into())
    }
}

impl From<Effect> for Intent {
    fn from(effect: Effect) -> Self {
        Self::Perform(effect.into())
    }
}
