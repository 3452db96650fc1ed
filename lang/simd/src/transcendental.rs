//! The `f32` and `f64` loops of the commonest transcendental functions, for a table to `use`.
//!
//! They fuse multiply-adds if the machine can, with every instruction set and for single elements, so that bits agree.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::pack::Pack;
use crate::register::{Register, Single};
use crate::{Direct, Isa, Lane, Loop, Operands, Real, Versions};

trait Function {
    /// For the arguments beyond [`Real::NEAR`], if the formula cannot take them.
    const FAR: Option<fn(f64) -> f64> = None;

    fn of<R: Register, const N: usize>(x: Pack<R, N>) -> Pack<R, N>;

    #[inline(always)]
    fn are_usual<R: Register, const N: usize>(_: Pack<R, N>) -> bool {
        false
    }

    /// A quicker formula, which gives the same bits for the arguments that are usual.
    #[inline(always)]
    fn of_usual<R: Register, const N: usize>(x: Pack<R, N>) -> Pack<R, N> {
        x
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};

    use super::{Function, Operands, Pack, Real, Register};
    use crate::vector::Vector;

    /// The result, and whether some argument is too far for it.
    #[inline(always)]
    fn apply<F: Function, R: Register, const N: usize>(x: Pack<R, N>) -> ([R; N], bool) {
        match F::are_usual(x) {
            true => (F::of_usual(x).registers(), false),
            false => (F::of(x).registers(), F::FAR.is_some() && x.exceeds(R::Float::NEAR)),
        }
    }

    /// Takes `N` registers at a time, and the rest singly.
    ///
    /// # Safety
    /// As [`Operands`] documents, and the processor must have the register's instructions.
    #[inline(always)]
    unsafe fn run<F: Function, R: Register + Vector, const N: usize>(operands: &Operands) -> bool {
        let (mut from, mut to) = (operands.inputs[0].cast::<R::Element>(), operands.output.cast::<R::Element>());
        let (mut left, mut is_far) = (operands.count, false);
        // SAFETY: both operands have `left` elements more.
        unsafe {
            while left >= N * R::LANES {
                let (results, far) = apply::<F, R, N>(Pack::new(from.cast::<[R; N]>().read_unaligned()));
                to.cast::<[R; N]>().write_unaligned(results);
                (from, to, left) = (from.add(N * R::LANES), to.add(N * R::LANES), left - N * R::LANES);
                is_far |= far;
            }
            while left > 0 {
                let count = left.min(R::LANES);
                let ([result], far) = apply::<F, R, 1>(Pack::new([R::load_first(from, count)]));
                // What reads the result next must wait until a masked store has reached the cache.
                if count == R::LANES {
                    result.store(to)
                } else {
                    result.store_first(to, count)
                }
                (from, to, left) = (from.add(count), to.add(count), left - count);
                is_far |= far;
            }
        }
        !is_far
    }

    macro_rules! isa {
        ($name:ident, $features:literal, $single:ty, $double:ty, $chains:literal) => {
            /// # Safety
            /// As [`Operands`] documents, and the processor must have these instructions.
            #[target_feature(enable = $features)]
            pub unsafe fn $name<F: Function, T: Real>(operands: &Operands) -> bool {
                // SAFETY: passed on from the caller.
                unsafe {
                    match const { size_of::<T>() == 4 } {
                        true => run::<F, $single, $chains>(operands),
                        false => run::<F, $double, $chains>(operands),
                    }
                }
            }
        };
    }

    isa!(avx2, "avx2,fma", __m256, __m256d, 2);
    isa!(avx512, "avx512f,avx512dq,bmi2", __m512, __m512d, 4);
}

/// How many neighbours must all be usual for the baseline to use the quicker formula.
const STRETCH: usize = 64;

