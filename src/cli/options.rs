//! The options that several commands share, and the flags that messages name.

use anyhow::Result;

use super::{Exit, output};
use crate::suite::{ModelId, Role, Selection};
use crate::workflow::{Budget, Names, Plan, RunOptions, Setting, Workflows};

/// The options of every command that may call a judge.
#[derive(clap::Args, Default)]
pub struct GradingArgs {
    /// The model that grades
    #[arg(long, value_name = "PROVIDER/NAME")]
    judge_model: Option<ModelId>,
    /// The most requests in flight [default: 8, or 1 with a local model]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Stop once this much has been spent, and keep what has been played
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Start the suite's programs and call its URLs without asking
    #[arg(long)]
    trust: bool,
    /// Print the conversations, requests and cost that this would take, as JSON, and call no model
    #[arg(long)]
    pub estimate: bool,
}

/// The options of every command that plays scenarios.
#[derive(clap::Args, Default)]
pub struct PlayingArgs {
    /// Only this scenario; may be repeated
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Only the scenarios with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// The model that plays personas
    #[arg(long, value_name = "PROVIDER/NAME")]
    caller_model: Option<ModelId>,
    /// Run the tools marked read_only for real
    #[arg(long)]
    live_tools: bool,
    #[command(flatten)]
    pub grading: GradingArgs,
}

impl PlayingArgs {
    pub fn options(&self) -> RunOptions {
        let selection = Selection { ids: self.only.clone(), tags: self.tag.clone() };
        RunOptions { selection, live_tools: self.live_tools, ..self.grading.options() }
            .with_model(Role::Caller, self.caller_model.clone())
    }
}

impl GradingArgs {
    pub fn options(&self) -> RunOptions {
        let budget = self.max_cost.map(|dollars| Budget::new(dollars * 100.0, "--max-cost")).unwrap_or_default();
        RunOptions {
            jobs: self.jobs.map(Into::into),
            budget,
            // An estimate starts nothing that would need trust.
            trust: self.trust || self.estimate,
            names: FLAGS,
            ..RunOptions::default()
        }
        .with_model(Role::Judge, self.judge_model.clone())
    }
}

pub async fn print_estimate<'a>(workflows: &Workflows, plans: impl IntoIterator<Item = &'a Plan>) -> Result<Exit> {
    output::print(output::json(&workflows.estimate(plans.into_iter().collect()).await?)?.as_bytes()).map(|()| 0)
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| *amount > 0.0 && amount.is_finite());
    amount.ok_or("write an amount of US dollars above 0, such as 2.50")
}

pub const FLAGS: Names = Names(|setting| match setting {
    Setting::Agent => "--agent FILE".into(),
    Setting::Model(Role::Agent) => "--model".into(),
    Setting::Model(role) => format!("--{}-model", role.name()),
    Setting::Selection => "--only and --tag".into(),
    Setting::Repeats => "--repeats".into(),
    Setting::Shard => "--shard".into(),
    Setting::LiveTools => "--live-tools".into(),
});
