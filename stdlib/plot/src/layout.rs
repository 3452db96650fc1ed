//! Lays a figure out in pixels: titles, legends, axes and colour bars around each panel's marks.

use sumac_array::Result;

use crate::budget;
use crate::color::{AXIS_LINE, Color, GRID_LINE, INK, TICK_INK, WHITE};
use crate::figure::{Body, Mark, Panel, Plot};
use crate::font;
use crate::frame::Frame;
use crate::geometry::{Align, Bitmap, Point, Rect, Shape};
use crate::marks::{self, Medium};
use crate::ticks::{self, Ticks};

const TITLE: f64 = 15.0;
const LABEL: f64 = 13.0;
const SMALL: f64 = 11.5;
const PADDING: f64 = 12.0;
const TICK: f64 = 4.0;
const LINE: f64 = 18.0;
const SWATCH: f64 = 22.0;
const BAR: f64 = 12.0;

/// The figure's shapes, from the back to the front.
pub(crate) fn shapes(plot: &Plot) -> Result<Vec<Shape>> {
    let (width, height) = plot.size();
    let rect = Rect::sized(width.into(), height.into());
    let mut page = Page { shapes: vec![Shape::Box { rect, color: WHITE }], budget: budget::per_layer(&plot.panels()) };
    page.plot(plot, rect, 0.0)?;
    Ok(page.shapes)
}

struct Page {
    shapes: Vec<Shape>,
    /// What each layer may cost.
    budget: usize,
}

/// A legend entry, with its place in the legend.
struct Entry<'a> {
    label: String,
    swatch: Option<(&'a Mark, Color)>,
    offset: f64,
    row: usize,
}

impl Page {
    fn text(&mut self, text: &str, at: Point, (size, color): (f64, Color), align: Align, room: f64) {
        let text = font::elide(text, room, |text| font::width(text, size));
        self.shapes.push(Shape::Text { text, at, size, color, align, upright: false });
    }

    fn upright_text(&mut self, text: &str, at: Point, style: (f64, Color), align: Align, room: f64) {
        self.text(text, at, style, align, room);
        if let Some(Shape::Text { upright, .. }) = self.shapes.last_mut() {
            *upright = true;
        }
    }

    /// A hairline, moved to the middle of the pixels so that it is sharp.
    fn rule(&mut self, from: Point, to: Point, color: Color) {
        let snap = |(x, y): Point| (x.floor() + 0.5, y.floor() + 0.5);
        self.shapes.push(Shape::Path { points: vec![snap(from), snap(to)], width: 1.0, color });
    }

    /// `gutter` is the least room left of the axes, by which the panels of a column line up.
    fn plot(&mut self, plot: &Plot, mut outer: Rect, gutter: f64) -> Result<()> {
        let (plots, cols, title) = match &plot.body {
            Body::Panel(panel) => return self.panel(panel, outer, gutter),
            Body::Cells { plots, cols, title } => (plots, *cols, title),
        };
        if let Some(title) = title {
            let at = (outer.center().0, outer.top + 20.0);
            self.text(title, at, (TITLE + 2.0, INK), Align::Middle, outer.width() - 2.0 * PADDING);
            outer.top += 30.0;
        }
        let (width, height) = (outer.width() / cols as f64, outer.height() / plots.len().div_ceil(cols) as f64);
        let gutter_of = |plot: &Plot| match &plot.body {
            Body::Panel(panel) => left_gutter(&Frame::new(panel), height - 80.0, width),
            Body::Cells { .. } => 0.0,
        };
        let column_gutter = |col| plots.iter().skip(col).step_by(cols).map(gutter_of).fold(0.0, f64::max);
        let gutters: Vec<f64> = (0..cols).map(column_gutter).collect();
        for (at, plot) in plots.iter().enumerate() {
            let (left, top) = (outer.left + (at % cols) as f64 * width, outer.top + (at / cols) as f64 * height);
            self.plot(plot, Rect::between((left, top), (left + width, top + height)), gutters[at % cols])?;
        }
        Ok(())
    }