/// A plain loop, for the compiler to vectorise.
///
/// # Safety
/// As [`Operands`] documents.
unsafe fn baseline<F: Function, T: Real>(operands: &Operands) -> bool {
    // The baseline may be chosen on an x86 that fuses, and must then give the same bits as the other instruction sets.
    if cfg!(target_arch = "x86_64") && Isa::can_fuse() {
        return false;
    }
    let pack = Pack::<Single<T, { cfg!(target_arch = "aarch64") }>>::single;
    let &Operands { output, inputs, count } = operands;
    // SAFETY: both operands have `count` elements, and do not overlap.
    let (output, input): (&mut [std::mem::MaybeUninit<T>], &[T]) =
        unsafe { (from_raw_parts_mut(output.cast(), count), from_raw_parts(inputs[0].cast(), count)) };
    let mut far = false;
    for (output, input) in output.chunks_mut(STRETCH).zip(input.chunks(STRETCH)) {
        if input.iter().fold(true, |are, &x| are & F::are_usual(pack(x))) {
            output.iter_mut().zip(input).for_each(|(result, &x)| _ = result.write(F::of_usual(pack(x)).value()));
            continue;
        }
        for (result, &x) in output.iter_mut().zip(input) {
            result.write(F::of(pack(x)).value());
            far |= F::FAR.is_some() & pack(x).exceeds(T::NEAR);
        }
    }
    !far
}

#[inline(always)]
fn one<F: Function, T: Real, const FUSED: bool>(x: T) -> T {
    let pack = Pack::<Single<T, FUSED>>::single(x);
    match F::FAR {
        _ if F::are_usual(pack) => F::of_usual(pack).value(),
        Some(far) if pack.exceeds(T::NEAR) => T::of(far(x.to_f64())),
        _ => F::of(pack).value(),
    }
}

extern "C" fn plain<F: Function, T: Real>(x: T) -> T {
    one::<F, T, false>(x)
}

/// # Safety
/// The processor must have fused multiply-add.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "fma"))]
unsafe extern "C" fn fused<F: Function, T: Real>(x: T) -> T {
    one::<F, T, true>(x)
}

/// # Safety
/// As [`Operands`] documents.
unsafe fn one_by_one<F: Function, T: Real>(&Operands { output, inputs, count }: &Operands) -> Result<(), String> {
    let function: unsafe extern "C" fn(T) -> T = if Isa::can_fuse() { fused::<F, T> } else { plain::<F, T> };
    // SAFETY: both operands have `count` elements, and the processor has what the function needs.
    (0..count).for_each(|k| unsafe { output.cast::<T>().add(k).write(function(*inputs[0].cast::<T>().add(k))) });
    Ok(())
}

const fn routine<F: Function, T: Real + Lane>() -> Option<Loop> {
    #[cfg(target_arch = "x86_64")]
    let vector = Versions::new([baseline::<F, T>, x86::avx2::<F, T>, x86::avx512::<F, T>]);
    #[cfg(not(target_arch = "x86_64"))]
    let vector = Versions::new([baseline::<F, T> as _; 3]);
    let direct = Some(Direct { plain: plain::<F, T> as *const (), fused: fused::<F, T> as *const () });
    Some(Loop { output: T::KIND, can_fail: false, direct, vector, scalar: one_by_one::<F, T> })
}

macro_rules! functions {
    ($($static:ident $method:ident $(, far $far:path)? $(, or $usual:ident if |$x:ident| $test:expr)?;)*) => {$(
        pub static $static: [Option<Loop>; 8] = {
            struct Rule;
            impl Function for Rule {
                $(const FAR: Option<fn(f64) -> f64> = Some($far);)?

                #[inline(always)]
                fn of<R: Register, const N: usize>(x: Pack<R, N>) -> Pack<R, N> {
                    x.$method()
                }

                $(#[inline(always)]
                fn are_usual<R: Register, const N: usize>($x: Pack<R, N>) -> bool {
                    $test
                }

                #[inline(always)]
                fn of_usual<R: Register, const N: usize>(x: Pack<R, N>) -> Pack<R, N> {
                    x.$usual()
                })?
            }
            [None, None, None, None, None, routine::<Rule, f32>(), routine::<Rule, f64>(), None]
        };
    )*};
}

functions! {
    EXP exp, or exp_normal if |x| x.has_normal_exp();
    EXPM1 expm1;
    LOG log, or log_normal if |x| x.all(Real::MIN_POSITIVE).is_at_most(x) & x.is_at_most(x.all(Real::MAX));
    LOG1P log1p;
    SIN sin_near, far libm::sin, or sin_small if |x| x.abs().is_at_most(x.of(0.78));
    COS cos_near, far libm::cos, or cos_small if |x| x.abs().is_at_most(x.of(0.78));
    TANH tanh;
    TANH_SLOPE tanh_slope;
    SIGMOID sigmoid;
    ERF erf, or erf_near if |x| x.abs().is_at_most(x.of(2.0));
}
