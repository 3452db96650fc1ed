//! The plot value: panels of layers, and how they overlay and arrange.

use sumac_array::{Result, bail};
use sumac_runtime::{Object, Value};

use crate::bins;
use crate::geometry::Point;
use crate::layer::{Layer, Mark};
use crate::scale::{AxisOptions, Kind};
use crate::text::Label;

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
    /// The size of the text, in pixels.
    pub(crate) em: Option<f64>,
}

#[derive(Clone)]
pub(crate) enum Body {
    Panel(Box<Panel>),
    Cells(Cells),
}

/// Plots in a grid, row by row.
#[derive(Clone)]
pub(crate) struct Cells {
    pub plots: Vec<Plot>,
    /// The relative widths of the columns and heights of the rows.
    pub ratios: [Vec<f64>; 2],
    pub title: Option<Label>,
}

#[derive(Clone, Default)]
pub(crate) struct Panel {
    pub layers: Vec<Layer>,
    pub title: Option<Label>,
    pub x: AxisOptions,
    pub y: AxisOptions,
    /// The y axis on the right.
    pub twin: Option<AxisOptions>,
    /// What a panel in three dimensions adds.
    pub space: Option<Space>,
    pub aspect: Option<Aspect>,
    /// Whether there are grid lines at the x ticks and at the y ticks.
    pub grid: Option<[bool; 2]>,
    pub is_boxed: Option<bool>,
    pub legend: Option<LegendPlace>,
}

#[derive(Clone)]
pub(crate) struct Space {
    pub z: AxisOptions,
    /// The eye's elevation and azimuth, in degrees.
    pub view: [Option<f64>; 2],
}

#[derive(Clone, Copy)]
pub(crate) enum Aspect {
    Auto,
    /// The length of a unit of y over that of a unit of x.
    Ratio(f64),
}

impl Panel {
    pub fn of(layers: Vec<Layer>, x: Kind, y: Kind) -> Panel {
        Panel { layers, x: AxisOptions::of(x), y: AxisOptions::of(y), ..Panel::default() }
    }

    /// The layers that are measured against the left y axis, or the right.
    pub fn side(&self, is_twin: bool) -> impl Iterator<Item = &Layer> + Clone {
        self.layers.iter().filter(move |layer| layer.is_twin == is_twin)
    }

    pub fn has(&self, is: impl Fn(&Mark) -> bool) -> bool {
        self.layers.iter().any(|layer| is(&layer.mark))
    }

    pub fn check(&self) -> Result<()> {
        if self.layers.len() > MAX_LAYERS {
            bail!("a plot holds at most {MAX_LAYERS} series, and this one has {}", self.layers.len();
                "each column of a matrix is a series: transpose it with `.T`, or use `heatmap`");
        }
        self.x.check("x", self.layers.iter().flat_map(|layer| layer.x.iter()))?;
        self.y.check("y", self.side(false).flat_map(|layer| layer.y.iter()))?;
        self.twin.iter().try_for_each(|twin| twin.check("y", self.side(true).flat_map(|layer| layer.y.iter())))?;
        if let Some(space) = &self.space {
            if self.twin.is_some() || self.has(|mark| !matches!(mark, Mark::Surface { .. })) {
                bail!("a surface overlays only other surfaces"; "put flat plots beside it with `subplots`");
            }
            space.z.check("z", self.layers.iter().flat_map(Layer::heights))?;
        }
        Ok(())
    }
}

impl Plot {
    pub(crate) fn new(body: Body, size: Option<(u32, u32)>, em: Option<f64>) -> Result<Plot> {
        let plot = Plot { body, size, em };
        if let Body::Panel(panel) = &plot.body {
            panel.check()?;
        } else if plot.panels().len() > MAX_PANELS || plot.depth() > 8 {
            bail!("`subplots` holds at most {MAX_PANELS} plots, nested at most 8 deep");
        }
        Ok(plot)
    }

    fn depth(&self) -> usize {
        match &self.body {
            Body::Panel(_) => 0,
            Body::Cells(cells) => 1 + cells.plots.iter().map(Plot::depth).max().unwrap_or(0),
        }
    }

    pub(crate) fn panels(&self) -> Vec<&Panel> {
        match &self.body {
            Body::Panel(panel) => vec![panel],
            Body::Cells(cells) => cells.plots.iter().flat_map(Plot::panels).collect(),
        }
    }

    /// Width and height in CSS pixels.
    pub fn size(&self) -> (u32, u32) {
        match (self.size, &self.body) {
            (Some(size), _) => size,
            (None, Body::Panel(_)) => PANEL_SIZE,
            (None, Body::Cells(Cells { plots, ratios, title })) => {
                let [cols, rows] = ratios.each_ref().map(|ratios| ratios.len() as u32);
                let plain = if cols == 1 { (PANEL_SIZE.0, CELL_SIZE.1 - 60) } else { CELL_SIZE };
                let sizes = plots.iter().map(|plot| match plot.body {
                    Body::Panel(_) => plot.size.unwrap_or(plain),
                    Body::Cells(_) => plot.size(),
                });
                let (width, height) = sizes.fold((0, 0), |(w, h), size| (w.max(size.0), h.max(size.1)));
                let height = height * rows + if title.is_some() { 30 } else { 0 };
                ((width * cols).min(MAX_SIDE), height.min(MAX_SIDE))
            }
        }
    }

