//! Sessions that a server makes, and its cookies.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse};
use serde_json::json;

use crate::site::{Site, json_response};
use crate::support::Project;
use crate::{PROVIDER_KEY, assert_error, assert_never_stored, results, saying};

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

#[test]
fn each_conversation_has_its_own_session_and_cookies() {
    let made = AtomicUsize::new(0);
    let site = Site::start(move |headers, _| match header(headers, "x-path") {
        "/new" => {
            let number = made.fetch_add(1, Ordering::Relaxed);
            let cookies = [format!("sid=cookie-000{number}; HttpOnly"), "once=1".into(), "admin=1; Path=/cha".into()];
            (AppendHeaders(cookies.map(|it| ("set-cookie", it))), json!({"chat": {"id": number}}).to_string())
                .into_response()
        }
        _ => ([("set-cookie", "once=; Path=/; Max-Age=0")], format!("Yours: {}", header(headers, "cookie")))
            .into_response(),
    });
    let (project, url) = (Project::new(), &site.url);
    let agent = format!(
        "agent:\n  url: {url}chat/{{{{session_id}}}}\n  headers: {{X-Key: typed-key-0001, Cookie: lang=en}}\n  \
        session: {{url: '{url}new', body: {{password: typed-pass-0002}}, id_path: chat.id}}"
    );
    project.write("suite.yaml", format!("{agent}\nscenarios: [{{id: a, turns: [a, b], must_contain: sid=cookie}}]"));
    let played = results(&project, "--repeats 2", 0);
    assert_eq!(played[0]["trace"][1]["assistant_response"], "Yours: lang=en; sid=[key]");
    let requests = site.requests();
    assert!(requests.iter().all(|(headers, _)| headers["x-key"] == "typed-key-0001"));
    let mut seen =
        Vec::from_iter(requests.iter().map(|(it, _)| format!("{} {}", header(it, "x-path"), header(it, "cookie"))));
    seen.sort();
    let chat = |id| {
        [format!("/chat/{id} lang=en; sid=cookie-000{id}"), format!("/chat/{id} lang=en; sid=cookie-000{id}; once=1")]
    };
    assert_eq!(seen, [chat(0), chat(1), ["/new lang=en"; 2].map(Into::into)].concat());
    assert_eq!(requests[0].1, json!({"password": "typed-pass-0002"}));
    ["cookie-000", "typed-key-0001", "typed-pass-0002"]
        .into_iter()
        .for_each(|secret| assert_never_stored(&project, secret));
}

#[test]
fn another_server_needs_trust_and_shares_no_cookie_or_header() {
    let login = Site::start(|_, _| {
        ([("set-cookie", "sid=1; Domain=127.0.0.1")], r#"{"token": "made-token-0003"}"#).into_response()
    });
    let site = Site::start(|headers, _| format!("Sent {}", header(headers, "authorization")).into_response());
    let project = Project::new().with_env("PASSWORD", "from-env-0004").with_env("OPENAI_API_KEY", PROVIDER_KEY);
    let write = |variable: &str| {
        let session =
            format!("session: {{url: '{}', body: {{password: '${{{variable}}}'}}, id_path: token}}", login.url);
        let headers = "headers: {Authorization: 'Bearer {{session_id}}', X-Shop: a}";
        project.write(
            "suite.yaml",
            format!("agent: {{url: '{}', {headers}, {session}}}\n{}", site.url, saying(&["a"], "made")),
        )
    };
    write("PASSWORD")
        .etude("run suite.yaml")
        .exits(2)
        .says(&format!("call {} with `${{PASSWORD}}` in its body", login.url));
    write("OPENAI_API_KEY").etude("run suite.yaml --trust").exits(2).says("is a provider's key");
    assert!(login.requests().is_empty());

    assert_eq!(results(write("PASSWORD"), "", 0)[0]["trace"][0]["assistant_response"], "Sent Bearer [key]");
    assert_eq!([header(&login.requests()[0].0, "x-shop"), header(&site.requests()[0].0, "cookie")], ["", ""]);
    assert_never_stored(&project, "made-token-0003");
}

#[test]
fn without_a_session_no_message_is_sent() {
    for (status, words) in [(503, "No `session` was made"), (200, "has these keys: token")] {
        let site = Site::start(move |_, _| json_response(status, json!({"token": "abc"})));
        let agent = format!("agent: {{url: '{0}chat', session: {{url: '{0}new', id_path: id}}}}", site.url);
        let played = results(Project::new().write("suite.yaml", format!("{agent}\n{}", saying(&["a"], "b"))), "", 2);
        assert_error(&played[0], "provider", words);
        assert_error(&played[0], "provider", "/new answered");
        assert_eq!(site.requests().len(), 1);
    }
}

#[test]
fn only_a_credential_is_masked_and_only_in_its_own_conversation() {
    let site = Site::start(|_, asked| {
        let cookies = ["last=ORD-12345", "sid=made-0005"].map(|it| ("set-cookie", it));
        let set = if asked["messages"][0]["content"] == "a" { &cookies[..] } else { &[] };
        (AppendHeaders(set.to_vec()), "Order ORD-12345, made-0005").into_response()
    });
    let project = Project::new();
    // Conversations overlap, so the last is far from the first.
    let messages = Vec::from_iter("abcdefghijklmnopqrst".split_inclusive(|_| true));
    project.write("suite.yaml", format!("agent: {{url: '{}'}}\n{}", site.url, saying(&messages, "Order")));
    let played = results(&project, "--jobs 1", 0);
    let said = [0, 19].map(|at| &played[at]["trace"][0]["assistant_response"]);
    assert_eq!(said, ["Order ORD-12345, [key]", "Order ORD-12345, made-0005"]);
}
