//! A panel in three dimensions: its box, projected without perspective, and surfaces painted from back to front.

use std::ops::Range;

use sumac_array::{Result, interrupt};

use crate::axis::{Axis, Extent};
use crate::budget::FACET_COST;
use crate::color::{self, AXIS_LINE, Color, GRID_LINE, INK, TICK_INK};
use crate::frame::{self, Frame};
use crate::geometry::{Align, Point, Rect, Shape};
use crate::grid::Grid;
use crate::layer::{Layer, Mark};
use crate::marks::Medium;
use crate::scale::Scale;
use crate::style::{Pen, Style};
use crate::text::{Block, Label};
use crate::ticks::Ticks;

/// A place in the box, as shares of its three axes.
type Shares = [f64; 3];

/// The box's proportions, and Matplotlib's elevation and azimuth.
const SIDES: [f64; 3] = [1.0, 1.0, 0.72];
const VIEW: [f64; 2] = [30.0, -60.0];
/// The most faces along each side of a surface. A finer grid is averaged down.
const FINEST: usize = 60;

struct Camera {
    right: Shares,
    up: Shares,
    eye: Shares,
    center: Point,
    scale: f64,
}

fn dot(a: Shares, b: Shares) -> f64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

fn centered(shares: Shares) -> Shares {
    [0, 1, 2].map(|axis| (shares[axis] - 0.5) * SIDES[axis])
}

fn with(mut shares: Shares, axis: usize, share: f64) -> Shares {
    shares[axis] = share;
    shares
}

impl Camera {
    fn new(view: [Option<f64>; 2]) -> Camera {
        let [(rise, run), (sin, cos)] = [0, 1].map(|at| view[at].unwrap_or(VIEW[at]).to_radians().sin_cos());
        let (right, up, eye) = ([-sin, cos, 0.0], [-rise * cos, -rise * sin, run], [run * cos, run * sin, rise]);
        Camera { right, up, eye, center: (0.0, 0.0), scale: 1.0 }
    }

    fn project(&self, shares: Shares) -> Point {
        let place = centered(shares);
        (self.center.0 + self.scale * dot(place, self.right), self.center.1 - self.scale * dot(place, self.up))
    }

    /// The corner of the box that is farthest from the eye.
    fn far(&self) -> Shares {
        self.eye.map(|part| f64::from(part < 0.0))
    }

    fn outline(&self) -> Rect {
        Rect::around((0..8).map(|corner| self.project([1, 2, 4].map(|bit| f64::from(corner & bit != 0)))))
    }

    /// Grows and moves so that the box, and `outer` around it, just fit the room.
    fn fit(&mut self, outer: Rect, room: Rect) {
        let inner = self.outline();
        let free = (room.width() - outer.width() + inner.width(), room.height() - outer.height() + inner.height());
        self.scale *= (free.0 / inner.width()).min(free.1 / inner.height()).max(0.2);
        self.center = (
            room.center().0 - outer.center().0 + inner.center().0,
            room.center().1 - outer.center().1 + inner.center().1,
        );
    }
}

pub(crate) fn z_scale<'a>(frame: &Frame<'a>) -> Option<Scale<'a>> {
    let options = &frame.panel.space.as_ref()?.z;
    let mut extent = Extent::new(options.is_log == Some(true));
    frame.panel.layers.iter().for_each(|layer| extent.include_all(layer.heights()));
    Some(frame::settle(options, extent, [0.02; 2], false))
}

