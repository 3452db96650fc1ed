//! Errors for what stands where it should not, with Sumac's spelling for habits from other languages.

use crate::ast::{Reducer, Span};
use crate::lexical::{NEWLINE, at_statement_end, blank, is_keyword, is_name_char, is_name_start, numeral, space, word};
use crate::parser::{Failure, Parser, failure, hinted};

/// Foreign spellings after a value, longest first.
const AFTER_VALUE: &[(&str, &str)] = &[
    ("..=", "a range leaves its end out: write `a..b + 1`"),
    ("...", "a range is `a..b`, and a spread comes first: `f(...t)`"),
    ("===", "write `==`"),
    ("!==", "write `!=`"),
    ("&&", "write `and` for one bool, or `&` for arrays"),
    ("||", "write `or` for one bool, or `|` for arrays"),
    ("|>", "chain calls with a dot: `x.f().g()`"),
    (".*", "`*` is already elementwise; the matrix product is `@`"),
    ("./", "`/` is already elementwise"),
    (".^", "`^` is already elementwise; see also `matrix_power`"),
    (".+", "`+` already broadcasts"),
    (".-", "`-` already broadcasts"),
    (".=", "write `=`, or `==` to compare"),
    (".<", "`<` is already elementwise"),
    (".>", "`>` is already elementwise"),
    (".(", "functions already work elementwise: `f(x)`"),
    (".'", "the transpose is `A.T`"),
    ("~=", "write `!=`"),
    ("<>", "write `!=`"),
    ("++", "write `x += 1`"),
    ("--", "write `x -= 1`"),
    ("->", "a lambda is written `x => x^2`, and functions have no type annotations"),
    (":=", "`:=` needs a name and indices on its left: `y[i] := …`"),
    ("::", "there are no modules or type annotations; convert with `f64(x)`"),
    ("\\\n", "to continue a line, end it with an operator or put it in parentheses"),
    ("\\", "write `solve(A, b)`, or `lstsq(A, b)` if `A` is not square"),
    ("?", "write `if c { a } else { b }`, or `where(c, a, b)` for arrays"),
    ("!", "write `not x` or `x != y`; the factorial is `gamma(n + 1)`"),
    ("$", "a field is `t.name`"),
];

/// Foreign spellings where a value should start.
const BEFORE_VALUE: &[(&str, &str)] = &[
    ("//", "a comment starts with `#`"),
    ("/*", "a comment starts with `#`"),
    ("%", "a comment starts with `#`, and a command has no space after its `%`"),
    ("!", "write `not x` for one bool, or `~x` for an array"),
    ("@(", "a lambda is written `x => x^2`"),
    ("|", "a lambda is written `x => x^2`, and the absolute value `abs(x)`"),
    ("**", "pass named arguments one by one"),
    ("...", "only tuples, brackets and calls take a spread; copy a record with `s = r`, then set its fields"),
    ("..", "a range needs its start, `0..n`; a slice is `x[:n]`"),
    (".", "to continue a statement, end the line before with the `.`"),
    (":", "a slice stands only in brackets: `x[:, 0]`"),
    ("`", "text is written \"like this\""),
];

/// Characters that come with text pasted from a document.
const PASTED: &[(&str, &str)] = &[
    ("−–—", "-"),
    ("×·⋅∗", "*"),
    ("÷", "/"),
    ("≤", "<="),
    ("≥", ">="),
    ("≠", "!="),
    ("“”„", "\""),
    ("‘’", "'"),
    ("²", "^2"),
    ("³", "^3"),
    ("√", "sqrt(x)"),
    ("∞", "inf"),
    ("…", "..."),
    ("∈", "in"),
];

const FUNCTION_FORMS: &str = "define a function with `fn f(x) { … }` or `f(x) = …`";
const BRACES: &str = "a block goes in braces: `if x > 0 { … }`, `for k in 0..n { … }`";

/// The word, number or character that the input starts with.
fn first_token(input: &str) -> &str {
    let length = input.chars().next().map_or(0, char::len_utf8);
    word(input).or_else(|_| numeral(input)).map_or(&input[..length], |(_, token)| token)
}

/// Whether the text ends in `sum[…]` or the like.
fn follows_reducer(text: &str) -> bool {
    let head = text.strip_suffix(']').and_then(|text| text.rsplit_once('[')).map_or("", |(head, _)| head);
    Reducer::from_spelling(&head[head.trim_end_matches(is_name_char).len()..]).is_some()
}

