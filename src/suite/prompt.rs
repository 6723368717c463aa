//! Prompts that are Jinja templates. An agent keeps its prompt as it is written, and renders it for each scenario.

use std::borrow::Cow;
use std::sync::Arc;

use super::front_matter::{self, Block};
use super::problem::line_number;
use super::syntax::{ENGINE, ROLE, RenderError, Syntax, is_system};
use super::template::{self, statements};
use super::{Agent, Suite, Vars, conditions, substitute};
use crate::text::excerpt;

impl Agent {
    /// The prompt as it is stored. Tags count as well, so that a version does not depend on a suite's variables.
    pub(super) fn shown_prompt(&self) -> Cow<'_, str> {
        let is_template = || self.syntax != Syntax::Plain || statements(&self.prompt).next().is_some();
        if front_matter::opens(&self.prompt) && is_template() {
            front_matter::masked(&self.prompt)
        } else {
            self.prompt.as_str().into()
        }
    }

    /// The syntax, if only the ending of the prompt's file can have chosen it.
    pub fn syntax_by_ending(&self) -> Option<Syntax> {
        match self.syntax {
            Syntax::Plain => None,
            Syntax::Jinja if statements(&self.prompt).next().is_some() => None,
            syntax => Some(syntax),
        }
    }

    /// Whether its front matter has a mask where `present` gave it no credential.
    pub fn lacks_a_credential_of(&self, present: &Self) -> bool {
        let lines = Block::of(&self.prompt).into_iter().flat_map(|block| block.whole.lines());
        lines.filter(|line| line.contains(crate::secrets::MASK)).any(|line| !present.prompt.contains(line))
    }

    /// Refuses a template whose instructions would be left out.
    fn check_nothing_is_lost(&self) -> Result<(), RenderError> {
        let (text, block) = (&self.prompt, Block::of(&self.prompt));
        if self.syntax == Syntax::Jinja
            && let Some(key) = block.as_ref().and_then(Block::stray_key)
        {
            let message = format!(
                "front matter is not sent, and `{}` is no setting; move it below if the model is to read it, or else \
                 under `metadata`",
                excerpt(&key, 60)
            );
            return Err(RenderError::at(1, message));
        }
        let start = block.map_or(0, |block| block.whole.len());
        for (at, line) in ROLE.captures_iter(&text[start..]).enumerate().filter(|_| self.syntax == Syntax::Prompty) {
            let place = start + line.get_match().start();
            let message = match (at, is_system(&line)) {
                (0, false) if text[start..place].trim().is_empty() => {
                    "only a `system:` message is sent, and it starts with none; put the instructions in one"
                }
                (1.., true) => "only the first `system:` message is sent; move this text into it",
                _ => continue,
            };
            return Err(RenderError::at(line_number(text, place), message.into()));
        }
        Ok(())
    }

    /// What is sent as the system prompt.
    pub fn prompt_for(&self, vars: &Vars) -> Cow<'_, str> {
        self.syntax.fill(&self.prompt, vars)
    }

    /// Writes these values into the prompt, so that no scenario's variables can change them.
    pub fn fix_in_prompt(&mut self, vars: &Vars) {
        if self.syntax == Syntax::Plain {
            self.prompt = substitute(&self.prompt, vars).into();
            return;
        }
        let at = self.syntax.sent_part(&self.prompt).start;
        let used =
            vars.iter().filter(|(name, _)| template::words(name).eq([*name]) && template::names(&self.prompt, name));
        let literal = |value: &serde_json::Value| if value.is_null() { "none".into() } else { value.to_string() };
        let tags: String = used.map(|(name, value)| format!("{{% set {name} = {} %}}", literal(value))).collect();
        let lead = if self.prompt[at..].starts_with('\n') { 1 } else { 0 };
        self.prompt.insert_str(at + lead, &tags);
    }
}

impl Suite {
    /// Decides it for all scenarios at once, so that one which lacks a variable is not sent the tags.
    pub(super) fn with_syntax_chosen(mut self) -> Self {
        let declared = [&*self.agent.vars, &*self.vars].into_iter().chain(self.scenarios.iter().map(|it| &*it.vars));
        let date = super::given::dated(self.today.as_deref());
        let syntax = self.agent.syntax.or_by_tags(&self.agent.prompt, declared.chain([&date]));
        if syntax != self.agent.syntax {
            Arc::make_mut(&mut self.agent).syntax = syntax;
        }
        self
    }

    /// Refuses a prompt that would silently mean something else. It needs all scenarios, since one may declare a name
    /// for the others. Names that the prompt `accepted` uses are let through.
    pub fn check_prompt_is_meant(&self, accepted: &str) -> Result<(), RenderError> {
        let Agent { prompt, syntax, .. } = &*self.agent;
        self.agent.check_nothing_is_lost()?;
        let sent = if *syntax == Syntax::Plain { 0..prompt.len() } else { syntax.sent_part(prompt) };
        let body = &prompt[sent.clone()];
        let is_template = *syntax != Syntax::Plain || statements(body).next().is_some();
        let Some(Ok(compiled)) = is_template.then(|| ENGINE.template_from_str(body)) else { return Ok(()) };
        let mut unknown = compiled.undeclared_variables(false);
        let layers = [&*self.agent.vars, &*self.vars].into_iter().chain(self.scenarios.iter().map(|it| &*it.vars));
        layers.for_each(|vars| unknown.retain(|name| !vars.contains_key(name)));
        unknown.retain(|name| {
            name != super::given::TODAY
                && ENGINE.globals().all(|(global, _)| global != name)
                && !template::names(accepted, name)
        });
        let (found, advice) = if *syntax == Syntax::Plain {
            let is_quoted = |at: usize| body[..at].split('`').skip(1).filter(|it| !it.is_empty()).count() % 2 == 1;
            let tags = statements(body).filter(|tag| !is_quoted(tag.start + 1));
            let mut words = tags.flat_map(|tag| template::words(&body[tag.clone()]).map(move |it| (tag.start, it)));
            (words.find(|(_, word)| unknown.contains(*word)), "put the tag in backticks to send it as text")
        } else {
            let is_unknown = |name: &str| unknown.contains(name) && !conditions::provides_for(body, name);
            (conditions::tested(body).find(|(_, word)| is_unknown(word)), "give it a `| default(false)`")
        };
        found.map_or(Ok(()), |(at, name)| {
            let name = excerpt(name, 60);
            let message = format!("no variable or column is called `{name}`; declare it under `vars`, or {advice}");
            Err(RenderError::at(line_number(prompt, sent.start + at), message))
        })
    }

    /// The first scenario for which the prompt cannot be rendered, if the fault is not the template's alone.
    pub(super) fn check_prompt(&self) -> Result<(), (Option<&str>, RenderError)> {
        if self.agent.syntax == Syntax::Plain {
            return Ok(());
        }
        let render = self.agent.syntax.renderer(&self.agent.prompt).map_err(|error| (None, error))?;
        let mut distinct = self.scenarios.chunk_by(|a, b| a.vars == b.vars).map(|alike| &alike[0]);
        distinct.try_for_each(|one| render(&self.vars_of(one)).map(drop).map_err(|error| (Some(&*one.id), error)))
    }
}
