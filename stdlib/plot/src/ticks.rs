//! Round tick values and their labels. Ticks are made as decimal digits, so no label shows a rounding error.

use crate::axis::Axis;
use crate::text::Label;

pub(crate) struct Tick {
    pub share: f64,
    /// A minor tick has none.
    pub label: Option<Label>,
}

#[derive(Default)]
pub(crate) struct Ticks {
    pub marks: Vec<Tick>,
    /// What all the labels share: a power of ten, a long run of leading digits, or a date.
    pub offset: Option<String>,
}

impl Ticks {
    /// Of the ticks that lie on the axis.
    pub fn new(marks: impl IntoIterator<Item = Tick>, offset: Option<String>) -> Ticks {
        Ticks { marks: marks.into_iter().filter(|tick| (-1e-4..=1.0 + 1e-4).contains(&tick.share)).collect(), offset }
    }

    /// The share and label of each major tick.
    pub fn major(&self) -> impl Iterator<Item = (f64, &Label)> {
        self.marks.iter().filter_map(|tick| Some((tick.share, tick.label.as_ref()?)))
    }
}

impl Tick {
    pub fn named(share: f64, label: String) -> Tick {
        Tick { share, label: Some(Label::Plain(label)) }
    }
}

/// The multiples `first..=last` of `step × 10^exponent`.
struct Steps {
    first: i64,
    last: i64,
    step: i64,
    exponent: i32,
}

impl Steps {
    /// The finest of the steps 1, 2, 5, 10… that cuts the range into at most `most` parts.
    fn within(low: f64, high: f64, most: usize, whole: bool) -> Steps {
        let least = (high / 2.0 - low / 2.0) / most.max(2) as f64 * 2.0;
        let least = if whole { least.max(1.0) } else { least.max(1e-307) };
        let decade = least.log10().floor() as i32;
        let candidates = [(1, decade), (2, decade), (5, decade), (1, decade + 1)];
        let is_enough = |&(step, exponent): &(i64, i32)| value(step, exponent) >= least * (1.0 - 1e-9);
        let (step, exponent) = candidates.into_iter().find(is_enough).unwrap_or((1, decade + 1));
        let (step, exponent) = if value(step, exponent).is_finite() { (step, exponent) } else { (1, 308) };
        let size = value(step, exponent);
        Steps { first: (low / size - 1e-6).ceil() as i64, last: (high / size + 1e-6).floor() as i64, step, exponent }
    }

    fn digits(&self) -> impl Iterator<Item = i64> {
        (self.first..=self.last).take(100).map(|multiple| multiple.saturating_mul(self.step))
    }
}

fn value(digits: i64, exponent: i32) -> f64 {
    format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN)
}

/// Round values that cut a range into at most `most` parts.
pub(crate) fn round_values(low: f64, high: f64, most: usize) -> Vec<f64> {
    let steps = Steps::within(low, high, most, false);
    steps.digits().map(|digits| value(digits, steps.exponent)).collect()
}

/// The least of 1, 2, 5, 10… that cuts a range into at most `most` parts.
pub(crate) fn round_step(low: f64, high: f64, most: usize) -> f64 {
    let steps = Steps::within(low, high, most, false);
    value(steps.step, steps.exponent)
}

/// Ticks that cut the axis into at most about `most` parts; only at integers if `whole`.
pub(crate) fn numeric(axis: Axis, most: usize, whole: bool) -> Ticks {
    let (low, high) = axis.bounds();
    match axis.is_log {
        true if high - low >= 0.9 => logarithmic(axis, most),
        true => linear(axis, 10f64.powf(low), 10f64.powf(high).min(f64::MAX), most, false),
        false => linear(axis, low, high, most, whole && high.floor() >= low.ceil()),
    }
}