    fn panel(&mut self, panel: &Panel, outer: Rect, gutter: f64) -> Result<()> {
        let frame = Frame::new(panel);
        let mut area = Rect { top: outer.top + PADDING, bottom: outer.bottom - PADDING + 4.0, ..outer };
        area.left += gutter.max(left_gutter(&frame, outer.height() - 80.0, outer.width()));
        let bar_ticks = frame.shading.map(|(axis, _)| ticks::numeric(axis, (outer.height() / 55.0) as usize, false));
        let bar_label = if frame.shading_label().is_some() { LINE } else { 0.0 };
        let bar_room = bar_ticks.as_ref().map(|ticks| 2.0 * BAR + TICK + 4.0 + widest(ticks, f64::MAX) + bar_label);
        area.right -= PADDING + bar_room.unwrap_or(10.0);

        let entries = legend(&frame, area.width(), (outer.height() / 110.0) as usize);
        let legend_height = entries.last().map_or(0.0, |entry| LINE * (entry.row + 1) as f64 + 4.0);
        let y_ticks = y_ticks(&frame, outer.height() - 80.0);
        let has_offset = y_ticks.offset.is_some() || bar_ticks.as_ref().is_some_and(|ticks| ticks.offset.is_some());
        let heading =
            legend_height + if panel.title.is_some() { 24.0 } else { 2.0 } + if has_offset { 14.0 } else { 0.0 };
        area.top += heading;
        let (mut x_ticks, upright) = x_ticks(&frame, area.width());
        let tick_room = if upright { widest(&x_ticks, outer.height() / 3.0) + 2.0 } else { 14.0 };
        let label_room = if panel.x.label.is_some() || x_ticks.offset.is_some() { LINE + 2.0 } else { 0.0 };
        area.bottom -= TICK + 4.0 + tick_room + label_room;
        if let Some(aspect) = frame.aspect() {
            let (width, (x, y)) = (area.width().min(area.height() * aspect), area.center());
            area =
                Rect::between((x - width / 2.0, y - width / aspect / 2.0), (x + width / 2.0, y + width / aspect / 2.0));
            x_ticks = self::x_ticks(&frame, area.width()).0;
        }
        let area = Rect::between((area.left.round(), area.top.round()), (area.right.round(), area.bottom.round()));
        if area.width() < 16.0 || area.height() < 16.0 || area.right > outer.right || area.top > outer.bottom - 24.0 {
            self.text("too small", outer.center(), (SMALL, TICK_INK), Align::Middle, outer.width());
            return Ok(());
        }
        let y_ticks = if frame.aspect().is_some() { self::y_ticks(&frame, area.height()) } else { y_ticks };

        let mut top = area.top - heading;
        if let Some(title) = &panel.title {
            // Over the axes if it fits there, else over the whole panel.
            let fits =
                font::width(title, TITLE) / 2.0 < (outer.right - area.center().0).min(area.center().0 - outer.left);
            let x = if fits { area.center().0 } else { outer.center().0 };
            self.text(title, (x, top + 8.0), (TITLE, INK), Align::Middle, outer.width() - PADDING);
            top += 24.0;
        }
        self.legend(&entries, (area.left, top + LINE / 2.0));
        self.grid_lines(&frame, area, &x_ticks, &y_ticks);
        let marks = marks::draw(&frame, area, Medium::Picture, self.budget)?;
        if marks.is_empty() {
            self.text("no data to show", area.center(), (LABEL, AXIS_LINE), Align::Middle, area.width());
        }
        self.shapes.extend(marks);
        self.x_axis(&frame, area, &x_ticks, upright.then_some(tick_room), outer);
        self.y_axis(&frame, area, &y_ticks, outer.width());
        if let Some(ticks) = bar_ticks {
            self.color_bar(&frame, area, &ticks);
        }
        Ok(())
    }

    fn grid_lines(&mut self, frame: &Frame, area: Rect, x_ticks: &Ticks, y_ticks: &Ticks) {
        if frame.is_covered() {
            return;
        }
        let has_bars = frame.panel.layers.iter().any(|layer| matches!(layer.mark, Mark::Bars(_) | Mark::Histogram(_)));
        for tick in x_ticks.marks.iter().filter(|tick| !tick.label.is_empty() && !has_bars) {
            let x = area.left + tick.share * area.width();
            self.rule((x, area.top), (x, area.bottom), GRID_LINE);
        }
        for tick in y_ticks.marks.iter().filter(|tick| !tick.label.is_empty()) {
            let y = area.bottom - tick.share * area.height();
            self.rule((area.left, y), (area.right, y), GRID_LINE);
        }
    }

