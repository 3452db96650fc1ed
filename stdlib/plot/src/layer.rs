//! A layer: one series of data, the kind of mark that draws it, and its style.

use std::ops::Deref;
use std::sync::Arc;

use sumac_array::{Array, Result};

use crate::bins::Sample;
use crate::color::Color;
use crate::colormap::Shading;
use crate::geometry::{Align, Point};
use crate::grid::Grid;
use crate::style::Style;
use crate::text::Label;

#[derive(Clone)]
pub(crate) struct Layer {
    pub mark: Mark,
    pub x: Series,
    pub y: Series,
    pub label: Option<Label>,
    pub style: Style,
    /// It is measured against the y axis on the right.
    pub is_twin: bool,
}

#[derive(Clone)]
pub(crate) enum Mark {
    Line(Option<Steps>),
    Scatter(Dots),
    Stems {
        bottom: f64,
    },
    /// `y` holds their tops.
    Bars(Bars),
    /// `x` holds the bins' edges. The sample is kept if the bins were automatic, since an overlay may change them.
    Histogram {
        sample: Option<Sample>,
        is_outline: bool,
    },
    /// The low and high ends of the bars along each axis, and half the length of their caps.
    ErrorBars {
        x: Option<Box<[Series; 2]>>,
        y: Option<Box<[Series; 2]>>,
        cap: Option<f64>,
    },
    /// From `y` to these.
    Band(Series),
    /// `y` holds the medians.
    Boxes(Boxes),
    /// A line at each of `x`, or else of `y`, which covers `reach` of the other axis.
    Rules {
        reach: [f64; 2],
    },
    /// A stripe between the two values of `x`, or else of `y`.
    Span {
        reach: [f64; 2],
    },
    Note(Box<Note>),
    Arrows(Arrows),
    /// `x` and `y` hold the cells' edges.
    Cells {
        grid: Grid,
        shading: Shading,
        is_matrix: bool,
        is_square: bool,
    },
    Contour {
        grid: Grid,
        levels: Vec<f64>,
        shading: Shading,
        is_filled: bool,
    },
    Triangles(Mesh),
    /// `x` and `y` hold the column and row of each entry of a matrix.
    Pattern {
        rows: usize,
        cols: usize,
    },
    /// `x` and `y` hold a position for each of the heights.
    Surface {
        heights: Grid,
        shading: Shading,
        edge: Option<Color>,
    },
}

/// Where, between two points, a staircase changes height.
#[derive(Clone, Copy)]
pub(crate) enum Steps {
    Pre,
    Post,
    Mid,
}

#[derive(Clone, Default)]
pub(crate) struct Dots {
    /// A value for each point that picks its colour.
    pub shades: Option<(Series, Shading)>,
    /// Each dot's diameter squared, in points, as Matplotlib gives sizes.
    pub sizes: Option<Series>,
}

#[derive(Clone)]
pub(crate) struct Bars {
    /// Bars of a given width are centred on their positions; the others share the room there.
    pub width: Option<f64>,
    /// Bars with bottoms stand in the place of the layer before them; the others rise from zero.
    pub bottoms: Option<Series>,
    /// One for each bar, if they differ.
    pub colors: Option<Vec<Color>>,
    /// The low and high ends of their error bars.
    pub errors: Option<Box<[Series; 2]>>,
}

#[derive(Clone)]
pub(crate) struct Boxes {
    pub summaries: Arc<[Summary]>,
    pub width: f64,
}

/// What a box shows of a sample, besides its median.
pub(crate) struct Summary {
    pub quartiles: [f64; 2],
    pub whiskers: [f64; 2],
    pub outliers: Vec<f64>,
}

#[derive(Clone)]
pub(crate) struct Note {
    pub text: Label,
    pub target: Place,
    /// Where the text stands, if that is away from its target.
    pub place: Option<Place>,
    pub has_arrow: bool,
    pub align: [Option<Align>; 2],
    pub angle: f64,
    pub size: Option<f64>,
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// The point at this position in the layer's `x` and `y`.
    Data(usize),
    /// Shares of the axes.
    Shares(Point),
    /// Pixels right and up from the target.
    Offset(Point),
}

#[derive(Clone)]
pub(crate) struct Arrows {
    /// The x and y of each tip.
    pub tips: [Series; 2],
    pub shades: Option<(Series, Shading)>,
}

