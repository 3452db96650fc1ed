//! The plot value: panels of layers, and how they overlay and arrange.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use sumac_array::{Array, Result, bail};
use sumac_runtime::{Object, Value};

use crate::bins::{self, Sample};
use crate::color::{Color, Shading};
use crate::frame;
use crate::grid::Grid;

const PANEL_SIZE: (u32, u32) = (720, 440);
const CELL_SIZE: (u32, u32) = (440, 320);
pub(crate) const MAX_SIDE: u32 = 8000;
const MAX_PANELS: usize = 144;
pub(crate) const MAX_LAYERS: usize = 2000;

/// A figure of one panel or several. Cloning shares the data.
#[derive(Clone)]
pub struct Plot {
    pub(crate) body: Body,
    pub(crate) size: Option<(u32, u32)>,
}

#[derive(Clone)]
pub(crate) enum Body {
    Panel(Box<Panel>),
    Cells { plots: Vec<Plot>, cols: usize, title: Option<String> },
}

#[derive(Clone, Default)]
pub(crate) struct Panel {
    pub layers: Vec<Layer>,
    pub title: Option<String>,
    pub x: AxisOptions,
    pub y: AxisOptions,
}

#[derive(Clone, Default)]
pub(crate) struct AxisOptions {
    pub label: Option<String>,
    pub limits: [Option<f64>; 2],
    pub is_log: Option<bool>,
    /// The names of the positions 0, 1, 2… when the data is text.
    pub categories: Option<Arc<[String]>>,
}

#[derive(Clone)]
pub(crate) struct Layer {
    pub mark: Mark,
    pub x: Series,
    pub y: Series,
    pub label: Option<String>,
    pub color: Option<Color>,
}

#[derive(Clone)]
pub(crate) enum Mark {
    Line,
    Scatter(Dots),
    /// `y` holds their tops.
    Bars(Bars),
    /// `x` holds the bins' edges. The sample is kept if the bins were automatic, since an overlay may change them.
    Histogram(Option<Sample>),
    /// The low and high ends of the bars along each axis.
    ErrorBars {
        x: Option<Box<[Series; 2]>>,
        y: Option<Box<[Series; 2]>>,
    },
    /// From `y` to these.
    Band(Series),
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
    },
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
        Layer { mark, x, y, label: None, color: None }
    }
}

impl Mark {
    fn noun(&self) -> &'static str {
        match self {
            Mark::Line => "line",
            Mark::Scatter(_) => "scatter",
            Mark::Bars(_) => "bar chart",
            Mark::Histogram(_) => "histogram",
            Mark::ErrorBars { .. } => "error bars",
            Mark::Band(_) => "band",
            Mark::Cells { is_square: true, .. } => "image",
            Mark::Cells { .. } => "heat map",
            Mark::Contour { .. } => "contours",
        }
    }
}

impl Plot {
    pub(crate) fn of_panel(panel: Panel, size: Option<(u32, u32)>) -> Result<Plot> {
        if panel.layers.len() > MAX_LAYERS {
            bail!("a plot holds at most {MAX_LAYERS} series, and this one has {}", panel.layers.len();
                "each column of a matrix is a series: transpose it with `.T`, or use `heatmap`");
        }
        frame::check_log_axes(&panel)?;
        Ok(Plot { body: Body::Panel(Box::new(panel)), size })
    }

    pub(crate) fn of_cells(
        plots: Vec<Plot>,
        cols: usize,
        title: Option<String>,
        size: Option<(u32, u32)>,
    ) -> Result<Plot> {
        let plot = Plot { body: Body::Cells { plots, cols, title }, size };
        if plot.panels().len() > MAX_PANELS || plot.depth() > 8 {
            bail!("`subplots` holds at most {MAX_PANELS} plots, nested at most 8 deep");
        }
        Ok(plot)
    }

    fn depth(&self) -> usize {
        match &self.body {
            Body::Panel(_) => 0,
            Body::Cells { plots, .. } => 1 + plots.iter().map(Plot::depth).max().unwrap_or(0),
        }
    }

    pub(crate) fn panels(&self) -> Vec<&Panel> {
        match &self.body {
            Body::Panel(panel) => vec![panel],
            Body::Cells { plots, .. } => plots.iter().flat_map(Plot::panels).collect(),
        }
    }

