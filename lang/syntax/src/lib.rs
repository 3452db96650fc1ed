//! Sumac's parser and syntax tree.

pub mod ast;
mod brackets;
mod command;
mod continuation;
mod error;
mod expression;
mod habits;
mod lexical;
mod parser;
mod postfix;
mod statement;
mod string;
#[cfg(test)]
mod tests;
mod tokens;

pub use command::{COMMANDS, CommandHelp};
pub use continuation::CONTINUATION_HINT;
pub use error::SyntaxError;
pub use lexical::{KEYWORDS, is_name, is_name_char};
pub use parser::{Completeness, completeness, parse, parse_part};
pub use tokens::{CONSTANTS, Token, TokenClass, tokenize};
