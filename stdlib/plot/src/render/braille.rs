//! A figure as terminal text: marks in braille inside ruled axes, with labels, a legend and a colour bar.

use sumac_array::Result;
use unicode_width::UnicodeWidthStr;

use super::braille_dots::{Dots, tinted, visible};
use crate::budget;
use crate::figure::LegendPlace;
use crate::figure::{Body, Cells, Panel, Plot};
use crate::frame::Frame;
use crate::layer::Mark;
use crate::layout::space;
use crate::marks::{self, Medium};
use crate::scale::Scale;
use crate::style::Dash;
use crate::text::{Label, elide};
use crate::ticks::Ticks;

pub(super) fn figure(plot: &Plot, cols: usize, rows: usize, color: bool) -> Result<String> {
    let (cols, rows) = (cols.clamp(24, 400), rows.clamp(8, 200));
    match &plot.body {
        Body::Panel(one) => panel(one, cols, rows, color),
        Body::Cells(Cells { plots, title, .. }) => {
            let rows = if plots.len() > 1 { (rows * 2 / 3).max(12).min(rows) } else { rows };
            let title = title.iter().map(|title| Ok(centered(&title.plain(), 0, cols)));
            let parts = title.chain(plots.iter().map(|plot| figure(plot, cols, rows, color)));
            Ok(parts.collect::<Result<Vec<_>>>()?.join("\n\n"))
        }
    }
}

fn fit(text: &str, room: usize) -> String {
    elide(text, room as f64, |text| text.width() as f64)
}

fn centered(text: &str, indent: usize, room: usize) -> String {
    let text = fit(text, room);
    " ".repeat(indent + (room - text.width()) / 2) + &text
}

fn panel(panel: &Panel, cols: usize, rows: usize, use_color: bool) -> Result<String> {
    let frame = Frame::new(panel);
    let mut footer =
        if panel.legend == Some(LegendPlace::Hidden) { Vec::new() } else { legend(&frame, cols, use_color) };
    footer.extend(color_scale(&frame, cols, use_color));
    let rows = rows.saturating_sub(footer.len() + usize::from(panel.title.is_some()));
    let (indent, body) = if panel.space.is_some() {
        (0, in_space(&frame, cols, rows, use_color)?)
    } else {
        flat(&frame, cols, rows, use_color)?
    };
    let title = panel.title.iter().map(|title| centered(&title.plain(), indent, cols - indent));
    Ok(title.chain(body).chain(footer).map(|line| line.trim_end().to_owned()).collect::<Vec<_>>().join("\n"))
}

/// A surface's mesh, and under it the range of each axis.
fn in_space(frame: &Frame, cols: usize, rows: usize, use_color: bool) -> Result<Vec<String>> {
    let height = rows.saturating_sub(1).max(4);
    let mut dots = Dots::new(cols, height, use_color);
    space::draw(frame, dots.area(), Medium::BRAILLE, 0)?.iter().for_each(|shape| dots.draw(shape, false));
    let range = |(name, scale): (&str, &Scale)| {
        let (low, high) = scale.axis.bounds();
        let ends = [low, high].map(|end| if scale.axis.is_log { 10f64.powf(end).min(f64::MAX) } else { end });
        let name = scale.options.label.as_ref().map_or(name.to_owned(), Label::plain);
        format!("{name}: {}", crate::ticks::spell_all(&ends, scale.axis.is_log).join(" to "))
    };
    let z = space::z_scale(frame);
    let ranges: Vec<String> =
        ["x", "y", "z"].into_iter().zip([&frame.x, &frame.y].into_iter().chain(&z)).map(range).collect();
    Ok((0..height).map(|row| dots.row(row)).chain([centered(&ranges.join("   "), 0, cols)]).collect())
}

fn cell_at(share: f64, count: usize) -> usize {
    ((share * count as f64) as usize).min(count - 1)
}

