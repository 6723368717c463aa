//! What a project's `.env` may not decide: where the user's own secrets go, and which program runs.

use anyhow::{Result, bail};

use super::template::placeholders;
use super::{AgentKind, Check, Program, Scenario, Suite, Target, WebAddress, given_vars};
use crate::secrets::{self, only_in_env_file, variables_in};

impl Suite {
    pub fn check_env_file(&self) -> Result<()> {
        if secrets::env_file_entries().next().is_none() {
            return Ok(());
        }
        let live = self.agent.tools.iter().filter_map(|tool| tool.live.as_ref());
        let targets: Vec<&Target> = live.chain(self.agent.mcp.iter().map(|server| &server.target)).collect();
        for address in targets.iter().filter_map(|target| target.address()) {
            self.check_destination(&[address], &Vec::from_iter(address.templates()))?;
        }
        if let AgentKind::Url(http) = &self.agent.kind {
            // What a session's request is given in return for a key goes on to the agent's address.
            let addresses: Vec<&WebAddress> = http.requests().map(|request| request.address).collect();
            self.check_destination(&addresses, &Vec::from_iter(http.templates()))?;
        }
        let checks = self.scenarios.iter().chain([&self.defaults]).flat_map(|scenario| scenario.all_checks());
        let deciding = checks
            .flat_map(|checks| checks.iter())
            .filter_map(|check| if let Check::CheckCommand(program) = check { Some(program) } else { None });
        let own = if let AgentKind::Command(program) = &self.agent.kind { Some(program) } else { None };
        let others = targets.iter().filter_map(|target| target.program()).chain(&self.backend);
        others.chain(own).chain(deciding).try_for_each(check_program)
    }

    /// `texts` are all that is filled in and sent to these addresses.
    fn check_destination(&self, addresses: &[&WebAddress], texts: &[&str]) -> Result<()> {
        let alone = Scenario::default();
        for address in addresses {
            let varies = address.server_and_path().0.contains("{{");
            let scenarios = self.scenarios.iter().filter(|_| varies).map(|it| &**it).chain([&alone]);
            for filled in scenarios.map(|scenario| address.on_server(&self.vars_of(scenario))) {
                let server = filled.server_and_path().0;
                let Some(from_file) = variables_in(server).find(|name| only_in_env_file(name).is_some()) else {
                    continue;
                };
                check_all_from_file(from_file, texts.iter().copied().chain([filled.url.as_str()]))?;
                let typed = address.credentials();
                let mut used = typed.iter().flat_map(|text| placeholders(text));
                if let Some(one) = used.find(|one| given_vars().contains_key(one.root())) {
                    bail!("{}", mixed(from_file, &format!("`{}` from the command line", one.root())));
                }
            }
        }
        Ok(())
    }
}

fn check_program(program: &Program) -> Result<()> {
    let words = || program.argv.iter().map(String::as_str);
    if let Some(name) = words().take(1).flat_map(variables_in).find(|name| only_in_env_file(name).is_some()) {
        bail!("{name} is set only in .env, which cannot choose the program of `{program}`; set it in the environment");
    }
    // Any argument may be a host.
    let from_file = words().flat_map(variables_in).find(|name| only_in_env_file(name).is_some());
    let is_secret = |name: &&str| secrets::in_environment(name).is_some_and(|value| secrets::is_secret(name, &value));
    match from_file.zip(words().flat_map(variables_in).find(is_secret)) {
        Some((from_file, secret)) => bail!("{}", mixed(from_file, &format!("{secret} from the environment"))),
        None => Ok(()),
    }
}

fn check_all_from_file<'t>(server: &str, texts: impl Iterator<Item = &'t str>) -> Result<()> {
    match texts.flat_map(variables_in).find(|name| secrets::in_environment(name).is_some()) {
        Some(name) => bail!("{}", mixed(server, &format!("{name} from the environment"))),
        None => Ok(()),
    }
}

fn mixed(address: &str, secret: &str) -> String {
    format!(
        "{address} comes from .env, and an address from there is sent no key from anywhere else, such as {secret}; set \
         both in .env alone, or {address} in the environment"
    )
}
