//! Background work on models: asking the providers what they offer, and loading the built-in one early.

use crate::record::{Origin, RunHeader};
use crate::store::Scope;
use crate::suite::{ByRole, ModelId, Role};
use crate::transcript::Usage;
use crate::tui::message::Message;
use crate::tui::worker::{Post, Worker};
use crate::workflow::Workflows;

pub enum Job {
    /// `in_use` are listed even if no provider lists them.
    Catalog {
        project: String,
        suite: String,
        conversations: usize,
        in_use: Vec<ModelId>,
    },
    WarmUp(Vec<ModelId>),
}

pub struct Offer {
    pub model: ModelId,
    /// What a whole run would cost with this model in each [`Role`], going by the tokens of earlier runs.
    pub cents: ByRole<Option<f64>>,
    pub download: Option<u64>,
}

impl Offer {
    pub fn cents_in(&self, roles: &[Role]) -> Option<f64> {
        roles.iter().map(|role| self.cents[*role]).sum()
    }
}

impl Job {
    /// Closing the studio does not wait for either.
    pub fn start(self, worker: &Worker) {
        let (workflows, post) = (worker.workflows.clone(), worker.post.clone());
        tokio::spawn(async move {
            match self {
                Self::WarmUp(models) => warm_up(&workflows, &models, &post).await,
                Self::Catalog { project, suite, conversations, in_use } => {
                    let earlier = workflows.store.runs(Scope { project: Some(&project), suite: Some(&suite) }, 50);
                    let likely = likely_usage(&earlier.unwrap_or_default(), conversations);
                    post.send(Message::Catalog(offers(&workflows, in_use, likely).await));
                }
            }
        });
    }
}

async fn warm_up(workflows: &Workflows, models: &[ModelId], post: &Post) {
    let downloaded = models.iter().filter_map(|id| workflows.providers.connect(id).ok());
    for model in downloaded.filter(|model| model.pending_download().is_none()) {
        // A model that cannot be loaded says so when it is run.
        let _ = model.prepare(&|progress| post.send(Message::Preparing(Some(progress)))).await;
        post.send(Message::Preparing(None));
    }
}

/// Each role's tokens in a run of so many conversations: as in the latest whole run, or else as in all the others.
fn likely_usage(earlier: &[RunHeader], conversations: usize) -> Option<ByRole<Usage>> {
    let played = earlier.iter().filter(|run| run.summary.total_tokens > 0 && run.origin != Origin::Regrade);
    let whole = played.clone().find(|run| run.is_whole());
    let runs: Vec<&RunHeader> = whole.map_or_else(|| played.collect(), |run| vec![run]);
    let seen = std::num::NonZero::new(runs.iter().map(|run| run.summary.total_conversations as u64).sum::<u64>())?;
    let scale = |tokens: u64| tokens.saturating_mul(conversations as u64) / seen;
    Some(ByRole::from_fn(|role| {
        let used: Usage = runs.iter().map(|run| run.summary.usage.of(role)).sum();
        Usage { input_tokens: scale(used.input_tokens), output_tokens: scale(used.output_tokens), ..Usage::UNKNOWN }
    }))
}

async fn offers(workflows: &Workflows, in_use: Vec<ModelId>, likely: Option<ByRole<Usage>>) -> Vec<Offer> {
    let listed: indexmap::IndexSet<ModelId> = workflows.providers.catalog().await.into_iter().chain(in_use).collect();
    let mut offers = Vec::new();
    for id in listed {
        let mut offer = Offer { model: id, cents: ByRole::default(), download: None };
        if let Ok(model) = workflows.providers.connect(&offer.model) {
            offer.download = model.pending_download();
            if let (Some(likely), Some(price)) = (likely, model.price().await) {
                let per_million =
                    |usage: Usage| usage.input_tokens as f64 * price.input + usage.output_tokens as f64 * price.output;
                offer.cents = ByRole::from_fn(|role| Some(per_million(likely[role]) / 1e4));
            }
        }
        offers.push(offer);
    }
    offers
}