pub(crate) fn draw(frame: &Frame, room: Rect, medium: Medium, budget: usize) -> Result<Vec<Shape>> {
    let (Some(z), Some(space)) = (z_scale(frame), &frame.panel.space) else { return Ok(Vec::new()) };
    let (scales, mut camera, mut shapes) = ([&frame.x, &frame.y, &z], Camera::new(space.view), Vec::new());
    camera.fit(camera.outline(), room);
    if !medium.is_braille {
        let ticks = [0, 1, 2].map(|axis| {
            let (from, to) = (camera.project([0.0; 3]), camera.project(with([0.0; 3], axis, 1.0)));
            let most = ((to.0 - from.0).hypot(to.1 - from.1) / (if axis == 2 { 2.2 } else { 2.6 } * medium.em)).min(8.0)
                as usize;
            let ticks = scales[axis].ticks(most, 2 * most);
            // Long labels need more room along the floor.
            let is_long = axis < 2 && ticks.major().any(|(_, label)| label.set(medium.em).width > 2.0 * medium.em);
            if is_long { scales[axis].ticks(most * 2 / 3, most) } else { ticks }
        });
        // The labels' room depends little on the size of the box, so measuring twice is enough.
        for _ in 0..2 {
            camera.fit(axes(&camera, scales, &ticks, medium.em, &mut Vec::new()), room);
        }
        walls(&camera, &ticks, frame.panel.grid != Some([false; 2]), &mut shapes);
        axes(&camera, scales, &ticks, medium.em, &mut shapes);
    }
    let mut faces = Vec::new();
    let finest = if medium.is_braille { 12 } else { (budget / FACET_COST).isqrt().clamp(12, FINEST) };
    for (layer, &style) in frame.panel.layers.iter().zip(&frame.styles) {
        interrupt::check()?;
        let Mark::Surface { heights, edge, .. } = &layer.mark else { continue };
        for (corners, height) in quads(layer, heights, scales.map(|scale| scale.axis), finest) {
            let own = style.color.or(frame.colors.as_ref().map(|scale| scale.color(height)));
            let depth: f64 = corners.iter().map(|&corner| dot(centered(corner), camera.eye)).sum();
            faces.push((depth, face(&camera, corners, own.unwrap_or(INK), *edge, style, medium)));
        }
    }
    faces.sort_by(|a, b| a.0.total_cmp(&b.0));
    shapes.extend(faces.into_iter().flat_map(|face| face.1));
    Ok(shapes)
}

/// The corners and mean height of each face that lies over the floor of the box.
fn quads(layer: &Layer, heights: &Grid, axes: [Axis; 3], finest: usize) -> Vec<([Shares; 4], f64)> {
    // The nodes that stand for each kept one. The first and last stand alone, so that the rim stays where it is.
    let blocks = |count: usize| -> Vec<Range<usize>> {
        let inner = (count - 2).min(finest - 1);
        let middle = (0..inner).map(|at| 1 + at * (count - 2) / inner..1 + (at + 1) * (count - 2) / inner);
        std::iter::once(0..1).chain(middle).chain(std::iter::once(count - 1..count)).collect()
    };
    let (rows, cols) = (blocks(heights.rows), blocks(heights.cols));
    let grids = [&layer.x, &layer.y, &heights.values].map(|values| Grid { values: values.clone(), ..*heights });
    let reducers = grids.each_ref().map(Grid::reducer);
    let node = |(row, col): (&Range<usize>, &Range<usize>)| {
        reducers.each_ref().map(|reduce| reduce(row.clone(), col.clone(), 0))
    };
    let nodes: Vec<[f64; 3]> = rows.iter().flat_map(|row| cols.iter().map(move |col| (row, col))).map(node).collect();
    let quad = |at: usize| {
        let corners = [at, at + 1, at + cols.len() + 1, at + cols.len()].map(|at| nodes[at]);
        let shares = corners.map(|corner| [0, 1, 2].map(|axis| axes[axis].share(corner[axis])));
        let is_over_floor = |axis: usize| (0.0..=4.0).contains(&shares.iter().map(|corner| corner[axis]).sum::<f64>());
        (is_over_floor(0) && is_over_floor(1) && shares.iter().all(|corner| !corner[2].is_nan())).then(|| {
            (
                shares.map(|corner| corner.map(|share| share.clamp(0.0, 1.0))),
                corners.iter().map(|corner| corner[2] / 4.0).sum(),
            )
        })
    };
    (0..(rows.len() - 1) * cols.len()).filter(|at| (at + 1) % cols.len() != 0).filter_map(quad).collect()
}

/// A face is lit from over the viewer's left shoulder. In braille it is a mesh that hides what is behind it.
fn face(
    camera: &Camera,
    corners: [Shares; 4],
    color: Color,
    edge: Option<Color>,
    style: Style,
    medium: Medium,
) -> Vec<Shape> {
    let ring = corners.map(|corner| camera.project(corner)).to_vec();
    if medium.is_braille {
        let points = [&ring[..], &ring[..1]].concat();
        return vec![Shape::polygon(ring, color::WHITE), Shape::Path { points, pen: Pen::solid(1.0, color) }];
    }
    let [a, b] = [0, 1].map(|at| [0, 1, 2].map(|axis| (corners[at + 2][axis] - corners[at][axis]) * SIDES[axis]));
    let normal = [0, 1, 2].map(|axis| a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3]);
    let light = [0, 1, 2].map(|axis| 0.66 * camera.eye[axis] + 0.6 * camera.up[axis] - 0.45 * camera.right[axis]);
    let lit = (dot(normal, light) * dot(normal, camera.eye).signum() / dot(normal, normal).sqrt().max(1e-300))
        .clamp(0.0, 1.0);
    // Colours that carry values are shaded only a little.
    let shadow = (1.0 - lit) * if style.color.is_some() { 0.6 } else { 0.25 };
    let color = color.mixed(Color([0, 0, 0, color.0[3]]), shadow).faded(style.alpha.unwrap_or(1.0));
    let edge = edge.map(|edge| Pen::solid(style.width.unwrap_or(medium.scaled(0.4)), edge));
    vec![Shape::Polygon {
        rings: vec![ring],
        color,
        edge: edge.or((color.0[3] == 255).then_some(Pen::solid(0.6, color))),
    }]
}

