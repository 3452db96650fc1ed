//! A column of numbers with its decimal points in line, and with the digits that tell the numbers apart.

use sumac_array::Scalar;
use sumac_runtime::show_scalar;

/// Floats outside this range get an exponent.
const PLAIN: std::ops::Range<f64> = 1e-4..1e10;

/// The significant digits that every number gets unless the user asks for more.
pub const FEWEST_DIGITS: usize = 3;

/// Numbers that agree to this share of their size differ only by rounding.
const ROUNDING: f64 = 1e-14;

/// Whole numbers up to this, such as times in microseconds, are exact, so any gap between them is real.
const EXACT: f64 = (1u64 << 53) as f64;

/// The numbers of one column, all of one dtype, padded to equal widths. Each gets `digits` significant ones, and as
/// many as tell it from the others and from those that `beside` gives for its position.
pub fn column(numbers: &[Scalar], digits: usize, beside: &dyn Fn(usize) -> Vec<Scalar>) -> Vec<String> {
    let parts = |part: fn(Scalar) -> f64| {
        let own: Vec<f64> = numbers.iter().map(|&number| part(number)).collect();
        let needed = |(at, &x): (usize, &f64)| {
            Needed::new(x, digits, own.iter().copied().chain(beside(at).into_iter().map(part)))
        };
        floats(&own.iter().enumerate().map(needed).collect::<Vec<_>>())
    };
    match numbers.first().map(|number| number.dtype()) {
        Some(dtype) if dtype.is_complex() => {
            let (real, imaginary) = (parts(|z| z.to_c128().re), parts(|z| z.to_c128().im.abs()));
            let imaginary = align(imaginary.into_iter().map(|part| part + "j").collect());
            let sign = |z: &Scalar| if z.to_c128().im.is_sign_negative() { '-' } else { '+' };
            let cells = align(real).into_iter().zip(imaginary).zip(numbers);
            cells.map(|((real, imaginary), z)| format!("{real} {} {imaginary}", sign(z))).collect()
        }
        // An `f32` counts as its shortest decimal, so that it gains no digits from being widened.
        Some(dtype) if dtype.is_float() => align(parts(|x| match x {
            Scalar::F32(single) => single.to_string().parse().unwrap_or(x.to_f64()),
            _ => x.to_f64(),
        })),
        _ => numbers.iter().map(|&number| show_scalar(number)).collect(),
    }
}

/// A float, and how many significant digits it takes.
struct Needed {
    x: f64,
    /// The power of ten of its first digit.
    power: i32,
    least: i32,
    /// With this many it is exact, rounding aside.
    all: i32,
}

impl Needed {
    fn new(x: f64, digits: usize, others: impl Iterator<Item = f64>) -> Needed {
        let is_exact = |x: f64| x.fract() == 0.0 && x.abs() <= EXACT;
        let text = if digits > 14 || is_exact(x) { format!("{:e}", x.abs()) } else { format!("{:.14e}", x.abs()) };
        let (mantissa, power) = text.split_once('e').unwrap_or_default();
        let (all, power) = (mantissa.replace('.', "").trim_end_matches('0').len() as i32, power.parse().unwrap_or(0));
        let differs =
            |&other: &f64| (other - x).abs() > if is_exact(x) && is_exact(other) { 0.0 } else { ROUNDING * x.abs() };
        let gaps = others.filter(differs).map(|other| (other - x).abs());
        let telling = f64::from(power + 1) - gaps.fold(f64::INFINITY, f64::min).log10().floor();
        Needed { x, power, least: (telling as i32).max(digits as i32).min(all), all }
    }

    fn decimals(&self, digits: i32) -> i32 {
        digits - 1 - self.power
    }

    fn is_plain(&self) -> bool {
        self.x == 0.0 || PLAIN.contains(&self.x.abs())
    }

    fn fixed(&self, decimals: i32) -> String {
        let written = decimals.min(self.decimals(self.all)).max(1);
        format!("{:.*}{}", written as usize, self.x, "0".repeat((decimals - written) as usize))
    }

    fn scientific(&self) -> String {
        let text = format!("{:.*e}", self.least.max(4).min(self.all).max(2) as usize - 1, self.x);
        let Some((mantissa, exponent)) = text.split_once('e') else { return text.to_lowercase() };
        format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
    }
}

/// The largest number gets five significant digits and the rest as many decimals, or more if any needs them.
/// Zeros are left off the end only where nothing follows them.
fn floats(numbers: &[Needed]) -> Vec<String> {
    let plain = || numbers.iter().filter(|number| number.is_plain() && number.x != 0.0);
    let usual = match plain().map(|number| number.power).max().unwrap_or(0) {
        power @ 0.. => (4 - power).max(2),
        power => 3 - power,
    };
    let wanted = |number: &Needed| number.decimals(number.least).max(usual.min(number.decimals(number.all)));
    let decimals = plain().map(wanted).fold(1, i32::max);
    numbers.iter().map(|number| if number.is_plain() { number.fixed(decimals) } else { number.scientific() }).collect()
}

fn align(cells: Vec<String>) -> Vec<String> {
    // `nan` and `inf` have no point, and end where the column does.
    let point = |cell: &String| cell.find('.').unwrap_or(cell.len());
    let after = cells.iter().map(|cell| cell.len() - point(cell)).max().unwrap_or(0);
    let padded = |cell: &String| match cell.contains('.') {
        true => format!("{cell}{}", " ".repeat(after + point(cell) - cell.len())),
        false => cell.clone(),
    };
    let cells: Vec<String> = cells.iter().map(padded).collect();
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    cells.iter().map(|cell| format!("{cell:>width$}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(numbers: &[f64]) -> Vec<String> {
        column(&numbers.iter().map(|&x| Scalar::F64(x)).collect::<Vec<_>>(), FEWEST_DIGITS, &|_| Vec::new())
    }

    #[test]
    fn points_line_up_and_no_number_is_hidden() {
        assert_eq!(shown(&[1.5, -20.25, 3.0]), ["  1.50", "-20.25", "  3.00"]);
        assert_eq!(shown(&[1.0 / 3.0, 0.0, f64::NAN]), ["0.3333", "0.0000", "   nan"]);
        assert_eq!(shown(&[1000.0, 1.25e-7, -1e300]), ["1000.0     ", "   1.25e-07", "  -1.0e+300"]);
        assert_eq!(shown(&[0.00012344]), ["0.0001234"]);
        assert_eq!(shown(&[1.7e15 + 1.0, 1.7e15 + 2.0]), ["1.700000000000001e+15", "1.700000000000002e+15"]);
    }

    #[test]
    fn every_number_keeps_three_digits_and_differs_from_its_neighbours() {
        for scale in (-12..14).map(|power| 1.2345678 * 10f64.powi(power)) {
            for gap in (1..14).map(|power| 10f64.powi(-power)) {
                let numbers = [3.809434, scale, scale * (1.0 + gap)];
                let read: Vec<f64> = shown(&numbers).iter().map(|text| text.trim().parse().unwrap()).collect();
                assert!(read.iter().zip(numbers).all(|(read, x)| (read / x - 1.0).abs() < 0.005), "{read:?}");
                assert!(read[1] < read[2], "{numbers:?} as {read:?}");
            }
        }
    }
}