    /// One line that says what the plot holds.
    pub fn summary(&self) -> String {
        let (title, contents) = match &self.body {
            Body::Cells(cells) => (&cells.title, format!("{} panels", self.panels().len())),
            Body::Panel(panel) => {
                let runs = panel.layers.chunk_by(|a, b| a.mark.noun() == b.mark.noun()).take(8);
                let name = |run: &[Layer]| match run.len() {
                    1 => run[0].mark.noun().to_owned(),
                    count => format!("{count} × {}", run[0].mark.noun()),
                };
                (&panel.title, runs.map(name).collect::<Vec<_>>().join(", "))
            }
        };
        let title = title.as_ref().map_or(String::new(), |title| format!(" \"{}\"", title.plain()));
        format!("<plot{title}: {}>", if contents.is_empty() { "empty" } else { &contents })
    }

    /// `other` drawn over this plot. Where both set an option, `other` wins.
    fn overlay(&self, other: &Plot) -> Result<Plot> {
        let (Body::Panel(under), Body::Panel(over)) = (&self.body, &other.body) else {
            bail!("`+` overlays single plots, not subplots"; "overlay first, then arrange: `subplots((p + q, r))`");
        };
        let mut added = over.layers.clone();
        let x = under.x.merge(&over.x, added.iter_mut().map(|layer| (&layer.mark, &mut layer.x)))?;
        let mut merge_y = |under: &AxisOptions, over, is_twin: bool| {
            let layers = added.iter_mut().filter(|layer| layer.is_twin == is_twin);
            under.merge(over, layers.map(|layer| (&layer.mark, &mut layer.y)))
        };
        let y = merge_y(&under.y, &over.y, false)?;
        let twin = match (&under.twin, &over.twin) {
            (Some(under), Some(over)) => Some(merge_y(under, over, true)?),
            (under, over) => over.clone().or(under.clone()),
        };
        let space = match (&under.space, &over.space) {
            (Some(under), Some(over)) => Some(Space {
                z: under.z.merge(&over.z, std::iter::empty())?,
                view: [0, 1].map(|at| over.view[at].or(under.view[at])),
            }),
            (under, over) => over.clone().or(under.clone()),
        };
        let mut panel = Panel {
            layers: [under.layers.clone(), added].concat(),
            title: over.title.clone().or(under.title.clone()),
            x,
            y,
            twin,
            space,
            aspect: over.aspect.or(under.aspect),
            grid: over.grid.or(under.grid),
            is_boxed: over.is_boxed.or(under.is_boxed),
            legend: over.legend.or(under.legend),
        };
        bins::share(&mut panel)?;
        Plot::new(Body::Panel(Box::new(panel)), other.size.or(self.size), other.em.or(self.em))
    }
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

    fn drawn(&self, columns: usize, rows: usize, color: bool) -> Option<String> {
        Some(self.braille(columns, rows, color))
    }

    fn encode(
        &self,
        format: &str,
        dpi: Option<f64>,
        warnings: &mut Vec<sumac_array::Error>,
    ) -> Option<Result<Vec<u8>>> {
        match format {
            "svg" => Some(self.svg().map(String::into_bytes)),
            "pdf" => Some(self.pdf(dpi, warnings)),
            "png" => Some(self.png_at(dpi, warnings)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LegendPlace {
    Hidden,
    /// In rows over the axes, where it hides no data.
    Above,
    /// In a column beside the axes.
    Right,
    Best,
    /// Shares of the free room, across and down.
    Inside(Point),
}

impl LegendPlace {
    /// Matplotlib's places, in the order in which it tries them, and then ours.
    pub const NAMED: [(&str, LegendPlace); 13] = [
        ("best", LegendPlace::Best),
        ("upper right", LegendPlace::Inside((1.0, 0.0))),
        ("upper left", LegendPlace::Inside((0.0, 0.0))),
        ("lower left", LegendPlace::Inside((0.0, 1.0))),
        ("lower right", LegendPlace::Inside((1.0, 1.0))),
        ("right", LegendPlace::Inside((1.0, 0.5))),
        ("center left", LegendPlace::Inside((0.0, 0.5))),
        ("center right", LegendPlace::Inside((1.0, 0.5))),
        ("lower center", LegendPlace::Inside((0.5, 1.0))),
        ("upper center", LegendPlace::Inside((0.5, 0.0))),
        ("center", LegendPlace::Inside((0.5, 0.5))),
        ("above", LegendPlace::Above),
        ("outside right", LegendPlace::Right),
    ];
}