    /// `upright` gives the room for labels that stand on end.
    fn x_axis(&mut self, frame: &Frame, area: Rect, ticks: &Ticks, upright: Option<f64>, outer: Rect) {
        self.rule((area.left - 1.0, area.bottom), (area.right - 1.0, area.bottom), AXIS_LINE);
        let below = area.bottom + TICK + 4.0;
        for tick in &ticks.marks {
            let x = (area.left + tick.share * area.width()).min(area.right - 1.0);
            self.rule((x, area.bottom), (x, area.bottom + if tick.label.is_empty() { 2.0 } else { TICK }), AXIS_LINE);
            let half = (font::width(&tick.label, SMALL) / 2.0).min(area.width() / 2.0);
            match upright {
                _ if tick.label.is_empty() => {}
                Some(room) => self.upright_text(&tick.label, (x, below), (SMALL, TICK_INK), Align::End, room),
                None => {
                    let at = (x.min(outer.right - half - 2.0).max(outer.left + half + 2.0), below + 6.0);
                    self.text(&tick.label, at, (SMALL, TICK_INK), Align::Middle, area.width());
                }
            }
        }
        let y = below + upright.unwrap_or(14.0) + 11.0;
        let offset_room = ticks.offset.as_ref().map_or(0.0, |offset| 2.0 * font::width(offset, SMALL) + 16.0);
        if let Some(label) = &frame.panel.x.label {
            self.text(label, (area.center().0, y), (LABEL, INK), Align::Middle, area.width().max(120.0) - offset_room);
        }
        if let Some(offset) = &ticks.offset {
            self.text(offset, (area.right, y), (SMALL, TICK_INK), Align::End, f64::MAX);
        }
    }

    fn y_axis(&mut self, frame: &Frame, area: Rect, ticks: &Ticks, panel_width: f64) {
        let x = area.left - 1.0;
        self.rule((x, area.top), (x, area.bottom), AXIS_LINE);
        self.side_ticks(ticks, area, x, -1.0, panel_width / 4.0);
        if let Some(label) = &frame.panel.y.label {
            let at = (x - TICK - 4.0 - widest(ticks, panel_width / 4.0) - 13.0, area.center().1);
            self.upright_text(label, at, (LABEL, INK), Align::Middle, area.height().max(120.0));
        }
    }

    /// Ticks along the vertical line at `x`, pointing left if `direction` is -1 and right if it is 1.
    fn side_ticks(&mut self, ticks: &Ticks, area: Rect, x: f64, direction: f64, room: f64) {
        let align = if direction < 0.0 { Align::End } else { Align::Start };
        for tick in &ticks.marks {
            let y = area.bottom - tick.share * area.height();
            self.rule((x, y), (x + direction * if tick.label.is_empty() { 2.0 } else { TICK }, y), AXIS_LINE);
            if !tick.label.is_empty() {
                self.text(&tick.label, (x + direction * (TICK + 4.0), y), (SMALL, TICK_INK), align, room);
            }
        }
        if let Some(offset) = &ticks.offset {
            let (x, align) = if direction < 0.0 { (x, Align::Start) } else { (x + 20.0, Align::End) };
            self.text(offset, (x, area.top - 10.0), (SMALL, TICK_INK), align, f64::MAX);
        }
    }

    fn color_bar(&mut self, frame: &Frame, area: Rect, ticks: &Ticks) {
        let Some((_, colormap)) = frame.shading else { return };
        let rect = Rect { left: area.right + BAR, right: area.right + 2.0 * BAR, ..area };
        let bitmap = Bitmap::from_fn(1, 255, |_, y| colormap.at(1.0 - y as f64 / 254.0));
        self.shapes.push(Shape::Image { rect, bitmap });
        self.side_ticks(ticks, area, rect.right, 1.0, f64::MAX);
        if let Some(label) = frame.shading_label() {
            let at = (rect.right + TICK + 4.0 + widest(ticks, f64::MAX) + 12.0, area.center().1);
            self.upright_text(label, at, (LABEL, INK), Align::Middle, area.height());
        }
    }

