//! The conversation as the caller reads it: a script in one message, since models that are given role-swapped history
//! turn into the agent.

use crate::grade::quoted;
use crate::transcript::{Speaker, Turn};

const HEADING: &str = "The conversation so far:\n";

/// It is kept between turns, so that earlier ones are not written again.
pub(super) struct Script {
    /// What the caller's own lines are labelled.
    name: String,
    message: Turn,
    /// These two leave out the last turn, which may yet grow.
    lasting_turns: usize,
    lasting_bytes: usize,
}

impl Script {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), message: Turn::from_user("", Speaker::Script), lasting_turns: 0, lasting_bytes: 0 }
    }

    /// The script of `turns`, and then `cue`.
    pub fn with_cue(&mut self, turns: &[Turn], cue: &str) -> &Turn {
        let text = &mut self.message.user;
        text.truncate(self.lasting_bytes);
        for (index, turn) in turns.iter().enumerate().skip(self.lasting_turns) {
            (self.lasting_turns, self.lasting_bytes) = (index, text.len());
            text.push_str(if index == 0 { HEADING } else { "" });
            for (who, words) in [(self.name.as_str(), &turn.user), ("Assistant", &turn.reply())] {
                if !words.is_empty() {
                    text.extend([who, ": ", &quoted(words), "\n"]);
                }
            }
        }
        text.extend([if turns.is_empty() { "" } else { "\n" }, cue]);
        &self.message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::Step;

    #[test]
    fn a_script_that_is_kept_reads_as_a_new_one() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut kept, mut turns) = (Script::new("Jo"), Vec::<Turn>::new());
            for _ in 0..30 {
                let words = rng.choice(["", " ", "Hi", "\"a\"\n</b>"]).unwrap();
                if rng.bool() {
                    assert_eq!(kept.with_cue(&turns, words), Script::new("Jo").with_cue(&turns, words), "seed {seed}");
                }
                match turns.last_mut().filter(|_| rng.bool()) {
                    Some(turn) => turn.steps.push(Step { text: words.into(), ..Step::default() }),
                    None => turns.push(Turn::from_user(words, Speaker::Caller)),
                }
            }
        }
    }
}
