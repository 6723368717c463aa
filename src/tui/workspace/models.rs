//! Background work on models: asking the providers what they offer, and loading the built-in one early.

use std::sync::Arc;

use crate::suite::{ByRole, ModelId, Role, Suite};
use crate::transcript::Usage;
use crate::tui::message::Message;
use crate::tui::post::Post;
use crate::tui::worker::Worker;
use crate::workflow::{Workflows, cents_at};

pub enum Job {
    /// `in_use` are listed even if no provider lists them.
    Catalog {
        project: String,
        suite: Arc<Suite>,
        in_use: Vec<ModelId>,
    },
    WarmUp(Vec<ModelId>),
}

pub struct Offer {
    pub model: ModelId,
    /// What a whole run would cost with this model in each [`Role`], going by earlier plays where there are any.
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
                Self::Catalog { project, suite, in_use } => {
                    let likely = workflows.likely_usage(&project, &suite).ok();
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

async fn offers(workflows: &Workflows, in_use: Vec<ModelId>, likely: Option<ByRole<Usage>>) -> Vec<Offer> {
    let listed: indexmap::IndexSet<ModelId> = workflows.providers.catalog().await.into_iter().chain(in_use).collect();
    let mut offers = Vec::new();
    for id in listed {
        let mut offer = Offer { model: id, cents: ByRole::default(), download: None };
        if let Ok(model) = workflows.providers.connect(&offer.model) {
            offer.download = model.pending_download();
            if let (Some(likely), Some(price)) = (likely, model.price().await) {
                offer.cents = ByRole::from_fn(|role| Some(cents_at(price, likely[role])));
            }
        }
        offers.push(offer);
    }
    offers
}
