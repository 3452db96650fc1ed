//! StableHLO's `convolution`, as a contraction of a kernel with the windows of the input.

use super::layout::{Window, inverse, windows};
use super::machine::{Call, integers};
use super::products::contract;
use crate::arithmetic::number;
use crate::ir::Attributes;
use sumac_array::{DType, Result, bail, shape};
use sumac_graph::{Tensor, is_exporting};

/// A tiny `f32` convolution rounds each product and adds them in the specification's order. Where terms cancel, the
/// fused products of a GEMM differ from that by more than `check.expect_close` allows.
const MAX_SEQUENTIAL_TERMS: usize = 16;
const MAX_SEQUENTIAL_PATCHES: usize = 4096;

/// The contraction over `summed`, one term after another.
fn sum_in_order(operands: [(&Tensor, &[u32]); 2], summed: &[u32], output: &[u32]) -> Result<Tensor> {
    let labels = [summed, output].concat();
    let products = contract(&operands, &labels, DType::F32)?;
    let terms = products
        .reshape(&[&[products.shape()[..summed.len()].iter().product()], &products.shape()[summed.len()..]].concat())?
        .computed()?;
    (1..terms.shape()[0]).try_fold(terms.pick(0, 0)?, |sum, term| sum.add(terms.pick(0, term)?))
}

/// An operand's axes in the order `first`, the spatial ones, `last`.
fn axes(numbers: &Attributes, operand: &str, first: &str, last: &str) -> Result<Vec<usize>> {
    let single = |role: &str| numbers.size(&format!("{operand}_{role}_dimension")).map(|axis| vec![axis]);
    Ok([single(first)?, numbers.sizes(&format!("{operand}_spatial_dimensions"))?, single(last)?].concat())
}

pub fn convolution(c: &mut Call) -> Result<Tensor> {
    let ([x, kernel], attributes) = (c.first()?, c.attributes());
    let numbers = attributes.record("dimension_numbers")?;
    let x = x.permute(&axes(numbers, "input", "batch", "feature")?)?;
    let mut kernel = kernel.permute(&axes(numbers, "kernel", "input_feature", "output_feature")?)?;
    let (spatial, last) = (x.rank() - 2, x.rank() - 1);
    let group_count = |name| attributes.factors(name, 1).map(|counts| counts[0]);
    let (feature_groups, batch_groups) = (group_count("feature_group_count")?, group_count("batch_group_count")?);
    let groups = feature_groups.max(batch_groups);
    let (batch, inputs, outputs) = (x.shape()[0], kernel.shape()[0], kernel.shape()[kernel.rank() - 1]);
    let fits = kernel.rank() == x.rank()
        && feature_groups.min(batch_groups) == 1
        && inputs.checked_mul(feature_groups) == Some(x.shape()[last])
        && batch % batch_groups == 0
        && outputs % groups == 0;
    if !fits {
        let (x, kernel) = (shape::format(x.shape()), shape::format(kernel.shape()));
        bail!(
            "an input {x} (batch, space, features) does not fit a kernel {kernel} (in, space, out) in {groups} groups"
        );
    }
    for (axis, reversed) in attributes.ints_or("window_reversal", spatial, 0)?.into_iter().enumerate() {
        kernel = if reversed != 0 { kernel.flip(axis + 1)? } else { kernel };
    }
    let edges =
        if c.operands.len() > 2 { integers(&c.tensor(2)?)? } else { attributes.ints_or("padding", 2 * spatial, 0)? };
    if edges.len() != 2 * spatial {
        bail!("the padding needs {} numbers, not {}", 2 * spatial, edges.len());
    }
    let factors = |name| attributes.factors(name, spatial);
    let sizes = kernel.shape()[1..last].to_vec();
    let sliding =
        Window::list(&sizes, &factors("window_strides")?, &factors("rhs_dilation")?, &factors("lhs_dilation")?, &edges);

    let [n, g, i, o] = [0, 1, 2, 3];
    let (places, taps): (Vec<u32>, Vec<u32>) = (0..spatial as u32).map(|axis| (4 + 2 * axis, 5 + 2 * axis)).unzip();
    let space = &x.shape()[1..last];
    // A group axis is split off the batch or the features, and only if there are groups.
    let (x, before, after) = match (batch_groups, feature_groups) {
        (1, 1) => (x.clone(), vec![n], vec![i]),
        (1, _) => (x.reshape(&[&[batch], space, &[groups, inputs]].concat())?, vec![n], vec![g, i]),
        _ => (x.reshape(&[&[groups, batch / groups], space, &[inputs]].concat())?, vec![g, n], vec![i]),
    };
    let (kernel, features) = match groups {
        1 => (kernel, vec![o]),
        _ => (kernel.reshape(&[&[inputs], &sizes[..], &[groups, outputs / groups]].concat())?, vec![g, o]),
    };
    let list = [vec![Window::unit(); before.len()], sliding, vec![Window::unit(); after.len()]].concat();
    let patches =
        windows(&x, &number(0, x.dtype()), &list, &(before.len()..before.len() + spatial).collect::<Vec<_>>())?;
    let (x_labels, kernel_labels) =
        ([&before[..], &places, &after, &taps].concat(), [&[i], &taps[..], &features].concat());
    let (operands, output) =
        ([(&patches, &x_labels[..]), (&kernel, &kernel_labels[..])], [&[n], &places[..], &features].concat());
    let terms = kernel.size() / outputs.max(1);
    let tiny = (1..=MAX_SEQUENTIAL_TERMS).contains(&terms) && patches.size() <= MAX_SEQUENTIAL_PATCHES && outputs <= 64;
    let result = match tiny && x.dtype() == DType::F32 && c.dtype()? == DType::F32 && !is_exporting() {
        true => sum_in_order(operands, &[&taps[..], &[i]].concat(), &output)?,
        false => contract(&operands, &output, c.dtype()?)?,
    };
    let result = result.reshape(&[&result.shape()[..last], &[outputs]].concat())?;
    result.permute(&inverse(&axes(numbers, "output", "batch", "feature")?))
}
