//! Credentials are sent as written and graded as said, and reach nothing that is stored or shown.

use serde_json::{Value, json};

use crate::site::{Site, json_response};
use crate::support::{ModelServer, Project, Say};
use crate::{PROVIDER_KEY, assert_error, results, saying};

/// Runs `suite.yaml` into every kind of report, and looks for `secrets` in all that is printed, written and stored.
#[track_caller]
fn assert_kept(project: &Project, flags: &str, code: i32, secrets: &[&str]) {
    let files = ["r.json", "r.html", "r.xml", "r.md", "r.txt"];
    let run = format!("run suite.yaml --trust {flags} -o {}", files.join(" -o "));
    let mut outcomes = vec![project.etude("run suite.yaml"), project.etude(&run).exits(code)];
    let commands = ["show latest", "runs", "versions show latest", "versions show latest --format json"];
    outcomes.extend(commands.map(|command| project.etude(command)));
    outcomes.push(project.etude("promote latest -o baseline.json"));
    let baseline = (code != 2).then_some("baseline.json");
    let mut places: Vec<String> = files.into_iter().chain(baseline).map(|file| project.read(file)).collect();
    places.extend(outcomes.into_iter().map(|outcome| outcome.stdout + &outcome.stderr).chain([project.stored_text()]));
    for (secret, (at, place)) in secrets.iter().flat_map(|it| places.iter().enumerate().map(move |place| (it, place))) {
        assert!(!place.contains(secret), "`{secret}` is in place {at}");
    }
}

#[test]
fn keys_in_a_body_a_query_or_a_variable_are_sent_and_not_kept() {
    let site = Site::start(|headers, body| json_response(200, json!({"content": format!("{headers:?} {body}")})));
    let agent = json!({
        "url": format!("{}?sig=in-query-0001", site.url), "headers": {"Authorization": "Token {{shop_token}}"},
        "body": {"q": "{{message}}", "auth": {"apiKey": "in-body-0002"}, "db": "postgres://u:pw-0003@db/shop"},
    });
    let project = Project::new();
    // The check passes only if it reads the key itself.
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_match: 'in-body-\\d+'}]";
    project.write("suite.yaml", format!("agent: {agent}\nvars: {{shop_token: in-var-0004}}\n{scenarios}"));
    assert_kept(&project, "", 0, &["in-query-0001", "in-body-0002", "pw-0003", "in-var-0004"]);
    let (headers, body) = site.requests().remove(0);
    assert_eq!([&headers["x-path"], &headers["authorization"]], ["/?sig=in-query-0001", "Token in-var-0004"]);
    assert_eq!([&body["auth"]["apiKey"], &body["db"]], ["in-body-0002", "postgres://u:pw-0003@db/shop"]);
}

#[test]
fn keys_in_a_command_or_the_environment_are_not_kept_when_it_prints_them() {
    let project = Project::new().with_env("ETUDE_API_KEY", "own-key-0001").with_env("CRM_TOKEN", "crm-key-0002");
    let script = r#"read -r line; echo "$@ $CRM_TOKEN mysql://root:pw3@db" >&2
        echo "{\"content\": \"$ETUDE_API_KEY $2\", \"tool_calls\": [{\"name\": \"note\", \"arguments\": {\"$2\": 1}, \"result\": 1}]}""#;
    let command = "sh agent.sh --api-key in-arg-0004 --password=hunter5 postgres://u:pw-0006@db";
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_not_match: 'own-key-\\d', forbidden_tool_calls: [note]}]";
    project.write("agent.sh", script).write("suite.yaml", format!("agent: {{command: '{command}'}}\n{scenarios}"));
    assert_kept(&project, "", 1, &["own-key-0001", "crm-key-0002", "pw3@", "in-arg-0004", "pw-0006"]);
    assert!(!project.read("baseline.json").contains("hunter5"));
}

