//! How Etude reaches a URL: proxies, certificates and redirects.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

const CONNECT_LIMIT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirects {
    /// For requests with credentials, which must not travel to another address.
    Refuse,
    Follow,
}

/// A client for `url` that honours the system's proxies, `NO_PROXY` and certificate store. Loopback is never proxied.
pub fn http_client(url: &Url, redirects: Redirects) -> ClientBuilder {
    let mut builder =
        Client::builder().user_agent(concat!("etude/", env!("CARGO_PKG_VERSION"))).connect_timeout(CONNECT_LIMIT);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // The client would copy each request, to send it again after a refusal that only HTTP/2 has.
    if url.scheme() == "http" && redirects == Redirects::Refuse {
        builder = builder.retry(reqwest::retry::never());
    }
    if redirects == Redirects::Refuse {
        builder = builder.redirect(Policy::none());
        // Reading the certificate store takes longer than a short run does.
        if url.scheme() == "http" && (is_loopback(url) || !proxy_speaks_tls()) {
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// The innermost cause, such as "Connection refused", which holds no URL and so none of its secrets.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn proxy_speaks_tls() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}
