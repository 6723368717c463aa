//! A limit on what may be spent.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::suite::ModelId;
use crate::text;
use crate::transcript::Usage;

/// Clones share it, so one budget covers every run and experiment of a command. The default has no limit.
#[derive(Clone, Debug, Default)]
pub struct Budget(Option<Arc<Limit>>);

#[derive(Debug)]
struct Limit {
    cents: f64,
    name: &'static str,
    spent_cents: Mutex<f64>,
    /// Why some cost is unknown, and what to do about it.
    unknown: OnceLock<String>,
}

impl Budget {
    /// `name` is what the user knows the limit by.
    pub fn new(cents: f64, name: &'static str) -> Self {
        Self(Some(Arc::new(Limit { cents, name, spent_cents: Mutex::default(), unknown: OnceLock::new() })))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// An outside agent has no `model`.
    pub fn spend(&self, usage: Usage, model: Option<&ModelId>) {
        let Some(limit) = &self.0 else { return };
        match usage.cost_cents {
            Some(cents) => *limit.spent_cents.lock().unwrap_or_else(PoisonError::into_inner) += cents,
            None => _ = limit.unknown.get_or_init(|| why_unknown(usage, model)),
        }
    }

    /// Why nothing more may be spent, if that is so.
    pub fn refusal(&self) -> Option<String> {
        let Limit { cents, name, spent_cents, unknown } = self.0.as_deref()?;
        if let Some(why) = unknown.get() {
            return Some(format!("{name} cannot be kept to, since {why}"));
        }
        let spent = *spent_cents.lock().unwrap_or_else(PoisonError::into_inner);
        (spent >= *cents).then(|| format!("it had spent {}, which reaches {name}", text::cost(Some(spent))))
    }
}

fn why_unknown(usage: Usage, model: Option<&ModelId>) -> String {
    match model {
        None => "the agent's cost is unknown; have it answer with `usage.cost_cents`".into(),
        Some(model) if usage.tokens() == 0 => format!("the cost of {model} is unknown: its server counts no tokens"),
        Some(model) => format!(
            "the cost of {model} is unknown; add this line to config.yaml, with its dollars per million tokens: \
             `prices: {{\"{model}\": {{input: 2, output: 10}}}}`"
        ),
    }
}
