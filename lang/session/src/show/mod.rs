//! Values as they are displayed: one line if that is enough, else grids, as text or as HTML.

mod grid;
mod inline;
mod listing;
mod number;
mod render;

use sumac_array::{Array, error};
use sumac_runtime::{Object, Value};

pub(crate) use self::grid::{Column, Grid, Sheet};
pub(crate) use self::inline::{brief, field_name};
pub(crate) use self::number::FEWEST_DIGITS;
use crate::Diagnostic;
use crate::escape::{markup, printable};

/// The most items of a tuple or record that get a display of their own.
const MOST_PARTS: usize = 12;

/// The room that a display has, in characters.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub width: usize,
    pub height: usize,
    pub color: bool,
}

impl Default for Window {
    fn default() -> Window {
        Window { width: 100, height: 30, color: false }
    }
}

/// Something to display. Each form is made when it is asked for, at a cost that does not depend on the value's size.
#[derive(Clone)]
pub struct Shown(Content);

#[derive(Clone)]
enum Content {
    /// With the significant digits that each number in a grid gets at least.
    Value(Value, usize),
    Grid(Grid),
    Drawing {
        text: String,
        svg: String,
    },
}

/// One stretch of a display.
enum Piece {
    Line(String),
    Grid(Grid),
}

impl Shown {
    pub(crate) fn value(value: Value) -> Shown {
        Shown::with_digits(value, FEWEST_DIGITS)
    }

    pub(crate) fn with_digits(value: Value, digits: usize) -> Shown {
        Shown(Content::Value(value, digits))
    }

    pub(crate) fn grid(grid: Grid) -> Shown {
        Shown(Content::Grid(grid))
    }

    pub(crate) fn drawing(text: String, svg: String) -> Shown {
        Shown(Content::Drawing { text, svg })
    }

    /// For a terminal, without a final newline. A plot is drawn in braille characters.
    pub fn text(&self, window: Window) -> String {
        let (columns, rows) = (window.width.clamp(20, 100), window.height.saturating_sub(3).clamp(8, 24));
        if let Some(picture) = self.object().and_then(|object| object.drawn(columns, rows, window.color)) {
            return picture.trim_end().to_owned();
        }
        let text = |piece| match piece {
            Piece::Line(line) => line,
            Piece::Grid(grid) => render::text(&grid, window),
        };
        self.pieces(window).into_iter().map(text).collect::<Vec<_>>().join("\n")
    }

    /// The plain text that goes beside a richer form. For a plot it is one line.
    pub fn summary(&self) -> String {
        self.object().map_or_else(|| self.text(Window::default()), Object::summary)
    }

    /// What `print` would write.
    pub fn printed(&self) -> String {
        match &self.0 {
            Content::Value(value, _) => value.to_display().unwrap_or_else(|_| self.summary()),
            _ => self.summary(),
        }
    }

    /// The value, if it is an array of numbers.
    pub fn to_array(&self) -> Result<Array, Diagnostic> {
        match &self.0 {
            Content::Value(value, _) => Ok(value.to_array()?),
            _ => Err(error!("this is not an array").into()),
        }
    }

    /// A form for notebooks, if there is a grid to show.
    pub fn html(&self) -> Option<String> {
        let pieces = self.pieces(Window { width: 110, ..Window::default() });
        let html = |piece: &Piece| match piece {
            Piece::Line(line) => format!("<pre>{}</pre>", markup(line)),
            Piece::Grid(grid) => render::html(grid),
        };
        // The classes keep MathJax from reading `$…$` in users' text.
        pieces.iter().any(|piece| matches!(piece, Piece::Grid(_))).then(|| {
            format!(
                "<div class=\"sumac tex2jax_ignore mathjax_ignore\">{}</div>",
                pieces.iter().map(html).collect::<String>()
            )
        })
    }

    /// The picture of a plot or of `:graph`.
    pub fn svg(&self) -> Option<String> {
        match &self.0 {
            Content::Drawing { svg, .. } => Some(svg.clone()),
            _ => String::from_utf8(self.object()?.encode("svg", None, &mut Vec::new())?.ok()?).ok(),
        }
    }

    /// The value, if it is of a kind that the library defines, such as a plot.
    pub fn object(&self) -> Option<&dyn Object> {
        if let Content::Value(Value::Object(object), _) = &self.0 { Some(&***object) } else { None }
    }

    fn pieces(&self, window: Window) -> Vec<Piece> {
        match &self.0 {
            Content::Drawing { text, .. } => vec![Piece::Line(text.clone())],
            Content::Grid(grid) => vec![Piece::Grid(grid.clone())],
            Content::Value(Value::Text(text), _) if !text.is_empty() => vec![Piece::Line(printable(text).into_owned())],
            Content::Value(Value::Function(function), _) if let Some(def) = function.def() => {
                let topic = if def.name == "help" { "" } else { def.name };
                vec![Piece::Line(format!("{function:?}  # see `{}`", format!(":help {topic}").trim_end()))]
            }
            Content::Value(value, _) if let Some(grid) = listing::listing(value, window) => vec![Piece::Grid(grid)],
            Content::Value(value, digits) => {
                let mut pieces = Vec::new();
                lay_out(value, "", window, *digits, &mut pieces);
                pieces
            }
        }
    }
}

impl From<Array> for Shown {
    fn from(array: Array) -> Shown {
        Shown::value(array.into())
    }
}

/// Adds the display of `value`, which is reached by `path` from what is being shown.
fn lay_out(value: &Value, path: &str, window: Window, digits: usize, pieces: &mut Vec<Piece>) {
    let label = if path.is_empty() { String::new() } else { format!("{path}: ") };
    let room = window.width.saturating_sub(label.len()).max(40);
    let line = inline::whole(value, room);
    if (path.is_empty() || line.is_none())
        && let Some(mut grid) = Grid::of(value, window, digits)
    {
        grid.caption.insert_str(0, &label);
        return pieces.push(Piece::Grid(grid));
    }
    let parts = if matches!(value, Value::Tuple(_) | Value::Record(_)) { value.children() } else { &[] };
    if line.is_some() || parts.is_empty() || pieces.len() > 3 * MOST_PARTS || path.len() > 40 {
        return pieces.push(Piece::Line(label + &line.unwrap_or_else(|| brief(value, room))));
    }
    let smaller = Window { height: window.height.min(18), ..window };
    for position in grid::edges(parts.len(), MOST_PARTS) {
        let Some(at) = position else {
            pieces.push(Piece::Line(format!("⋮ {} more", parts.len() - MOST_PARTS)));
            continue;
        };
        let path = match value.as_record() {
            Some(record) if path.is_empty() => field_name(&record.names()[at]),
            Some(record) => format!("{path}.{}", field_name(&record.names()[at])),
            None => format!("{path}[{at}]"),
        };
        lay_out(&parts[at], &path, smaller, digits, pieces);
    }
}
