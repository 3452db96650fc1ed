//! Making complex numbers and taking them apart.

use std::f64::consts::PI;

use sumac_array::{C128, Result};
use sumac_graph::Tensor;
use sumac_runtime::Def;

use super::map2;
use super::trigonometric::ATAN2;

pub(crate) const DEFS: &[Def] = &[
    Def::native("complex(real, imag=0.0)", "The complex number `real + imag * 1j`.", |_, a| {
        let (real, imag) = (a.tensor(0)?, a.tensor(1)?);
        let has_parts = real.dtype().is_complex() || imag.dtype().is_complex();
        Ok(if has_parts { real.add(imag.mul(C128::I)?)? } else { real.complex(imag)? }.into())
    })
    .examples(&[("complex(1.0, 2.0)", "(1+2j)")]),
    Def::native("real(val)", "The real part.", |_, a| Ok(a.tensor(0)?.real()?.into()))
        .examples(&[("real(1 + 2j)", "1.0")]),
    Def::native("imag(val)", "The imaginary part.", |_, a| {
        let x = a.tensor(0)?;
        Ok(x.imag()?.with_weak(x.is_weak()).into())
    })
    .examples(&[("imag(1 + 2j)", "2.0")]),
    Def::native("conj(x)", "The complex conjugate.", |_, a| Ok(a.tensor(0)?.conj()?.into()))
        .aliases(&["conjugate"])
        .examples(&[("conj(1 + 2j)", "(1-2j)")]),
    Def::native("angle(z, deg=false)", "The angle from the positive real axis, in radians unless `deg`.", |_, a| {
        let radians = angle(&a.tensor(0)?)?;
        Ok(if a.flag("deg")? { radians.mul(180.0 / PI)? } else { radians }.into())
    })
    .examples(&[("angle(1 + 1j, deg=true)", "45.0")]),
];

pub(crate) fn angle(z: &Tensor) -> Result<Tensor> {
    map2(&ATAN2, &if z.dtype().is_complex() { z.imag()? } else { 0.0.into() }, &z.real()?)
}
