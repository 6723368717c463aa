//! The cookies of one conversation. Each goes back only to the scheme, host and port that set it.

use cookie::Cookie;
use cookie::time::OffsetDateTime;
use reqwest::Url;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

use crate::secrets::Held;

/// As many as a browser keeps for one site. The oldest go first.
const MOST: usize = 180;

#[derive(Default)]
pub(super) struct Cookies {
    kept: Vec<Kept>,
    /// A credential stays masked after another has replaced it, since the transcript may still hold it.
    masked: Vec<Held>,
}

struct Kept {
    server: String,
    path: String,
    name: String,
    value: String,
    expires: Option<OffsetDateTime>,
}

impl Cookies {
    /// Takes those of a response from `url`, and has the credentials among them masked while the conversation lasts.
    pub fn take(&mut self, url: &Url, headers: &HeaderMap) {
        let server = url.origin().ascii_serialization();
        for cookie in headers.get_all(SET_COOKIE).iter().filter_map(|line| Cookie::parse(line.to_str().ok()?).ok()) {
            self.masked.extend(Held::cookie(cookie.name(), cookie.value()));
            let folder = url.path().rsplit_once('/').map_or("", |(folder, _)| folder);
            let path = cookie.path().filter(|path| path.starts_with('/')).unwrap_or(folder).trim_end_matches('/');
            let by_age = cookie.max_age().map(|age| OffsetDateTime::now_utc().saturating_add(age));
            self.kept.retain(|old| (&*old.server, &*old.path, &*old.name) != (&server, path, cookie.name()));
            self.kept.push(Kept {
                server: server.clone(),
                path: path.into(),
                name: cookie.name().into(),
                value: cookie.value().into(),
                expires: by_age.or(cookie.expires_datetime()),
            });
            self.kept.drain(..self.kept.len().saturating_sub(MOST));
        }
    }

    /// Adds those for `url` to any that the file gives, and in place of one with the same name.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let (server, now) = (url.origin().ascii_serialization(), OffsetDateTime::now_utc());
        let is_below =
            |path: &str| url.path().strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let is_due = |it: &&Kept| it.server == server && is_below(&it.path) && it.expires.is_none_or(|end| end > now);
        let mut due: Vec<&Kept> = self.kept.iter().filter(is_due).collect();
        due.sort_by_key(|it| std::cmp::Reverse(it.path.len()));
        let typed = headers.get(COOKIE).and_then(|typed| typed.to_str().ok()).unwrap_or_default();
        let typed = Cookie::split_parse(typed).flatten().filter(|typed| due.iter().all(|it| it.name != typed.name()));
        let pairs = typed.map(|it| it.to_string()).chain(due.iter().map(|it| format!("{}={}", it.name, it.value)));
        if let Some(mut line) = HeaderValue::try_from(Vec::from_iter(pairs).join("; ")).ok().filter(|_| !due.is_empty())
        {
            line.set_sensitive(true);
            headers.insert(COOKIE, line);
        }
    }
}
