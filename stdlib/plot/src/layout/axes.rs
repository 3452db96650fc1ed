//! One side of a panel: its ticks, their labels and the axis's label, first measured and then drawn.

use super::Page;
use crate::color::{AXIS_LINE, Color, INK, TICK_INK};
use crate::geometry::{Align, Rect};
use crate::scale::Scale;
use crate::text::{Block, Label};
use crate::ticks::Ticks;

/// In ems: a tick's length, the gap after it, and the gap before the axis's label.
const TICK: f64 = 0.33;
const GAP: f64 = 0.27;
const LABEL_GAP: f64 = 0.4;
/// The least distance between the ticks of a level side.
const SPACING: f64 = 3.2;

pub(super) struct Side {
    pub ticks: Ticks,
    /// Each major tick's share and label.
    labels: Vec<(f64, Block)>,
    /// The angle of those labels.
    slant: f64,
    title: Block,
    offset: Block,
    em: f64,
}

impl Side {
    /// `rooms` bound the length of a tick's label and of the title.
    pub fn new(ticks: Ticks, title: Option<&Label>, em: f64, rooms: [f64; 2]) -> Side {
        Side {
            labels: ticks.major().map(|(share, label)| (share, label.fit(em, rooms[0], 1))).collect(),
            slant: 0.0,
            title: title.map(|title| title.fit(em, rooms[1], 2)).unwrap_or_default(),
            offset: ticks.offset.clone().map(|offset| Label::Plain(offset).set(em)).unwrap_or_default(),
            ticks,
            em,
        }
    }

    fn of(scale: &Scale, mut ticks: Ticks, em: f64, rooms: [f64; 2]) -> Side {
        if scale.options.is_inner {
            ticks.blank();
        }
        Side::new(ticks, scale.options.label.as_ref(), em, rooms)
    }

    /// If `is_to_scale`, the ticks lie as far apart as those of a level side.
    pub fn upright(scale: &Scale, em: f64, cell: Rect, height: f64, is_to_scale: bool) -> Side {
        let ticks = scale.ticks(
            (height / (if is_to_scale { SPACING } else { 2.3 } * em)).min(10.0) as usize,
            (height / (1.15 * em)) as usize,
        );
        Side::of(scale, ticks, em, [cell.width() / 4.0, (height + 2.0 * em).max(6.0 * em)])
    }

    /// As many ticks as have room. Labels that must all show turn if they are crowded.
    pub fn level(scale: &Scale, em: f64, cell: Rect, width: f64) -> Side {
        let rooms = |longest: f64| [longest, (width + 2.0 * em).max(6.0 * em)];
        let spaced = |ticks: &Ticks| {
            ticks.major().map(|(share, label)| (share * width, label.set(em).width)).collect::<Vec<_>>()
        };
        let fits = |ticks: &Ticks, gap: f64| {
            spaced(ticks)
                .windows(2)
                .all(|pair| (pair[1].0 - pair[0].0).abs() > pair[0].1.midpoint(pair[1].1) + gap * em)
        };
        let (most, most_names) = ((width / (SPACING * em)).clamp(2.0, 10.0) as usize, (width / (1.15 * em)) as usize);
        if !scale.has_fixed_ticks() {
            let ticks = (2..=most).rev().map(|most| scale.ticks(most, 0)).find(|ticks| fits(ticks, 1.1));
            return Side::of(scale, ticks.unwrap_or_else(|| scale.ticks(2, 0)), em, rooms(f64::MAX));
        }
        let all = scale.ticks(most, most_names);
        if fits(&all, 0.5) {
            return Side::of(scale, all, em, rooms(width));
        }
        // A long run of names can be thinned; a few are each needed.
        let is_long_run = scale.options.kind.names().is_some_and(|names| names.len() > most_names);
        if is_long_run && scale.options.ticks.is_none() && scale.options.tick_labels.is_none() {
            let room = spaced(&all).iter().map(|label| label.1).fold(0.0, f64::max).min(width / 3.0);
            return Side::of(scale, scale.ticks(most, (width / (room + 2.0 * em)) as usize), em, rooms(width / 3.0));
        }
        let slant =
            if spaced(&all).windows(2).all(|pair| (pair[1].0 - pair[0].0).abs() > 1.7 * em) { 45.0 } else { 90.0 };
        Side { slant, ..Side::of(scale, all, em, rooms(cell.height() / 3.0 / slant.to_radians().sin())) }
    }