/// The marks in their axes, and the column at which the marks start.
fn flat(frame: &Frame, cols: usize, rows: usize, use_color: bool) -> Result<(usize, Vec<String>)> {
    let panel = frame.panel;
    let mut height = rows.saturating_sub(2 + [&panel.x.label, &panel.y.label].into_iter().flatten().count()).max(4);
    if let Some(shape) = frame.shape {
        height = height.min(((cols - 8) as f64 / 2.0 / shape) as usize).max(4);
    }
    let side = |scale: &Scale| {
        let ticks = scale.ticks(height / 2, height);
        let gutter = ticks.major().map(|(_, label)| label.plain().width()).max().unwrap_or(0);
        (
            caption(scale.options.label.as_ref(), &ticks),
            gutter.min(cols / if frame.twin.is_some() { 4 } else { 3 }),
            ticks,
        )
    };
    let ((y_caption, gutter, y_ticks), twin) = (side(&frame.y), frame.twin.as_ref().map(side));
    let twin_caption = twin.as_ref().and_then(|twin| twin.0.as_ref()).map(|caption| fit(caption, cols / 2));
    height -= usize::from((y_caption.is_some() || twin_caption.is_some()) && panel.y.label.is_none());
    let mut width = cols - gutter - 2 - twin.as_ref().map_or(0, |twin| twin.1 + 2);
    if let Some(shape) = frame.shape {
        width = width.min((2.0 * height as f64 * shape).round() as usize).max(4);
    }
    let longest = panel.x.kind.names().and_then(|names| names.iter().map(|name| name.width()).max());
    let x_ticks = frame.x.ticks(width / 10, width / (longest.unwrap_or(0).min(6) + 1));
    let x_caption = caption(panel.x.label.as_ref(), &x_ticks);
    height -= usize::from(x_caption.is_some() && panel.x.label.is_none());

    let mut dots = Dots::new(width, height, use_color);
    for shape in marks::draw(frame, dots.area(), Medium::BRAILLE, budget::per_layer(&[panel]))? {
        dots.draw(&shape, panel.has(Mark::is_ground));
    }

    let mut lines = Vec::new();
    if y_caption.is_some() || twin_caption.is_some() {
        let right = twin_caption.unwrap_or_default();
        let left = fit(&y_caption.unwrap_or_default(), cols - right.width());
        lines.push(format!("{left}{}{right}", " ".repeat(cols - left.width() - right.width())));
    }
    for row in 0..height {
        let label = |ticks: &Ticks, room: usize| {
            ticks
                .major()
                .find(|&(share, _)| cell_at(1.0 - share, height) == row)
                .map(|(_, label)| fit(&label.plain(), room))
        };
        let left = label(&y_ticks, gutter).map_or(" │".to_owned(), |label| label + " ┤");
        let right = twin
            .as_ref()
            .map(|(_, room, ticks)| label(ticks, *room).map_or("│".to_owned(), |label| format!("├ {label}")));
        lines.push(format!(
            "{}{left}{}{}",
            " ".repeat(gutter + 2 - left.width()),
            dots.row(row),
            right.unwrap_or_default()
        ));
    }
    let (mut rule, mut labels) = (vec!['─'; width], String::new());
    let mut placed: Vec<_> = x_ticks.major().collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (share, label) in &placed {
        let at = cell_at(*share, width);
        let label = fit(&label.plain(), if longest.is_some() { (width / placed.len()).max(2) - 1 } else { cols });
        let start = (gutter + 2 + at).saturating_sub(label.width() / 2).min(cols - label.width());
        if labels.is_empty() || start > labels.width() {
            rule[at] = '┬';
            labels += &(" ".repeat(start - labels.width()) + &label);
        }
    }
    rule.extend(twin.map(|_| '┘'));
    lines.extend([format!("{} └{}", " ".repeat(gutter), String::from_iter(rule)), labels]);
    lines.extend(x_caption.map(|caption| centered(&caption, gutter + 2, cols - gutter - 2)));
    Ok((gutter + 2, lines))
}

/// An axis's label, with what its ticks share.
fn caption(label: Option<&Label>, ticks: &Ticks) -> Option<String> {
    match (label.map(Label::plain), &ticks.offset) {
        (Some(label), Some(offset)) => Some(format!("({offset}) {label}")),
        (label, offset) => label.or(offset.clone()),
    }
}

fn legend(frame: &Frame, cols: usize, use_color: bool) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), cols);
    for (shown, (label, mark, style)) in frame.legend().enumerate() {
        let swatch = match (mark, style.dash.unwrap_or(Dash::Solid)) {
            (Mark::Scatter(_) | Mark::Stems { .. }, _) | (Mark::Line(_), Dash::Blank) => "⠰⠆",
            (Mark::Line(_) | Mark::Contour { .. } | Mark::Rules { .. } | Mark::Arrows(_), dash) => match dash {
                Dash::Dashed => "⠒⠐",
                Dash::Dotted => "⠂⠂",
                Dash::Mixed => "⠐⠒",
                _ => "⠒⠒",
            },
            (Mark::ErrorBars { .. }, _) => "⠀⡇",
            (Mark::Band(_) | Mark::Span { .. }, _) => "⠅⠅",
            _ => "⣿⣿",
        };
        let label = fit(&label.plain(), cols - 5);
        if used + label.width() + 5 > cols {
            if lines.len() == 2 {
                lines.push(format!("  +{} more", frame.legend().count() - shown));
                break;
            }
            lines.push(String::new());
            used = 0;
        }
        used += label.width() + 5;
        let last = lines.len() - 1;
        lines[last] += &format!("  {} {label}", tinted(swatch, visible(style.ink(1.0)).filter(|_| use_color)));
    }
    lines
}

/// The colour bar, from one round value to another.
fn color_scale(frame: &Frame, cols: usize, use_color: bool) -> Option<String> {
    const STEPS: usize = 12;
    let scale =
        frame.colors.as_ref().filter(|scale| scale.has_bar && (use_color || frame.panel.has(Mark::is_ground)))?;
    let ticks = scale.ticks(8);
    let [(from, low), (to, high)] =
        [ticks.major().next()?, ticks.major().last()?].map(|(at, label)| (at, label.plain()));
    let mut ramp = Dots::new(STEPS, 1, use_color);
    for (x, y) in (0..2 * STEPS).flat_map(|x| (0..4).map(move |y| (x, y))) {
        ramp.shade(x, y, scale.at_share(from + (to - from) * x as f64 / (2 * STEPS - 1) as f64));
    }
    let room = cols.checked_sub(low.width() + high.width() + STEPS + 6)?;
    Some(format!("  {low} {} {high}  {}", ramp.row(0), fit(&caption(scale.label, &ticks).unwrap_or_default(), room)))
}
