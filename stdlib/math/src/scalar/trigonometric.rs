//! Circular and hyperbolic functions, and their inverses.

use std::f64::consts::{FRAC_PI_2, PI};

use sumac_array::{C128, Result};
use sumac_engine::simd;
use sumac_graph::Tensor;
use sumac_runtime::Def;

use super::arithmetic::{HYPOT, RSQRT};
use super::complex_math::{self, turned};
use super::{complement, map1, map2, over};

entries! {
    SIN = float_op!("sin", cost 12, [x] {
        use simd::transcendental::SIN;
        [C128] -> T { turned(complex_math::sinh, x) }
    })
    .partial(|p| map1(&COS, p.x()))
    .exports_by_dtype("stablehlo.sine", ["math.sin", "", "", "complex.sin"])
    => Def::scalar("sin(x)", "The sine of an angle in radians.", &SIN).examples(&[("round(sin(0.5), 6)", "0.479426")]);

    COS = float_op!("cos", cost 12, [x] {
        use simd::transcendental::COS;
        [C128] -> T { complex_math::cosh(C128::new(-x.im, x.re)) }
    })
    .partial(|p| map1(&SIN, p.x())?.neg())
    .exports_by_dtype("stablehlo.cosine", ["math.cos", "", "", "complex.cos"])
    => Def::scalar("cos(x)", "The cosine of an angle in radians.", &COS).examples(&[("round(cos(0.5), 6)", "0.877583")]);

    TAN = float_op!("tan", cost 20, [x] {
        [f32, f64] -> T { simd::sin_near(x) / simd::cos_near(x) } else if (simd::is_far(x)) { libm::tan(x as f64) as T }
        [C128] -> T { turned(complex_math::tanh, x) }
    })
    .partial(|p| p.out.mul(p.out)?.add(1))
    .exports_by_dtype("stablehlo.tan", ["math.tan", "", "", "complex.tan"])
    => Def::scalar("tan(x)", "The tangent of an angle in radians.", &TAN).examples(&[("round(tan(0.5), 6)", "0.546302")]);

    ASIN = float_op!("asin", cost 50, [x] {
        [f32, f64] -> T { x.asin() }
        [C128] -> T { complex_math::asin(x) }
    })
    .partial(|p| map1(&RSQRT, &one_minus_square(p.x())?))
    .exports("chlo.asin", "math.asin")
    .expands(|args| map1(&ASINH, &args[0].mul(C128::I)?)?.mul(-C128::I))
    => Def::scalar("asin(x)", "The inverse sine, in radians.", &ASIN)
        .aliases(&["arcsin"])
        .examples(&[("round(asin(0.5), 6)", "0.523599")]);

    ACOS = float_op!("acos", cost 50, [x] {
        [f32, f64] -> T { x.acos() }
        [C128] -> T { complex_math::acos(x) }
    })
    .partial(|p| map1(&RSQRT, &one_minus_square(p.x())?)?.neg())
    .exports("chlo.acos", "math.acos")
    .expands(|args| Tensor::from(FRAC_PI_2).sub(map1(&ASIN, args[0])?))
    => Def::scalar("acos(x)", "The inverse cosine, in radians.", &ACOS)
        .aliases(&["arccos"])
        .examples(&[("round(acos(0.5), 6)", "1.047198")]);

    ATAN = float_op!("atan", cost 50, [x] {
        [f32, f64] -> T { x.atan() }
        [C128] -> T { turned(complex_math::atanh, x) }
    })
    .partial(|p| over(1.0, &p.x().mul(p.x())?.add(1)?))
    .exports("chlo.atan", "math.atan")
    .expands(|args| map1(&ATANH, &args[0].mul(C128::I)?)?.mul(-C128::I))
    => Def::scalar("atan(x)", "The inverse tangent, in radians.", &ATAN)
        .aliases(&["arctan"])
        .examples(&[("round(atan(1.0), 6)", "0.785398")]);

    ATAN2 = float_op!("atan2", cost 70, [y, x] { [f32, f64] -> T { y.atan2(x) } })
    .partial(|p| {
        let radius = map2(&HYPOT, p.x(), p.y())?;
        let across = if p.wrt == 0 { p.y().clone() } else { p.x().neg()? };
        across.div(&radius)?.div(&radius)
    })
    .exports("stablehlo.atan2", "math.atan2")
    => Def::scalar("atan2(y, x)", "The angle of the point `(x, y)`, from `-pi` to `pi`.", &ATAN2)
        .aliases(&["arctan2"])
        .examples(&[("round(atan2(1.0, -1.0), 6)", "2.356194")]);

    SINH = float_op!("sinh", cost 16, [x] {
        [f32, f64] -> T {
            let excess = simd::expm1(x.abs());
            (0.5 * (excess + excess / (excess + 1.0))).copysign(x)
        } else if (x.abs() > 88.0) { libm::sinh(x as f64) as T }
        [C128] -> T { complex_math::sinh(x) }
    })
    .partial(|p| map1(&COSH, p.x()))
    .exports("chlo.sinh", "math.sinh")
    .expands(|args| map1(&SIN, &args[0].mul(C128::I)?)?.mul(-C128::I))
    => Def::scalar("sinh(x)", "The hyperbolic sine.", &SINH).examples(&[("round(sinh(1.0), 6)", "1.175201")]);

    COSH = float_op!("cosh", cost 16, [x] {
        [f32, f64] -> T {
            let large = simd::exp(x.abs());
            0.5 * large + 0.5 / large
        } else if (x.abs() > 88.0) { libm::cosh(x as f64) as T }
        [C128] -> T { complex_math::cosh(x) }
    })
    .partial(|p| map1(&SINH, p.x()))
    .exports("chlo.cosh", "math.cosh")
    .expands(|args| map1(&COS, &args[0].mul(C128::I)?))
    => Def::scalar("cosh(x)", "The hyperbolic cosine.", &COSH).examples(&[("round(cosh(1.0), 6)", "1.543081")]);

    TANH = float_op!("tanh", cost 14, [x] {
        use simd::transcendental::TANH;
        [C128] -> T { complex_math::tanh(x) }
    })
    .partial(|p| map1(&TANH_SLOPE, p.x()))
    .exports_by_dtype("stablehlo.tanh", ["math.tanh", "", "", "complex.tanh"])
    => Def::scalar("tanh(x)", "The hyperbolic tangent.", &TANH).examples(&[("round(tanh(0.5), 6)", "0.462117")]);

    TANH_SLOPE = float_op!("tanh", cost 16, [x] {
        use simd::transcendental::TANH_SLOPE;
        [C128] -> T {
            let small = simd::complex::exp(if x.re > 0.0 { -2.0 * x } else { 2.0 * x });
            simd::complex::divide(4.0 * small, (1.0 + small) * (1.0 + small))
        }
    })
    .partial(|p| map1(&TANH, p.x())?.mul(p.out)?.mul(-2))
    .expands(|args| {
        let small = args[0].real()?.gt(0)?.select(args[0].neg()?, args[0])?.mul(2)?.exp()?;
        let sum = small.add(1)?;
        small.mul(4)?.div(sum.mul(&sum)?)
    });

    ASINH = float_op!("asinh", cost 30, [x] {
        [f32, f64] -> T { simd::log1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x) }
            else if (x.abs() > 1e18) { libm::asinh(x as f64) as T }
        [C128] -> T { turned(complex_math::asin, x) }
    })
    .partial(|p| match p.x().dtype().is_complex() {
        true => map1(&RSQRT, &p.x().mul(p.x())?.add(1)?),
        false => over(1.0, &map2(&HYPOT, p.x(), &1.into())?),
    })
    .exports("chlo.asinh", "math.asinh")
    .expands(|args| args[0].mul(args[0])?.add(1)?.sqrt()?.add(args[0])?.log())
    => Def::scalar("asinh(x)", "The inverse hyperbolic sine.", &ASINH)
        .aliases(&["arcsinh"])
        .examples(&[("round(asinh(1.0), 6)", "0.881374")]);

    ACOSH = float_op!("acosh", cost 30, [x] {
        [f32, f64] -> T { simd::log1p((x - 1.0) + ((x - 1.0) * (x + 1.0)).sqrt()) }
            else if ((x > 1e18) | (x < 1.0)) { if x < 1.0 { T::NAN } else { libm::acosh(x as f64) as T } }
        [C128] -> T { complex_math::acosh(x) }
    })
    .partial(|p| over(1.0, &root_of_square_minus_one(p.x())?))
    .exports("chlo.acosh", "math.acosh")
    .expands(|args| root_of_square_minus_one(args[0])?.add(args[0])?.log())
    => Def::scalar("acosh(x)", "The inverse hyperbolic cosine.", &ACOSH)
        .aliases(&["arccosh"])
        .examples(&[("round(acosh(2.0), 6)", "1.316958")]);

    ATANH = float_op!("atanh", cost 24, [x] {
        [f32, f64] -> T { (0.5 * simd::log1p(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x) }
            else if (x.abs() > 1.0) { T::NAN }
        [C128] -> T { complex_math::atanh(x) }
    })
    .partial(|p| over(1.0, &one_minus_square(p.x())?))
    .exports("chlo.atanh", "math.atanh")
    .expands(|args| args[0].add(1)?.log()?.sub(complement(args[0])?.log()?)?.mul(0.5))
    => Def::scalar("atanh(x)", "The inverse hyperbolic tangent.", &ATANH)
        .aliases(&["arctanh"])
        .examples(&[("round(atanh(0.5), 6)", "0.549306")]);
}

pub(crate) const DEFS: &[Def] = &[
    Def::native("deg2rad(x)", "Degrees as radians.", |_, a| Ok(a.tensor(0)?.mul(PI / 180.0)?.into()))
        .aliases(&["radians"])
        .examples(&[("deg2rad(180.0)", "3.141592653589793")]),
    Def::native("rad2deg(x)", "Radians as degrees.", |_, a| Ok(a.tensor(0)?.mul(180.0 / PI)?.into()))
        .aliases(&["degrees"])
        .examples(&[("rad2deg(pi / 2)", "90.0")]),
];

/// Factored, so that it does not cancel near 1.
fn one_minus_square(x: &Tensor) -> Result<Tensor> {
    complement(x)?.mul(x.add(1)?)
}

/// Factored, which also puts the branch cut where `acosh` has it.
fn root_of_square_minus_one(x: &Tensor) -> Result<Tensor> {
    x.sub(1)?.sqrt()?.mul(x.add(1)?.sqrt()?)
}