    fn level_align(&self) -> [Align; 2] {
        if self.slant == 0.0 { [Align::Middle, Align::Start] } else { [Align::End, Align::Middle] }
    }

    /// What the labels of a level side cover, from the start of its axis of this `width`.
    pub fn level_bounds(&self, width: f64) -> Rect {
        let top = (TICK + GAP + if self.slant == 45.0 { 0.3 } else { 0.0 }) * self.em;
        let labels = self.labels.iter().filter(|(_, block)| block.width > 0.0);
        let corners = labels
            .flat_map(|(share, block)| block.bounds((share * width, top), self.level_align(), self.slant).corners());
        Rect::around(corners.chain([(0.0, 0.0), (width, TICK * self.em)]))
    }

    /// The offset goes beside the title if there is room, and else under it.
    fn offset_drop(&self, width: f64) -> f64 {
        let is_crowded = self.offset.width > 0.0 && self.title.width / 2.0 + self.offset.width + self.em > width / 2.0;
        if is_crowded { self.title.height() } else { 0.0 }
    }

    /// How far a level side reaches below its axis.
    pub fn depth(&self, width: f64) -> f64 {
        self.level_bounds(width).bottom
            + self.gap_and(self.title.height().max(self.offset_drop(width) + self.offset.height()))
    }

    fn gap_and(&self, height: f64) -> f64 {
        if height > 0.0 { LABEL_GAP * self.em + height } else { 0.0 }
    }

    fn labels_breadth(&self) -> f64 {
        let widest = self.labels.iter().map(|(_, block)| block.width).fold(0.0, f64::max);
        TICK * self.em + if widest > 0.0 { GAP * self.em + widest } else { 0.0 }
    }

    /// How far an upright side reaches out from its axis.
    pub fn breadth(&self) -> f64 {
        self.labels_breadth() + self.gap_and(self.title.height())
    }

    /// How far an upright side's offset reaches above its axis.
    pub fn rise(&self) -> f64 {
        self.gap_and(self.offset.height())
    }
}

impl Page {
    pub(super) fn level_side(&mut self, side: Side, area: Rect) {
        let (em, align, width) = (side.em, side.level_align(), area.width());
        let (below, drop) = (area.bottom + side.level_bounds(width).bottom + LABEL_GAP * em, side.offset_drop(width));
        self.rule((area.left, area.bottom), (area.right, area.bottom), AXIS_LINE);
        for tick in &side.ticks.marks {
            let (x, length) =
                (area.left + tick.share * width, TICK * em * if tick.label.is_some() { 1.0 } else { 0.55 });
            self.rule((x, area.bottom), (x, area.bottom + length), AXIS_LINE);
        }
        let top = area.bottom + (TICK + GAP + if side.slant == 45.0 { 0.3 } else { 0.0 }) * em;
        for (share, block) in side.labels {
            block.place((area.left + share * width, top), align, side.slant, TICK_INK, &mut self.shapes);
        }
        side.title.place((area.center().0, below), [Align::Middle, Align::Start], 0.0, INK, &mut self.shapes);
        side.offset.place((area.right, below + drop), [Align::End, Align::Start], 0.0, TICK_INK, &mut self.shapes);
    }

    /// Along the left of `area`, or the right. The title stands `breadth` out, in line with those of other panels.
    pub(super) fn upright_side(&mut self, side: Side, area: Rect, is_right: bool, breadth: f64, tint: Option<Color>) {
        let (x, out, em) = if is_right { (area.right, 1.0, side.em) } else { (area.left, -1.0, side.em) };
        let (near, far) = if is_right { (Align::Start, Align::End) } else { (Align::End, Align::Start) };
        for tick in &side.ticks.marks {
            let (y, length) =
                (area.bottom - tick.share * area.height(), TICK * em * if tick.label.is_some() { 1.0 } else { 0.55 });
            self.rule((x, y), (x + out * length, y), AXIS_LINE);
        }
        let (ink, shapes) = (tint.unwrap_or(TICK_INK), &mut self.shapes);
        let corner = if is_right { x + side.labels_breadth() } else { x };
        for (share, block) in side.labels {
            block.place(
                (x + out * (TICK + GAP) * em, area.bottom - share * area.height()),
                [near, Align::Middle],
                0.0,
                ink,
                shapes,
            );
        }
        side.title.place((x + out * breadth, area.center().1), [Align::Middle, far], 90.0, tint.unwrap_or(INK), shapes);
        side.offset.place((corner, area.top - LABEL_GAP * em), [far, Align::End], 0.0, ink, shapes);
    }
}