fn pasted(token: &str) -> Option<String> {
    let c = token.chars().next().filter(|c| !c.is_ascii())?;
    if c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}') {
        return Some("replace it with a plain space".to_owned());
    }
    PASTED.iter().find(|(chars, _)| chars.contains(c)).map(|(_, plain)| format!("write `{plain}`"))
}

/// The hint for `del` or `clear` before `rest`. `:del` forgets whole names, so it is no spelling of `del t.x`.
fn deletion(rest: &str) -> String {
    let subject = rest[..rest.find(['\n', '\r', ';', '#', '}']).unwrap_or(rest.len())].trim_end();
    let name = first_token(subject);
    if subject.chars().all(|c| is_name_char(c) || c == ',' || c == ' ') {
        format!("write `:del {subject}`")
    } else {
        format!(
            "select what is to stay: `{name} = {name}[[\"a\", \"b\"]]` for fields or columns, `{name} = {name}[mask]` for elements"
        )
    }
}

/// The hint for a statement that starts with another language's keyword, `first`, and goes on with `next`.
fn foreign_keyword(first: &str, next: &str) -> Option<String> {
    let hint = match first {
        "def" | "function" | "func" | "fun" => FUNCTION_FORMS,
        "import" | "from" | "using" | "use" | "require" | "include" => {
            "the library needs no import: write `sum(x)` or `solve(A, b)`; a file of your own is `lib = import(\"lib.sm\")`"
        }
        "let" | "var" | "const" | "local" | "auto" | "int" | "float" | "double" => {
            "a name needs no declaration: write `x = …`"
        }
        "global" | "nonlocal" => "a function cannot assign outer names: return the value instead",
        "elif" | "elseif" | "elsif" => "write `else if`",
        "class" | "struct" => "group values in a record: `{w: W, b: b}`",
        "raise" | "throw" => "write `error(\"message\")`",
        "del" | "clear" => return Some(deletion(next)),
        "print" | "assert" | "help" | "show" => return Some(format!("a call needs parentheses: `{first}(…)`")),
        "with" => "files are read and written in one call: `load`, `save`, `read_text`, `write_text`",
        _ => return None,
    };
    Some(hint.to_owned())
}

impl<'a> Parser<'a> {
    /// Refuses a statement that starts as another language's would; `first` is its first word.
    pub(crate) fn foreign_statement(self, input: &'a str, first: &str, after: &'a str) -> Result<(), Failure> {
        let next = space(after);
        if next.len() == after.len() {
            return Ok(());
        }
        if next.starts_with("<- ") {
            let hint = format!("assign with `{first} = …`; to compare, write `{first} < -…`");
            return Err(hinted(self.span_of(next, 2), "`<-` is not Sumac", hint));
        }
        let token = first_token(next);
        let starts_value = next.starts_with(|c: char| is_name_char(c) || c == '"' || c == '\'') && !is_keyword(token);
        match foreign_keyword(first, next).filter(|_| starts_value) {
            Some(hint) => Err(hinted(self.span(input, after), format!("`{first}` is not a statement in Sumac"), hint)),
            None => Ok(()),
        }
    }

    /// The error for input that does not start with a value.
    pub(crate) fn missing_value(self, input: &'a str) -> Failure {
        if let Some(&(spelling, hint)) = BEFORE_VALUE.iter().find(|(spelling, _)| input.starts_with(spelling)) {
            return self.expected(input, spelling, "a value", Some(hint.to_owned()));
        }
        let token = first_token(input);
        let starts_line = self.before(input).trim_end_matches([' ', '\t']).ends_with(NEWLINE);
        let hint = match token {
            "*" | "/" | "@" | "^" | "&" | "and" | "or" if starts_line => {
                Some("to continue a statement, end the line before with the operator")
            }
            "*" if self.before(input).trim_end().ends_with(['(', ',']) => Some("spread a tuple with `...t`"),
            "fn" => Some("a function without a name is written `x => x^2` or `(a, b) => { … }`"),
            "else" => Some("`else` must follow the `}` of an `if`, with no `;` between"),
            "not" => Some("`not` is looser than this operator: write `(not x)`, or `~x` for an array"),
            "for" | "while" => Some("a loop has no value; collect with `[f(k) for k in xs]`"),
            _ => None,
        };
        self.expected(input, token, "a value", hint.map(str::to_owned).or_else(|| pasted(token)))
    }

