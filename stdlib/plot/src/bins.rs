//! A histogram's bins: choosing their edges and counting into them.

use sumac_array::{Result, interrupt};

use crate::axis::{Axis, Extent};
use crate::figure::Panel;
use crate::layer::{Layer, Mark, Series};
use crate::ticks::round_step;

/// What a histogram counts.
#[derive(Clone)]
pub(crate) struct Sample {
    pub values: Series,
    pub weights: Option<Series>,
    pub is_density: bool,
}

impl Sample {
    pub fn heights(&self, edges: &[f64]) -> Result<Series> {
        interrupt::check()?;
        let counts = count(&self.values, self.weights.as_deref(), edges);
        let total: f64 = counts.iter().sum();
        let divisor =
            |bin: usize| if self.is_density && total != 0.0 { total * (edges[bin + 1] - edges[bin]) } else { 1.0 };
        Series::from_fn(counts.len(), |bin| counts[bin] / divisor(bin))
    }
}

/// Gives all of a panel's histograms that chose their own bins the same ones, or their heights could not be compared.
pub(crate) fn share(panel: &mut Panel) -> Result<()> {
    let sample = |layer: &Layer| if let Mark::Histogram { sample, .. } = &layer.mark { sample.clone() } else { None };
    let data: Vec<Series> = panel.layers.iter().filter_map(sample).map(|sample| sample.values).collect();
    if data.is_empty() {
        return Ok(());
    }
    let edges = edges(&data, None, panel.x.is_log == Some(true))?;
    for layer in &mut panel.layers {
        if let Some(sample) = sample(layer) {
            (layer.x, layer.y) = (edges.clone(), sample.heights(&edges)?);
        }
    }
    Ok(())
}

/// As in NumPy, a bin holds its lower edge, and the last bin its upper edge too.
fn count(values: &[f64], weights: Option<&[f64]>, edges: &[f64]) -> Vec<f64> {
    let mut counts = vec![0.0; edges.len().saturating_sub(1)];
    let [first, inner @ .., last] = edges else { return counts };
    for (at, value) in values.iter().enumerate().filter(|(_, value)| (first..=last).contains(value)) {
        counts[inner.partition_point(|edge| edge <= value)] += weights.map_or(1.0, |weights| weights[at]);
    }
    counts
}

/// `count` equal bins from the least value to the greatest; by default, round bins that suit the amount of data.
pub(crate) fn edges(data: &[Series], count: Option<usize>, is_log: bool) -> Result<Series> {
    let mut extent = Extent::new(is_log);
    data.iter().for_each(|series| extent.include_all(series));
    let (low, high) = Axis::new(extent, [0.0; 2], [None; 2]).bounds();
    let values = || data.iter().flat_map(|series| series.iter().copied()).filter(|&value| extent.admits(value));
    let wanted = count.unwrap_or_else(|| {
        ((2.5 * (values().count() / data.len().max(1)) as f64).cbrt() * 2.0).clamp(6.0, 120.0) as usize
    });
    if count.is_none() && !is_log && low.abs().max(high.abs()) < 1e300 && !extent.is_empty() {
        let step = round_step(low, high, wanted * 3 / 2);
        // Integers get bins centred on them, or some bins would hold one more possible value than others.
        let is_whole = step <= 1.0 && extent.high.abs() < 1e15 && values().all(|value| value.fract() == 0.0);
        if is_whole {
            return Series::from_fn((extent.high - extent.low) as usize + 2, |at| extent.low - 0.5 + at as f64);
        }
        let (first, last) = ((low / step).floor(), (high / step).floor() + 1.0);
        // Dividing by a whole number gives the float nearest to 0.3, which multiplying by 0.1 does not.
        let edge = |multiple: f64| if step < 1.0 { multiple / (1.0 / step).round() } else { multiple * step };
        let first = if edge(first) > low { first - 1.0 } else { first };
        return Series::from_fn((last - first) as usize + 1, |at| edge(first + at as f64));
    }
    let is_spread = extent.low < extent.high;
    Series::from_fn(wanted + 1, |at| {
        let step = (high / 2.0 - low / 2.0) / wanted as f64 * 2.0;
        let share = at as f64 / wanted as f64;
        let edge = if (high - low).is_finite() { low + at as f64 * step } else { low * (1.0 - share) + high * share };
        match if is_log { 10f64.powf(edge) } else { edge } {
            edge if at == 0 && is_spread => edge.min(extent.low),
            edge if at == wanted && is_spread => edge.max(extent.high).min(f64::MAX),
            edge => edge,
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_bin_holds_its_upper_edge() {
        let values = [0.0, 0.5, 1.0, 2.0, 2.5, -1.0, f64::NAN];
        assert_eq!(super::count(&values, None, &[0.0, 1.0, 2.0]), [2.0, 2.0]);
    }
}
