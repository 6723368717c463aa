//! Keys: reading their names, and finding the action that one stands for.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use indexmap::IndexMap;

use super::action::{Action, Context, TABLE};
use crate::config::Keys;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub modifiers: KeyModifiers,
}

const NAMED: &[(&str, KeyCode)] = &[
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];
const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("ctrl+", KeyModifiers::CONTROL), ("alt+", KeyModifiers::ALT), ("shift+", KeyModifiers::SHIFT)];

impl Key {
    /// Terminals spell one key in several ways; this settles on one.
    fn new(code: KeyCode, mut modifiers: KeyModifiers) -> Self {
        let code = match code {
            KeyCode::BackTab => return Self { code: KeyCode::Tab, modifiers: modifiers | KeyModifiers::SHIFT },
            // AltGr arrives on Windows as Ctrl+Alt.
            KeyCode::Char(_) if modifiers.contains(KeyModifiers::CONTROL | KeyModifiers::ALT) => {
                return Self { code, modifiers: KeyModifiers::NONE };
            }
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::CONTROL) => KeyCode::Char(c.to_ascii_lowercase()),
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::Char(c.to_ascii_uppercase()),
            other => other,
        };
        if matches!(code, KeyCode::Char(_)) {
            modifiers.remove(KeyModifiers::SHIFT);
        }
        Self { code, modifiers }
    }

    /// Its name, or an arrow.
    pub fn short(self) -> String {
        let arrows = [(KeyCode::Up, "↑"), (KeyCode::Down, "↓"), (KeyCode::Left, "←"), (KeyCode::Right, "→")];
        let arrow = arrows.into_iter().find(|(code, _)| *code == self.code && self.modifiers.is_empty());
        arrow.map_or_else(|| self.to_string(), |(_, arrow)| arrow.into())
    }

    /// The character that it types, if any.
    pub fn text(self) -> Option<char> {
        self.code.as_char().filter(|_| self.modifiers.is_empty())
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        Self::new(event.code, event.modifiers)
    }
}

impl FromStr for Key {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let (mut rest, mut modifiers) = (name.trim(), KeyModifiers::NONE);
        while let Some((prefix, modifier)) = MODIFIERS
            .iter()
            .find(|(prefix, _)| rest.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix)))
        {
            (rest, modifiers) = (&rest[prefix.len()..], modifiers | *modifier);
        }
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(rest)).map(|(_, code)| *code);
        let function = rest.strip_prefix(['f', 'F']).and_then(|number| number.parse().ok()).map(KeyCode::F);
        let code = named.or(function).or(rest.parse().ok().map(KeyCode::Char));
        let code = code.ok_or_else(|| anyhow!("`{name}` is not a key; write one such as r, ctrl+r, enter or f5"))?;
        Ok(Self::new(code, modifiers))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (prefix, _) in MODIFIERS.iter().filter(|(_, modifier)| self.modifiers.contains(*modifier)) {
            f.write_str(prefix)?;
        }
        match (NAMED.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (_, KeyCode::F(number)) => write!(f, "f{number}"),
            (_, code) => write!(f, "{code}"),
        }
    }
}

/// The contexts in force, the innermost first, and whether characters are text.
#[derive(Clone, Debug, Default)]
pub struct Mode {
    pub contexts: Vec<Context>,
    pub typing: bool,
}

impl Mode {
    pub fn browsing(contexts: &[Context]) -> Self {
        Self { contexts: [contexts, &[Context::Browse]].concat(), typing: false }
    }

    pub fn typing(contexts: &[Context]) -> Self {
        Self { contexts: contexts.into(), typing: true }
    }
}

struct Binding {
    key: Key,
    action: Action,
    context: Context,
    /// The user's own, which wins over any default.
    chosen: bool,
}

pub struct Keymap(Vec<Binding>);

