//! What every screen that shows stored runs can say about them and do to them.

pub mod archive;
pub mod rows;

use std::sync::Arc;

use anyhow::Result;
use ratatui::text::Line;

use super::action::Action;
use super::message::{Effect, Intent};
use super::overlay::{Dialog, Question};
use super::shell::Shell;
use super::theme::{ACCENT, MUTED, WARNING};
use super::widgets::wrap::dotted;
use crate::record::{Conversation, ConversationKey, Mark, Origin, Run, RunHeader, run_name};
use crate::report::wording::outcome_counts;
use crate::store::Store;
use crate::text::{duration, sentence};
use crate::transcript::Status;
use crate::workflow::{self, check_promotable};
use archive::{Listing, is_shipped};

pub enum Job {
    Promote(Arc<RunHeader>),
    Mark { run_id: String, key: ConversationKey, mark: Mark },
    Rename { run_id: String, name: String },
    Save(Box<Run>),
}

pub enum News {
    Promoted(Arc<RunHeader>),
    Marked(String, ConversationKey, Mark),
    Changed,
}

impl Job {
    pub fn run(self, store: &Store) -> Result<News> {
        match self {
            Self::Promote(run) => workflow::promote(store, &run.id).map(|()| News::Promoted(run)),
            Self::Mark { run_id, key, mark } => {
                store.mark(&run_id, &key, mark.clone()).map(|()| News::Marked(run_id, key, mark))
            }
            Self::Rename { run_id, name } => store.rename(&run_id, name).map(|()| News::Changed),
            Self::Save(run) => store.save(&keep_what_was_added(*run, store)).map(|()| News::Changed),
        }
    }
}

/// What sets a run apart from an ordinary one, such as "★ baseline · import".
pub fn tags(header: &RunHeader, listing: &Listing) -> Line<'static> {
    let origin = if header.origin == Origin::Recording { WARNING } else { MUTED };
    let tags = [
        listing.is_baseline(header).then(|| Line::styled("★ baseline", ACCENT)),
        (!header.name.is_empty()).then(|| Line::from(header.name.clone())),
        header.is_variant.then(|| Line::styled("variant", MUTED)),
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
            let causes = if header.summary.failed > 1 {
                format!(" {} shows the causes.", shell.keymap.label(Action::Causes))
            } else {
                String::new()
            };
            shell.tell(Status::Fail, format!("{counts} in {}.{causes}", duration(header.duration_ms)))
        }
        (None, _) => shell.tell(header.status, format!("{counts} in {}.", duration(header.duration_ms))),
    }
}

/// Makes a run its suite's baseline, and asks first if that replaces another.
pub fn promote(header: &Arc<RunHeader>, baseline: Option<&Arc<RunHeader>>, shell: &mut Shell) {
    let job = Effect::Stored(Job::Promote(header.clone()));
    if let (false, Err(refusal)) = (is_shipped(header), check_promotable(header)) {
        return shell.inform(sentence(&refusal.to_string()));
    }
    match baseline {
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

/// Follows `Label` and `Note`, for a stored verdict or one of its criteria.
pub fn review(action: Action, run: &RunHeader, result: &Conversation, criterion: Option<String>, shell: &mut Shell) {
    if is_shipped(run) {
        return shell.inform("A recording cannot be marked.");
    }
    let (status, label, note) = result.marks_of(criterion.as_deref());
    let what = criterion.as_ref().map_or_else(|| "this verdict".into(), |key| format!("the criterion {key}"));
    let (run_id, key) = (run.id.clone(), result.key.clone());
    let store = move |mark| Intent::from(Effect::Stored(Job::Mark { run_id: run_id.clone(), key: key.clone(), mark }));
    let question = Question {
        title: format!("Note on {what}"),
        help: "It is stored with the run, goes into reports and can be searched. An empty note is removed.".into(),
        text: note.into(),
        then: Box::new({
            let (store, criterion) = (store.clone(), criterion.clone());
            move |note| Ok(store(Mark::Note(criterion.clone(), note)))
        }),
    };
    let Some(passed) = status.passed().filter(|_| action == Action::Label) else {
        return match action {
            Action::Note => shell.intend(Intent::Ask(question)),
            _ => shell.inform("Only a pass or a failure can be marked right or wrong."),
        };
    };
    let set = |label| store(Mark::Label(criterion.clone(), label));
    let text = format!(
        "It is a {}. Your marks are stored with the run, and reports say how often verdicts agree with them.",
        status.name()
    );
    let dialog = Dialog::new(format!("Is {what} right?"), text)
        .choice('r', "Right", set(Some(passed)))
        .choice('w', format!("Wrong: it should {}", Status::of(!passed).name()), set(Some(!passed)))
        .choice('a', "Leave a note", Intent::Ask(question));
    shell.open(if label.is_some() { dialog.choice('c', "Clear my mark", set(None)) } else { dialog });
}

/// A chat is saved anew after each turn, and may have been named or noted since the last.
fn keep_what_was_added(mut run: Run, store: &Store) -> Run {
    if let Ok(stored) = store.run(&run.header.id) {
        (run.header.name, run.header.started_at) = (stored.header.name, stored.header.started_at);
        for (now, then) in run.conversations.iter_mut().zip(stored.conversations) {
            (now.label, now.review) = (then.label, then.review);
        }
    }
    run
}

pub fn ask_for_name(run: &RunHeader, shell: &mut Shell) {
    if is_shipped(run) {
        return shell.inform("A recording cannot be named.");
    }
    let run_id = run.id.clone();
    let then = move |name: String| match run_name(&name) {
        Ok(name) => Ok(Effect::Stored(Job::Rename { run_id: run_id.clone(), name }).into()),
        Err(why) => Err(sentence(why)),
    };
    let help = "The name stands for the run, and for its version of the agent, in every command.".into();
    shell.intend(Intent::Ask(Question {
        title: format!("Name run {}", run.id),
        help,
        text: run.name.clone(),
        then: Box::new(then),
    }));
}
