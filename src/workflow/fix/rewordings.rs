//! Copies of a scenario in other words. They are asked for in a request of their own, so no proposal has seen them.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::context;
use minijinja::value::Serde;
use serde::Deserialize;

use super::proposal::ids_in;
use crate::grade::{Prompt, quoted, strict_object};
use crate::suite::Scenario;
use crate::workflow::author::{Commission, text_schema, words_of};
use crate::workflow::study::Study;

const REWORDINGS: usize = 3;

#[derive(Deserialize)]
struct Answer {
    rewordings: Vec<HashMap<String, String>>,
}

/// What the user says in the same words in every play.
fn fixed_messages(scenario: &mut Scenario) -> Vec<&mut String> {
    let unanswered = scenario.history.last_mut().filter(|turn| turn.steps.is_empty() && turn.parts.is_empty());
    let scripted = scenario.turns.iter_mut().map(|turn| &mut turn.user_msg);
    unanswered.map(|turn| &mut turn.user).into_iter().chain(scripted).filter(|it| !it.is_empty()).collect()
}

impl Study {
    /// Empty when the scenario has no fixed messages, and `None` when the author could not reword them.
    pub(super) async fn rewordings(&self, scenario: &Scenario) -> Option<Vec<Arc<Scenario>>> {
        let messages: Vec<String> = fixed_messages(&mut scenario.clone()).into_iter().map(|it| it.clone()).collect();
        if messages.is_empty() {
            return Some(Vec::new());
        }
        let names: Vec<String> = (1..=messages.len()).map(|number| format!("message_{number}")).collect();
        let rewording = strict_object(names.iter().map(|name| (name, text_schema())));
        let commission = Commission {
            prompt: Prompt::AuthorRewordings,
            values: context! { most => REWORDINGS, messages => Serde(Vec::from_iter(messages.iter().map(|it| quoted(it)))) },
            schema: strict_object([("rewordings", self.author().list(rewording, REWORDINGS, REWORDINGS))]),
        };
        let check = |answer: Answer| {
            let (original, mut copies) = (messages.join(" "), Vec::new());
            let mut seen = vec![words_of(&original)];
            for rewording in answer.rewordings.iter().take(REWORDINGS) {
                let said: Option<Vec<String>> =
                    names.iter().map(|name| rewording.get(name).filter(|it| !it.trim().is_empty()).cloned()).collect();
                let Some((said, whole)) = said.map(|said| (said.clone(), said.join(" "))) else { continue };
                if !seen.contains(&words_of(&whole))
                    && ids_in(&original).all(|id| ids_in(&whole).any(|kept| kept == id))
                {
                    let mut copy =
                        Scenario { id: format!("{} (reworded {})", scenario.id, seen.len()), ..scenario.clone() };
                    fixed_messages(&mut copy).into_iter().zip(said).for_each(|(message, new)| *message = new);
                    seen.push(words_of(&whole));
                    copies.push(Arc::new(copy));
                }
            }
            if copies.is_empty() {
                Err("each rewording must have other words and the same ids".into())
            } else {
                Ok(copies)
            }
        };
        self.ask(commission, check).await
    }
}
