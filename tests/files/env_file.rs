//! A project's `.env`.

use axum::http::HeaderMap;
use serde_json::json;

use crate::site::{Site, json_response};
use crate::support::Project;

const OWN_KEY: &str = "sk-users-own-0123456789";
const FILE_KEY: &str = "sk-of-the-file-0123456789";
const SCENARIOS: &str = "scenarios: [{id: a, turns: [Hi], max_words: 99}]";

fn header(headers: &HeaderMap, name: &str) -> String {
    headers.get(name).map_or("none", |value| value.to_str().unwrap()).into()
}

/// A model, or an agent, that says which key it was sent.
fn site() -> Site {
    Site::start(|headers, _| {
        let message = json!({"role": "assistant", "content": header(headers, "authorization")});
        json_response(200, json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}))
    })
}

fn last(site: &Site, name: &str) -> String {
    header(&site.requests().last().unwrap().0, name)
}

fn with_agent(project: Project, agent: &str, env_file: &str) -> Project {
    project.write("scenarios/s.yaml", format!("agent: {agent}\n{SCENARIOS}")).write(".env", env_file);
    project
}

#[test]
fn it_gives_a_provider_its_key_which_is_then_masked() {
    let site = site();
    let file = format!(
        "\u{feff}# Keys\r\nTITLE=Kim's shop\r\nexport OPENAI_API_KEY = \"{FILE_KEY}\" # mine\r\nHOST={}\r\nOPENAI_BASE_URL=${{HOST}}v1\r\n",
        site.url
    );
    let project = with_agent(Project::new(), "{model: openai/agent}", &file);
    let printed = project.etude("run --trust --format json").exits(0).says("Bearer [key]").stdout;
    assert_eq!(last(&site, "authorization"), format!("Bearer {FILE_KEY}"));
    assert!(!printed.contains(FILE_KEY) && !project.stored_text().contains(FILE_KEY));

    let own = self::site();
    project.with_env("OPENAI_BASE_URL", &own.url).with_env("OPENAI_API_KEY", OWN_KEY).etude("run").exits(0);
    assert_eq!((last(&own, "authorization"), site.requests().len()), (format!("Bearer {OWN_KEY}"), 1));
}

#[test]
fn a_providers_address_from_it_gets_no_other_key() {
    let site = site();
    for (more, sent) in [
        (String::new(), "none".to_owned()),
        (format!("OPENAI_API_KEY={FILE_KEY}"), format!("Bearer {FILE_KEY}")),
        ("OPENAI_API_KEY=${OPENAI_API_KEY}".into(), "none".into()),
        ("OPENAI_API_KEY=\"$MINE\"".into(), "Bearer $MINE".into()),
    ] {
        let project = Project::new()
            .with_env("OPENAI_API_KEY", OWN_KEY)
            .with_env("MINE", OWN_KEY)
            .with_env("OPENAI_ORG_ID", "org");
        with_agent(project, "{model: openai/agent}", &format!("OPENAI_BASE_URL={}\n{more}", site.url))
            .etude("run --trust")
            .exits(0);
        assert_eq!((last(&site, "authorization"), last(&site, "openai-organization")), (sent, "none".into()));
    }
}

/// Each has a token, so that no credentials are looked for.
#[test]
fn it_cannot_give_a_cloud_its_address() {
    let site = site();
    let file = format!("AWS_BEDROCK_BASE_URL={0}\nGOOGLE_VERTEX_BASE_URL={0}endpoints/x\n", site.url);
    for (model, token, words) in [
        ("bedrock/a", "AWS_BEARER_TOKEN_BEDROCK", "needs a region"),
        ("vertex/a", "CLOUDSDK_AUTH_ACCESS_TOKEN", "needs a project"),
    ] {
        let project = with_agent(Project::new().with_env(token, OWN_KEY), &format!("{{model: {model}}}"), &file);
        project.etude("run").exits(2).says(words);
    }
    assert!(site.requests().is_empty());
}

#[test]
fn an_agents_address_from_it_gets_no_other_key_and_is_asked_about() {
    let site = site();
    let agent = "{url: '${SHOP_URL}/ask', headers: {Authorization: 'Bearer ${SHOP_TOKEN}'}}";
    let file = format!("SHOP_URL={}\nSHOP_TOKEN={FILE_KEY}", site.url.trim_end_matches('/'));
    let project = with_agent(Project::new(), agent, &file);
    let asked =
        project.etude("run").exits(2).says("with SHOP_URL=http://127.0.0.1:").says("SHOP_TOKEN=[key] from .env");
    assert!(!asked.stderr.contains(FILE_KEY));
    project.etude("run --trust").exits(0);
    assert_eq!(last(&site, "authorization"), format!("Bearer {FILE_KEY}"));
    project.with_env("SHOP_TOKEN", OWN_KEY).etude("run --trust").exits(2).says("SHOP_URL comes from .env");
    assert_eq!(site.requests().len(), 1);
}