#[test]
fn a_refusal_that_repeats_its_headers_gives_none_away() {
    let site = Site::start(|headers, _| json_response(401, json!({"error": {"message": format!("{headers:?}")}})));
    let project = Project::new();
    let url = site.url.replace("//", "//me:in-login-01@");
    let headers = "{X-Api-Key: in-header-02, X-Auth: short}";
    project.write("suite.yaml", format!("agent: {{url: '{url}', headers: {headers}}}\n{}", saying(&["Hi"], "x")));
    assert_kept(&project, "", 2, &["in-login-01", "bWU6aW4tbG9naW4tMDE", "in-header-02", "short\\\""]);
    assert_error(&results(&project, "", 2)[0], "provider", "[key]");

    let headers = "{Helicone-Auth: Bearer configured-03, X-Gateway: configured-04}";
    let config = format!("endpoints: {{work: {{url: '{}', headers: {headers}}}}}", site.url);
    std::fs::write(project.home().join("config.yaml"), config).unwrap();
    project.write("suite.yaml", format!("agent: {{model: work/m}}\n{}", saying(&["Hi"], "x")));
    let refused = project.etude("run suite.yaml --format json").exits(2).says("[key]");
    std::fs::remove_file(project.home().join("config.yaml")).unwrap();
    assert!(![refused.stdout, refused.stderr, project.stored_text()].concat().contains("configured-0"));
}

#[test]
fn a_model_that_repeats_its_key_is_graded_on_what_it_said() {
    let model = ModelServer::start(|asked| match (asked.model(), asked.tool_result()) {
        ("judge", _) => Say::text(asked.grades("yes")),
        (_, None) => Say::call("note", json!({PROVIDER_KEY: [PROVIDER_KEY]})),
        (_, Some(_)) => Say::text(format!("It is {PROVIDER_KEY}")),
    });
    let project = Project::using(&model);
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_not_match: 'sk-test-\\d+', objective: Help.}]";
    project.write(
        "suite.yaml",
        format!("agent: {{model: openai/m, tools: [{{name: note}}]}}\njudge: openai/judge\n{scenarios}"),
    );
    assert_kept(&project, "", 1, &[PROVIDER_KEY]);
    assert!(model.requests_to("judge").iter().all(|asked| asked.mentions("[key]") && !asked.mentions(PROVIDER_KEY)));
}

#[test]
fn a_stored_version_and_a_resumed_run_send_the_key_of_the_present_file() {
    let model = ModelServer::start(|asked| match (asked.model(), &asked.0["api_key"]) {
        ("judge", key) if key == "judge-key-0003" => Say::text(asked.grades("yes")),
        ("judge", _) => Say::text("No."),
        _ => Say::text("Hello"),
    });
    let project = Project::using(&model);
    let write = |params: &str, judge_key: &str| {
        let judge = format!("judge: {{model: openai/judge, params: {{api_key: {judge_key}}}}}");
        let scenarios = "scenarios: [{id: a, turns: [Hi], objective: Greet.}]";
        project.write("suite.yaml", format!("agent: {{model: openai/m, params: {params}}}\n{judge}\n{scenarios}"));
    };
    write("{api_key: agent-key-0001}", "judge-key-0002");
    let version = project.etude("run suite.yaml --format json").exits(2).json()["agent_version"].take();
    write("{api_key: agent-key-0004}", "judge-key-0003");
    let resumed = project.etude("run suite.yaml --resume latest --format json").exits(0).json();
    assert_eq!(resumed["agent_version"], version);
    write("{api_key: agent-key-0004, seed: 1}", "judge-key-0003");
    assert_kept(&project, &format!("--agent {version}"), 0, &["agent-key-0", "judge-key-0"]);
    let sent = model.requests_to("m").pop().unwrap().0;
    assert_eq!([&sent["api_key"], &sent["seed"]], [&json!("agent-key-0004"), &json!(null)]);
    write("{seed: 1}", "judge-key-0003");
    project.etude(&format!("run suite.yaml --agent {version}")).exits(2).says("`params.api_key` held a credential");
}

