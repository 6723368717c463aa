//! Writing files: tidy YAML from validated values, and edits that leave the rest of a file as it was.

mod agent;
mod document;
mod edit;
mod emit;
mod outline;
mod values;

pub use agent::{add_mock_rule, as_empty_suite, inline_tools, restore_agent, set_agent_value, set_model};
pub use document::EditError;
pub use edit::{append_scenario, delete_scenario, duplicate_scenario};
pub use outline::{Outline, outline};
pub use values::{entry_yaml, item_yaml, scenario_yaml, tidy};

/// A scenario to start from, for [`append_scenario`]. It loads in any suite.
pub fn scripted_template(id: &str) -> String {
    include_str!("../../../assets/starter/scripted.yaml").replace("$ID", &emit::string(id, false))
}

/// Like [`scripted_template`], with a persona.
pub fn persona_template(id: &str) -> String {
    include_str!("../../../assets/starter/persona.yaml").replace("$ID", &emit::string(id, false))
}