    /// The error for input that does not go on with what was `expected`.
    pub(crate) fn unexpected(self, input: &'a str, expected: &str) -> Failure {
        if let Some(&(spelling, hint)) = AFTER_VALUE.iter().find(|(spelling, _)| input.starts_with(spelling)) {
            return self.expected(input, spelling.trim_end(), expected, Some(hint.to_owned()));
        }
        let token = first_token(input);
        let hint = pasted(token).or_else(|| self.hint_by_context(input, token, expected).map(str::to_owned));
        self.expected(input, token, expected, hint)
    }

    fn hint_by_context(self, input: &'a str, token: &str, expected: &str) -> Option<&'static str> {
        let touching = !self.before(input).ends_with(char::is_whitespace);
        let before = self.before(input).trim_end();
        let previous = &before[before.trim_end_matches(is_name_char).len()..];
        let after = &input[token.len()..];
        let starts_value = token.starts_with(|c: char| is_name_start(c) || c.is_ascii_digit() || "\"'[(.".contains(c));
        Some(match (token, expected) {
            _ if previous == "lambda" => "a lambda is written `x => x^2` or `(a, b) => a + b`",
            ("'", _) if touching => "the transpose is `A.T`, and the conjugate transpose `conj(A).T`",
            _ if touching && token.len() > 1 && token.starts_with('.') => "a tuple's items are `t[0]`, `t[1]`",
            ("if", _) => "write `if c { a } else { b }`, or `where(c, a, b)` for arrays",
            ("elif" | "elseif", _) => "write `else if`",
            ("is", _) => "compare with `==` or `!=`: `x == none`",
            (_, "`catch`") => "write `try { … } catch message { … }`",
            ("as", _) => "convert with the dtype's name: `f32(x)`",
            ("mod", _) => "the remainder is `a % b`",
            ("xor", _) => "write `xor(a, b)`",
            (_, "`in`") => "write `for k in 0..n { … }`",
            (_, "`:`") => "a record is written `{name: value}`",
            ("=", "`{`") if before.ends_with(')') && self.line_before(input).trim_start().starts_with("fn ") => {
                FUNCTION_FORMS
            }
            ("=", _) => "to compare, write `==`",
            (":", "`{`") if at_statement_end(after) || !self.line_before(input).contains("for ") => BRACES,
            (":", "`,` or `)`") if self.line_before(input).contains("fn ") => "parameters have no type annotations",
            (":", _) if at_statement_end(after) => BRACES,
            (":", "the end of the statement") if before[..before.len() - previous.len()].trim_end().ends_with('{') => {
                "these braces are a block; a record in it needs its own: `{ {name: value} }`"
            }
            (":", _) => {
                "a range is `a..b` and leaves `b` out; with a step, `range(a, b, step)`; a named argument is `name=value`"
            }
            (_, "`{`") => BRACES,
            (_, "`,` or `]`") if starts_value && !is_keyword(token) => {
                "separate items with commas: `[1, 2]`, `[1, 2; 3, 4]`"
            }
            (_, "`,` or `)`" | "`,` or `}`") if starts_value && !is_keyword(token) => {
                "is a comma or an operator missing?"
            }
            _ if starts_value && follows_reducer(before) => "a reducer's body goes in parentheses: `sum[k](x[k])`",
            (")" | "]", "the end of the statement") => "this bracket closes nothing",
            (_, "the end of the statement") if starts_value => {
                "is an operator missing? Two statements on a line need a `;` between"
            }
            _ => return None,
        })
    }

    fn before(self, input: &str) -> &'a str {
        &self.source[..self.offset(input) as usize]
    }

    fn line_before(self, input: &str) -> &'a str {
        self.before(input).rsplit(NEWLINE).next().unwrap_or_default()
    }

    fn expected(self, input: &str, token: &str, expected: &str, hint: Option<String>) -> Failure {
        if input.is_empty() {
            let end = self.source.trim_end().len() as u32;
            return failure(Span { start: end, end }, format!("expected {expected}, but the input ends"), None, true);
        }
        let found = match token.chars().next() {
            Some('\n' | '\r') => return self.line_ends(input, expected, hint),
            Some(c) if c.is_control() || (!c.is_ascii() && !is_name_char(c)) => {
                format!("the character U+{:04X}", u32::from(c))
            }
            _ => format!("`{}`", token.chars().take(40).collect::<String>()),
        };
        failure(self.span_of(input, token.len()), format!("expected {expected}, but found {found}"), hint, false)
    }

    fn line_ends(self, input: &str, expected: &str, hint: Option<String>) -> Failure {
        let message = format!("expected {expected}, but the line ends");
        failure(self.span_of(input, 0), message, hint, expected == "`{`" && blank(input).is_empty())
    }
}
