//! Validates the suite with unsaved text in place of its files, whenever the typing pauses.

use std::path::PathBuf;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::suite::{self, Loader, Outline, Problem, Problems};
use crate::tui::message::Message;
use crate::tui::post::Post;
use crate::tui::widgets::syntax::Syntax;
use crate::tui::workspace::{Edit, files};

/// A word that is half typed is no error, and checking a large file at every key would take a whole core.
const PAUSE: Duration = Duration::from_millis(150);

pub struct Check {
    pub(super) suite_file: PathBuf,
    pub(super) edits: Vec<Edit>,
    /// Cancelled once the text has changed again.
    pub(super) outdated: CancellationToken,
}

pub struct Checked {
    pub(super) problems: Vec<Problem>,
    pub(super) outlines: Vec<(PathBuf, Outline)>,
    pub(super) outdated: CancellationToken,
}

impl Check {
    pub async fn run(self, post: Post) {
        if tokio::time::timeout(PAUSE, self.outdated.cancelled()).await.is_err() {
            tokio::task::spawn_blocking(move || post.send(Message::Checked(self.look())));
        }
    }

    fn look(self) -> Checked {
        let unsaved = self.edits.iter().map(|edit| (edit.path.clone(), edit.text.to_string())).collect();
        let loaded = Loader { unsaved, agent: None }.suite(self.suite_file);
        let problems = files::located(loaded.map_or_else(|problems| problems, |suite| Problems(suite.warnings)));
        let data = self.edits.into_iter().filter(|edit| Syntax::of(&edit.path) == Syntax::Data);
        let outlines = data.map(|edit| (edit.path, suite::outline(&edit.text))).collect();
        Checked { problems, outlines, outdated: self.outdated }
    }
}