    /// Width and height in CSS pixels.
    pub fn size(&self) -> (u32, u32) {
        match (self.size, &self.body) {
            (Some(size), _) => size,
            (None, Body::Panel(_)) => PANEL_SIZE,
            (None, Body::Cells { plots, cols, title }) => {
                let plain = if *cols == 1 { (PANEL_SIZE.0, CELL_SIZE.1 - 60) } else { CELL_SIZE };
                let sizes = plots.iter().map(|plot| match plot.body {
                    Body::Panel(_) => plot.size.unwrap_or(plain),
                    Body::Cells { .. } => plot.size(),
                });
                let (width, height) = sizes.fold((0, 0), |(w, h), size| (w.max(size.0), h.max(size.1)));
                let height = height * plots.len().div_ceil(*cols) as u32 + if title.is_some() { 30 } else { 0 };
                ((width * *cols as u32).min(MAX_SIDE), height.min(MAX_SIDE))
            }
        }
    }

    /// One line that says what the plot holds.
    pub fn summary(&self) -> String {
        let (title, contents) = match &self.body {
            Body::Cells { title, .. } => (title, format!("{} panels", self.panels().len())),
            Body::Panel(panel) => {
                let runs = panel.layers.chunk_by(|a, b| a.mark.noun() == b.mark.noun()).take(8);
                let name = |run: &[Layer]| match run.len() {
                    1 => run[0].mark.noun().to_owned(),
                    count => format!("{count} × {}", run[0].mark.noun()),
                };
                (&panel.title, runs.map(name).collect::<Vec<_>>().join(", "))
            }
        };
        let title = title.as_ref().map_or(String::new(), |title| format!(" \"{title}\""));
        format!("<plot{title}: {}>", if contents.is_empty() { "empty" } else { &contents })
    }

    /// `other` drawn over this plot. Where both set an option, `other` wins.
    fn overlay(&self, other: &Plot) -> Result<Plot> {
        let (Body::Panel(under), Body::Panel(over)) = (&self.body, &other.body) else {
            bail!("`+` overlays single plots, not subplots"; "overlay first, then arrange: `subplots((p + q, r))`");
        };
        let mut added = over.layers.clone();
        let x = under.x.merge(&over.x, added.iter_mut().map(|layer| (&layer.mark, &mut layer.x)))?;
        let y = under.y.merge(&over.y, added.iter_mut().map(|layer| (&layer.mark, &mut layer.y)))?;
        let layers = [under.layers.clone(), added].concat();
        let title = over.title.clone().or(under.title.clone());
        let mut panel = Panel { layers, title, x, y };
        bins::share(&mut panel)?;
        Plot::of_panel(panel, other.size.or(self.size))
    }
}

impl AxisOptions {
    /// If both axes have categories, the later positions move to where their names are in the joint list.
    fn merge<'a>(&self, over: &Self, positions: impl Iterator<Item = (&'a Mark, &'a mut Series)>) -> Result<Self> {
        let mut categories = self.categories.clone().or(over.categories.clone());
        if let (Some(first), Some(second)) = (&self.categories, &over.categories)
            && first != second
        {
            let (joint, moved) = categorize(first.iter().chain(second.iter()).map(String::as_str));
            if joint.len() < first.len() || joint[..first.len()] != first[..] {
                bail!("cannot overlay these plots: their categories differ, and some repeat");
            }
            for (mark, series) in positions {
                if matches!(mark, Mark::Cells { .. }) {
                    bail!("cannot overlay a heat map on a plot with other categories");
                }
                let move_one =
                    |old: f64| moved.get(first.len() + old as usize).filter(|_| old >= 0.0 && old.fract() == 0.0);
                *series =
                    Series::from_fn(series.len(), |at| move_one(series[at]).map_or(series[at], |&new| new as f64))?;
            }
            categories = Some(joint.into());
        }
        Ok(AxisOptions {
            label: over.label.clone().or(self.label.clone()),
            limits: [0, 1].map(|end| over.limits[end].or(self.limits[end])),
            is_log: over.is_log.or(self.is_log),
            categories,
        })
    }
}

/// The different texts in order of appearance, and each text's position among them.
pub(crate) fn categorize<'a>(texts: impl Iterator<Item = &'a str>) -> (Vec<String>, Vec<usize>) {
    let (mut names, mut known) = (Vec::new(), HashMap::new());
    let positions = texts
        .map(|text| {
            *known.entry(text).or_insert_with(|| {
                names.push(crate::font::printable(text));
                names.len() - 1
            })
        })
        .collect();
    (names, positions)
}

impl Object for Plot {
    fn kind(&self) -> &'static str {
        "plot"
    }

    fn summary(&self) -> String {
        Plot::summary(self)
    }

    fn add(&self, other: &Value) -> Option<Result<Value>> {
        Some(self.overlay(other.as_object()?).map(Value::object))
    }

    fn encode(&self, format: &str) -> Option<Result<Vec<u8>>> {
        match format {
            "svg" => Some(self.svg().map(String::into_bytes)),
            "png" => Some(self.png(2.0)),
            _ => None,
        }
    }
}
