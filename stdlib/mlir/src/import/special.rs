//! The scalar functions that the dialects have and the library lacks.

use sumac_engine::func;
use sumac_graph::{ScalarOp, Tensor};
use sumac_math::zeta;

/// `exp(-|x|) * Iₙ(x)` for `n` of 0 or 1: by the power series near zero, and the asymptotic one beyond.
fn scaled_bessel(order: f64, x: f64) -> f64 {
    let size = x.abs();
    let sum = |first: f64, ratio: &dyn Fn(f64) -> f64| {
        let terms = (1..60).scan(first, |term, k| {
            *term *= ratio(f64::from(k));
            Some(*term)
        });
        first + terms.take_while(|term| term.abs() > 1e-19 * first).sum::<f64>()
    };
    let value = if size < 22.0 {
        sum((size / 2.0).powf(order), &|k| size * size / (4.0 * k * (k + order))) * (-size).exp()
    } else {
        let ratio =
            |k: f64| if k > 2.0 * size { 0.0 } else { ((2.0 * k - 1.0).powi(2) - 4.0 * order) / (8.0 * k * size) };
        sum(1.0, &ratio) / std::f64::consts::TAU.sqrt() / size.sqrt()
    };
    if order == 0.0 { value } else { value.copysign(x) }
}

func! {
    static I0E = "bessel_i0e", cost 200, [x] {
        [f32] -> T { scaled_bessel(0.0, x.into()) as f32 }
        [f64] -> T { scaled_bessel(0.0, x) }
    }
    static I1E = "bessel_i1e", cost 200, [x] {
        [f32] -> T { scaled_bessel(1.0, x.into()) as f32 }
        [f64] -> T { scaled_bessel(1.0, x) }
    }
    static HURWITZ = "zeta", cost 1000, [s, q] {
        [f32] -> T { zeta(s.into(), q.into()) as f32 }
        [f64] -> T { zeta(s, q) }
    }
}

static BESSEL_I0E: ScalarOp = ScalarOp::float("bessel_i0e", &I0E)
    .partial(|p| Tensor::map(&BESSEL_I1E, &[p.x()])?.sub(crate::arithmetic::sign(p.x())?.mul(p.out)?));

pub static BESSEL_I1E: ScalarOp = ScalarOp::float("bessel_i1e", &I1E).exports("chlo.bessel_i1e", "").partial(|p| {
    let decay = crate::arithmetic::sign(p.x())?.add(Tensor::from(1).div(p.x())?)?;
    p.x().eq(0)?.select(0.5, Tensor::map(&BESSEL_I0E, &[p.x()])?.sub(p.out.mul(decay)?)?)
});

pub static ZETA: ScalarOp = ScalarOp::float("zeta", &HURWITZ).exports("chlo.zeta", "").partial(|p| match p.wrt {
    0 => Err(sumac_array::error!("`zeta` has no derivative rule for its exponent")),
    _ => Tensor::map(&ZETA, &[&p.x().add(1)?, p.y()])?.mul(p.x())?.neg(),
});

func! {
    static FUSED = "fma", cost 4, [a, b, c] { [f32, f64] -> T { a.mul_add(b, c) } }
}

static FMA: ScalarOp = ScalarOp::float("fma", &FUSED)
    .partial(|p| Ok(if p.wrt == 2 { 1.into() } else { p.args[1 - p.wrt].clone() }))
    .exports("", "math.fma")
    .expands(|args| args[0].mul(args[1])?.add(args[2]));

/// `a * b + c`, rounded once.
pub fn fused_multiply_add([a, b, c]: &[Tensor; 3]) -> sumac_array::Result<Tensor> {
    Tensor::map(&FMA, &[a, b, c])
}