impl Keymap {
    /// The defaults, with the `keys` of `config.yaml` in place of those of the actions that it names.
    pub fn new(chosen: &IndexMap<String, Keys>) -> Result<Self> {
        let names: Vec<String> = TABLE.iter().map(|spec| spec.action.name()).collect();
        if let Some(unknown) = chosen.keys().find(|name| !names.contains(name)) {
            match text::closest(unknown, names.iter().map(String::as_str)) {
                Some(meant) => bail!("`keys` names no action `{unknown}`; did you mean `{meant}`?"),
                None => bail!("`keys` names no action `{unknown}`; docs/studio.md lists the actions"),
            }
        }
        let mut bindings: Vec<Binding> = Vec::new();
        for (spec, name) in TABLE.iter().zip(&names) {
            let own = chosen.get(name).map(|keys| keys.0.iter().map(String::as_str).collect());
            let (action, context, chosen) = (spec.action, spec.context, own.is_some());
            for key in own.unwrap_or_else(|| spec.keys.split_whitespace().collect::<Vec<_>>()) {
                let key = key.parse()?;
                let clashes = |other: &&Binding| (other.key, other.context, other.chosen) == (key, context, chosen);
                if let Some(other) = bindings.iter().find(clashes) {
                    bail!("`keys` gives {key} to both `{}` and `{name}`", other.action.name());
                }
                bindings.push(Binding { key, action, context, chosen });
            }
        }
        Ok(Self(bindings))
    }

    pub fn action(&self, key: Key, mode: &Mode) -> Option<Action> {
        if mode.typing && key.text().is_some() {
            return None;
        }
        let depth = |binding: &Binding| mode.contexts.iter().position(|context| *context == binding.context);
        let bound = self.0.iter().filter(|binding| binding.key == key);
        let ranked = bound.filter_map(|binding| Some(((!binding.chosen, depth(binding)?), binding.action)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, action)| action)
    }

    pub fn keys(&self, action: Action) -> impl Iterator<Item = Key> {
        self.0.iter().filter(move |binding| binding.action == action).map(|binding| binding.key)
    }

    /// The first key that gives `action` in `mode`.
    pub fn key_in(&self, action: Action, mode: &Mode) -> Option<Key> {
        self.keys(action).find(|&key| self.action(key, mode) == Some(action))
    }

    /// The action's first key, for a sentence that tells the user what to press.
    pub fn label(&self, action: Action) -> String {
        self.label_while(false, action)
    }

    /// The same, but while the user types it is a key that is no text.
    pub fn label_while(&self, is_typing: bool, action: Action) -> String {
        self.keys(action)
            .find(|key| !is_typing || key.text().is_none())
            .map_or_else(|| format!(":{}", action.name()), |key| key.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(chosen: &[(&str, &str)]) -> Result<Keymap> {
        Keymap::new(&chosen.iter().map(|(name, key)| (name.to_string(), Keys(vec![key.to_string()]))).collect())
    }

    #[test]
    fn every_default_key_prints_as_it_is_written() {
        for name in TABLE.iter().flat_map(|spec| spec.keys.split_whitespace()) {
            assert_eq!(name.parse::<Key>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_chosen_key_replaces_the_defaults_and_wins_over_others() {
        let (keymap, mode) =
            (keymap(&[("quit", "Shift+r")]).unwrap(), Mode::browsing(&[Context::Practice, Context::Global]));
        assert_eq!(keymap.action("R".parse().unwrap(), &mode), Some(Action::Quit));
        assert_eq!(keymap.action("q".parse().unwrap(), &mode), None);
        assert_eq!(keymap.key_in(Action::RunAll, &mode), None);
    }

    #[test]
    fn mistakes_are_named() {
        let message = |chosen| keymap(chosen).err().unwrap().to_string();
        assert!(message(&[("run_al", "a")]).contains("did you mean `run_all`"));
        assert!(message(&[("run", "control-r")]).contains("not a key"));
        assert!(message(&[("run", "a"), ("run_all", "a")]).contains("both `run` and `run_all`"));
    }

    #[test]
    fn alt_gr_types_its_character() {
        let event = KeyEvent::new(KeyCode::Char('{'), KeyModifiers::CONTROL | KeyModifiers::ALT);
        assert_eq!(Key::from(event).text(), Some('{'));
    }
}
