//! What the terminal is like: its size, and how it can show a picture.

use std::env;
use std::io::IsTerminal;

use sumac_system::terminal::device_attributes;
pub use sumac_system::terminal::{Stream, Window, window};

/// Whether the terminal is one that takes no escape sequences.
pub fn is_dumb() -> bool {
    env::var("TERM").is_ok_and(|name| name == "dumb")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Graphics {
    Kitty,
    Iterm,
    Sixel,
    Braille,
}

impl Graphics {
    /// The user's own choice, in `SUMAC_PLOTS`.
    pub fn chosen() -> Result<Option<Graphics>, String> {
        match env::var("SUMAC_PLOTS").unwrap_or_default().as_str() {
            "" | "auto" => Ok(None),
            "kitty" => Ok(Some(Graphics::Kitty)),
            "iterm" => Ok(Some(Graphics::Iterm)),
            "sixel" => Ok(Some(Graphics::Sixel)),
            "braille" => Ok(Some(Graphics::Braille)),
            other => Err(format!("SUMAC_PLOTS must be auto, kitty, iterm, sixel or braille, not {other:?}")),
        }
    }

    /// Finds out what standard output can show. `None` means that now is a bad time to ask.
    pub fn detect() -> Option<Graphics> {
        if !std::io::stdout().is_terminal() {
            return Some(Graphics::Braille);
        }
        Graphics::announced(|name| env::var(name).unwrap_or_default()).or_else(|| {
            let has_sixel = device_attributes()?.split(';').skip(1).any(|feature| feature == "4");
            Some(if has_sixel { Graphics::Sixel } else { Graphics::Braille })
        })
    }

    fn announced(variable: impl Fn(&str) -> String) -> Option<Graphics> {
        let (name, program) = (variable("TERM"), variable("TERM_PROGRAM"));
        // A multiplexer inherits the outer terminal's variables, but does not pass its pictures on.
        if name == "dumb" || name.starts_with("screen") || name.starts_with("tmux") || !variable("TMUX").is_empty() {
            Some(Graphics::Braille)
        } else if name.contains("kitty") || name.contains("ghostty") || !variable("KITTY_WINDOW_ID").is_empty() {
            Some(Graphics::Kitty)
        } else if ["iTerm.app", "WezTerm", "mintty"].contains(&program.as_str()) || variable("LC_TERMINAL") == "iTerm2"
        {
            Some(Graphics::Iterm)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn announced(variables: &[(&str, &str)]) -> Option<Graphics> {
        Graphics::announced(|name| variables.iter().find(|pair| pair.0 == name).map_or("", |pair| pair.1).to_owned())
    }

    #[test]
    fn terminals_are_known_by_their_variables() {
        assert_eq!(announced(&[("TERM", "xterm-kitty")]), Some(Graphics::Kitty));
        assert_eq!(announced(&[("TERM", "xterm"), ("LC_TERMINAL", "iTerm2")]), Some(Graphics::Iterm));
        assert_eq!(announced(&[("TERM", "tmux-256color"), ("KITTY_WINDOW_ID", "1")]), Some(Graphics::Braille));
        assert_eq!(announced(&[("TERM", "xterm")]), None);
    }
}
