//! Contour lines by marching squares, joined into paths.

use std::collections::HashMap;

use sumac_array::Result;

use crate::geometry::Point;
use crate::grid::Grid;
use crate::layer::Series;

/// A finer grid than this is averaged down first: its lines would wiggle within a pixel.
const FINEST: usize = 400;

/// The grid and its coordinates, with at most [`FINEST`] nodes along each side.
pub(crate) fn coarsen(grid: Grid, x: Series, y: Series) -> Result<(Grid, Series, Series)> {
    let (down, across) = (grid.rows.div_ceil(FINEST).max(1), grid.cols.div_ceil(FINEST).max(1));
    if down == 1 && across == 1 {
        return Ok((grid, x, y));
    }
    let (rows, cols) = (grid.rows.div_ceil(down), grid.cols.div_ceil(across));
    let block = |at: usize, size: usize, len: usize| at * size..((at + 1) * size).min(len);
    let reduce = grid.reducer();
    let values = Series::from_fn(rows * cols, |at| {
        reduce(block(at / cols, down, grid.rows), block(at % cols, across, grid.cols), 0)
    })?;
    let centers = |nodes: &Series, size: usize, count: usize| {
        Series::from_fn(count, |at| {
            let nodes = &nodes[block(at, size, nodes.len())];
            nodes[0].midpoint(nodes[nodes.len() - 1])
        })
    };
    Ok((Grid { rows, cols, channels: 1, values }, centers(&x, across, cols)?, centers(&y, down, rows)?))
}

/// The two nodes of a side of a square, as positions in the grid's values.
type Side = (usize, usize);

/// The paths along which the grid has `level`, in the coordinates `x` and `y` of its nodes.
pub(crate) fn paths(grid: &Grid, x: &[f64], y: &[f64], level: f64) -> Vec<Vec<Point>> {
    trace(&grid.values, x, y, level, false)
}

/// The grid in a border of gaps, which closes every path.
pub(crate) struct Bordered {
    values: Vec<f64>,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Bordered {
    /// The grid has at least one row and one column.
    pub fn new(grid: &Grid, x: &[f64], y: &[f64]) -> Bordered {
        let mut values = vec![f64::NAN; (grid.rows + 2) * (grid.cols + 2)];
        for (row, line) in grid.values.chunks(grid.cols).enumerate() {
            values[(row + 1) * (grid.cols + 2) + 1..][..grid.cols].copy_from_slice(line);
        }
        let padded = |nodes: &[f64]| [&nodes[..1], nodes, &nodes[nodes.len() - 1..]].concat();
        Bordered { values, x: padded(x), y: padded(y) }
    }

    /// The rings around the ground above `level`. Those around holes turn the other way.
    pub fn rings(&self, level: f64) -> Vec<Vec<Point>> {
        trace(&self.values, &self.x, &self.y, level, true)
    }
}

/// If `skirts_gaps`, a path runs along the nodes beside a gap; otherwise it ends there.
fn trace(values: &[f64], x: &[f64], y: &[f64], level: f64, skirts_gaps: bool) -> Vec<Vec<Point>> {
    let (rows, cols) = (y.len(), x.len());
    // Each piece runs with the higher ground on one fixed hand, so the next piece starts where it ends.
    let (mut next, mut starts) = (HashMap::<Side, Side>::new(), Vec::new());
    for corner in (0..rows.saturating_sub(1) * cols).filter(|at| (at + 1) % cols != 0) {
        let nodes = [corner, corner + 1, corner + cols + 1, corner + cols];
        let above = nodes.map(|node| values[node] > level && values[node].is_finite());
        if above == [above[0]; 4] || (!skirts_gaps && nodes.iter().any(|&node| !values[node].is_finite())) {
            continue;
        }
        let side = |k: usize| (nodes[k % 4].min(nodes[(k + 1) % 4]), nodes[k % 4].max(nodes[(k + 1) % 4]));
        // At a saddle, the mean of the corners says which pair of them is joined.
        let turns =
            if nodes.iter().map(|&node| values[node] / 4.0).sum::<f64>() > level { [3, 2, 1] } else { [1, 2, 3] };
        for rising in (0..4).filter(|&k| !above[k] && above[(k + 1) % 4]) {
            let falling = turns.map(|turn| rising + turn).into_iter().find(|k| above[k % 4] && !above[(k + 1) % 4]);
            next.extend(falling.map(|falling| (side(rising), side(falling))));
            starts.push(side(rising));
        }
    }
    let crossing = |(a, b): Side| {
        let share = match (values[a].is_finite(), values[b].is_finite()) {
            (true, true) => (level / 2.0 - values[a] / 2.0) / (values[b] / 2.0 - values[a] / 2.0),
            (is_first, _) => f64::from(!is_first),
        };
        let between = |from: f64, to: f64| from * (1.0 - share) + to * share;
        (between(x[a % cols], x[b % cols]), between(y[a / cols], y[b / cols]))
    };
    // Open paths are walked first, from their true starts; what remains is loops.
    let ends: std::collections::HashSet<Side> = next.values().copied().collect();
    starts.sort_by_key(|start| ends.contains(start));
    let walk = |start: Side| std::iter::successors(Some(start), |side| next.remove(side)).map(crossing).collect();
    starts.into_iter().map(walk).filter(|path: &Vec<Point>| path.len() > 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bowl_gives_one_closed_circle() {
        let nodes: Vec<f64> = (0..41).map(|at| f64::from(at) / 10.0 - 2.0).collect();
        let values = Series::from_fn(41 * 41, |at| nodes[at / 41].hypot(nodes[at % 41])).unwrap();
        let found = paths(&Grid { rows: 41, cols: 41, channels: 1, values }, &nodes, &nodes, 1.25);
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].first(), found[0].last());
        assert!(found[0].iter().all(|(x, y)| (x.hypot(*y) - 1.25).abs() < 0.002));
    }
}
