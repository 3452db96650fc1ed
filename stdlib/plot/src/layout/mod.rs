//! Lays a figure out in pixels. The panels of a grid get axes of equal size, which line up in rows and columns.

mod axes;
mod legend;
mod panel;
pub(crate) mod space;

use sumac_array::Result;

use self::panel::{Margins, Plan};
use crate::budget;
use crate::color::{Color, INK, WHITE};
use crate::figure::{Body, Cells, Plot};
use crate::frame::Frame;
use crate::geometry::{Align, Point, Rect, Shape};
use crate::marks::Medium;
use crate::style::{PIXELS_PER_POINT, Pen};

/// In ems: the size of a title, and the room that is left around each panel.
const TITLE: f64 = 1.15;
const PADDING: f64 = 0.55;

/// The figure's shapes, from the back to the front, for a medium with `detail` dots to the pixel.
pub(crate) fn shapes(plot: &Plot, detail: f64) -> Result<Vec<Shape>> {
    let (width, height) = plot.size();
    let rect = Rect::sized(width.into(), height.into());
    let mut page =
        Page { shapes: vec![Shape::Box { rect, color: WHITE }], detail, budget: budget::per_layer(&plot.panels()) };
    let em = plot.em.unwrap_or_else(|| usual_em(plot, rect.width()));
    match &plot.body {
        Body::Panel(_) => page.grid(std::slice::from_ref(plot), &[vec![1.0], vec![1.0]], rect, em)?,
        Body::Cells(cells) => page.cells(cells, rect, em)?,
    }
    Ok(page.shapes)
}

/// Ten points in a wide panel, and eight in one as narrow as a journal's column.
fn usual_em(plot: &Plot, width: f64) -> f64 {
    match &plot.body {
        Body::Panel(_) => {
            PIXELS_PER_POINT
                * if width >= 600.0 {
                    10.0
                } else if width >= 400.0 {
                    9.0
                } else {
                    8.0
                }
        }
        Body::Cells(cells) => {
            cells.plots.iter().map(|plot| usual_em(plot, width / cells.ratios[0].len() as f64)).fold(f64::MAX, f64::min)
        }
    }
}

struct Page {
    shapes: Vec<Shape>,
    detail: f64,
    /// What each layer may cost.
    budget: usize,
}

impl Page {
    fn medium(&self, em: f64) -> Medium {
        Medium { is_braille: false, detail: self.detail, em }
    }

    /// A hairline. For a screen it moves to the middle of the pixels, so that it is sharp.
    fn rule(&mut self, from: Point, to: Point, color: Color) {
        let is_screen = self.detail <= 2.0;
        let snap = |(x, y): Point| if is_screen { (x.floor() + 0.5, y.floor() + 0.5) } else { (x, y) };
        self.shapes.push(Shape::line(snap(from), snap(to), Pen::solid(if is_screen { 1.0 } else { 0.85 }, color)));
    }

    fn cells(&mut self, cells: &Cells, mut outer: Rect, em: f64) -> Result<()> {
        if let Some(title) = &cells.title {
            let block = title.fit(1.3 * em, outer.width() - 2.0 * PADDING * em, 2);
            let at = (outer.center().0, outer.top + PADDING * em);
            outer.top = at.1 + block.height();
            block.place(at, [Align::Middle, Align::Start], 0.0, INK, &mut self.shapes);
        }
        self.grid(&cells.plots, &cells.ratios, outer, em)
    }

    fn grid(&mut self, plots: &[Plot], ratios: &[Vec<f64>; 2], outer: Rect, em: f64) -> Result<()> {
        let (cols, rows) = (ratios[0].len(), ratios[1].len());
        let frame =
            |plot| if let &Plot { body: Body::Panel(ref panel), .. } = plot { Some(Frame::new(panel)) } else { None };
        let frames: Vec<Option<Frame>> = plots.iter().map(frame).collect();
        let usual = Margins { left: 4.0 * em, top: em, right: em, bottom: 3.0 * em };
        let (mut margins, mut plans) = (vec![usual; plots.len()], Vec::new());
        // Margins depend on ticks, and ticks on the room that margins leave. Two rounds settle that.
        for round in 0.. {
            let most = |first: usize, step: usize, count: usize, side: fn(&Margins) -> f64| {
                margins.iter().skip(first).step_by(step).take(count).map(side).fold(0.0, f64::max)
            };
            let columns = (0..cols).map(|col| [most(col, cols, rows, |m| m.left), most(col, cols, rows, |m| m.right)]);
            let lines =
                (0..rows).map(|row| [most(row * cols, 1, cols, |m| m.top), most(row * cols, 1, cols, |m| m.bottom)]);
            let across = tracks(outer.left, outer.right, &columns.collect::<Vec<_>>(), &ratios[0]);
            let down = tracks(outer.top, outer.bottom, &lines.collect::<Vec<_>>(), &ratios[1]);
            let room = |at: usize, [start, end]: [usize; 2]| {
                let (x, y) = (across[at % cols], down[at / cols]);
                Rect { left: x[start], top: y[start], right: x[end], bottom: y[end] }
            };
            if round == 2 {
                for (at, (plot, plan)) in plots.iter().zip(plans).enumerate() {
                    match (&plot.body, plan) {
                        (Body::Cells(cells), _) => self.cells(cells, room(at, [0, 3]), plot.em.unwrap_or(em))?,
                        (_, Some(plan)) => self.panel(plan, room(at, [0, 3]), room(at, [1, 2]))?,
                        _ => {}
                    }
                }
                break;
            }
            let plan = |at: usize| {
                Some(Plan::new(
                    frames[at].as_ref()?,
                    self.medium(plots[at].em.unwrap_or(em)),
                    room(at, [0, 3]),
                    room(at, [1, 2]),
                ))
            };
            plans = (0..plots.len()).map(plan).collect::<Vec<_>>();
            margins = plans.iter().map(|plan| plan.as_ref().map_or(usual, |plan| plan.margins)).collect();
        }
        Ok(())
    }
}

/// For each column or row: where it starts, where its axes start and end, and where it ends.
fn tracks(mut start: f64, end: f64, margins: &[[f64; 2]], ratios: &[f64]) -> Vec<[f64; 4]> {
    let free = end - start - margins.iter().flatten().sum::<f64>();
    let total: f64 = ratios.iter().sum();
    let track = |([before, after], ratio): (&[f64; 2], &f64)| {
        let (first, length) = (start, free * ratio / total);
        start += before + length + after;
        [first, first + before, first + before + length, start]
    };
    margins.iter().zip(ratios).map(track).collect()
}
