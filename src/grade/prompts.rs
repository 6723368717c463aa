//! Etude's own prompts, which are Jinja templates under `assets/prompts`.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value};
use strum::VariantArray;

use crate::suite::Role;
use crate::text::{self, json_string};

#[derive(Clone, Copy, VariantArray, strum::IntoStaticStr)]
pub enum Prompt {
    Caller,
    CallerTurn,
    SmallCaller,
    SmallCallerTurn,
    Judge,
    JudgeQuestion,
    SmallJudge,
    SmallJudgeQuestion,
    Author,
    AuthorReversals,
    AuthorScenarios,
    AuthorEdits,
    AuthorRewordings,
    AuthorResult,
    SmallAuthorScenarios,
}

impl Prompt {
    /// The role that it is for, whether it is for the built-in model, and its text.
    fn facts(self) -> (Role, bool, &'static str) {
        macro_rules! file {
            ($name:literal) => {
                include_str!(concat!("../../assets/prompts/", $name, ".md"))
            };
        }
        match self {
            Self::Caller => (Role::Caller, false, file!("caller")),
            Self::CallerTurn => (Role::Caller, false, file!("caller-turn")),
            Self::SmallCaller => (Role::Caller, true, file!("small-caller")),
            Self::SmallCallerTurn => (Role::Caller, true, file!("small-caller-turn")),
            Self::Judge => (Role::Judge, false, file!("judge")),
            Self::JudgeQuestion => (Role::Judge, false, file!("judge-question")),
            Self::Author => (Role::Author, false, file!("author")),
            Self::AuthorReversals => (Role::Author, false, file!("author-reversals")),
            Self::AuthorScenarios => (Role::Author, false, file!("author-scenarios")),
            Self::AuthorEdits => (Role::Author, false, file!("author-edits")),
            Self::AuthorRewordings => (Role::Author, false, file!("author-rewordings")),
            Self::AuthorResult => (Role::Author, false, file!("author-result")),
            Self::SmallAuthorScenarios => (Role::Author, true, file!("small-author-scenarios")),
            Self::SmallJudge => (Role::Judge, true, file!("small-judge")),
            Self::SmallJudgeQuestion => (Role::Judge, true, file!("small-judge-question")),
        }
    }

    pub fn fill(self, values: Value) -> String {
        static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
            let mut engine = Environment::empty();
            engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).build().expect("the usual delimiters"));
            for &prompt in Prompt::VARIANTS {
                engine.add_template(prompt.into(), prompt.facts().2).expect("a prompt is a template");
            }
            engine
        });
        let filled = ENGINE.get_template(self.into()).and_then(|template| template.render(values));
        let mut filled = filled.expect("a prompt only reads its values");
        filled.truncate(filled.trim_end().len());
        filled
    }

    /// Changes with any edit to the prompts that a model gets in `role`.
    pub fn version(role: Role, is_builtin: bool) -> String {
        let used = Self::VARIANTS.iter().map(|it| it.facts()).filter(|it| (it.0, it.1) == (role, is_builtin));
        // A checkout on Windows may have other line ends.
        text::digest(used.flat_map(|(.., text)| text.lines()).collect::<String>())[..8].into()
    }
}

/// Text as one JSON string, so that it cannot pose as another line of a prompt or close a tag.
pub fn quoted(text: &str) -> String {
    let json = json_string(text);
    if json.contains('<') { json.replace("</", "<\\/") } else { json }
}
