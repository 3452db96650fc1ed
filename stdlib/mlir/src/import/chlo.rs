//! The table of CHLO, the ops that JAX prints beside StableHLO's own.

use super::arith::constant;
use super::special::{BESSEL_I1E, ZETA};
use super::stablehlo::compare;
use super::table::{OpDef, Rule, binary, library, many, one, op, unary};
use crate::arithmetic::{self as exact, convert};
use crate::parse::Typing::{Free, Predicate, Result as Gives};
use sumac_array::Result;
use sumac_graph::Class::{Any, Bits, Float, Inexact, Integer, Ordered};
use sumac_graph::{Class, Tensor};
use sumac_math::POLYGAMMA;

/// An op whose operands broadcast together.
const fn spreading(names: &'static str, class: Class, rule: fn(&Tensor, &Tensor) -> Result<Tensor>) -> OpDef {
    binary(names, class, rule).typed(Free)
}

pub static OPS: &[OpDef] = &[
    library("chlo.asin", 1, "asin"),
    library("chlo.acos", 1, "acos"),
    library("chlo.atan", 1, "atan"),
    library("chlo.sinh", 1, "sinh"),
    library("chlo.cosh", 1, "cosh"),
    library("chlo.asinh", 1, "asinh"),
    library("chlo.acosh", 1, "acosh"),
    library("chlo.atanh", 1, "atanh"),
    library("chlo.erf", 1, "erf"),
    library("chlo.erfc", 1, "erfc"),
    library("chlo.erf_inv", 1, "erfinv"),
    library("chlo.lgamma", 1, "gammaln"),
    library("chlo.digamma", 1, "digamma"),
    library("chlo.next_after chlo.broadcast_next_after", 2, "nextafter").typed(Free),
    library("chlo.broadcast_atan2", 2, "atan2").typed(Free),
    unary("chlo.square", Any, |x| exact::multiply(x, x)),
    unary("chlo.conj", Inexact, Tensor::conj),
    unary("chlo.bessel_i1e", Float, |x| Tensor::map(&BESSEL_I1E, &[x])),
    spreading("chlo.zeta chlo.broadcast_zeta", Float, |s, q| Tensor::map(&ZETA, &[s, q])),
    spreading("chlo.polygamma chlo.broadcast_polygamma", Float, |order, x| Tensor::map(&POLYGAMMA, &[order, x])),
    binary("chlo.mulhi", Integer, |a, b| exact::multiply_high(a, b, a.dtype().is_signed())),
    op("chlo.is_inf", 1, Predicate, Rule::Library("isinf")).on(Float),
    op("chlo.is_pos_inf", 1, Predicate, Rule::Unary(|x| x.eq(f64::INFINITY))).on(Float),
    op("chlo.is_neg_inf", 1, Predicate, Rule::Unary(|x| x.eq(f64::NEG_INFINITY))).on(Float),
    many("chlo.top_k", 1, Free, super::sorting::top_k).on(Ordered).with("k= is_stable="),
    one("chlo.constant_like", 1, Gives, |c| convert(&constant(c)?, c.dtype()?)?.broadcast_to(c.tensor(0)?.shape())),
    spreading("chlo.broadcast_add", Any, exact::add),
    spreading("chlo.broadcast_subtract", Any, exact::subtract),
    spreading("chlo.broadcast_multiply", Any, exact::multiply),
    spreading("chlo.broadcast_divide", Any, exact::divide),
    spreading("chlo.broadcast_remainder", Ordered, exact::remainder),
    spreading("chlo.broadcast_power", Any, exact::power),
    spreading("chlo.broadcast_maximum", Any, exact::maximum),
    spreading("chlo.broadcast_minimum", Any, exact::minimum),
    spreading("chlo.broadcast_and", Bits, |a, b| a.and(b)),
    spreading("chlo.broadcast_or", Bits, |a, b| a.or(b)),
    spreading("chlo.broadcast_xor", Bits, |a, b| a.xor(b)),
    spreading("chlo.broadcast_shift_left", Integer, exact::shift_left),
    spreading("chlo.broadcast_shift_right_logical", Integer, exact::shift_right_logical),
    spreading("chlo.broadcast_shift_right_arithmetic", Integer, exact::shift_right_arithmetic),
    spreading("chlo.broadcast_complex", Float, |a, b| a.complex(b)),
    one("chlo.broadcast_compare", 2, Free, compare),
    one("chlo.broadcast_select", 3, Free, super::arith::select),
];
