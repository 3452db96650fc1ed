//! Exponentials and logarithms.

use std::f64::consts::{LN_2, LN_10, LOG2_E, LOG10_E};

use sumac_array::C128;
use sumac_engine::simd::{self, Real};
use sumac_graph::ops;
use sumac_runtime::Def;

use super::activation::SIGMOID;
use super::{complex_math, map1, over};

entries! {
    EXP2 = float_op!("exp2", cost 12, [x] {
        [f32, f64] -> T {
            let rounded = x + T::ROUNDER;
            simd::exp((x - (rounded - T::ROUNDER)) * LN_2 as T) * simd::power_of_two(rounded)
        } else if (!(x.abs() < (T::MAX_EXP - 4) as T)) { libm::exp2(x as f64) as T }
        [C128] -> T { simd::complex::exp(C128::new(0.0, x.im * LN_2)) * libm::exp2(x.re) }
    })
    .partial(|p| p.out.mul(LN_2))
    .exports("", "math.exp2")
    .expands(|args| sumac_graph::Tensor::from(2.0).pow(args[0]))
    => Def::scalar("exp2(x)", "`2^x`.", &EXP2).examples(&[("exp2([3.0, -1.0])", "[8.0, 0.5]")]);

    EXPM1 = float_op!("expm1", cost 12, [x] {
        use simd::transcendental::EXPM1;
        [C128] -> T { complex_math::expm1(x) }
    })
    .partial(|p| p.x().exp())
    .exports_by_dtype("stablehlo.exponential_minus_one", ["math.expm1", "", "", "complex.expm1"])
    => Def::scalar("expm1(x)", "`exp(x) - 1`, accurate near zero.", &EXPM1).examples(&[("expm1(1e-20)", "1e-20")]);

    LOG2 = float_op!("log2", cost 16, [x] {
        [f32, f64] -> T {
            let (mantissa, exponent) = simd::split(x);
            exponent + simd::log(mantissa) * LOG2_E as T
        } else if (!((x > 0.0) & (x < T::INFINITY))) { simd::log(x) }
        [C128] -> T { simd::complex::log(x) / LN_2 }
    })
    .partial(|p| over(LOG2_E, p.x()))
    .exports("", "math.log2")
    .expands(|args| args[0].log()?.div(LN_2))
    => Def::scalar("log2(x)", "The logarithm to base 2.", &LOG2).examples(&[("log2([8.0, 0.5])", "[3.0, -1.0]")]);

    LOG10 = float_op!("log10", cost 30, [x] {
        [f32] -> T { (simd::log(f64::from(x)) * LOG10_E) as f32 }
        // A power of ten must give a whole number exactly.
        [f64] -> T { simd::log(x) * LOG10_E } else if (is_nearly_whole(simd::log(x) * LOG10_E)) { libm::log10(x) }
        [C128] -> T { simd::complex::log(x) / LN_10 }
    })
    .partial(|p| over(LOG10_E, p.x()))
    .exports("", "math.log10")
    .expands(|args| args[0].log()?.div(LN_10))
    => Def::scalar("log10(x)", "The logarithm to base 10.", &LOG10).examples(&[("log10([1000.0, 0.1])", "[3.0, -1.0]")]);

    LOG1P = float_op!("log1p", cost 16, [x] {
        use simd::transcendental::LOG1P;
        [C128] -> T { complex_math::log1p(x) }
    })
    .partial(|p| over(1.0, &p.x().add(1)?))
    .exports_by_dtype("stablehlo.log_plus_one", ["math.log1p", "", "", "complex.log1p"])
    => Def::scalar("log1p(x)", "`log(1 + x)`, accurate near zero.", &LOG1P)
        .examples(&[("round(log1p(1.0), 6)", "0.693147"), ("log1p(1e-20)", "1e-20")]);

    LOGADDEXP = float_op!("logaddexp", cost 30, [a, b] {
        [f32, f64] -> T {
            let gap = if a == b { 0.0 } else { -(a - b).abs() };
            (if a > b { a } else { b }) + simd::log1p(simd::exp(gap))
        }
    })
    .partial(|p| {
        let (own, other) = (&p.args[p.wrt], &p.args[1 - p.wrt]);
        let gap = own.sub(other)?;
        // Equal infinities share the slope, as equal numbers do.
        map1(&SIGMOID, &own.eq(other)?.and(gap.ne(0)?)?.select(0, gap)?)
    })
    .expands(|args| {
        let gap = args[0].eq(args[1])?.select(0, args[0].sub(args[1])?.abs()?.neg()?)?;
        args[0].maximum(args[1])?.add(map1(&LOG1P, &gap.exp()?)?)
    })
    => Def::scalar("logaddexp(x1, x2)", "`log(exp(x1) + exp(x2))`, without overflow.", &LOGADDEXP)
        .examples(&[("round(logaddexp(1.0, 2.0), 6)", "2.313262"), ("logaddexp(1000, 0)", "1000.0")]);
}

pub(crate) const DEFS: &[Def] = &[
    Def::scalar("exp(x)", "The exponential function.", &ops::EXP).examples(&[("round(exp(1.0), 6)", "2.718282")]),
    Def::scalar("log(x)", "The natural logarithm.", &ops::LOG).examples(&[("round(log(10.0), 6)", "2.302585")]),
];

#[inline(always)]
fn is_nearly_whole(x: f64) -> bool {
    (x - ((x + f64::ROUNDER) - f64::ROUNDER)).abs() < 1e-12
}
