//! Custom calls, and StableHLO's test assertions, which are custom calls or ops of the `check` dialect.

use super::lapack;
use super::machine::{Call, Item, items};
use super::table::{MANY, OpDef, many};
use crate::ir::Op;
use crate::parse::Typing::{Effect, Free};
use sumac_array::{DType, Result, Scalar, bail, shape};
use sumac_graph::Tensor;
use sumac_runtime::show_scalar;

const MAX_ULPS: u64 = 8;
const TOLERANCE: f64 = 0.001;

pub static OPS: &[OpDef] = &[
    many("stablehlo.custom_call", 0, Free, |c| match custom_target(c.op)? {
        Target::Check(closeness) => expect(c, closeness),
        Target::Lapack(routine) => routine(c).map(items),
        Target::Annotation => Ok(c.operands.clone()),
    })
    .up_to(MANY)
    .with("call_target_name"),
    many("check.expect_eq check.expect_eq_const", 1, Effect, |c| expect(c, Closeness::Exact)).up_to(2),
    // An op's own bound can only widen ours, since it was set for another implementation's rounding.
    many("check.expect_close", 2, Effect, |c| {
        let stated = c.attributes().int_or("max_ulp_difference", 0)?;
        expect(c, Closeness::Ulps(MAX_ULPS.max(stated.unsigned_abs())))
    })
    .with("max_ulp_difference= min_ulp_difference="),
    many("check.expect_almost_eq check.expect_almost_eq_const", 1, Effect, |c| {
        let stated = if c.attributes().has("tolerance") { c.attributes().float("tolerance")? } else { 0.0 };
        expect(c, Closeness::Relative(TOLERANCE.max(stated)))
    })
    .up_to(2)
    .with("tolerance="),
];

#[derive(Clone, Copy)]
pub enum Closeness {
    Exact,
    Ulps(u64),
    Relative(f64),
}

pub enum Target {
    Check(Closeness),
    Lapack(lapack::Routine),
    Annotation,
}

pub fn custom_target(op: &Op) -> Result<Target> {
    match op.attributes.text("call_target_name")? {
        "check.expect_eq" | "check.eq" => Ok(Target::Check(Closeness::Exact)),
        "check.expect_close" => Ok(Target::Check(Closeness::Ulps(MAX_ULPS))),
        "check.expect_almost_eq" => Ok(Target::Check(Closeness::Relative(TOLERANCE))),
        "Sharding" => Ok(Target::Annotation),
        other if let Some(routine) = lapack::routine(other) => Ok(Target::Lapack(routine)),
        other => {
            bail!("the custom call `@{}` is not supported: it names code outside the module", other.escape_debug())
        }
    }
}

/// A float's rank among all those of its width; both zeros have the same.
fn ordinal(value: Scalar) -> i128 {
    let (negative, size) = match value {
        Scalar::F32(x) => (x.is_sign_negative(), x.abs().to_bits().into()),
        other => (other.to_f64().is_sign_negative(), other.to_f64().abs().to_bits()),
    };
    if negative { -i128::from(size) } else { i128::from(size) }
}

fn agree(got: Scalar, want: Scalar, closeness: Closeness) -> bool {
    if let (Scalar::C128(got), Scalar::C128(want)) = (got, want) {
        return [(got.re, want.re), (got.im, want.im)]
            .into_iter()
            .all(|(a, b)| agree(Scalar::F64(a), Scalar::F64(b), closeness));
    }
    let (a, b) = (got.to_f64(), want.to_f64());
    match closeness {
        _ if got == want || (a.is_nan() && b.is_nan()) => true,
        _ if !got.dtype().is_float() || !a.is_finite() || !b.is_finite() => false,
        Closeness::Exact => false,
        Closeness::Ulps(most) => ordinal(got).abs_diff(ordinal(want)) <= most.into(),
        Closeness::Relative(tolerance) => (a - b).abs() <= tolerance * b.abs().max(1.0),
    }
}

fn expect(c: &mut Call, closeness: Closeness) -> Result<Vec<Item>> {
    let want =
        if c.attributes().has("value") { Tensor::from(c.attributes().dense("value")?.clone()) } else { c.tensor(1)? };
    let got = c.tensor(0)?;
    if got.ty() != want.ty() {
        bail!("the check failed: the value is {}, but {} was expected", got.ty(), want.ty());
    }
    let narrow = |x: Tensor| Tensor::stack(&[x.real()?, x.imag()?], x.rank())?.cast(DType::F32);
    let (got, want) = if c.has_narrow_complex() { (narrow(got)?, narrow(want)?) } else { (got, want) };
    let (got, want) = (got.peek()?.contiguous()?, want.peek()?.contiguous()?);
    let mut index = vec![0; got.rank()];
    for (a, b) in got.scalars().zip(want.scalars()) {
        if !agree(a, b, closeness) {
            bail!(
                "the check failed at {index:?}: the value is {}, but {} was expected",
                show_scalar(a),
                show_scalar(b)
            );
        }
        shape::advance(&mut index, got.shape());
    }
    Ok(Vec::new())
}