    fn legend(&mut self, entries: &[Entry], (left, top): Point) {
        for entry in entries {
            let (mut x, y) = (left + entry.offset, top + LINE * entry.row as f64);
            if let Some((mark, color)) = entry.swatch {
                let (center, patch) = ((x + 8.0, y), Rect::between((x + 2.0, y - 5.0), (x + 16.0, y + 5.0)));
                let path = |from, to, width| Shape::Path { points: vec![from, to], width, color };
                let dot = Shape::Dot { center, radius: 3.4, color };
                match mark {
                    Mark::Scatter(_) => self.shapes.push(dot),
                    Mark::ErrorBars { .. } => {
                        self.shapes.extend([path((x + 8.0, y - 7.0), (x + 8.0, y + 7.0), 1.2), dot])
                    }
                    Mark::Bars(_) | Mark::Histogram(_) => self.shapes.push(Shape::Box { rect: patch, color }),
                    Mark::Band(_) => {
                        self.shapes.push(Shape::Box { rect: patch, color: color.faded(marks::BAND_OPACITY) })
                    }
                    _ => self.shapes.push(path((x, y), (x + 16.0, y), marks::LINE_WIDTH)),
                }
                x += SWATCH;
            }
            self.text(&entry.label, (x, y), (SMALL + 0.5, INK), Align::Start, f64::MAX);
        }
    }
}

/// The legend flows in rows above the axes, where it can hide no data.
fn legend<'a>(frame: &Frame<'a>, width: f64, most_rows: usize) -> Vec<Entry<'a>> {
    const MORE: f64 = 80.0;
    let measure = |text: &str| font::width(text, SMALL + 0.5);
    let (mut entries, mut offset, mut row, total) = (Vec::new(), 0.0, 0, frame.legend().count());
    for (label, mark, color) in frame.legend() {
        let label = font::elide(label, width - SWATCH, measure);
        let (size, left) = (SWATCH + measure(&label), total - entries.len());
        let is_last_row = row + 1 >= most_rows.max(1);
        if offset > 0.0 && offset + size + if is_last_row && left > 1 { MORE } else { 0.0 } > width {
            if is_last_row {
                entries.push(Entry { label: format!("+{left} more"), swatch: None, offset, row });
                break;
            }
            (offset, row) = (0.0, row + 1);
        }
        entries.push(Entry { label, swatch: Some((mark, color)), offset, row });
        offset += size + 16.0;
    }
    entries
}

fn widest(ticks: &Ticks, most: f64) -> f64 {
    ticks.marks.iter().map(|tick| font::width(&tick.label, SMALL)).fold(0.0, f64::max).min(most)
}

fn y_ticks(frame: &Frame, height: f64) -> Ticks {
    frame.y.ticks((height / 36.0).min(10.0) as usize, (height / 14.0) as usize)
}

fn left_gutter(frame: &Frame, height: f64, panel_width: f64) -> f64 {
    let label = if frame.panel.y.label.is_some() { LINE + 2.0 } else { 0.0 };
    PADDING + label + widest(&y_ticks(frame, height), panel_width / 4.0) + TICK + 4.0
}

/// As many ticks as have room, and whether their labels must stand on end.
fn x_ticks(frame: &Frame, width: f64) -> (Ticks, bool) {
    let most = (width / 50.0).clamp(2.0, 10.0) as usize;
    if let Some(names) = &frame.panel.x.categories {
        let all = frame.x.ticks(most, (width / 14.0) as usize);
        let room = widest(&all, width / 3.0) + 10.0;
        let is_crowded = room * all.marks.len() as f64 > width;
        // A long run of names, such as dates, can be thinned; a few are each needed.
        if is_crowded && names.len() as f64 > width / 14.0 {
            return (frame.x.ticks(most, (width / (room + 14.0)) as usize), false);
        }
        return (all, is_crowded);
    }
    let fits = |ticks: &Ticks| {
        let shares: Vec<f64> =
            ticks.marks.iter().filter(|tick| !tick.label.is_empty()).map(|tick| tick.share).collect();
        shares.windows(2).all(|pair| (pair[1] - pair[0]).abs() * width > widest(ticks, f64::MAX) + 12.0)
    };
    ((2..=most).rev().map(|most| frame.x.ticks(most, 0)).find(fits).unwrap_or_else(|| frame.x.ticks(2, 0)), false)
}
