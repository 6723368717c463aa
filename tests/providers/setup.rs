//! From variables and the config file to a model, its price and the catalog.

use std::sync::Arc;

use etude::provider::{Providers, Request};
use etude::suite::Params;
use serde_json::json;

use crate::exchange::streams::{chunks, finish};
use crate::exchange::{Exchange, KEY, Response, Said, Server, assert_has, hi, providers};

fn first_line(providers: &Providers, model: &str) -> String {
    let request = Request { system: "", turns: &[], tools: &[], params: &Params::new(), output: None };
    match providers.connect(&model.parse().unwrap()) {
        Ok(model) => model.show_request(&request).lines().next().unwrap().into(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_preset_has_its_address_and_names_its_missing_key() {
    for (model, variable, url) in [
        ("openai/m", "OPENAI_API_KEY", "api.openai.com/v1/responses"),
        ("openai-chat/m", "OPENAI_API_KEY", "api.openai.com/v1/chat/completions"),
        ("anthropic/m", "ANTHROPIC_API_KEY", "api.anthropic.com/v1/messages"),
        ("gemini/m", "GOOGLE_API_KEY", "generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("openrouter/a/m", "OPENROUTER_API_KEY", "openrouter.ai/api/v1/chat/completions"),
        ("groq/m", "GROQ_API_KEY", "api.groq.com/openai/v1/chat/completions"),
        ("deepseek/m", "DEEPSEEK_API_KEY", "api.deepseek.com/chat/completions"),
        ("mistral/m", "MISTRAL_API_KEY", "api.mistral.ai/v1/chat/completions"),
        ("azure/m", "AZURE_OPENAI_API_KEY", "r.openai.azure.com/openai/v1/chat/completions"),
    ] {
        let azure = ("AZURE_OPENAI_ENDPOINT", "https://r.openai.azure.com/");
        assert_eq!(first_line(&providers(&[azure, (variable, KEY)], ""), model), format!("POST https://{url}"));
        assert_has(&first_line(&providers(&[azure, (variable, " ")], ""), model), &format!("set {variable}"));
    }
}

#[test]
fn a_region_decides_the_address_and_cannot_lead_elsewhere() {
    let vertex = |location| [("GOOGLE_CLOUD_PROJECT", "shop"), ("GOOGLE_CLOUD_LOCATION", location)];
    for (model, variables, expected) in [
        (
            "openai/m",
            &[("OPENAI_BASE_URL", "https://eu.api.openai.com/v1"), ("OPENAI_API_KEY", KEY)][..],
            "/v1/responses",
        ),
        (
            "bedrock/m",
            &[("AWS_DEFAULT_REGION", "us-east-2")],
            "//bedrock-runtime.us-east-2.amazonaws.com/openai/v1/chat",
        ),
        ("bedrock/m", &[("AWS_BEDROCK_BASE_URL", "https://bedrock-mantle.us-east-2.api.aws/v1")], "api.aws/v1/chat"),
        ("bedrock/m", &[], "set AWS_REGION"),
        ("bedrock/m", &[("AWS_REGION", "x.invalid/")], "AWS_REGION takes a name"),
        (
            "vertex/m",
            &vertex(""),
            "//aiplatform.googleapis.com/v1/projects/shop/locations/global/endpoints/openapi/chat",
        ),
        ("vertex/m", &vertex("eu"), "//aiplatform.eu.rep.googleapis.com/v1/projects/shop/locations/eu/"),
        ("vertex/m", &vertex("us-east5"), "//us-east5-aiplatform.googleapis.com/v1/projects/shop/locations/us-east5/"),
        ("vertex/m", &vertex("x.invalid/"), "GOOGLE_CLOUD_LOCATION takes a name"),
        ("vertex/m", &[("GOOGLE_VERTEX_BASE_URL", "https://x/v1/projects/p/endpoints/7")], "endpoints/7/chat"),
        ("vertex/m", &[], "set GOOGLE_CLOUD_PROJECT"),
    ] {
        assert_has(&first_line(&providers(variables, ""), model), expected);
    }
}

#[test]
fn mistakes_in_the_setup_are_named() {
    let providers = providers(
        &[("OPENAI_BASE_URL", "localhost:8000"), ("GROQ_API_KEY", "gsk one\ntwo")],
        "endpoints: {work: {url: 'https://x/v1', key_env: WORK_KEY}}",
    );
    for (model, advice) in [
        ("openai/m", "set OPENAI_BASE_URL to an address"),
        ("azure/m", "set AZURE_OPENAI_ENDPOINT"),
        ("groq/m", "paste it again"),
        ("work/m", "set WORK_KEY"),
        ("antropic/m", "did you mean `anthropic`"),
        ("google/m", "did you mean `gemini`"),
        ("zzz/m", "config.yaml"),
    ] {
        assert_has(&first_line(&providers, model), advice);
    }
    assert!(providers.check_name(&"groq/m".parse().unwrap()).is_ok());
    assert!(providers.check_name(&"antropic/m".parse().unwrap()).is_err());
    assert!(providers.is_key_variable("WORK_KEY") && !providers.is_key_variable("HOME"));
}

#[tokio::test]
async fn a_pasted_key_is_tidied_and_a_placeholder_is_not_masked() {
    let mut exchange = Exchange::new("openai/m", |request| Said::words("Is there anything else?").to(request)).await;
    exchange.providers =
        providers(&[("OPENAI_BASE_URL", &exchange.server.url), ("OPENAI_API_KEY", " \"anything\"\r\n")], "");
    exchange.switch_to("openai/m");
    assert_eq!(exchange.ask().await.unwrap().step.text, "Is there anything else?");
    assert_eq!(exchange.server.received()[0].headers["authorization"], "Bearer anything");
    assert!(Arc::ptr_eq(&exchange.model, &exchange.providers.connect(exchange.model.id()).unwrap()));
}

#[tokio::test]
async fn a_named_endpoint_has_its_own_key_headers_and_price() {
    let config = "
endpoints:
  Work: {url: 'SERVER/llm?v=2', key_env: GROQ_API_KEY, key_header: x-token, headers: {x-team: 7}}
prices:
  work/m: {input: 10, output: 50}
";
    let exchange = Exchange::with_config("work/m", config, hi).await;
    assert_eq!(exchange.ask().await.unwrap().step.usage.cost_cents, Some(0.2));
    let request = exchange.server.received().remove(0);
    assert_eq!(request.path, "/llm/chat/completions?v=2");
    assert_eq!((request.headers["x-token"].as_str(), request.headers["x-team"].as_str()), (KEY, "7"));
    assert!(!request.headers.contains_key("authorization"));
}

#[tokio::test]
async fn cost_comes_from_the_bill_or_the_table_or_is_unknown() {
    for (model, usage, cents) in [
        ("openai/gpt-4o-mini", json!({"prompt_tokens": 10_000, "completion_tokens": 1_000}), Some(0.21)),
        ("gemini/gemini-2.5-pro", json!({"prompt_tokens": 1_000_000}), Some(250.0)),
        ("openrouter/new/model", json!({"prompt_tokens": 1, "cost": 0.5}), Some(50.0)),
        ("openai/no-such-model-1", json!({"prompt_tokens": 1}), None),
    ] {
        let exchange =
            Exchange::always(model, Response::stream(chunks(&[finish("stop"), json!({"usage": usage})]))).await;
        let cost = exchange.ask().await.unwrap().step.usage.cost_cents;
        assert_eq!(cost.map(|cents| (cents * 1e6).round() / 1e6), cents, "{model}");
    }
}

#[tokio::test]
async fn a_clouds_models_are_in_the_price_table() {
    let providers = providers(&[("AWS_REGION", "us-west-2"), ("GOOGLE_CLOUD_PROJECT", "shop")], "");
    for model in ["bedrock/openai.gpt-oss-120b-1:0", "vertex/google/gemini-2.5-pro", "vertex/gemini-3.7-flash"] {
        let price = providers.connect(&model.parse().unwrap()).unwrap().price().await;
        assert!(price.is_some_and(|price| price.input > 0.0), "{model}");
    }
}

#[tokio::test]
async fn the_catalog_lists_chat_models_with_a_key_first() {
    let listing =
        json!({"data": [{"id": "old", "created": 1}, {"id": "text-embedding-3"}, {"id": "new", "created": 2}]});
    let working = Server::start(move |_| Response::json(200, listing.clone())).await;
    let broken = Server::start(|_| Response::error(500, "Oops.")).await;
    let variables = [
        ("OLLAMA_HOST", working.url.as_str()),
        ("OPENAI_BASE_URL", &broken.url),
        ("MISTRAL_BASE_URL", &working.url),
        ("MISTRAL_API_KEY", KEY),
    ];
    let providers = providers(&variables, "");
    let remote = providers.catalog().await.into_iter().filter(|model| !model.is_builtin());
    let names: Vec<String> = remote.map(String::from).collect();
    assert_eq!(names, ["mistral/new", "mistral/old", "ollama/new", "ollama/old"]);
}