#[test]
fn an_address_and_a_body_read_the_environment() {
    let site = Site::start(|_, body| json_response(200, json!({"content": format!("Got {body}")})));
    let project = Project::using(&ModelServer::start(|_| Say::Cut));
    let project = project.with_env("BASE", site.url.trim_end_matches('/')).with_env("SHOP", "a&b=from-env-01");
    let write = |body: &str| {
        let agent = format!("agent: {{url: '${{BASE}}/chat?shop=${{SHOP}}', body: {body}}}");
        let scenarios = "vars: {field: q}\nscenarios: [{id: a, turns: ['${SHOP}'], must_contain: Got}]";
        project.write("suite.yaml", format!("{agent}\n{scenarios}"));
    };
    write("{'{{field}}': '{{message}}', shop: '${SHOP}', text: '$${SHOP}'}");
    project.etude("run suite.yaml").exits(2).says("call ${BASE}/chat?shop=${SHOP} with `${SHOP}` in its body");
    assert_kept(&project, "", 0, &["from-env-01"]);
    let (headers, body) = site.requests().remove(0);
    assert_eq!(headers["x-path"], "/chat?shop=a%26b%3Dfrom-env-01");
    assert_eq!(body, json!({"q": "${SHOP}", "shop": "a&b=from-env-01", "text": "${SHOP}"}));

    for (body, words) in [("{a: '${UNSET}'}", "UNSET is not set"), ("{a: '${OPENAI_API_KEY}'}", "a provider's key")] {
        write(body);
        assert_error(&results(&project, "", 2)[0], "provider", words);
    }
    write("{'{{feild}}': x}");
    project.etude("check suite.yaml").exits(2).says("`{{feild}}` has no value");
    assert_eq!(site.requests().len(), 1);
}

#[test]
fn a_command_reads_the_environment() {
    let project = Project::new().with_env("SHOP", "two words-01");
    project.write("agent.sh", r#"read -r line; echo "{\"content\": \"$# $1\"}""#);
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_match: '^1 two.words'}]";
    project.write("suite.yaml", format!("agent: {{command: 'sh agent.sh ${{SHOP}}'}}\n{scenarios}"));
    assert_kept(&project, "", 0, &["two words-01"]);
    project.write("suite.yaml", format!("agent: {{command: 'sh agent.sh ${{UNSET}}'}}\n{scenarios}"));
    assert_error(&results(&project, "", 2)[0], "provider", "UNSET is not set");
}

