//! Binomial coefficients.

use super::densities::betaln;

/// `None` if it overflows.
pub fn exact_comb(n: i64, k: i64) -> Option<i64> {
    if k < 0 || k > n {
        return Some(0);
    }
    let step =
        |product: i64, at: i64| i64::try_from(i128::from(product) * i128::from(n - at) / i128::from(at + 1)).ok();
    (0..k.min(n - k)).try_fold(1, step)
}

pub fn comb(n: f64, k: f64) -> f64 {
    if k < 0.0 || k > n {
        return 0.0;
    }
    let is_whole = n.fract() == 0.0 && k.fract() == 0.0 && n < 1e18;
    let exact = is_whole.then(|| exact_comb(n as i64, k as i64)).flatten();
    exact.map_or_else(|| (-betaln(k + 1.0, n - k + 1.0) - n.ln_1p()).exp(), |count| count as f64)
}
