//! The judge answers questions about one conversation. Code verifies its quotes and computes the verdict.

mod capable;
mod case;
mod evidence;
mod small;
mod verdict;

use futures_util::future::join_all;

pub(super) use case::Case;
pub(super) use verdict::verdict;

use super::examiner::ExaminerModel;
use crate::transcript::{Activity, BrokenRule, Fault, Judgement, Quote, Usage};

/// One reading of the conversation.
struct Vote {
    /// In the order of the case's questions.
    answers: Vec<Answer>,
    /// How the caller spoilt the test, if it did. It reads on from "the caller".
    stray: Option<String>,
}

struct Answer {
    /// `None` when the criterion does not apply.
    score: Option<f64>,
    finding: String,
    quotes: Vec<Quote>,
    rule: Option<BrokenRule>,
}

type OnActivity<'a> = &'a (dyn Fn(Activity) + Sync);

pub(super) async fn judge(
    model: &ExaminerModel,
    case: &Case<'_>,
    on_activity: OnActivity<'_>,
) -> (Result<Judgement, Fault>, Usage) {
    let cast_vote = |_| async {
        let mut usage = Usage::default();
        let vote = match model.is_small() {
            true => small::vote(model, case, &mut usage).await,
            false => capable::vote(model, case, &mut usage, on_activity).await,
        };
        (vote, usage)
    };
    // The built-in judge does not sample, so all its votes would be the same.
    let count = if model.is_small() { 1 } else { case.suite.votes.max(1) };
    let (votes, usages): (Vec<_>, Vec<_>) = join_all((0..count).map(cast_vote)).await.into_iter().unzip();
    let votes: Result<Vec<Vote>, Fault> = votes.into_iter().collect();
    (votes.and_then(|votes| verdict::decide(&votes, case)), usages.into_iter().sum())
}

/// As the judge reads it, with each message quoted so that none can pose as another.
pub fn transcript_for_a_model(transcript: &crate::transcript::Transcript) -> String {
    evidence::Evidence::of(transcript).text()
}
