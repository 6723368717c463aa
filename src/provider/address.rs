//! Reads a server's address as people write it.

use std::net::Ipv6Addr;

use reqwest::Url;

use super::presets::OLLAMA_PORT;

/// The URL that routes such as `chat/completions` are added to. Its path ends with `suffix` or another `/v1`.
pub(super) fn base_url(text: &str, suffix: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/');
    let routes = ["/chat/completions", "/responses", "/messages"];
    let path = routes.iter().find_map(|route| path.strip_suffix(route)).unwrap_or(path);
    let present = (0..=suffix.len()).rev().find(|&length| path.ends_with(&suffix[..length])).unwrap_or(0);
    let missing = if path.ends_with("/v1") { "" } else { &suffix[present..] };
    url.set_path(&format!("{path}{missing}"));
    Some(url)
}

/// `OLLAMA_HOST` also tells the server where to listen, so it may be `0.0.0.0`, `:11434` or a bare host.
pub(super) fn ollama_url(text: &str) -> Option<Url> {
    let mut url = if text.contains("://") {
        base_url(text, "/v1")?
    } else {
        let (authority, path) = text.split_once('/').unwrap_or((text, ""));
        let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let authority = match authority {
            bare if bare.parse::<Ipv6Addr>().is_ok() => format!("[{bare}]:{OLLAMA_PORT}"),
            port if port.starts_with(':') => format!("127.0.0.1{port}"),
            whole if has_port => whole.into(),
            host => format!("{host}:{OLLAMA_PORT}"),
        };
        base_url(&format!("http://{authority}/{path}"), "/v1")?
    };
    match url.host_str() {
        Some("0.0.0.0") => url.set_host(Some("127.0.0.1")).ok()?,
        Some("[::]") => url.set_host(Some("[::1]")).ok()?,
        _ => {}
    }
    Some(url)
}

/// Keeps the query, in which gateways take an API version.
pub(super) fn with_route(base: &Url, route: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{route}", base.path().trim_end_matches('/')));
    url
}

/// Without the password and query, which may be secret.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (written, meant) in [
            ("0.0.0.0", "http://127.0.0.1:11434/v1"),
            (":8080", "http://127.0.0.1:8080/v1"),
            ("box", "http://box:11434/v1"),
            ("box:80/ollama/", "http://box/ollama/v1"),
            ("::", "http://[::1]:11434/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("http://0.0.0.0:11434/", "http://127.0.0.1:11434/v1"),
            ("https://box/v1", "https://box/v1"),
        ] {
            assert_eq!(ollama_url(written).unwrap().as_str(), meant);
        }
    }

    #[test]
    fn a_base_is_completed_and_a_pasted_route_is_dropped() {
        for (written, suffix, meant) in [
            ("https://x/", "/openai/v1", "https://x/openai/v1/models"),
            ("https://x/openai", "/openai/v1", "https://x/openai/v1/models"),
            ("https://x/v1/messages", "/v1", "https://x/v1/models"),
            ("https://x/a/chat/completions?api-version=1", "", "https://x/a/models?api-version=1"),
        ] {
            assert_eq!(with_route(&base_url(written, suffix).unwrap(), "models").as_str(), meant);
        }
        assert_eq!(base_url("localhost:8000", ""), None);
    }
}
