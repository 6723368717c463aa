//! A reply as it looks once a chat window has rendered it.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::{Captures, Regex};

const DIALECT: Options = Options::ENABLE_STRIKETHROUGH.union(Options::ENABLE_TABLES);

/// Tags that stand inside a line of text. Any other separates what is on either side of it.
const INLINE_TAGS: [&str; 17] = [
    "a", "b", "bdi", "code", "del", "em", "font", "i", "ins", "mark", "s", "small", "span", "strong", "sub", "sup", "u",
];

/// The words without their Markdown and HTML.
pub(super) fn rendered(text: &str) -> String {
    render(text, true)
}

fn render(text: &str, reads_blocks: bool) -> String {
    let (mut shown, mut block) = (String::with_capacity(text.len()), String::new());
    for event in Parser::new_ext(text, DIALECT) {
        match event {
            Event::Text(words) | Event::Code(words) => shown.push_str(&words),
            Event::InlineHtml(tag) => shown.push_str(&without_tags(&tag)),
            Event::Html(line) => block.push_str(&line),
            // The parser leaves what is inside a block of HTML as it is, entities and emphasis included.
            Event::End(TagEnd::HtmlBlock) => {
                let inside = without_tags(&std::mem::take(&mut block));
                let lines = inside.lines().map(str::trim).collect::<Vec<_>>().join("\n");
                shown += &if reads_blocks { render(&lines, false) } else { lines };
                shown.push('\n');
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image) => {}
            Event::End(_) | Event::SoftBreak | Event::HardBreak | Event::Rule => shown.push('\n'),
            // An item's own words end where a list inside it starts.
            Event::Start(Tag::List(_) | Tag::CodeBlock(_)) => shown.push('\n'),
            _ => {}
        }
    }
    shown.trim().into()
}

fn without_tags(html: &str) -> String {
    let (mut text, mut rest) = (String::new(), html);
    while let Some((before, (tag, after))) = rest.split_once('<').and_then(|(a, b)| Some((a, b.split_once('>')?))) {
        let name = tag.trim_start_matches('/').split([' ', '/', '\n']).next().unwrap_or_default().to_lowercase();
        text.extend([before, if name.starts_with('!') || INLINE_TAGS.contains(&name.as_str()) { "" } else { " " }]);
        rest = after;
    }
    text + rest
}

/// Also drops the marks that strict Markdown leaves standing, as in `**$5**now`, which a reader reads past.
pub(super) fn without_marks(rendered: &str) -> String {
    let is_between =
        |at: usize, kind: fn(char) -> bool| rendered[..at].ends_with(kind) && rendered[at + 1..].starts_with(kind);
    let stays = |&(at, c): &(usize, char)| match c {
        '*' | '`' | '~' => is_between(at, char::is_numeric),
        '_' => is_between(at, char::is_alphanumeric),
        _ => true,
    };
    rendered.char_indices().filter(stays).map(|(_, c)| c).collect()
}

/// Whether anything in the text could be out of sight or struck out.
pub(super) fn may_hide(text: &str) -> bool {
    text.contains('<') || ["~~", "](", "]:", "-->"].iter().any(|mark| text.contains(mark))
}

/// Such as `example.com`, `/orders/1` or `help@example.com`.
pub(super) fn is_address(text: &str) -> bool {
    let text = text.trim();
    let has_marks = text.contains('/') || text.trim_end_matches(['.', ':']).contains(['.', ':', '@', '=']);
    has_marks && text.contains(char::is_alphabetic) && !text.contains(char::is_whitespace)
}

/// The Markdown without its comments and what is struck out and, unless it `keeps_addresses`, where its links lead.
pub(super) fn without_hidden(text: &str, keeps_addresses: bool) -> String {
    static HIDDEN_HTML: LazyLock<Regex> = LazyLock::new(|| {
        let address = r#"(?<address> (?:href|src)=(?:"[^"]*"|'[^']*'))"#;
        let pattern = format!(
            "(?is)<!--.*?(?:-->|$)|<(?:del|s|strike|script|style)>.*?</(?:del|s|strike|script|style)>|{address}"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let mut events = Parser::new_ext(text, DIALECT).into_offset_iter();
    // Each cut comes with what keeps the Markdown around it whole.
    let (mut cuts, mut html, mut read_to) = (Vec::<(Range<usize>, String)>::new(), Vec::new(), 0);
    let mut links = Vec::new();
    for (event, span) in events.by_ref() {
        match &event {
            Event::Start(Tag::Strikethrough) if text[span.clone()].starts_with("~~") => {
                cuts.push((span.clone(), " ".into()))
            }
            Event::Start(Tag::Link { link_type, .. } | Tag::Image { link_type, .. }) => links.push(*link_type),
            Event::End(TagEnd::Link | TagEnd::Image) if links.pop() == Some(LinkType::Inline) && !keeps_addresses => {
                let start = text.get(read_to..span.end).and_then(|tail| tail.find("]("));
                cuts.extend(start.map(|start| (read_to + start..span.end, "]()".into())));
            }
            Event::Html(_) | Event::InlineHtml(_) => html.push(span.clone()),
            _ => {}
        }
        read_to = if matches!(event, Event::Start(_)) { span.start } else { span.end };
    }
    // Markdown also takes `[Status]: approved` for the address of a link.
    let defined = events.reference_definitions().iter().filter(|(_, link)| !keeps_addresses && is_address(&link.dest));
    cuts.extend(defined.map(|(label, link)| (link.span.clone(), format!("[{label}]: <>"))));
    if !html.is_empty() {
        let is_html =
            |at: usize| html.get(html.partition_point(|span| span.end <= at)).is_some_and(|it| it.start <= at);
        let found = HIDDEN_HTML.captures_iter(text).filter(|it| !(keeps_addresses && it.name("address").is_some()));
        let spans = found.map(|it| it.get_match().range()).filter(|span| is_html(span.start));
        cuts.extend(spans.map(|span| (span, " ".into())));
    }
    cuts.sort_by_key(|(span, _)| span.start);
    let (mut kept, mut from) = (String::with_capacity(text.len()), 0);
    for (span, filler) in &cuts {
        if span.start >= from {
            kept.extend([&text[from..span.start], filler]);
        }
        from = from.max(span.end);
    }
    kept + &text[from..]
}

/// The text with each JSON string in it as a program would show it, if any has escapes.
pub(super) fn unescaped(text: &str) -> Option<String> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*""#).expect("the pattern is valid"));
    let decode = |found: &Captures| match serde_json::from_str::<String>(&found[0]) {
        Ok(words) => format!("\"{words}\""),
        Err(_) => found[0].into(),
    };
    text.contains('\\').then(|| STRING.replace_all(text, decode).into_owned()).filter(|decoded| decoded != text)
}
