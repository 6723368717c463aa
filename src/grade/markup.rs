//! A reply as it looks once a chat window has rendered it.

use pulldown_cmark::{Event, Options, Parser, TagEnd};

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
    for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES) {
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
            Event::Start(pulldown_cmark::Tag::List(_) | pulldown_cmark::Tag::CodeBlock(_)) => shown.push('\n'),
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
    let text = rendered.replace(['*', '`', '~'], "");
    let is_inside_word =
        |at: usize| text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
    text.char_indices().filter(|&(at, c)| c != '_' || is_inside_word(at)).map(|(_, c)| c).collect()
}
