//! The sorts against the standard library's stable sort.

use super::*;
use crate::{argsort, sort};

#[test]
fn sorting_is_stable_with_nan_last() {
    for_each_seed(200, |random| {
        let (dtype, descending) = (random.pick(&DType::ALL[..7]), random.below(2) == 0);
        let (lanes, length) = (random.pick(&[0, 1, 1, 1, 3]), random.pick(&[0, 1, 2, 9, 30, 50, 100, 129, 200, 900]));
        let (spread, special) = (random.pick(&[2, 40, 1 << 20, 1 << 52]), random.pick(&[2, 50, 5000]));
        let element = |_: &[usize]| {
            let value = match random.below(special) {
                0 => {
                    random.pick(&[0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::MIN, 5e-324, 1.0 + f64::EPSILON])
                }
                _ => (random.below(spread) as f64 - spread as f64 / 3.0) / random.pick(&[1.0, 1.0, 7e9]),
            };
            Ok(Scalar::F64(value).wrapping_cast(dtype))
        };
        let array = tabulate(&[lanes, length], dtype, element).unwrap();
        let (sorted, order) = (sort(&array, descending).unwrap(), argsort(&array, descending).unwrap());
        for lane in 0..lanes {
            let value = |array: &Array, k: usize| at(array, &[lane, k]).to_f64();
            let values: Vec<f64> =
                (0..length).map(|k| value(&array, k) * if descending { -1.0 } else { 1.0 }).collect();
            let mut expected: Vec<usize> = (0..length).collect();
            expected.sort_by(|&i, &j| {
                values[i].partial_cmp(&values[j]).unwrap_or(values[i].is_nan().cmp(&values[j].is_nan()))
            });
            for (k, position) in expected.into_iter().enumerate() {
                assert_eq!(value(&order, k), position as f64);
                assert_eq!(value(&sorted, k).to_bits(), value(&array, position).to_bits());
            }
        }
    });
}
