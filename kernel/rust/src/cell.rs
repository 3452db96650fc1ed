//! A cell, and the Rust source that stands for it: read the inputs, run the user's code, write the outputs.

use std::ops::Range;
use std::path::Path;

use ra_ap_syntax::{AstNode, Edition, SourceFile, SyntaxKind, ast};
use serde_json::Value;

/// A cell prints this last, which shows that it ran to its end and ends a line that it left open.
pub const FINISHED: &str = "SUMAC_CELL_FINISHED";
pub const PRELUDE: &str = concat!(
    // evcxr can report warnings in place of the error that stopped it.
    "#![allow(warnings)]\npub mod sumac {\n",
    include_str!("prelude.rs"),
    "}\nuse sumac::{Array, Complex};"
);

pub struct Cell {
    pub code: String,
    inputs: Vec<Input>,
    outputs: Vec<String>,
}

struct Input {
    name: String,
    element: &'static str,
    shape: Vec<u64>,
}

/// The text that evcxr runs, and where the user's own code lies in it.
pub struct Source {
    pub text: String,
    /// For each stretch of the cell's code, its place in `text` and its offset in the cell.
    stretches: Vec<(Range<usize>, usize)>,
}

impl Cell {
    pub fn parse(request: &Value) -> Option<Cell> {
        let input = |input: &Value| {
            let element = match input["dtype"].as_str()? {
                "c128" => "sumac::Complex",
                dtype => ["bool", "i32", "i64", "u32", "u64", "f32", "f64"].into_iter().find(|&name| name == dtype)?,
            };
            let shape = input["shape"].as_array()?.iter().map(Value::as_u64).collect::<Option<_>>()?;
            Some(Input { name: input["name"].as_str()?.to_owned(), element, shape })
        };
        let output = |name: &Value| name.as_str().map(str::to_owned);
        Some(Cell {
            code: request["code"].as_str()?.to_owned(),
            inputs: request["inputs"].as_array()?.iter().map(input).collect::<Option<_>>()?,
            outputs: request["outputs"].as_array()?.iter().map(output).collect::<Option<_>>()?,
        })
    }

    /// A name that Rust cannot take for a variable, even as `r#name`.
    pub fn unusable_name(&self) -> Option<&str> {
        let mut names = self.inputs.iter().map(|input| &input.name).chain(&self.outputs).map(String::as_str);
        names.find(|name| {
            let is_name = SourceFile::parse(&format!("fn r#{name}() {{}}"), Edition::Edition2024).errors().is_empty();
            let is_word =
                !name.contains(|letter: char| letter.is_ascii() && letter != '_' && !letter.is_alphanumeric());
            !is_name || !is_word || ["_", "self", "Self", "super", "crate"].contains(name)
        })
    }

    /// `unkept` are the variables that evcxr must not try to keep for later cells.
    pub fn source(&self, folder: &Path, unkept: &[String]) -> Source {
        let file = |name: &str| format!("{:?}", folder.join(name).to_string_lossy());
        let mut source = Source { text: String::new(), stretches: Vec::new() };
        let body = self.body_start();
        source.quote(&self.code, 0..body);
        source.text += &format!("\nsumac::record_panics({});\n", file("panic"));
        for (k, Input { name, element, shape }) in self.inputs.iter().enumerate() {
            let elements = format!("sumac::read::<{element}>({})", file(&format!("in-{k}")));
            let (kind, value) = match shape.len() {
                0 => (element.to_string(), format!("{elements}[0]")),
                1 => (format!("Vec<{element}>"), elements),
                _ => (format!("sumac::Array<{element}>"), format!("sumac::Array::new(&{shape:?}, {elements})")),
            };
            source.text += &format!("let mut {}: {kind} = {value};\n", identifier(name));
        }
        match self.final_expression(body) {
            Some(expression) => {
                source.quote(&self.code, body..expression.start);
                source.text += "sumac::show(&(";
                source.quote(&self.code, expression);
                source.text += "));\n";
            }
            None => source.quote(&self.code, body..self.code.len()),
        }
        source.text += "\n";
        for (k, name) in self.outputs.iter().enumerate() {
            let (variable, path, fault) = (identifier(name), file(&format!("out-{k}")), file("fault"));
            source.text += &format!("sumac::write({name:?}, &{variable}, {path}, {fault});\n");
        }
        // evcxr forgets a variable whose value has been moved.
        for name in unkept {
            source.text += &format!("let {0}: sumac::Unkept = sumac::Unkept; drop({0});\n", identifier(name));
        }
        source.text += &format!("println!({FINISHED:?});");
        source
    }

    /// The first thing that is wrong with the code's syntax, and where.
    pub fn syntax_error(&self) -> Option<(String, usize)> {
        let body = self.body_start();
        let error = parse_body(&self.code[body..]).errors().into_iter().next()?;
        let offset = usize::from(error.range().start()).saturating_sub(WRAPPER.len()) + body;
        Some((error.to_string(), offset.min(self.code.trim_end().len())))
    }

    /// evcxr's own commands, such as `:dep`, must come before any code.
    fn body_start(&self) -> usize {
        let is_heading = |line: &&str| line.trim().is_empty() || line.trim().starts_with(':') || line.starts_with("//");
        self.code.split_inclusive('\n').take_while(is_heading).map(str::len).sum()
    }

    fn final_expression(&self, body: usize) -> Option<Range<usize>> {
        let statements = parse_body(&self.code[body..]).tree().syntax().descendants().find_map(ast::StmtList::cast)?;
        let expression = statements.tail_expr()?;
        // A macro in braces, such as `thread_local! { … }`, may define items.
        if matches!(expression, ast::Expr::MacroExpr(_)) && expression.syntax().last_token()?.text() == "}" {
            return None;
        }
        let range = expression.syntax().text_range();
        let offset = |position: usize| (position + body).checked_sub(WRAPPER.len()).filter(|&at| at <= self.code.len());
        Some(offset(range.start().into())?..offset(range.end().into())?)
    }
}

const WRAPPER: &str = "async fn cell() {";

fn parse_body(code: &str) -> ra_ap_syntax::Parse<SourceFile> {
    SourceFile::parse(&format!("{WRAPPER}{code}\n}}"), Edition::Edition2024)
}

fn identifier(name: &str) -> String {
    match SyntaxKind::from_keyword(name, Edition::Edition2024) {
        Some(_) => format!("r#{name}"),
        None => name.to_owned(),
    }
}

impl Source {
    fn quote(&mut self, code: &str, stretch: Range<usize>) {
        self.stretches.push((self.text.len()..self.text.len() + stretch.len(), stretch.start));
        self.text += &code[stretch];
    }

    /// The offset in the cell's code of a line and column of the source, both counted from 1.
    pub fn offset_in_cell(&self, line: usize, column: usize) -> Option<usize> {
        let start: usize = self.text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        let at = start + self.text[start..].char_indices().nth(column.checked_sub(1)?)?.0;
        let (place, offset) = self.stretches.iter().find(|(place, _)| (place.start..=place.end).contains(&at))?;
        Some(offset + at - place.start)
    }
}
