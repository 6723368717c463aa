//! A limit on what may be spent.

use std::sync::{Arc, Mutex, PoisonError};

use crate::text;
use crate::transcript::Usage;

/// Clones share it, so one budget covers every run and experiment of a command. The default has no limit.
#[derive(Clone, Debug, Default)]
pub struct Budget(Option<Arc<Limit>>);

#[derive(Debug)]
struct Limit {
    cents: f64,
    name: &'static str,
    spent: Mutex<Usage>,
}

impl Budget {
    /// `name` is what the user knows the limit by.
    pub fn new(cents: f64, name: &'static str) -> Self {
        Self(Some(Arc::new(Limit { cents, name, spent: Mutex::default() })))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn spend(&self, usage: Usage) {
        if let Some(limit) = &self.0 {
            *limit.spent.lock().unwrap_or_else(PoisonError::into_inner) += usage;
        }
    }

    /// Why nothing more may be spent, if that is so.
    pub fn refusal(&self) -> Option<String> {
        let Limit { cents, name, spent } = self.0.as_deref()?;
        match spent.lock().unwrap_or_else(PoisonError::into_inner).cost_cents {
            Some(spent) if spent < *cents => None,
            Some(spent) => Some(format!("it had spent {}, which reaches {name}", text::cost(Some(spent)))),
            None => Some(format!(
                "{name} cannot be kept to, since a model's cost is unknown; add this line to config.yaml, with its \
                 dollars per million tokens: `prices: {{PROVIDER/MODEL: {{input: 2, output: 10}}}}`"
            )),
        }
    }
}