#[derive(Clone)]
pub(crate) struct Mesh {
    /// Positions in the layer's `x` and `y`.
    pub corners: Arc<[[usize; 3]]>,
    /// One for each point if `is_smooth`, and else one for each triangle.
    pub values: Series,
    pub is_smooth: bool,
    pub shading: Shading,
    pub edge: Option<Color>,
}

/// Row-major `f64` elements that share their array's buffer.
#[derive(Clone)]
pub(crate) struct Series(Array);

impl Series {
    pub fn new(array: &Array) -> Result<Series> {
        if array.dtype() == sumac_array::DType::F64 {
            return array.contiguous().map(Series);
        }
        sumac_array::with_dtype!(array.dtype(), T => {
            let values = array.values::<T>()?;
            Series::from_fn(values.len(), |at| sumac_array::Element::to_scalar(values[at]).to_f64())
        })
    }

    pub fn from_fn(len: usize, value: impl FnMut(usize) -> f64) -> Result<Series> {
        Array::from_fn(&[len], value).map(Series)
    }

    pub fn of(values: &[f64]) -> Result<Series> {
        Array::vector(values).map(Series)
    }

    pub fn positions(len: usize) -> Result<Series> {
        Series::from_fn(len, |at| at as f64)
    }
}

impl Deref for Series {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.0.as_slice().unwrap_or_default()
    }
}

impl Layer {
    pub fn new(mark: Mark, x: Series, y: Series) -> Layer {
        Layer { mark, x, y, label: None, style: Style::default(), is_twin: false }
    }

    /// A surface's z values.
    pub fn heights(&self) -> &[f64] {
        if let Mark::Surface { heights, .. } = &self.mark { &heights.values } else { &[] }
    }

    /// The values that pick the layer's colours, if it has no colour of its own.
    pub fn shades(&self) -> Option<(&[f64], Shading)> {
        let (values, shading): (&[f64], _) = match &self.mark {
            Mark::Scatter(Dots { shades, .. }) | Mark::Arrows(Arrows { shades, .. }) => {
                shades.as_ref().map(|(values, shading)| (&**values, shading))?
            }
            Mark::Cells { grid, shading, .. } if grid.channels == 1 => (&grid.values, shading),
            Mark::Surface { heights, shading, .. } => (&heights.values, shading),
            Mark::Contour { levels, shading, .. } => (levels, shading),
            Mark::Triangles(mesh) => (&mesh.values, &mesh.shading),
            _ => return None,
        };
        self.style.color.is_none().then_some((values, *shading))
    }
}

impl Mark {
    pub fn noun(&self) -> &'static str {
        match self {
            Mark::Line(None) => "line",
            Mark::Line(Some(_)) => "steps",
            Mark::Scatter(_) => "scatter",
            Mark::Stems { .. } => "stems",
            Mark::Bars(_) => "bar chart",
            Mark::Histogram { .. } => "histogram",
            Mark::ErrorBars { .. } => "error bars",
            Mark::Band(_) => "band",
            Mark::Boxes(_) => "box plot",
            Mark::Rules { .. } => "rule",
            Mark::Span { .. } => "span",
            Mark::Note(_) => "note",
            Mark::Arrows(_) => "arrows",
            Mark::Cells { is_square: true, .. } => "image",
            Mark::Cells { .. } => "heat map",
            Mark::Contour { is_filled: true, .. } => "filled contours",
            Mark::Contour { .. } => "contours",
            Mark::Triangles(_) => "triangles",
            Mark::Pattern { .. } => "sparsity pattern",
            Mark::Surface { .. } => "surface",
        }
    }

    /// Whether it paints the ground, which the other marks then stand on.
    pub fn is_ground(&self) -> bool {
        matches!(self, Mark::Cells { .. } | Mark::Contour { is_filled: true, .. } | Mark::Triangles(_))
    }

    /// Whether it rises from the x axis.
    pub fn stands(&self) -> bool {
        matches!(self, Mark::Bars(_) | Mark::Histogram { .. })
    }

    /// Whether it only comments on the data.
    pub fn is_guide(&self) -> bool {
        matches!(self, Mark::Rules { .. } | Mark::Span { .. } | Mark::Note(_))
    }
}
