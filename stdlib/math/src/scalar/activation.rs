//! The activation functions of neural networks.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sumac_array::{C128, Result};
use sumac_engine::simd;
use sumac_graph::Derivative::Picks;
use sumac_graph::Tensor;
use sumac_runtime::Def;

use super::special::ERF;
use super::trigonometric::TANH_SLOPE;
use super::{complex_math, map1, over};

entries! {
    SIGMOID = float_op!("sigmoid", cost 14, [x] {
        use simd::transcendental::SIGMOID;
        [C128] -> T { complex_math::sigmoid(x) }
    })
    .partial(|p| map1(&TANH_SLOPE, &p.x().mul(0.5)?)?.mul(0.25))
    .exports("stablehlo.logistic", "")
    .expands(|args| over(1.0, &args[0].neg()?.exp()?.add(1)?));

    RELU = op!("relu", Arithmetic, Ordered, cost 1, [x] {
        [i32, i64, u32, u64, f32, f64] -> T { if x <= T::default() { T::default() } else { x } }
    })
    .derivative(Picks(|p| p.out.ne(0)))
    .expands(|args| args[0].maximum(0))
    => Def::scalar("relu(x)", "`maximum(x, 0)`, with slope 0 at 0.", &RELU)
        .examples(&[("relu([-1.0, 2.0])", "[0.0, 2.0]")]);

    NORMAL_CDF = float_op!("gelu", cost 26, [x] {
        [f32, f64] -> T { 0.5 * (1.0 + simd::erf(x * FRAC_1_SQRT_2 as T)) } else if (x < -3.75) {
            (0.5 * libm::erfc(-(x as f64) * FRAC_1_SQRT_2)) as T
        }
    })
    .partial(|p| normal_density(p.x()))
    .expands(|args| map1(&ERF, &args[0].mul(FRAC_1_SQRT_2)?)?.add(1)?.mul(0.5));

    GELU = float_op!("gelu", cost 28, [x] {
        [f32, f64] -> T { 0.5 * x * (1.0 + simd::erf(x * FRAC_1_SQRT_2 as T)) } else if (x < -3.75) {
            (0.5 * (x as f64).max(-100.0) * libm::erfc(-(x as f64) * FRAC_1_SQRT_2)) as T
        }
    })
    .partial(|p| map1(&NORMAL_CDF, p.x())?.add(normal_density(p.x())?.mul_or_zero(p.x())?))
    .expands(|args| args[0].mul(map1(&NORMAL_CDF, args[0])?));
}

pub(crate) const DEFS: &[Def] = &[Def::native(
    "gelu(x, approximate=false)",
    "The Gaussian error linear unit: `x * (1 + erf(x / sqrt(2))) / 2`, or if `approximate`, its form with `tanh`.",
    |_, a| Ok(if a.flag("approximate")? { gelu_by_tanh(&a.tensor(0)?) } else { map1(&GELU, &a.tensor(0)?) }?.into()),
)
.examples(&[("round(gelu(1.0), 6)", "0.841345"), ("round(gelu(1.0, approximate=true), 6)", "0.841192")])];

/// `(1 + tanh(u)) / 2` is `sigmoid(2 u)`, which keeps its digits in the tail.
fn gelu_by_tanh(x: &Tensor) -> Result<Tensor> {
    let x = x.inexact()?;
    let doubled = x.mul(&x)?.mul(0.044715)?.add(1)?.mul(&x)?.mul(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
    map1(&SIGMOID, &doubled)?.mul_or_zero(x)
}

pub(crate) const TRANSCENDENTAL: &[Def] =
    &[Def::scalar("sigmoid(x)", "The logistic function, `1 / (1 + exp(-x))`.", &SIGMOID)
        .aliases(&["expit"])
        .examples(&[("sigmoid(0.0)", "0.5")])];

fn normal_density(x: &Tensor) -> Result<Tensor> {
    x.mul(x)?.mul(-0.5)?.exp()?.mul(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0)
}
