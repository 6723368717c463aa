//! Chooses the caller, the judge and the judge's policy.

use anyhow::{Context, Result, bail, ensure};

use super::{Baseline, RunOptions, Setting};
use crate::provider::builtin;
use crate::record::RunHeader;
use crate::suite::{Agent, ModelId, Policy, Role, Suite, Vars, template, unmasked_vars};

/// The model for `role`. When no one named it, `notes` says where it came from.
pub(super) fn choose(
    role: Role,
    suite: &Suite,
    options: &RunOptions,
    baseline: Option<&RunHeader>,
    notes: &mut Vec<String>,
) -> Result<ModelId> {
    let named = options.models[role].as_ref().or(suite.model(role));
    let of_baseline = baseline.and_then(|header| Some((header.examiner(role)?, header)));
    let name = role.name();
    let (model, source) = match (named, of_baseline, suite.agent.model()) {
        (Some(model), ..) => (model, None),
        (_, Some((model, header)), _) => {
            check_stored_model(model, header, suite, options).context("name the suite's caller and judge")?;
            (model, Some("the baseline's"))
        }
        (.., Some(model)) => (model, Some("the model of the suite's own agent")),
        _ => bail!(
            "this suite needs a {name}: name its model under `{name}.model`, or choose {}",
            options.name(Setting::Model(role))
        ),
    };
    notes.extend(source.map(|source| format!("No {name} is named, so it is {source}, {model}.")));
    if role == Role::Judge && model.is_builtin() {
        notes.push(
            "The judge is the small built-in model, whose scores are rough. Name a stronger one to rely on them."
                .into(),
        );
    }
    Ok(model.clone())
}

/// What `policy: prompt` stands for. It is never a rival's own prompt, or deleting a rule would delete it from the
/// standard. `played` has the prompt only when a suite for grading names no agent.
pub(super) fn prompt_as_policy(
    suite: &Suite,
    played: &Agent,
    baseline: Option<&Baseline>,
    notes: &mut Vec<String>,
) -> Result<Policy> {
    let present = if suite.agent.prompt.trim().is_empty() { &played.prompt } else { &suite.agent.prompt };
    let Some(Baseline { header, suite: then }) = baseline.filter(|it| !it.suite.agent.prompt.trim().is_empty()) else {
        ensure!(
            !present.trim().is_empty(),
            "the judge's policy is `prompt`, and this agent has none; use `policy_file`"
        );
        return Ok(Policy { is_prompt: true, text: present.clone(), vars: Vars::new() });
    };
    let text = then.agent.prompt.clone();
    let [mut vars, now] =
        [&**then, suite].map(|it| template::layered([&*unmasked_vars(&it.agent.vars), &*unmasked_vars(&it.vars)]));
    vars.retain(|name, value| now.get(name) != Some(&*value) && text.contains(name.as_str()));
    if text != *present || !vars.is_empty() {
        notes.push(format!("The policy is the prompt of the baseline, run {}, without the edits since.", header.id));
    }
    let lacking = suite.scenarios.iter().filter(|scenario| scenario.is_judged()).find_map(|scenario| {
        let all = template::layered([&suite.vars_of(scenario), &vars]);
        let is_plain = suite.agent.syntax == crate::suite::Syntax::Plain;
        template::unfilled(&text, &all).find(|name| is_plain && !present.contains(name))
    });
    notes.extend(
        lacking.map(|name| format!("The policy has `{{{{{name}}}}}`, which no longer has a value. Promote a new run.")),
    );
    Ok(Policy { is_prompt: true, text, vars })
}

/// `options` with the examiners of a stored run.
pub(super) fn of_run(run: &RunHeader, suite: &Suite, options: &RunOptions) -> Result<RunOptions> {
    let mut same = options.clone();
    for &role in Role::ALL {
        if let Some(model) = run.examiner(role) {
            check_stored_model(model, run, suite, options)?;
            same.models[role] = Some(model.clone());
        }
    }
    Ok(same)
}

/// A model named by a report file may use only a provider that the suite or the user already uses, and never a
/// folder of weights of its own choosing. Otherwise an edited baseline could spend a key or read a path.
pub(super) fn check_stored_model(model: &ModelId, run: &RunHeader, suite: &Suite, options: &RunOptions) -> Result<()> {
    let named = Role::ALL.iter().filter_map(|role| suite.model(*role));
    let mut in_use =
        options.models.values().flatten().chain(named).chain(options.agent.as_ref().and_then(|it| it.model()));
    let may_be_a_folder = model.is_builtin() && !builtin::catalog().contains(model);
    ensure!(
        !run.from_file || in_use.any(|used| used == model || (used.provider == model.provider && !may_be_a_folder)),
        "run {} comes from a file and names {model}, {} neither the suite nor the command line uses",
        run.id,
        if may_be_a_folder { "which" } else { "whose provider" },
    );
    Ok(())
}
