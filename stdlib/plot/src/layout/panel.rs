//! One panel: the margins that its title, legend, axes and colour bar need, and drawing them around its marks.

use sumac_array::Result;

use super::axes::Side;
use super::legend::Legend;
use super::{PADDING, Page, TITLE, space};
use crate::color::{self, AXIS_LINE, Color, GRID_LINE, INK, TICK_INK};
use crate::colormap::ColorScale;
use crate::figure::LegendPlace;
use crate::frame::Frame;
use crate::geometry::{Align, Bitmap, Rect, Shape};
use crate::layer::Mark;
use crate::marks::{self, Medium};
use crate::text::{Block, Label};

/// In ems: a colour bar's width, and the gap before it.
const BAR: f64 = 0.9;

#[derive(Clone, Copy)]
pub(super) struct Margins {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

pub(super) struct Plan<'a> {
    pub margins: Margins,
    frame: &'a Frame<'a>,
    medium: Medium,
    title: Block,
    legend: Legend<'a>,
    /// The x and y axes. A panel in three dimensions draws its own.
    sides: Option<[Side; 2]>,
    twin: Option<Side>,
    bar: Option<Side>,
}

/// The largest part of `room` that has the frame's shape.
fn shaped(frame: &Frame, room: Rect) -> Rect {
    let Some(shape) = frame.shape.filter(|_| frame.panel.space.is_none()) else { return room };
    let (width, (x, y)) = (room.width().min(room.height() * shape).max(0.0), room.center());
    Rect::between((x - width / 2.0, y - width / shape / 2.0), (x + width / 2.0, y + width / shape / 2.0))
}

impl<'a> Plan<'a> {
    /// For axes that get about `room` of the `cell`.
    pub fn new(frame: &'a Frame<'a>, medium: Medium, cell: Rect, room: Rect) -> Plan<'a> {
        let (area, em) = (shaped(frame, room), medium.em);
        let (width, height) = (area.width().max(em), area.height().max(em));
        let title = frame.panel.title.as_ref().map(|title| title.fit(TITLE * em, cell.width() - 2.0 * PADDING * em, 3));
        let bar = frame.colors.as_ref().filter(|scale| scale.has_bar).map(|scale| {
            Side::new(
                scale.ticks((height / (2.8 * em)).min(8.0) as usize),
                scale.label,
                em,
                [f64::MAX, height.max(6.0 * em)],
            )
        });
        let sides = frame.panel.space.is_none();
        let sides = sides.then(|| {
            [Side::level(&frame.x, em, cell, width), Side::upright(&frame.y, em, cell, height, frame.shape.is_some())]
        });
        let twin = frame.twin.as_ref().map(|scale| Side::upright(scale, em, cell, height, false));
        let legend = Legend::new(frame, medium, cell, (width, height));
        let margins = Margins { left: 0.0, top: 0.0, right: 0.0, bottom: 0.0 };
        let mut plan = Plan { margins, frame, medium, title: title.unwrap_or_default(), legend, sides, twin, bar };
        let (left, right, bottom) = plan.sides.as_ref().map_or((0.0, 0.0, 0.0), |[x, y]| {
            let labels = x.level_bounds(width);
            (y.breadth().max(-labels.left), labels.right - width, x.depth(width))
        });
        let beside = if plan.legend.place == LegendPlace::Right { plan.legend.width + 0.6 * em } else { 0.0 };
        let heading = plan.heading() + if plan.title.width > 0.0 { plan.title.height() + 0.45 * em } else { 0.0 };
        plan.margins = Margins {
            left: left + PADDING * em,
            top: heading.max(0.3 * em) + PADDING * em,
            right: right.max(plan.flank() + beside).max(0.3 * em) + PADDING * em,
            bottom: bottom + PADDING * em,
        };
        plan
    }

    /// The height of the offsets over the upright axes.
    fn rise(&self) -> f64 {
        self.sides.iter().map(|[_, y]| y).chain(&self.twin).chain(&self.bar).map(Side::rise).fold(0.0, f64::max)
    }

    /// The height of what stands between the axes and the title.
    fn heading(&self) -> f64 {
        self.rise()
            + if self.legend.place == LegendPlace::Above { self.legend.height + 0.25 * self.medium.em } else { 0.0 }
    }

    /// The width of the second y axis and the colour bar.
    fn flank(&self) -> f64 {
        let bar = self.bar.as_ref().map_or(0.0, |bar| 2.0 * BAR * self.medium.em + bar.breadth());
        self.twin.as_ref().map_or(0.0, Side::breadth) + bar
    }
}