fn linear(axis: Axis, low: f64, high: f64, most: usize, whole: bool) -> Ticks {
    let mut steps = Steps::within(low, high, most, whole);
    if steps.last - steps.first < if most >= 4 { 2 } else { 1 } {
        steps = Steps::within(low, high, if most >= 4 { most * 8 / 5 } else { 2 * most.max(2) + 1 }, whole);
    }
    let all: Vec<i64> = steps.digits().collect();
    let nearest_zero = all.iter().copied().min_by_key(|digits| digits.unsigned_abs()).unwrap_or(0);
    // A round thousand of steps among the ticks, or else the one before them.
    let round = all.iter().copied().find(|digits| digits % 1000 == 0).unwrap_or(nearest_zero / 1000 * 1000);
    let offset = if nearest_zero.unsigned_abs() >= 1_000_000 { round } else { 0 };
    let largest = all.iter().map(|digits| (digits - offset).unsigned_abs()).max().unwrap_or(0);
    let leading = largest.checked_ilog10().unwrap_or(0) as i32;
    let power = if is_plain(largest, steps.exponent) { 0 } else { leading + steps.exponent };
    let tick = |&digits: &i64| {
        Tick::named(axis.share(value(digits, steps.exponent)), spell(digits - offset, steps.exponent - power, true))
    };
    let offset = (offset != 0).then(|| {
        let zeros = (0..18).take_while(|&power| offset % 10i64.pow(power + 1) == 0).count() as u32;
        let (digits, exponent) = (offset / 10i64.pow(zeros), steps.exponent + zeros as i32);
        let is_plain = (-12..=3).contains(&exponent) && value(digits, exponent).abs() > 1e-4;
        format!("{}{}", if offset > 0 { "+" } else { "" }, spell(digits, exponent, is_plain))
    });
    let factor = (power != 0).then(|| format!("×10{}", superscript(power)));
    Ticks::new(all.iter().map(tick), factor.into_iter().chain(offset).reduce(|factor, offset| factor + " " + &offset))
}

/// Whether `largest × 10^exponent` reads better without an exponent.
fn is_plain(largest: u64, exponent: i32) -> bool {
    (-4..6).contains(&(largest.checked_ilog10().unwrap_or(0) as i32 + exponent))
}

fn spell(digits: i64, exponent: i32, is_plain: bool) -> String {
    let (sign, text) = (if digits < 0 { "−" } else { "" }, digits.unsigned_abs().to_string());
    if digits == 0 && (exponent >= 0 || !is_plain) {
        text
    } else if !is_plain {
        let (first, rest) = text.trim_end_matches('0').split_at(1);
        let power = superscript(exponent + text.len() as i32 - 1);
        match (first, rest) {
            ("1", "") => format!("{sign}10{power}"),
            _ => format!("{sign}{first}{}{rest}×10{power}", if rest.is_empty() { "" } else { "." }),
        }
    } else if exponent >= 0 {
        format!("{sign}{text}{}", "0".repeat(exponent as usize))
    } else {
        let decimals = exponent.unsigned_abs() as usize;
        let padded = format!("{text:0>width$}", width = decimals + 1);
        let (whole, fraction) = padded.split_at(padded.len() - decimals);
        format!("{sign}{whole}.{fraction}")
    }
}

fn logarithmic(axis: Axis, most: usize) -> Ticks {
    let (low, high) = axis.bounds();
    let (first, last) = (low.floor() as i32, high.ceil() as i32);
    let is_plain = low >= -3.5 && high <= 4.5;
    let stride = (1..).find(|&k| high - low <= f64::from(k) * (most.max(2) + 2) as f64 && (k <= 3 || is_round(k)));
    let stride = stride.unwrap_or(1);
    let with_halves = (is_plain && 3.0 * (high - low) <= most as f64) || high - low < 2.0;
    let with_minors = stride == 1;
    let mut marks = Vec::new();
    for decade in (first..=last).filter(|decade| decade % stride == 0) {
        for digit in 1..if with_minors || with_halves { 10 } else { 2 } {
            let is_major = digit == 1 || (with_halves && matches!(digit, 2 | 5));
            let label = is_major.then(|| Label::Plain(spell(digit, decade, is_plain)));
            marks.push(Tick { share: axis.share_of_scaled(f64::from(decade) + (digit as f64).log10()), label });
        }
    }
    Ticks::new(marks, None)
}

fn is_round(number: i32) -> bool {
    matches!(number, 1 | 2 | 5) || (number % 10 == 0 && is_round(number / 10))
}

fn superscript(number: i32) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    number.to_string().chars().map(|digit| digit.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize])).collect()
}

/// At most `most` of the names, evenly spaced.
pub(crate) fn categorical(axis: Axis, names: &[String], most: usize) -> Ticks {
    let (low, high) = axis.bounds();
    let visible = (low.ceil().max(0.0) as usize).min(names.len())..((high + 1.0) as usize).min(names.len());
    let stride = visible.len().div_ceil(most.max(1)).max(1);
    Ticks::new(visible.step_by(stride).map(|at| Tick::named(axis.share(at as f64), names[at].clone())), None)
}

