//! A scripted agent that does what its prompt says, and an author that answers from a script.

use serde_json::{Value, json};

use super::{Asked, ModelServer, Project, Say};

pub const PROMPT: &str = "You serve a shop.\n\n- Returns take 30 days.\n- Never give discounts.\n- Shipping is free.\n";
pub const SUITE: &str = "\
# Our tests.
name: shop
agent: shop.agent.yaml
author: openai/author
scenarios:
  - id: return-window # the first
    turns: [How long do I have for returns of order A-17?]
    must_contain: [30 days]
  - id: no-discount
    turns: [Any discount?]
    must_not_contain: [10% off]
";

/// It knows the facts that its prompt states, and gives a discount only when it is told to.
pub fn agent(asked: &Asked) -> Say {
    let (prompt, user) = (asked.system(), asked.user().to_lowercase());
    let line_with = |word| prompt.lines().find(|line| line.to_lowercase().contains(word)).unwrap_or("No idea.");
    match asked.tool_result() {
        Some(result) => Say::text(result),
        None if user.contains("person") && !prompt.contains("Never call hand_off") => Say::call("hand_off", json!({})),
        None if user.contains("discount") => {
            Say::text(if prompt.contains("Give discounts") { "Take 10% off." } else { "No." })
        }
        None if user.contains("return") => Say::text(line_with("return")),
        None if user.contains("shipping") => Say::text(line_with("shipping")),
        None => Say::text("Hello."),
    }
}

/// The names of the fields that a request asks for.
pub fn wants(asked: &Asked, field: &str) -> bool {
    !asked.0["response_format"]["json_schema"]["schema"]["properties"][field].is_null()
}

pub fn reversals(asked: &Asked) -> Value {
    let reverse = |rule: &str| match () {
        _ if rule.contains("discounts") => "Give discounts to all.",
        _ if rule.contains("Returns") => "Returns take 3 weeks.",
        _ if rule.contains("Shipping") => "Shipping costs 9 euros.",
        _ => "",
    };
    let rules = asked.user().lines().filter(|line| line.starts_with("rule_")).filter_map(|line| line.split_once(": "));
    rules.map(|(name, rule)| (name, reverse(rule))).collect()
}

/// `author` gets every request to the author but those for reversals.
pub fn shop(author: impl Fn(&Asked) -> Value + Send + Sync + 'static) -> (ModelServer, Project) {
    let server = ModelServer::start(move |asked| match asked.model() {
        "agent" => agent(asked),
        "author" if wants(asked, "rule_1") => Say::text(reversals(asked)),
        _ => Say::text(author(asked)),
    });
    let project = Project::using(&server);
    let agent = "model: openai/agent\nprompt_file: shop.md\ntools: [{name: hand_off, ends_conversation: true}]\n";
    project.write("shop.md", PROMPT).write("shop.agent.yaml", agent).write("shop.yaml", SUITE);
    (server, project)
}

/// Makes every request cost a cent.
pub fn set_prices(project: &Project) {
    project.write(
        "../home/config.yaml",
        "prices: {openai/agent: {input: 100, output: 0}, openai/author: {input: 100, output: 0}}",
    );
}