/// The three sides of the box that lie behind what is in it.
fn walls(camera: &Camera, ticks: &[Ticks; 3], has_grid: bool, shapes: &mut Vec<Shape>) {
    let (far, pen) = (camera.far(), Pen::solid(0.8, GRID_LINE.mixed(INK, 0.08)));
    for (a, b) in [(0, 1), (1, 2), (2, 0)] {
        let at = |along: f64, across: f64| camera.project(with(with(far, a, along), b, across));
        let rings = vec![vec![at(0.0, 0.0), at(1.0, 0.0), at(1.0, 1.0), at(0.0, 1.0)]];
        shapes.push(Shape::Polygon { rings, color: color::rgb(0xf8f8f8), edge: Some(pen) });
        if has_grid {
            shapes.extend(ticks[a].major().map(|(share, _)| Shape::line(at(share, 0.0), at(share, 1.0), pen)));
            shapes.extend(ticks[b].major().map(|(share, _)| Shape::line(at(0.0, share), at(1.0, share), pen)));
        }
    }
}

/// Draws x and y along the floor's near edges and z up the box's right edge. Gives what they and the box cover.
fn axes(camera: &Camera, scales: [&Scale; 3], ticks: &[Ticks; 3], em: f64, shapes: &mut Vec<Shape>) -> Rect {
    let (far, pen, mut covered) = (camera.far(), Pen::solid(0.9, AXIS_LINE), camera.outline());
    let mut write = |block: Block, center: Point, angle: f64, color: Color, shapes: &mut Vec<Shape>| {
        let corners = block.bounds(center, [Align::Middle; 2], angle).corners();
        covered = Rect::around(covered.corners().into_iter().chain(corners));
        block.place(center, [Align::Middle; 2], angle, color, shapes);
    };
    let flipped = |axis: usize| with(far, axis, 1.0 - far[axis]);
    let rightmost = usize::from(camera.project(flipped(1)).0 > camera.project(flipped(0)).0);
    for (axis, beside) in [1, 0, rightmost].into_iter().enumerate() {
        let at = |share: f64| camera.project(with(flipped(beside), axis, share));
        let (from, to) = (at(0.0), at(1.0));
        let length = (to.0 - from.0).hypot(to.1 - from.1);
        if length < 2.0 * em {
            continue;
        }
        // Square to the axis, and away from the box.
        let normal = ((to.1 - from.1) / length, (from.0 - to.0) / length);
        let side = (normal.0 * (from.0 - camera.center.0) + normal.1 * (from.1 - camera.center.1)).signum();
        let out = |(x, y): Point, by: f64| (x + side * normal.0 * by, y + side * normal.1 * by);
        shapes.push(Shape::line(from, to, pen));
        let mut reach = 0.3 * em;
        for (share, label) in ticks[axis].major() {
            shapes.push(Shape::line(at(share), out(at(share), 0.3 * em), pen));
            let block = label.fit(em, 8.0 * em, 1);
            let half = (block.width * normal.0.abs() + block.height() * normal.1.abs()) / 2.0;
            reach = reach.max(0.55 * em + 2.0 * half);
            write(block, out(at(share), 0.55 * em + half), 0.0, TICK_INK, shapes);
        }
        let offset = ticks[axis].offset.clone().map(Label::Plain);
        for label in offset.iter().chain(&scales[axis].options.label) {
            let block = label.fit(em, length.max(8.0 * em), 1);
            let slope = ((from.1 - to.1) / (to.0 - from.0)).atan().to_degrees();
            let angle = if block.width < 1.5 * em {
                0.0
            } else if axis == 2 {
                90.0
            } else {
                slope
            };
            let center = out(at(0.5), reach + 0.25 * em + block.height() / 2.0);
            reach += 0.25 * em + block.height();
            write(block, center, angle, INK, shapes);
        }
    }
    covered
}
