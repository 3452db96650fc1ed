//! What `:explain` calls a contraction.

use sumac_array::{Array, shape};

use super::{Factor, Labels, Lengths};
use crate::explain::is_window;

pub(super) fn name(is_batched: bool, has_rows: bool, has_columns: bool) -> &'static str {
    let names = ["dot", "vecmat", "matvec", "matmul", "batch_dot", "batch_vecmat", "batch_matvec", "batch_matmul"];
    names[4 * usize::from(is_batched) + 2 * usize::from(has_rows) + usize::from(has_columns)]
}

pub(super) fn product(name: &str, a: &Array, b: &Array, result: &[usize]) -> String {
    let [left, right, result] = [a.shape(), b.shape(), result].map(shape::format);
    format!("{name} {left} x {right} -> {result} {}", a.dtype())
}

pub(super) fn pair(a: &Factor, b: &Factor, wanted: &[u32], lengths: &Lengths) -> String {
    let holders = |label: &u32| [a, b].map(|factor| factor.labels.contains(label));
    let has = |which: [bool; 2]| wanted.iter().any(|label| holders(label) == which);
    let kept: Labels = wanted.iter().copied().filter(|label| holders(label) != [false; 2]).collect();
    let slides = [&a.array, &b.array].into_iter().any(|array| is_window(array) || overlaps_itself(array));
    let name = if slides { "conv" } else { name(has([true, true]), has([true, false]), has([false, true])) };
    product(name, &a.array, &b.array, &lengths.shape(&kept))
}

/// Whether one axis steps to an element that another reaches too.
fn overlaps_itself(array: &Array) -> bool {
    let axes = || array.shape().iter().zip(array.strides().iter().map(|stride| stride.unsigned_abs())).enumerate();
    axes().any(|(k, (&length, stride))| {
        let meets = |other: usize| stride > 0 && other > 0 && other.is_multiple_of(stride) && other / stride < length;
        axes().any(|(j, (_, other))| j != k && meets(other))
    })
}