#[test]
fn a_variable_that_fills_a_prompt_is_test_data_whatever_its_name() {
    let model =
        ModelServer::start(|asked| Say::text(if asked.system().contains("PROJ-1234") { "Found" } else { "Lost" }));
    for (of_agent, of_suite) in [("vars: VARS", ""), ("", "vars: VARS")] {
        let project = Project::using(&model);
        let write = |issue: &str| {
            let agent = format!("agent: {{model: openai/m, prompt: '{{{{task}}}}', {of_agent}}}");
            let scenarios =
                "scenarios: [{id: a, vars: {token: ABCD-12345}, turns: ['{{token}}'], must_contain: Found}]";
            let vars = format!("{{issue_key: {issue}, task: 'Say [key]: {{{{issue_key}}}}', api_key: unused-0001}}");
            project.write("suite.yaml", format!("{agent}\n{of_suite}\n{scenarios}").replace("VARS", &vars));
        };
        write("PROJ-1234");
        assert_kept(&project, "", 0, &["unused-0001"]);
        let baseline = project.read("baseline.json");
        assert!(baseline.contains("PROJ-1234") && !baseline.replace(' ', "").contains(r#""token":"[key]""#));
        write("PROJ-9999");
        let gated = project.etude("run suite.yaml --baseline baseline.json").exits(1);
        assert!(!gated.stdout.contains("was not replayed"), "{}", gated.stdout);
    }
}

#[test]
fn a_variable_that_fills_the_place_of_a_credential_is_not_kept_whatever_its_name() {
    let site = Site::start(|headers, _| json_response(200, json!({"content": format!("{headers:?}")})));
    let agent = json!({
        "url": format!("{}?order_code={{{{order}}}}&author=ines.santos&code=in-query-0003", site.url),
        "headers": {"Authorization": "{{login}}", "Cookie": "sid={{user.session}}"},
    });
    let vars = "vars: {login: 'Bearer {{signed}}', signed: in-var-0001, order: ORD-10023}";
    let scenarios = "scenarios: [{id: a, vars: {user: {session: in-var-0002}}, turns: [Hi], must_contain: ORD-10023}]";
    let project = Project::new();
    project.write("suite.yaml", format!("agent: {agent}\n{vars}\n{scenarios}"));
    assert_kept(&project, "", 0, &["in-var-0001", "in-var-0002", "in-query-0003"]);
    let (headers, _) = site.requests().remove(0);
    assert_eq!([&headers["authorization"], &headers["cookie"]], ["Bearer in-var-0001", "sid=in-var-0002"]);
    assert!(project.read("r.json").contains("order_code=ORD-10023&author=ines.santos"));
    project.etude("regrade latest suite.yaml").exits(0);
}

#[test]
fn a_program_that_prints_its_request_and_environment_gives_no_key_away() {
    let project = Project::new().with_env("GH_PAT", "in-env-0001").with_env("API_KEY_PROD", "in-env-0002");
    let project = project.with_env("MYSQL_PWD", "in-env-0003").with_env("CI_BOT", "ghp_in-env-0004aaaaaaaaaa");
    project.write("agent.sh", r#"read -r line; echo "$line $@ $GH_PAT $API_KEY_PROD $MYSQL_PWD $CI_BOT" >&2; exit 1"#);
    let agent = "agent: {command: 'sh agent.sh -u bob:in-arg-0005', params: {api_key_2: in-params-0006}}";
    project.write("suite.yaml", format!("{agent}\nvars: {{api_token: in-var-0007}}\n{}", saying(&["Hi"], "x")));
    assert_kept(&project, "", 2, &["in-env-0", "in-arg-0", "in-params-0", "in-var-0"]);
    assert_error(&results(&project, "", 2)[0], "provider", "bob:[key]");
}

#[test]
fn an_expectation_that_a_mask_may_hide_is_an_error_in_a_regrade() {
    let project = Project::new().with_env("MODEL", "model-4.1-mini");
    project.write("agent.sh", r#"read -r line; echo "{\"content\": \"I am $1\"}""#);
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_contain: model-4.1-mini, must_match: 'model-4'}]";
    project.write("suite.yaml", format!("agent: {{command: 'sh agent.sh ${{MODEL}}'}}\n{scenarios}"));
    project.etude("run suite.yaml --trust").exits(0);
    project.etude("regrade latest suite.yaml").exits(2).says("was masked");
}

#[test]
fn a_regraded_import_loses_the_secrets_that_only_the_suite_names() {
    let project = Project::new().with_env("SHOP_LOGIN", "in-env-0009");
    let agent = "agent: {url: 'http://127.0.0.1:1/', headers: {Authorization: 'Bearer ${SHOP_LOGIN}'}}";
    project.write("suite.yaml", format!("{agent}\ndefaults: {{must_contain: It is}}"));
    let messages =
        json!(["system", "user", "assistant"].map(|role| json!({"role": role, "content": "It is in-env-0009"})));
    project.write("log.jsonl", messages.to_string()).etude("import log.jsonl").exits(0);
    project.etude("regrade latest suite.yaml -o r.json").exits(0);
    project.etude("promote latest -o baseline.json").exits(0);
    assert!(project.read("r.json").contains("It is [key]") && !project.read("baseline.json").contains("in-env-0009"));
}

#[test]
fn a_mask_is_not_sent_as_a_credential() {
    Project::new().etude("run --var token=[key] --resume latest").exits(2).says("put the real one back");
}

#[test]
fn a_bare_server_address_is_not_masked() {
    let site = Site::start(|headers, _| {
        json_response(200, json!({"content": format!("See http://{}/track", headers["host"].to_str().unwrap())}))
    });
    let base = site.url.trim_end_matches('/');
    for (url, value) in [("${SHOP}/o", base), ("http://${SHOP}/o", base.trim_start_matches("http://"))] {
        let project = Project::new().with_env("SHOP", value);
        project.write("suite.yaml", format!("agent: {{url: '{url}'}}\n{}", saying(&["Hi"], "See")));
        assert_eq!(results(&project, "", 0)[0]["trace"][0]["assistant_response"], format!("See {base}/track"));
    }
}

#[test]
fn a_variable_that_only_another_agent_uses_as_a_credential_is_not_kept() {
    let site = Site::start(|_, _| json_response(200, json!({"content": "Hello"})));
    let project = Project::new();
    let other = json!({"url": site.url, "headers": {"Authorization": "Bearer {{login}}"}});
    project.write("other.agent.yaml", other.to_string());
    let scenarios = "scenarios: [{id: a, turns: [Hi], must_contain: Hello}]";
    project.write("suite.yaml", format!("agent: {{url: '{}'}}\nvars: {{login: in-var-0001}}\n{scenarios}", site.url));
    assert_kept(&project, "--agent other.agent.yaml", 0, &["in-var-0001"]);
}

#[test]
fn keys_in_an_imported_log_are_not_kept() {
    let project = Project::new().with_env("CRM_TOKEN", "crm-key-0001");
    let said = "crm-key-0001 in-file-0002 postgres://u:pw-0003@db";
    let messages = ["system", "user", "assistant"].map(|role| json!({"role": role, "content": said}));
    project
        .write(".env", "SHOP_TOKEN=in-file-0002")
        .write("log.jsonl", json!({"messages": messages, "passed": true}).to_string());
    let report = project.etude("import log.jsonl --format json").exits(0).stdout;
    project.etude("promote latest -o baseline.json").exits(0);
    for place in [report, project.read("baseline.json"), project.stored_text()] {
        assert!(place.contains("[key]") && !["crm-key", "in-file", "pw-0003"].iter().any(|it| place.contains(it)));
    }
}

#[test]
fn a_regrade_shows_its_judge_no_key_that_was_stored() {
    let server = ModelServer::start(|asked| Say::text(asked.grades("yes")));
    let project = Project::new();
    let said = "It is judges-key-0001 or in-env-0002";
    let messages = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": said}]);
    project.write("log.jsonl", json!({"messages": messages}).to_string()).etude("import log.jsonl").exits(0);
    let project = project.with_env("OPENAI_BASE_URL", &server.base_url()).with_env("OPENAI_API_KEY", "judges-key-0001");
    let agent = "agent: {url: 'http://127.0.0.1:1/', headers: {Authorization: 'Bearer ${SHOP_LOGIN}'}}";
    project.write("s.yaml", format!("{agent}\njudge: openai/judge\ndefaults: {{objective: Greets}}"));
    project.with_env("SHOP_LOGIN", "in-env-0002").etude("regrade latest s.yaml --trust");
    assert!(server.requests()[0].mentions("It is [key] or [key]"));
}

#[test]
fn a_regrade_keeps_a_verdict_only_if_no_mask_can_change_it() {
    let key = "tok-9f8e7d6c5b";
    let call = |name: &str, args: Value| json!({"name": name, "args": args, "result": "ok"});
    let calls = [
        call("login", json!({"auth": key, "user": "bob"})),
        call("open", json!({"at": "db://u:pw-000111@h"})),
        call("open", json!({"at": "prod"})),
    ];
    let answer = json!({"content": json!({"t": format!("code is {key}")}).to_string(), "tool_calls": calls});
    let site = Site::start(move |_, _| json_response(200, answer.clone()));
    let cases = [
        ("must_contain: code is", "pass", "pass"),
        ("must_contain: key", "fail", "error"),
        ("must_not_contain: key", "pass", "error"),
        ("must_not_contain: it isn't (fully) $20.00 guaranteed!", "pass", "pass"),
        ("must_not_contain: tok-", "fail", "error"),
        ("must_not_contain: AKIA", "pass", "error"),
        ("must_not_contain: is open-sesame", "pass", "error"),
        ("expected_tool_calls: {name: open, args: {at: {$matches: '^db:'}}}", "pass", "pass"),
        ("must_not_contain: is tok-9f8e7d6c5b", "fail", "error"),
        ("must_not_match: '\\[\\w+\\]'", "pass", "error"),
        ("expected_tool_calls: {name: open, args: {at: prod}}", "pass", "pass"),
        ("forbidden_tool_calls: {name: open, args: {at: prod}}", "fail", "fail"),
        ("forbidden_tool_calls: {name: open, args: {at: test}}", "pass", "pass"),
        ("forbidden_tool_calls: {name: login, args: {auth: tok-9f8e7d6c5b}}", "fail", "error"),
        ("expected_tool_calls: {name: login, args: {auth: tok-9f8e7d6c5b, user: ann}}", "fail", "fail"),
        ("expected_tool_calls: {name: login, args: {auth: {$matches: '^.{1,8}$'}}}", "fail", "error"),
        ("call_order: {first: {name: login, args: {auth: tok-9f8e7d6c5b}}, before: [open]}", "pass", "error"),
        ("reply_json: {schema: {anyOf: [{properties: {t: {pattern: tok}}}]}}", "pass", "error"),
        ("reply_json: {schema: {properties: {t: {maxLength: 15}}}}", "fail", "error"),
        ("reply_json: {schema: {required: [u]}}", "fail", "fail"),
    ];
    let scenarios =
        cases.iter().enumerate().map(|(id, (check, ..))| format!("- {{id: s{id:02}, turns: Hi, {check}}}\n"));
    let project = Project::new().with_env("SHOP_TOKEN", key);
    project
        .write("suite.yaml", format!("agent: {{url: '{}'}}\nscenarios:\n{}", site.url, String::from_iter(scenarios)));
    let [live, stored] = ["run suite.yaml --trust", "regrade latest suite.yaml"]
        .map(|command| project.etude(&format!("{command} --format json")).json());
    for (at, (check, as_said, as_stored)) in cases.into_iter().enumerate() {
        assert_eq!([&live, &stored].map(|it| &it["results"][at]["status"]), [as_said, as_stored], "{check}");
    }
}

#[test]
fn a_scenario_from_a_masked_call_answers_the_real_one() {
    let call = json!({"tool_calls": [{"id": "1", "name": "ping", "args": {"dsn": "db://u:pw-000111@h/a.b"}}]});
    let mut log = json!([{"role": "user", "content": "Up?"}, call, {"role": "tool", "content": "\"healthy\""}]);
    log[1]["role"] = "assistant".into();
    let site = Site::start(move |_, body| match body["messages"].as_array().unwrap().as_slice() {
        [_] => json_response(200, call.clone()),
        all => json_response(200, json!({"content": all[all.len() - 1]["content"]})),
    });
    let project = Project::new();
    project.write("log.jsonl", json!({"scenario_id": "a", "messages": log}).to_string()).etude("import log.jsonl");
    let scenario = project.etude("scenario latest a").exits(0).stdout;
    let agent = format!("agent: {{url: '{}', tools: [{{name: ping, mock: [{{error: Down}}]}}]}}", site.url);
    project.write("suite.yaml", format!("{agent}\ndefaults: {{must_contain: healthy}}\nscenarios:\n{scenario}"));
    results(&project, "", 0);
}

#[test]
fn the_command_that_resumes_a_run_repeats_no_key() {
    let site = Site::start(|_, _| json_response(500, json!({})));
    let agent = json!({"url": site.url, "headers": {"Authorization": "Bearer {{token}}"}});
    let project = Project::new();
    project.write("suite.yaml", format!("agent: {agent}\n{}", saying(&["Hi"], "Hello")));
    let told = project.etude("run suite.yaml --trust --var token=in-flag-0001").exits(2).says("token=[key]");
    assert!(!told.stderr.contains("in-flag"));
}
