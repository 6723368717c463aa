//! What every screen that shows stored runs can say about them and do to them.

pub mod archive;

use std::sync::Arc;

use anyhow::Result;
use ratatui::text::Line;

use super::action::Action;
use super::message::Effect;
use super::overlay::Dialog;
use super::shell::Shell;
use super::theme::{ACCENT, MUTED, WARNING};
use super::widgets::wrap::dotted;
use crate::record::{Conversation, ConversationKey, Origin, RunHeader};
use crate::report::wording::outcome_counts;
use crate::store::Store;
use crate::text::{duration, sentence};
use crate::transcript::Status;
use crate::workflow::{self, check_promotable};
use archive::{Listing, is_shipped};

pub enum Job {
    Promote(Arc<RunHeader>),
    Label { run_id: String, key: ConversationKey, label: Option<bool> },
}

pub enum News {
    Promoted(Arc<RunHeader>),
    Labelled(String, ConversationKey, Option<bool>),
}

impl Job {
    pub fn run(self, store: &Store) -> Result<News> {
        match self {
            Self::Promote(run) => workflow::promote(store, &run.id).map(|()| News::Promoted(run)),
            Self::Label { run_id, key, label } => {
                store.set_label(&run_id, &key, label).map(|()| News::Labelled(run_id, key, label))
            }
        }
    }
}

/// What sets a run apart from an ordinary one, such as "★ baseline · import".
pub fn tags(header: &RunHeader, listing: &Listing) -> Line<'static> {
    let origin = if header.origin == Origin::Recording { WARNING } else { MUTED };
    let tags = [
        listing.is_baseline(header).then(|| Line::styled("★ baseline", ACCENT)),
        (header.origin != Origin::Run).then(|| Line::styled(header.origin.name(), origin)),
        listing.is_playing(header).then(|| Line::styled("playing", ACCENT)),
        (header.status == Status::Incomplete)
            .then(|| Line::styled(format!("{} of {}", header.summary.total_conversations, header.planned), WARNING)),
        (header.is_partial() && !is_shipped(header)).then(|| Line::styled("part", MUTED)),
    ];
    dotted(tags.into_iter().flatten())
}

/// One line on how a run went, with the key that most likely comes next.
pub fn announce(header: &RunHeader, shell: &mut Shell) {
    let counts = outcome_counts(&header.summary);
    match (header.stopped.as_deref().map(|why| why.trim_end_matches('.')), header.summary.total_conversations) {
        (Some(why), 0) => shell.warn(format!("Stopped: {why}.")),
        (Some(why), _) if header.summary.errored > 0 => {
            shell.warn(format!("Stopped: {why}. {} chooses another model.", shell.keymap.label(Action::Models)));
        }
        (Some(why), _) => shell.warn(format!("Stopped: {why}. {counts}.")),
        (None, _) if header.summary.failed > 0 => {
            shell.tell(Status::Fail, format!("{counts} in {}.", duration(header.duration_ms)))
        }
        (None, _) => shell.tell(header.status, format!("{counts} in {}.", duration(header.duration_ms))),
    }
}

/// Makes a run its suite's baseline, and asks first if that replaces another.
pub fn promote(header: &Arc<RunHeader>, listing: &Listing, shell: &mut Shell) {
    let job = Effect::Stored(Job::Promote(header.clone()));
    if let (false, Err(refusal)) = (is_shipped(header), check_promotable(header)) {
        return shell.inform(sentence(&refusal.to_string()));
    }
    match listing.baseline_for(header) {
        _ if is_shipped(header) => shell.inform("A recording cannot be the baseline. Run your own suite first."),
        Some(old) if old.id == header.id => shell.inform("This run is the baseline already."),
        Some(old) => {
            let [before, after] = [old, header].map(|run| format!("{} ({})", run.id, outcome_counts(&run.summary)));
            let text = format!("The baseline of {} is run {before}. Make it run {after}?", header.suite);
            shell.open(Dialog::new("Replace the baseline?", text).choice('y', "Replace it", job.into()));
        }
        None => shell.perform(job),
    }
}

/// Lets the user mark a stored verdict as right or wrong.
pub fn ask_about_verdict(run_id: &str, result: &Conversation, shell: &mut Shell) {
    let Some(passed) = result.outcome.status.passed() else {
        return shell.inform("Only a pass or a failure can be marked right or wrong.");
    };
    let set = |label| Effect::Stored(Job::Label { run_id: run_id.into(), key: result.key.clone(), label }).into();
    let text = format!(
        "The verdict is {}. Your marks are stored with the run, and reports say how often verdicts agree with them.",
        Status::of(passed).name()
    );
    let dialog = Dialog::new("Is this verdict right?", text).choice('r', "Right", set(Some(passed))).choice(
        'w',
        format!("Wrong: it should {}", Status::of(!passed).name()),
        set(Some(!passed)),
    );
    shell.open(if result.label.is_some() { dialog.choice('c', "Clear my mark", set(None)) } else { dialog });
}
