//! The `f32` and `f64` loops of the commonest transcendental functions, for a table to `use`.
//!
//! They fuse multiply-adds if the machine can, at every level and for single elements too, so that the bits agree.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::pack::Pack;
use crate::{Body, Direct, Lane, Level, Loop, Operands, Real, Versions, is_far};

/// One way to compute a function.
trait Formula {
    fn of<T: Real, const FUSED: bool, const N: usize>(x: Pack<T, FUSED, N>) -> Pack<T, FUSED, N>;
}

trait Function: Formula {
    /// A quicker formula, which gives the same bits for the arguments that are usual.
    type Usual: Formula;
    /// How many neighbours must all be usual for a loop to use it; 0 if only single elements do.
    const STRETCH: usize = 0;
    /// For the arguments that [`is_far`], if the formula cannot take them.
    const FAR: Option<fn(f64) -> f64> = None;

    #[inline(always)]
    fn is_usual<T: Real>(_: T) -> bool {
        false
    }
}

/// How many parts of a loop run side by side.
const CHAINS: usize = 4;

struct Chains<F, T, const FUSED: bool>(PhantomData<(F, T)>);

impl<F: Function, T: Real, const FUSED: bool> Body for Chains<F, T, FUSED> {
    type Args = Operands;

    #[inline(always)]
    unsafe fn run(&Operands { output, inputs, count }: &Operands) -> bool {
        // SAFETY: both operands have `count` elements, and do not overlap.
        let (output, input) =
            unsafe { (from_raw_parts_mut(output.cast(), count), from_raw_parts(inputs[0].cast(), count)) };
        if F::STRETCH == 0 {
            return Self::write::<F>(output, input);
        }
        for (output, input) in output.chunks_mut(F::STRETCH).zip(input.chunks(F::STRETCH)) {
            let mut are_usual = true;
            for &x in input {
                are_usual &= F::is_usual(x);
            }
            _ = if are_usual { Self::write::<F::Usual>(output, input) } else { Self::write::<F>(output, input) };
        }
        true
    }
}

impl<F: Function, T: Real, const FUSED: bool> Chains<F, T, FUSED> {
    /// Gives false if an argument is too far for the formula.
    #[inline(always)]
    fn write<G: Formula>(output: &mut [MaybeUninit<T>], input: &[T]) -> bool {
        let (count, input, output) = (input.len(), input.as_ptr(), output.as_mut_ptr().cast::<T>());
        let mut far = false;
        // The parts are a multiple of any vector's length, so that only one loop has a remainder.
        let part = count / CHAINS / 16 * 16;
        // SAFETY: both operands have `count` elements.
        unsafe {
            for k in 0..part {
                let x = Pack::<T, FUSED, CHAINS>::from_fn(|chain| *input.add(chain * part + k));
                let result = G::of(x);
                for chain in 0..CHAINS {
                    output.add(chain * part + k).write(result.0[chain]);
                    far |= F::FAR.is_some() & is_far(x.0[chain]);
                }
            }
            for k in CHAINS * part..count {
                let x = *input.add(k);
                output.add(k).write(G::of(Pack::<T, FUSED>::all(x)).0[0]);
                far |= F::FAR.is_some() & is_far(x);
            }
        }
        !far
    }
}

/// The baseline may be chosen on a machine that fuses, and must then give the same bits as the other levels.
///
/// # Safety
/// As [`Operands`] documents.
unsafe fn baseline<F: Function, T: Real>(operands: &Operands) -> bool {
    // SAFETY: passed on from the caller.
    unsafe {
        if Level::can_fuse() { Chains::<F, T, true>::run(operands) } else { Chains::<F, T, false>::run(operands) }
    }
}

extern "C" fn one<F: Function, T: Real>(x: T) -> T {
    /// # Safety
    /// The processor must have fused multiply-add.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))]
    unsafe fn fused<F: Function, T: Real>(x: T) -> T {
        let pack = Pack::<T, true>::all(x);
        (if F::is_usual(x) { F::Usual::of(pack) } else { F::of(pack) }).0[0]
    }
    match F::FAR {
        Some(far) if is_far(x) => T::of(far(x.to_f64())),
        // SAFETY: the machine has the instructions.
        _ if Level::can_fuse() => unsafe { fused::<F, T>(x) },
        _ => F::of(Pack::<T, false>::all(x)).0[0],
    }
}

/// # Safety
/// As [`Operands`] documents.
unsafe fn one_by_one<F: Function, T: Real>(&Operands { output, inputs, count }: &Operands) -> Result<(), String> {
    // SAFETY: both operands have `count` elements.
    (0..count).for_each(|k| unsafe { output.cast::<T>().add(k).write(one::<F, T>(*inputs[0].cast::<T>().add(k))) });
    Ok(())
}

const fn routine<F: Function, T: Real + Lane>() -> Option<Loop> {
    let vector = Versions::of::<Chains<F, T, true>>().with_baseline(baseline::<F, T>);
    Some(Loop {
        output: T::KIND,
        can_fail: false,
        direct: Some(Direct(one::<F, T> as *const ())),
        vector,
        scalar: one_by_one::<F, T>,
    })
}

macro_rules! formula {
    ($name:ident $method:ident) => {
        struct $name;
        impl Formula for $name {
            #[inline(always)]
            fn of<T: Real, const FUSED: bool, const N: usize>(x: Pack<T, FUSED, N>) -> Pack<T, FUSED, N> {
                x.$method()
            }
        }
    };
}

macro_rules! functions {
    ($($static:ident $method:ident $(, far $far:path)? $(, or $usual:ident for $stretch:literal if |$x:ident| $test:expr)?;)*) => {$(
        pub static $static: [Option<Loop>; 8] = {
            formula!(Rule $method);
            $(formula!(Usual $usual);)?
            impl Function for Rule {
                type Usual = functions!(@usual $($usual)?);
                $(const FAR: Option<fn(f64) -> f64> = Some($far);)?
                $(const STRETCH: usize = $stretch;

                #[inline(always)]
                fn is_usual<T: Real>($x: T) -> bool {
                    $test
                })?
            }
            [None, None, None, None, None, routine::<Rule, f32>(), routine::<Rule, f64>(), None]
        };
    )*};
    (@usual) => { Rule };
    (@usual $usual:ident) => { Usual };
}

functions! {
    EXP exp;
    EXPM1 expm1;
    LOG log, or log_normal for 512 if |x| (x >= T::MIN_POSITIVE) & (x < T::of(f64::INFINITY));
    LOG1P log1p;
    SIN sin_near, far libm::sin, or sin_small for 0 if |x| x.abs() <= T::of(0.78);
    COS cos_near, far libm::cos, or cos_small for 0 if |x| x.abs() <= T::of(0.78);
    TANH tanh;
    SIGMOID sigmoid;
    ERF erf, or erf_near for 64 if |x| x.abs() <= T::of(2.0);
}
