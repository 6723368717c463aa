//! Mocks that read and change a data file.

use serde_json::{Value, json};

use crate::support::{Asked, ModelServer, Project, Say};

/// Makes the call that the user spells out, or the one that the example's user means, and repeats its result.
fn agent(asked: &Asked) -> Say {
    let user = asked.user();
    match (asked.tool_result(), user.split_once(" {")) {
        (Some(result), _) => Say::text(result),
        (_, Some((tool, args))) => Say::call(tool, serde_json::from_str(&format!("{{{args}")).unwrap()),
        _ => {
            let tool = if user.contains("cancel") { "cancel_order" } else { "get_order" };
            Say::call(tool, json!({"order_id": user[user.find("A-").unwrap()..][..3]}))
        }
    }
}

fn example(server: &ModelServer) -> Project {
    let project = Project::using(server);
    project.write("shop.json", include_str!("../../examples/data-file/shop.json"));
    project.write(
        "shop.yaml",
        include_str!("../../examples/data-file/shop.yaml").replace("builtin/smollm3-3b", "openai/agent"),
    );
    project
}

fn results(played: &Value) -> Value {
    played["trace"].as_array().unwrap().iter().map(|turn| turn["tool_calls"][0]["result"].clone()).collect()
}

#[test]
fn a_later_read_sees_a_write_and_no_other_conversation_does() {
    let server = ModelServer::start(agent);
    let project = example(&server);
    let report = project.etude("run shop.yaml --repeats 2 --format json").exits(0).json();
    let cancelled = json!({"item": "Boston fern", "euros": 24, "status": "cancelled"});
    assert_eq!(results(&report["results"][3]), json!([cancelled, cancelled]));
    assert_eq!(
        report["results"][3]["transcript"]["turns"][1]["state"],
        json!({"orders": {"A-1": {"status": "cancelled"}}})
    );
    assert_eq!(results(&report["results"][4]), json!([{"error": "Order A-3 is shipped, and cannot be cancelled"}]));
    project.etude("regrade latest shop.yaml").exits(0);

    server.take_count();
    project.write("shop.json", project.read("shop.json").replace("  ", "\t")).etude("run shop.yaml --changed").exits(0);
    assert_eq!(server.take_count(), 0);
    project
        .write("shop.json", project.read("shop.json").replace("Olive", "Lemon"))
        .etude("run shop.yaml --changed")
        .exits(1);
}

#[test]
fn lookups_take_numbers_and_other_lookups_as_keys_and_never_fill_in_what_they_find() {
    let suite = r#"
state_file: db.json
vars: {secret: hidden}
agent:
  model: openai/agent
  tools:
    - {name: owner, mock: [{returns: "{{state.users[state.pets[args.id].owner]}}"}, {error: "No {{args.id}}"}]}
    - {name: drop, mock: [{update_state: {pets: {"{{args.id}}": null}}, returns: "{{state.pets[args.id]}}"}]}
scenarios:
  - id: a
    turns: ['owner {"id": 7}', 'drop {"id": 7}', 'owner {"id": 7}', 'owner {"id": "{ {secret} }"}']
    check_command: [sh, -c, 'grep -q "state.:{.pets.:{},.users.:{.al" && echo "{\"pass\": true}"']
"#;
    let server = ModelServer::start(agent);
    let project = Project::using(&server);
    project
        .write("pets.yaml", suite)
        .write("db.json", r#"{"pets": {"7": {"owner": "al"}}, "users": {"al": ["{{secret}}"]}}"#);
    let report = project.etude("run pets.yaml --trust --format json").exits(0).json();
    assert_eq!(
        results(&report["results"][0]),
        json!([["{{secret}}"], {"owner": "al"}, {"error": "No 7"}, {"error": "No { {secret} }"}])
    );
}

#[test]
fn a_large_file_is_not_stored() {
    let server = ModelServer::start(agent);
    let project = example(&server);
    let mut data: Value = serde_json::from_str(&project.read("shop.json")).unwrap();
    (0..3000).for_each(|n| data["orders"][format!("B-{n}")] = json!({"item": format!("never read {n}")}));
    let report = project.write("shop.json", data.to_string()).etude("run shop.yaml --format json").exits(0).stdout;
    assert!(!report.contains("never read") && !project.stored_text().contains("never read"));
}

#[test]
fn slips_in_lookups_and_data_files_are_named() {
    let project = example(&ModelServer::start(agent));
    let suite = project.read("shop.yaml");
    let check = |from: &str, to: &str| project.write("shop.yaml", suite.replace(from, to)).etude("check shop.yaml");
    check("[args.email]", "[args.emial]")
        .exits(2)
        .says("`find_customer` has no argument `emial`")
        .says("did you mean `email`?");
    check("state.customers", "state.customer")
        .exits(0)
        .says("no state has `customer`")
        .says("did you mean `customers`?");
    check("shop.json", "gone.json").exits(2).says("gone.json does not exist");
    project.write("list.json", "[1]");
    check("shop.json", "list.json").exits(2).says("expected a mapping, found a list");
}