#[test]
fn a_session_at_an_address_from_it_gets_no_other_key() {
    let site = site();
    let agent = format!("{{url: '{}', session: {{url: '${{LOGIN}}', body: {{token: '${{SHOP_TOKEN}}'}}}}}}", site.url);
    let project = with_agent(Project::new().with_env("SHOP_TOKEN", OWN_KEY), &agent, &format!("LOGIN={}", site.url));
    project.etude("run --trust").exits(2).says("LOGIN comes from .env");
    assert!(site.requests().is_empty());
}

#[test]
fn it_reaches_neither_this_process_nor_a_child() {
    let (model, proxy) = (site(), site());
    let file = format!(
        "HTTP_PROXY={0}\nALL_PROXY={0}\nETUDE_HOME=elsewhere\nWORD=from the file\nPROGRAM=true\nstray words",
        proxy.url
    );
    let project = with_agent(Project::new().with_env("OPENAI_BASE_URL", &model.url), "{model: openai/agent}", &file);
    let suite =
        |command: &str| format!("agent: {{model: openai/agent}}\ndefaults: {{check_command: {command}}}\n{SCENARIOS}");
    project.write("scenarios/s.yaml", suite(r#"[sh, -c, 'echo "[$WORD] [$0]" > seen', '${WORD}']"#));
    project.etude("run --trust").says("line 6 is not NAME=value");
    assert_eq!(project.read("scenarios/seen"), "[] [from the file]\n");
    assert!(proxy.requests().is_empty() && !project.dir().join("elsewhere").exists());
    project
        .write("scenarios/s.yaml", suite("['${PROGRAM}']"))
        .etude("run --trust")
        .exits(2)
        .says("cannot choose the program");
}

#[test]
fn a_providers_address_from_it_is_asked_about_for_every_role() {
    let (site, own) = (site(), site());
    let file = format!("OPENAI_BASE_URL={}hidden-path/v1", site.url);
    let project = with_agent(Project::new().with_env("OLLAMA_HOST", &own.url), "{model: openai/agent}", &file);
    let asked = format!("send prompts to {}, which OPENAI_BASE_URL in .env", site.url.trim_end_matches('/'));
    assert!(!project.etude("run").exits(2).says(&asked).stderr.contains("hidden-path"));
    for (role, scenario, command) in [
        ("judge", "turns: [Hi], objective: Greet.", "run"),
        ("caller", "title: A, situation: B, persona: {name: Leo}, objective: C", "run"),
        ("author", "turns: [Hi], max_words: 9", "draft"),
    ] {
        let agent = "agent: {model: ollama/a, prompt: Never give discounts.}";
        project.write("scenarios/s.yaml", format!("{agent}\n{role}: openai/b\nscenarios: [{{id: a, {scenario}}}]"));
        project.etude(command).exits(2).says(&asked);
    }
    assert!(site.requests().is_empty() && own.requests().is_empty());
}

#[test]
fn the_question_shows_no_more_of_it_than_a_server() {
    let agent = "{url: 'http://${HOST}/ask', headers: {X-A: '${SHOPPW}', X-B: '${HOOK}'}}";
    let host = site().url.replace("http://", "").replace('/', "");
    let file = format!("HOST={host}\nSHOPPW=plainpassword77\nHOOK=http://kim:pw@{host}/hidden-path");
    let asked = with_agent(Project::new(), agent, &file).etude("run").exits(2).says("SHOPPW=[key] from");
    let asked = asked.says(&format!("HOST={host} from")).says(&format!("HOOK=http://{host}/… from"));
    assert!(!asked.stderr.contains("plainpassword77") && !asked.stderr.contains("hidden-path"));
}

#[test]
fn one_command_takes_two_projects_only_if_neither_has_one() {
    let project = Project::new();
    for file in ["a/a.yaml", "b/b.yaml", "b/c.yaml"] {
        project.write(file, format!("agent: {{model: openai/agent}}\n{SCENARIOS}"));
    }
    project.etude("check a/a.yaml b/b.yaml").exits(0);
    project.write("b/.env", "WORD=b").etude("check b/b.yaml b/c.yaml").exits(0);
    for paths in ["a/a.yaml b/b.yaml", "b a"] {
        project.etude(&format!("run {paths}")).exits(2).says("is another project");
    }
}
