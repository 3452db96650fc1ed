//! Scalar functions, as the engine sees them.

use std::fmt;
use std::mem::MaybeUninit;

use sumac_array::{C128, DType, Error, Result, Scalar, error, with_dtype};
use sumac_simd::{LaneType, Loop, Operands, Table};

/// A function of one to three elements of one dtype, with a vector loop per dtype. Made by [`func!`](crate::func).
#[derive(Clone, Copy)]
pub struct Func(#[doc(hidden)] pub &'static Table);

/// Defines [`Func`] statics.
///
/// ```text
/// func! {
///     /// The sine.
///     pub static SIN = "sin", cost 12, [x] {
///         use simd::transcendental::SIN;
///         [C128] -> T { x.sin() }
///     }
///     static HAVERSINE = "hav", cost 14, [x] {
///         [f32, f64] -> T { simd::sin_near(x / 2.0).powi(2) } else if (simd::is_far(x)) { (x / 2.0).sin().powi(2) }
///     }
///     static HALF = "half", cost 1, [n] {
///         [i32, i64] -> T { n / 2 } fail if (n % 2 != 0) { format!("{n} is odd") }
///     }
/// }
/// ```
///
/// Each rule lists operand types, which its expressions know as `T`, and gives the result's type. The first block runs
/// on every element, so it must not panic, and it vectorises if it has no real branches and calls only what is
/// `#[inline(always)]`. `else if` gives a slower form for rare inputs, and `fail if`, after it, an error's message.
/// `use`, before any rule, starts from ready-made loops.
/// The cost is roughly the time per element in additions: 10 for a vector exponential, 60 for a call to libm.
#[macro_export]
macro_rules! func {
    ($(
        $(#[$doc:meta])* $visibility:vis static $static:ident = $name:expr, cost $cost:expr, $parameters:tt $rules:tt
    )*) => {$(
        $(#[$doc])*
        $visibility static $static: $crate::Func = {
            static LOOPS: $crate::simd::Table = $crate::simd::table!($name, cost $cost, $parameters $rules);
            $crate::Func(&LOOPS)
        };
    )*};
}

#[inline]
pub(crate) fn kind(dtype: DType) -> LaneType {
    LaneType::ALL[dtype as usize]
}

#[inline]
pub(crate) fn output_dtype(routine: &Loop) -> DType {
    DType::ALL[routine.output as usize]
}

/// Turns a loop's complaint into an error.
#[cold]
pub(crate) fn failure(message: String) -> Error {
    const HINTS: [(&str, &str); 3] = [
        ("integer overflow", "use floats, with `f64(…)` or a decimal point"),
        ("cannot convert NaN", sumac_array::Scalar::NAN_HINT),
        ("cannot store the fraction", "make the array float with `f64(…)`, or round the value"),
    ];
    if let Some((exponent, _)) = message.strip_prefix("integer overflow: 10 ^ ").and_then(|rest| rest.split_once(' ')) {
        return Error::new(&message).with_hint(format!("write the float `1e{exponent}`, or `10.0^n`"));
    }
    match HINTS.iter().find(|(start, _)| message.starts_with(start)) {
        Some((_, hint)) => Error::new(message).with_hint(*hint),
        None => Error::new(message),
    }
}

impl Func {
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    pub fn arity(&self) -> usize {
        self.0.arity
    }

    pub fn cost(&self) -> u32 {
        self.0.cost
    }

    /// The result's dtype, if the function takes operands of this one.
    #[inline]
    pub fn output(&self, dtype: DType) -> Option<DType> {
        self.0.loops[dtype as usize].as_ref().map(output_dtype)
    }

    /// Whether some operands of this dtype are an error.
    pub fn can_fail(&self, dtype: DType) -> bool {
        self.0.loops[dtype as usize].is_some_and(|routine| routine.can_fail)
    }

    /// The loop for operands of this dtype.
    pub fn loop_for(&self, dtype: DType) -> Option<&'static Loop> {
        self.0.loops[dtype as usize].as_ref()
    }

    /// The loop for operands of these dtypes.
    #[inline]
    pub(crate) fn routine(&self, mut dtypes: impl ExactSizeIterator<Item = DType> + Clone) -> Result<&'static Loop> {
        let all = dtypes.clone();
        let counted = dtypes.len() == self.arity();
        let shared = dtypes.next().filter(|&first| counted && dtypes.all(|dtype| dtype == first));
        let table: &'static Table = self.0;
        shared.and_then(|dtype| table.loops[dtype as usize].as_ref()).ok_or_else(|| {
            error!("`{}` is not defined for {}", self.name(), all.map(DType::name).collect::<Vec<_>>().join(" and "))
        })
    }

    /// One element's result, with the same bits as in an array.
    #[inline]
    pub fn apply(&self, operands: &[Scalar]) -> Result<Scalar> {
        let routine = self.routine(operands.iter().map(|operand| operand.dtype()))?;
        let mut inputs = [std::ptr::null(); 3];
        for (input, operand) in inputs.iter_mut().zip(operands) {
            *input = address(operand);
        }
        let mut result = MaybeUninit::<C128>::uninit();
        // SAFETY: each input is one element of the loop's type, and the result has room for one of any type.
        unsafe {
            routine.run_scalar(&Operands { output: result.as_mut_ptr().cast(), inputs, count: 1 }).map_err(failure)?;
            Ok(with_dtype!(output_dtype(routine), T => result.as_ptr().cast::<T>().read().into()))
        }
    }
}

#[inline]
fn address(scalar: &Scalar) -> *const u8 {
    macro_rules! of {
        ($($variant:ident)*) => {
            match scalar {
                $(Scalar::$variant(value) => std::ptr::from_ref(value).cast(),)*
            }
        };
    }
    of!(Bool I32 I64 U32 U64 F32 F64 C128)
}

impl PartialEq for Func {
    fn eq(&self, other: &Func) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Func {}

impl std::hash::Hash for Func {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Func {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
