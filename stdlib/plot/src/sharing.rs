//! Axes that the panels of a grid share: one range and one set of ticks, labelled only at the grid's edge.

use sumac_array::{Result, bail};

use crate::figure::{Body, Cells, Panel};
use crate::frame::Frame;
use crate::scale::AxisOptions;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharing {
    All,
    Row,
    Column,
}

fn options(panel: &mut Panel, is_x: bool) -> &mut AxisOptions {
    if is_x { &mut panel.x } else { &mut panel.y }
}

/// Shares the x axes, or else the y axes.
pub(crate) fn share(cells: &mut Cells, is_x: bool, sharing: Sharing) -> Result<()> {
    let (cols, count) = (cells.ratios[0].len(), cells.plots.len());
    let mut groups: Vec<Vec<(bool, &mut Panel)>> = (0..count).map(|_| Vec::new()).collect();
    for (at, plot) in cells.plots.iter_mut().enumerate() {
        let Body::Panel(panel) = &mut plot.body else {
            bail!("only single plots can share axes, not nested subplots");
        };
        let (group, is_inner) = match sharing {
            Sharing::All => (0, true),
            Sharing::Row => (at / cols, !is_x),
            Sharing::Column => (at % cols, is_x),
        };
        let has_outer = if is_x { at + cols < count } else { at % cols > 0 };
        groups[group].push((is_inner && has_outer && panel.space.is_none(), panel));
    }
    groups.iter_mut().try_for_each(|group| unite(group, is_x))
}

fn unite(group: &mut [(bool, &mut Panel)], is_x: bool) -> Result<()> {
    let mut joint = AxisOptions::default();
    for (_, panel) in group.iter_mut() {
        let own = options(panel, is_x).clone();
        let layers = panel.layers.iter_mut().filter(|layer| is_x || !layer.is_twin);
        joint = joint.merge(&own, layers.map(|layer| (&layer.mark, if is_x { &mut layer.x } else { &mut layer.y })))?;
    }
    let labels = group.iter_mut().filter(|(is_inner, _)| !is_inner).map(|(_, panel)| &options(panel, is_x).label);
    let outer_labels: Vec<String> = labels.flatten().map(|label| label.plain()).collect();
    let mut range = None;
    for (is_inner, panel) in group.iter_mut() {
        let own = options(panel, is_x);
        let label = own.label.take().filter(|label| !*is_inner || !outer_labels.contains(&label.plain()));
        *own = AxisOptions { label, is_inner: *is_inner, ..joint.clone() };
        panel.check()?;
        if panel
            .layers
            .iter()
            .any(|layer| if is_x { !layer.x.is_empty() } else { !layer.is_twin && !layer.y.is_empty() })
        {
            let frame = Frame::new(panel);
            let axis = if is_x { frame.x.axis } else { frame.y.axis };
            range = Some(range.unwrap_or(axis).reaching(axis.start, [false; 2]).reaching(axis.end, [false; 2]));
        }
    }
    group.iter_mut().for_each(|(_, panel)| options(panel, is_x).shared = range);
    Ok(())
}