/// Labels for finite values that the user chose, with as many digits as they need, or as tell them apart.
pub(crate) fn spell_all(values: &[f64], is_log: bool) -> Vec<String> {
    let gaps = values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|&gap| gap > 0.0);
    let (gap, largest) = (gaps.fold(f64::INFINITY, f64::min), values.iter().fold(0.0, |most, v| v.abs().max(most)));
    // The place of the last digit: exact if five digits will do, and else three digits.
    let place = |values: &[f64], scale: f64| {
        let first = scale.clamp(1e-290, 1e300).log10().floor() as i32;
        let is_exact = |place: &i32| values.iter().map(|v| v / value(1, *place)).all(|v| (v - v.round()).abs() < 1e-7);
        (first - 4..=first).rev().find(is_exact).unwrap_or(first - 2)
    };
    let shared = place(values, gap.min(largest).max(1e-12 * largest));
    let label = |&number: &f64| {
        let place = if is_log { place(&[number], number) } else { shared };
        let is_plain = largest == 0.0 || (1e-4..1e6).contains(&largest);
        spell((number / value(1, place)).round() as i64, if largest == 0.0 { 0 } else { place }, is_plain)
    };
    values.iter().map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::axis::Extent;

    fn labels(low: f64, high: f64, is_log: bool) -> String {
        let ticks = numeric(Axis::new(Extent::of(&[low, high], is_log), [0.0; 2], [None; 2]), 5, false);
        ticks.major().map(|(_, label)| label.plain()).chain(ticks.offset.clone()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn labels_are_round() {
        assert_eq!(labels(0.0, 0.5, false), "0.0 0.1 0.2 0.3 0.4 0.5");
        assert_eq!(labels(-3.0, 7.0, false), "−2 0 2 4 6");
        assert_eq!(labels(0.0, 2e6, false), "0.0 0.5 1.0 1.5 2.0 ×10⁶");
        assert_eq!(labels(-1e308, 1e308, false), "−1.0 −0.5 0.0 0.5 1.0 ×10³⁰⁸");
        assert_eq!(labels(1.7e9, 1.7e9 + 40.0, false), "0 10 20 30 40 +1.7×10⁹");
        assert_eq!(labels(999.99998, 1000.00002, false), "−2 −1 0 1 2 ×10⁻⁵ +1000");
        assert_eq!(labels(2.0, 2.0, false), "1.8 1.9 2.0 2.1 2.2");
        assert_eq!(labels(2.0, 8.0, true), "2 4 6 8");
        assert_eq!(labels(1.0, 1e4, true), "1 10 100 1000 10000");
        assert_eq!(labels(1e-300, 1e300, true), "10⁻³⁰⁰ 10⁻²⁰⁰ 10⁻¹⁰⁰ 10⁰ 10¹⁰⁰ 10²⁰⁰ 10³⁰⁰");
    }

    #[test]
    fn chosen_values_get_the_digits_that_they_need() {
        assert_eq!(spell_all(&[0.0, 0.25, 0.1 + 0.4], false), ["0.00", "0.25", "0.50"]);
        assert_eq!(spell_all(&[-std::f64::consts::PI, 0.0, 100.0], false), ["−3.14", "0.00", "100.00"]);
        assert_eq!(spell_all(&[0.5, 16.0, 1024.0], true), ["0.5", "16", "1024"]);
        assert_eq!(spell_all(&[0.0, 1e9, 2.5e9], false), ["0", "10⁹", "2.5×10⁹"]);
        assert_eq!(spell_all(&[0.0], false), ["0"]);
    }

    #[test]
    fn every_range_gets_distinct_labels_and_holds_its_data() {
        let magnitudes =
            [0.0, 5e-324, 1e-310, 1e-300, 1e-9, 0.3, 1.0, 1.0 + 1e-15, 1.0 + 1e-11, 7.0, 1e16, 1e300, f64::MAX];
        let values: Vec<f64> = magnitudes.iter().flat_map(|&value| [value, -value]).collect();
        for (&a, &b, is_log) in
            values.iter().flat_map(|a| values.iter().flat_map(move |b| [(a, b, false), (a, b, true)]))
        {
            let extent = Extent::of(&[a, b], is_log);
            let axis = Axis::new(extent, [0.04; 2], [None; 2]);
            for value in [a, b].into_iter().filter(|&value| extent.admits(value)) {
                assert!((0.0..=1.0).contains(&axis.share(value)), "{value} on {axis:?}");
            }
            let mut labels: Vec<String> = numeric(axis, 6, false).major().map(|(_, label)| label.plain()).collect();
            let count = labels.len();
            labels.dedup();
            assert!((2..=12).contains(&count) && labels.len() == count, "{a} {b} {is_log}: {labels:?}");
        }
    }
}