impl Page {
    /// `room` is the part of the `cell` that the axes may take.
    pub(super) fn panel(&mut self, plan: Plan, cell: Rect, room: Rect) -> Result<()> {
        let (rise, flank) = (plan.rise(), plan.flank());
        let Plan { frame, medium, title, legend, sides, twin, bar, .. } = plan;
        let (em, area) = (medium.em, shaped(frame, room));
        if room.width() < 16.0 || room.height() < 16.0 || area.width().min(area.height()) < 2.0 {
            self.notice("too small", cell, em, TICK_INK);
            return Ok(());
        }
        let whole = |side: f64| if frame.shape.is_some() && self.detail > 2.0 { side } else { side.round() };
        let area =
            Rect { left: whole(area.left), top: whole(area.top), right: whole(area.right), bottom: whole(area.bottom) };
        // Over the axes as far as the cell allows, and level with the other titles of the row.
        let half = title.width / 2.0 + PADDING * em;
        let at = (
            area.center().0.min(cell.right - half).max(cell.left + half),
            area.top - (room.top - cell.top) + PADDING * em,
        );
        title.place(at, [Align::Middle, Align::Start], 0.0, INK, &mut self.shapes);

        let marks = match &sides {
            Some([x, y]) => {
                let marks = marks::draw(frame, area, medium, self.budget)?;
                // Chosen grid lines would be lost under a heat map, so there they go over it.
                let ground =
                    marks.iter().take_while(|shape| matches!(shape, Shape::Image { .. } | Shape::Polygon { .. }));
                let under = if frame.panel.has(Mark::is_ground) { ground.count() } else { 0 };
                let mut marks = marks.into_iter();
                self.shapes.extend(marks.by_ref().take(under));
                self.grid_lines(
                    frame.grid(),
                    area,
                    [x, y],
                    if under > 0 { color::WHITE.faded(0.5) } else { GRID_LINE },
                );
                if under == 0 && marks.len() == 0 {
                    self.notice("no data to show", area, em, AXIS_LINE);
                }
                marks.collect()
            }
            None => space::draw(frame, area, medium, self.budget)?,
        };
        let corner = match legend.place {
            LegendPlace::Right => (area.right + flank + 0.6 * em, area.top),
            LegendPlace::Inside(_) | LegendPlace::Best => legend.corner_within(area, &marks),
            _ => (area.left.min(cell.right - legend.width).max(cell.left), area.top - rise - legend.height - 0.25 * em),
        };
        self.shapes.extend(marks);
        if let Some([x, y]) = sides {
            let is_boxed =
                frame.panel.is_boxed.unwrap_or_else(|| frame.panel.has(|mark| matches!(mark, Mark::Pattern { .. })));
            let corners = area.corners();
            for (from, to, is_drawn) in [(0, 3, true), (1, 2, is_boxed || twin.is_some()), (0, 1, is_boxed)] {
                if is_drawn {
                    self.rule(corners[from], corners[to], AXIS_LINE);
                }
            }
            self.level_side(x, area);
            let breadth = if frame.shape.is_some() { y.breadth() } else { room.left - cell.left - PADDING * em };
            self.upright_side(y, area, false, breadth, frame.side_color(false));
        }
        let mut right = area.right;
        if let Some(twin) = twin {
            right += twin.breadth();
            self.upright_side(twin, area, true, right - area.right, frame.side_color(true));
        }
        if let Some((bar, scale)) = bar.zip(frame.colors.as_ref()) {
            let (rect, breadth) =
                (Rect { left: right + BAR * em, right: right + 2.0 * BAR * em, ..area }, bar.breadth());
            self.color_bar(scale, rect);
            self.upright_side(bar, rect, true, breadth, None);
        }
        legend.draw(corner, &mut self.shapes);
        Ok(())
    }

    fn notice(&mut self, text: &str, rect: Rect, em: f64, color: Color) {
        let block = Label::of_text(text).fit(em, rect.width(), 1);
        block.place(rect.center(), [Align::Middle; 2], 0.0, color, &mut self.shapes);
    }

    fn grid_lines(&mut self, wanted: [bool; 2], area: Rect, [x, y]: [&Side; 2], color: Color) {
        for (share, _) in x.ticks.major().filter(|_| wanted[0]) {
            let x = area.left + share * area.width();
            self.rule((x, area.top), (x, area.bottom), color);
        }
        for (share, _) in y.ticks.major().filter(|_| wanted[1]) {
            let y = area.bottom - share * area.height();
            self.rule((area.left, y), (area.right, y), color);
        }
    }

    fn color_bar(&mut self, scale: &ColorScale, rect: Rect) {
        let Some(levels) = scale.levels else {
            let bitmap = Bitmap::from_fn(1, 255, |_, y| scale.at_share(1.0 - y as f64 / 254.0));
            return self.shapes.push(Shape::Image { rect, bitmap });
        };
        let height = |level: f64| rect.bottom - scale.axis.share(level).clamp(0.0, 1.0) * rect.height();
        // Each band reaches to the top, so that no seam shows.
        self.shapes.extend(levels.windows(2).map(|pair| Shape::Box {
            rect: Rect { top: height(levels[levels.len() - 1]), bottom: height(pair[0]), ..rect },
            color: scale.band(pair[0], pair[1]),
        }));
    }
}
